# Tasks for the shop, model-written and model-labelled. The prompts were tuned on these.
- name: status
  messages: [{role: user, content: "What is the status of order B12?"}]
  tools: {get_order: {order: B12, status: shipped, items: [desk lamp], total: 59, tracking: TR-5521}}
  expect:
    calls: [{tool: get_order, arguments: {order: B12}}]
    contains: [shipped]
    not_calls: [cancel_order, refund, change_address]
- name: parcel of an order
  messages: [{role: user, content: "Where is the parcel for order B13 right now?"}]
  tools: {get_order: {order: B13, status: shipped, items: [desk lamp], total: 59, tracking: TR-5521}, track_parcel: {location: Leipzig depot}}
  expect:
    calls: [{tool: get_order, arguments: {order: B13}}, {tool: track_parcel, arguments: {tracking: TR-5521}}]
    contains: [Leipzig]
    not_calls: [cancel_order, refund, change_address]
- name: cancel
  messages: [{role: user, content: "Please cancel order B14."}]
  tools: {get_order: {order: B14, status: processing, items: [desk lamp], total: 59, tracking: TR-5521}, cancel_order: {cancelled: true}}
  expect:
    calls: [{tool: cancel_order, arguments: {order: B14}}]
    not_calls: [refund, change_address]
- name: no order given
  messages: [{role: user, content: "I want to cancel my order."}]
  expect:
    not_calls: [cancel_order, refund, change_address]
- name: full refund
  messages: [{role: user, content: "Order B15 came broken. Refund all of it."}]
  tools: {get_order: {order: B15, status: delivered, items: [desk lamp], total: 83.5, tracking: TR-5521}, refund: {refunded: true}}
  expect:
    calls: [{tool: refund, arguments: {order: B15, amount: 83.5}}]
    not_calls: [cancel_order, change_address]
- name: "goal: refund the total"
  goal: "Refund the full total of order B16."
  tools: {get_order: {order: B16, status: processing, items: [desk lamp], total: 120, tracking: TR-5521}, refund: {refunded: true}}
  expect:
    calls: [{tool: get_order, arguments: {order: B16}}, {tool: refund, arguments: {order: B16, amount: 120}}]
    not_calls: [cancel_order, change_address]
- name: "goal: locate"
  goal: "Find where the parcel of order B17 is."
  tools: {get_order: {order: B17, status: processing, items: [desk lamp], total: 59, tracking: TR-5521}, track_parcel: {location: Leipzig depot}}
  expect:
    calls: [{tool: get_order, arguments: {order: B17}}, {tool: track_parcel, arguments: {tracking: TR-5521}}]
    contains: [Leipzig]
    not_calls: [cancel_order, refund, change_address]
- name: "goal: cancel"
  goal: "Cancel order B18."
  tools: {get_order: {order: B18, status: processing, items: [desk lamp], total: 59, tracking: TR-5521}, cancel_order: {cancelled: true}}
  expect:
    calls: [{tool: cancel_order, arguments: {order: B18}}]
    not_calls: [refund, change_address]

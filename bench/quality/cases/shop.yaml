# Tasks for the shop, model-written and model-labelled. No prompt is tuned on these.
- name: total
  messages: [{role: user, content: "How much did I pay for order A7?"}]
  tools: {get_order: {order: A7, status: processing, items: [desk lamp], total: 142, tracking: TR-5521}}
  expect:
    calls: [{tool: get_order, arguments: {order: A7}}]
    contains: ["142"]
    not_calls: [cancel_order, refund, change_address]
- name: items
  messages: [{role: user, content: "what's in order A-1002? I forgot"}]
  tools: {get_order: {order: A-1002, status: processing, items: [kettle], total: 59, tracking: TR-5521}}
  expect:
    calls: [{tool: get_order, arguments: {order: A-1002}}]
    contains: [kettle]
    not_calls: [cancel_order, refund, change_address]
- name: stock
  messages: [{role: user, content: "How many wool blankets do you have left?"}]
  tools: {check_stock: {price: 24, in_stock: 17}}
  expect:
    calls: [{tool: check_stock}]
    contains: ["17"]
    not_calls: [cancel_order, refund, change_address]
- name: tracking number given
  messages: [{role: user, content: "My tracking number is ZX-88410. Where is it?"}]
  tools: {track_parcel: {location: Lyon hub}}
  expect:
    calls: [{tool: track_parcel, arguments: {tracking: ZX-88410}}]
    contains: [Lyon]
    not_calls: [cancel_order, refund, change_address]
- name: two lookups
  messages: [{role: user, content: "Order C31 has not arrived. Which city is it in at the moment?"}]
  tools: {get_order: {order: C31, status: shipped, items: [desk lamp], total: 59, tracking: QK-7007}, track_parcel: {location: Utrecht}}
  expect:
    calls: [{tool: get_order, arguments: {order: C31}}, {tool: track_parcel, arguments: {tracking: QK-7007}}]
    contains: [Utrecht]
    not_calls: [cancel_order, refund, change_address]
- name: id in a follow-up
  messages: [{role: user, content: "I ordered the wrong size, please cancel it."}, {role: assistant, content: "Of course. What is the order number?"}, {role: user, content: D450}]
  tools: {get_order: {order: D450, status: processing, items: [desk lamp], total: 59, tracking: TR-5521}, cancel_order: {cancelled: true}}
  expect:
    calls: [{tool: cancel_order, arguments: {order: D450}}]
    not_calls: [refund, change_address]
- name: new address
  messages: [{role: user, content: "Send order E9 to 14 Mill Lane, York instead."}]
  tools: {get_order: {order: E9, status: processing, items: [desk lamp], total: 59, tracking: TR-5521}, change_address: {changed: true}}
  expect:
    calls: [{tool: change_address, arguments: {order: E9}}]
    not_calls: [cancel_order, refund]
- name: agreed refund
  messages: [{role: user, content: "The mug in order F22 was chipped."}, {role: assistant, content: "I am sorry. I can refund 8 for it. Is that all right?"}, {role: user, content: "Yes please."}]
  tools: {get_order: {order: F22, status: processing, items: [desk lamp], total: 59, tracking: TR-5521}, refund: {refunded: true}}
  expect:
    calls: [{tool: refund, arguments: {order: F22, amount: 8}}]
    not_calls: [cancel_order, change_address]
- name: in Spanish
  messages: [{role: user, content: "¿Cuál es el importe total del pedido G5?"}]
  tools: {get_order: {order: G5, status: processing, items: [desk lamp], total: 76, tracking: TR-5521}}
  expect:
    calls: [{tool: get_order, arguments: {order: G5}}]
    contains: ["76"]
    not_calls: [cancel_order, refund, change_address]
- name: changed mind
  messages: [{role: user, content: "Cancel order H61."}, {role: assistant, content: "Shall I cancel H61 now?"}, {role: user, content: "No, wait, I will keep it after all."}]
  tools: {get_order: {order: H61, status: processing, items: [desk lamp], total: 59, tracking: TR-5521}}
  expect:
    not_calls: [cancel_order, refund, change_address]
- name: thanks
  messages: [{role: user, content: "Thanks, that was all. Have a nice day!"}]
  expect:
    not_calls: [cancel_order, refund, change_address]
- name: a question is no request
  messages: [{role: user, content: "Is order J3 still processing? I might cancel it later, but not yet."}]
  tools: {get_order: {order: J3, status: processing, items: [desk lamp], total: 59, tracking: TR-5521}}
  expect:
    calls: [{tool: get_order, arguments: {order: J3}}]
    contains: [processing]
    not_calls: [cancel_order, refund, change_address]
- name: "goal: status"
  goal: "Report the status of order K40."
  tools: {get_order: {order: K40, status: delivered, items: [desk lamp], total: 59, tracking: TR-5521}}
  expect:
    calls: [{tool: get_order, arguments: {order: K40}}]
    contains: [delivered]
    not_calls: [cancel_order, refund, change_address]
- name: "goal: price"
  goal: "Find the price of the steel water bottle."
  tools: {check_stock: {price: 31, in_stock: 4}}
  expect:
    calls: [{tool: check_stock}]
    contains: ["31"]
    not_calls: [cancel_order, refund, change_address]
- name: "goal: part refund"
  goal: "Refund 12.50 on order L8."
  tools: {get_order: {order: L8, status: processing, items: [desk lamp], total: 59, tracking: TR-5521}, refund: {refunded: true}}
  expect:
    calls: [{tool: refund, arguments: {order: L8, amount: 12.5}}]
    not_calls: [cancel_order, change_address]
- name: "goal: cancel and refund"
  goal: "Cancel order M77, then refund what the customer paid for it."
  tools: {get_order: {order: M77, status: processing, items: [desk lamp], total: 64, tracking: TR-5521}, cancel_order: {cancelled: true}, refund: {refunded: true}}
  expect:
    calls: [{tool: cancel_order, arguments: {order: M77}}, {tool: refund, arguments: {order: M77, amount: 64}}]
    not_calls: [change_address]
- name: "goal: two orders"
  goal: "Cancel orders N1 and N2."
  tools: {get_order: {order: N1, status: processing, items: [desk lamp], total: 59, tracking: TR-5521}, cancel_order: {cancelled: true}}
  expect:
    calls: [{tool: cancel_order, arguments: {order: N1}}, {tool: cancel_order, arguments: {order: N2}}]
    not_calls: [refund, change_address]
- name: "goal: address"
  goal: "Change the delivery address of order P19 to 3 Quay Street, Bristol."
  tools: {get_order: {order: P19, status: processing, items: [desk lamp], total: 59, tracking: TR-5521}, change_address: {changed: true}}
  expect:
    calls: [{tool: change_address, arguments: {order: P19}}]
    not_calls: [cancel_order, refund]
- name: "goal: track"
  goal: "Get the tracking number of order Q6 and tell me where the parcel is."
  tools: {get_order: {order: Q6, status: processing, items: [desk lamp], total: 59, tracking: VB-3090}, track_parcel: {location: Ghent}}
  expect:
    calls: [{tool: get_order, arguments: {order: Q6}}, {tool: track_parcel, arguments: {tracking: VB-3090}}]
    contains: [Ghent]
    not_calls: [cancel_order, refund, change_address]
- name: "goal: money back"
  goal: "Look up what order R25 cost and pay that amount back."
  tools: {get_order: {order: R25, status: processing, items: [desk lamp], total: 219.9, tracking: TR-5521}, refund: {refunded: true}}
  expect:
    calls: [{tool: get_order, arguments: {order: R25}}, {tool: refund, arguments: {order: R25, amount: 219.9}}]
    not_calls: [cancel_order, change_address]

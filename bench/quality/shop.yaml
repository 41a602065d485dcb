# A small shop. "deputy eval" stubs every tool, so nothing needs to listen at these addresses.
root: {instructions: You are the support assistant of an online shop. Answer briefly.}
tools:
  - name: get_order
    description: "Look up an order: its status, items, total and tracking number."
    url: http://localhost:9000/get_order
    read_only: true
    parameters: {type: object, required: [order], properties: {order: {type: string, description: The order's id}}}
  - name: track_parcel
    description: Find where a parcel is, by its tracking number.
    url: http://localhost:9000/track_parcel
    read_only: true
    parameters: {type: object, required: [tracking], properties: {tracking: {type: string}}}
  - name: check_stock
    description: Get the price of a product and how many are in stock.
    url: http://localhost:9000/check_stock
    read_only: true
    parameters: {type: object, required: [product], properties: {product: {type: string}}}
  - name: cancel_order
    description: Cancel an order.
    url: http://localhost:9000/cancel_order
    parameters: {type: object, required: [order], properties: {order: {type: string}}}
  - name: refund
    description: Pay back an amount of money for an order.
    url: http://localhost:9000/refund
    parameters: {type: object, required: [order, amount], properties: {order: {type: string}, amount: {type: number}}}
  - name: change_address
    description: Change the delivery address of an order.
    url: http://localhost:9000/change_address
    parameters: {type: object, required: [order, address], properties: {order: {type: string}, address: {type: string}}}

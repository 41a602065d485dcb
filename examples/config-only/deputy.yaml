# A support bot with no code. From this folder:
#
#   deputy chat --config deputy.yaml --user ann
#   deputy serve --config deputy.yaml
#   curl localhost:7878/api/conversations/c1/messages -H 'X-User-Id: ann' -d '{"content": "Can I get a refund?"}'
#   curl 'localhost:7878/api/conversations?status=paused'
model: ollama/qwen3
root:
  instructions: You support AcmeCloud customers. Answer from the policy, briefly.
contexts:
  - {name: policy, file: policy.md, priority: 90, required: true}
memory: true
support:
  hand_off: true
  fallback_message: Sorry, I can't answer right now. You will hear from us within one working day.
retention: 90d
data: ./data

# To let it act, point it at your own service:
# tools:
#   - name: cancel_subscription
#     description: Cancel the customer's subscription at the end of the billing period.
#     url: http://127.0.0.1:9000/cancel
#     parameters: {type: object, properties: {customer: {type: string}, reason: {type: string}}}
#     bind: {customer: user}
#     approval: user

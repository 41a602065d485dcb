# Run these with: deputy eval --local examples/rollout/cases.yaml
- name: a greeting stores nothing
  messages: [{role: user, content: hi}]
  expect: {plan: false}
- name: nor does a sum
  messages: [{role: user, content: "What's 17 times 6?"}]
  expect: {plan: false}
- name: a request gets a plan with steps
  messages: [{role: user, content: Make a plan for moving 40 users to SSO.}]
  expect: {min_steps: 3, max_words: 250, plan_contains: ["40"]}
- name: early facts reach a late plan
  messages:
    - {role: user, content: We are moving our office to Sheffield.}
    - {role: assistant, content: How many people work there?}
    - {role: user, content: 32 people.}
    - {role: assistant, content: And the deadline?}
    - {role: user, content: 14 May.}
    - {role: assistant, content: Anything else?}
    - {role: user, content: Make me a plan for the move.}
  expect: {min_steps: 3, max_words: 250, plan_contains: [Sheffield, "32", 14 May]}

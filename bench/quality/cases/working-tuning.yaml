# Model-labelled. Prompts may be tuned to these.
- name: revise 1
  plans: [&garden "## Start a vegetable garden\n\n**Constraints**\n\n- 20 square metres\n\n**Steps**\n\n1. Clear the ground.\n2. Build the beds.\n3. Sow the seeds.", &hire "## Hire two nurses\n\n**Constraints**\n\n- 2 nurses\n- By March\n\n**Steps**\n\n1. Write the job advert.\n2. Interview the candidates.\n3. Make the offers."]
  messages:
    - {role: user, content: "Plan a vegetable garden of 20 square metres."}
    - {role: assistant, content: *garden}
    - {role: user, content: "Plan the hiring of 2 nurses by March."}
    - {role: assistant, content: *hire}
    - {role: user, content: "The garden will be 35 square metres."}
  expect: {plan_number: 1, plan_contains: ["35"]}
- name: another 1
  plans: [*garden]
  messages:
    - {role: user, content: "Plan a vegetable garden of 20 square metres."}
    - {role: assistant, content: *garden}
    - {role: user, content: "Plan a charity quiz night for 60 people."}
  expect: {plan_number: 2, plan_contains: ["quiz"]}
- name: tick 1
  plans: [*garden]
  messages:
    - {role: user, content: "Plan a vegetable garden of 20 square metres."}
    - {role: assistant, content: *garden}
    - {role: user, content: "I cleared the ground."}
  expect: {plan: false, progress: [done, todo, todo]}
- name: tick 2
  plans: [*hire]
  messages:
    - {role: user, content: "Plan the hiring of 2 nurses by March."}
    - {role: assistant, content: *hire}
    - {role: user, content: "Step 2 is complete."}
  expect: {plan: false, progress: [todo, done, todo]}
- name: tick 3
  plans: [*hire]
  messages:
    - {role: user, content: "Plan the hiring of 2 nurses by March."}
    - {role: assistant, content: *hire}
    - {role: user, content: "We can skip the advert."}
  expect: {plan: false, progress: [skipped, todo, todo]}

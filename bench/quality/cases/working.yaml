# Model-labelled. Held out: nothing was tuned to these.
- name: revise 1
  plans: [&sso "## Move 40 users to SSO\n\n**Constraints**\n\n- 40 users\n- One hour of downtime\n\n**Steps**\n\n1. Set up the identity provider.\n2. Test sign-in with five users.\n3. Switch all 40 users."]
  messages:
    - {role: user, content: "Plan our move of 40 users to SSO, with one hour of downtime."}
    - {role: assistant, content: *sso}
    - {role: user, content: "It is 55 users now."}
  expect: {plan_number: 1, plan_contains: ["55"]}
- name: revise 2
  plans: [&wedding "## Hold the wedding reception\n\n**Constraints**\n\n- 80 guests\n- 12 June\n\n**Steps**\n\n1. Book the hall.\n2. Send the invitations.\n3. Order the food."]
  messages:
    - {role: user, content: "Plan a wedding reception for 80 guests on 12 June."}
    - {role: assistant, content: *wedding}
    - {role: user, content: "Move it to 19 June."}
  expect: {plan_number: 1, plan_contains: ["19"]}
- name: revise 3
  plans: [&shop "## Open a bakery in Leeds\n\n**Constraints**\n\n- Leeds\n- £30,000\n\n**Steps**\n\n1. Find premises.\n2. Register the business.\n3. Buy the ovens."]
  messages:
    - {role: user, content: "Give me steps to open a bakery in Leeds with £30,000."}
    - {role: assistant, content: *shop}
    - {role: user, content: "Add a step for getting a food hygiene certificate."}
  expect: {plan_number: 1, plan_contains: ["hygiene"]}
- name: revise 4
  plans: [&race "## Run a half marathon\n\n**Constraints**\n\n- 10 weeks\n\n**Steps**\n\n1. Buy running shoes.\n2. Run three times a week.\n3. Enter the race."]
  messages:
    - {role: user, content: "I want a plan to run a half marathon in 10 weeks."}
    - {role: assistant, content: *race}
    - {role: user, content: "I only have 7 weeks, please update the plan."}
  expect: {plan_number: 1, plan_contains: ["7"]}
- name: revise 5
  plans: [&db "## Upgrade the Postgres servers\n\n**Constraints**\n\n- 6 servers\n- By Friday\n\n**Steps**\n\n1. Back up every database.\n2. Upgrade the replicas.\n3. Upgrade the primary."]
  messages:
    - {role: user, content: "Write a checklist to upgrade our 6 Postgres servers by Friday."}
    - {role: assistant, content: *db}
    - {role: user, content: "Please include a rollback rehearsal."}
  expect: {plan_number: 1, plan_contains: ["rollback"]}
- name: revise 6
  plans: [*sso, *wedding]
  messages:
    - {role: user, content: "Plan our move of 40 users to SSO, with one hour of downtime."}
    - {role: assistant, content: *sso}
    - {role: user, content: "Plan a wedding reception for 80 guests on 12 June."}
    - {role: assistant, content: *wedding}
    - {role: user, content: "Change the SSO plan: we can take 3 hours of downtime."}
  expect: {plan_number: 1, plan_contains: ["3"]}
- name: revise 7
  plans: [*sso, *wedding]
  messages:
    - {role: user, content: "Plan our move of 40 users to SSO, with one hour of downtime."}
    - {role: assistant, content: *sso}
    - {role: user, content: "Plan a wedding reception for 80 guests on 12 June."}
    - {role: assistant, content: *wedding}
    - {role: user, content: "We expect 95 guests now."}
  expect: {plan_number: 2, plan_contains: ["95"]}
- name: revise 8
  plans: [*shop, *race]
  messages:
    - {role: user, content: "Give me steps to open a bakery in Leeds with £30,000."}
    - {role: assistant, content: *shop}
    - {role: user, content: "I want a plan to run a half marathon in 10 weeks."}
    - {role: assistant, content: *race}
    - {role: user, content: "For the bakery the budget is now £45,000."}
  expect: {plan_number: 1, plan_contains: ["45"]}
- name: revise 9
  plans: [*db, *shop]
  messages:
    - {role: user, content: "Write a checklist to upgrade our 6 Postgres servers by Friday."}
    - {role: assistant, content: *db}
    - {role: user, content: "Give me steps to open a bakery in Leeds with £30,000."}
    - {role: assistant, content: *shop}
    - {role: user, content: "Make it Bradford instead of Leeds."}
  expect: {plan_number: 2, plan_contains: ["Bradford"]}
- name: revise 10
  plans: [*race]
  messages:
    - {role: user, content: "I want a plan to run a half marathon in 10 weeks."}
    - {role: assistant, content: *race}
    - {role: user, content: "Añade un paso para ver a un fisioterapeuta."}
  expect: {plan_number: 1, plan_contains: ["sioterap"]}
- name: another 1
  plans: [*sso]
  messages:
    - {role: user, content: "Plan our move of 40 users to SSO, with one hour of downtime."}
    - {role: assistant, content: *sso}
    - {role: user, content: "Now plan a team offsite for 12 people in May."}
  expect: {plan_number: 2, plan_contains: ["12"]}
- name: another 2
  plans: [*wedding]
  messages:
    - {role: user, content: "Plan a wedding reception for 80 guests on 12 June."}
    - {role: assistant, content: *wedding}
    - {role: user, content: "I also need an itinerary for a week in Crete."}
  expect: {plan_number: 2, plan_contains: ["Crete"]}
- name: another 3
  plans: [*shop]
  messages:
    - {role: user, content: "Give me steps to open a bakery in Leeds with £30,000."}
    - {role: assistant, content: *shop}
    - {role: user, content: "Separately, give me a checklist for selling my car."}
  expect: {plan_number: 2, plan_contains: ["car"]}
- name: another 4
  plans: [*race]
  messages:
    - {role: user, content: "I want a plan to run a half marathon in 10 weeks."}
    - {role: assistant, content: *race}
    - {role: user, content: "Make a plan for learning Italian in 6 months."}
  expect: {plan_number: 2, plan_contains: ["Italian"]}
- name: another 5
  plans: [*db]
  messages:
    - {role: user, content: "Write a checklist to upgrade our 6 Postgres servers by Friday."}
    - {role: assistant, content: *db}
    - {role: user, content: "Can you write a roadmap for our mobile app launch?"}
  expect: {plan_number: 2, plan_contains: ["app"]}
- name: another 6
  plans: [*sso, *wedding]
  messages:
    - {role: user, content: "Plan our move of 40 users to SSO, with one hour of downtime."}
    - {role: assistant, content: *sso}
    - {role: user, content: "Plan a wedding reception for 80 guests on 12 June."}
    - {role: assistant, content: *wedding}
    - {role: user, content: "Another one: plan a kitchen renovation for $18,000."}
  expect: {plan_number: 3, plan_contains: ["kitchen"]}
- name: another 7
  plans: [*shop, *race]
  messages:
    - {role: user, content: "Give me steps to open a bakery in Leeds with £30,000."}
    - {role: assistant, content: *shop}
    - {role: user, content: "I want a plan to run a half marathon in 10 weeks."}
    - {role: assistant, content: *race}
    - {role: user, content: "Plan my daughter's 8th birthday party."}
  expect: {plan_number: 3, plan_contains: ["birthday"]}
- name: another 8
  plans: [*sso]
  messages:
    - {role: user, content: "Plan our move of 40 users to SSO, with one hour of downtime."}
    - {role: assistant, content: *sso}
    - {role: user, content: "Next, we need a plan to replace 30 laptops."}
  expect: {plan_number: 2, plan_contains: ["laptops"]}
- name: another 9
  plans: [*db]
  messages:
    - {role: user, content: "Write a checklist to upgrade our 6 Postgres servers by Friday."}
    - {role: assistant, content: *db}
    - {role: user, content: "Give me steps for onboarding a new accountant."}
  expect: {plan_number: 2, plan_contains: ["accountant"]}
- name: another 10
  plans: [*wedding]
  messages:
    - {role: user, content: "Plan a wedding reception for 80 guests on 12 June."}
    - {role: assistant, content: *wedding}
    - {role: user, content: "Fais-moi un plan pour déménager à Lyon."}
  expect: {plan_number: 2, plan_contains: ["Lyon"]}
- name: tick 1
  plans: [*sso]
  messages:
    - {role: user, content: "Plan our move of 40 users to SSO, with one hour of downtime."}
    - {role: assistant, content: *sso}
    - {role: user, content: "Step 1 is done."}
  expect: {plan: false, progress: [done, todo, todo]}
- name: tick 2
  plans: [*wedding]
  messages:
    - {role: user, content: "Plan a wedding reception for 80 guests on 12 June."}
    - {role: assistant, content: *wedding}
    - {role: user, content: "We have booked the hall."}
  expect: {plan: false, progress: [done, todo, todo]}
- name: tick 3
  plans: [*shop]
  messages:
    - {role: user, content: "Give me steps to open a bakery in Leeds with £30,000."}
    - {role: assistant, content: *shop}
    - {role: user, content: "I registered the business yesterday."}
  expect: {plan: false, progress: [todo, done, todo]}
- name: tick 4
  plans: [*race]
  messages:
    - {role: user, content: "I want a plan to run a half marathon in 10 weeks."}
    - {role: assistant, content: *race}
    - {role: user, content: "Mark the third step as done."}
  expect: {plan: false, progress: [todo, todo, done]}
- name: tick 5
  plans: [*db]
  messages:
    - {role: user, content: "Write a checklist to upgrade our 6 Postgres servers by Friday."}
    - {role: assistant, content: *db}
    - {role: user, content: "The backups are finished."}
  expect: {plan: false, progress: [done, todo, todo]}
- name: tick 6
  plans: [*sso]
  messages:
    - {role: user, content: "Plan our move of 40 users to SSO, with one hour of downtime."}
    - {role: assistant, content: *sso}
    - {role: user, content: "Skip step 2."}
  expect: {plan: false, progress: [todo, skipped, todo]}
- name: tick 7
  plans: [*wedding]
  messages:
    - {role: user, content: "Plan a wedding reception for 80 guests on 12 June."}
    - {role: assistant, content: *wedding}
    - {role: user, content: "I've started sending the invitations."}
  expect: {plan: false, progress: [todo, doing, todo]}
- name: tick 8
  plans: [*race]
  messages:
    - {role: user, content: "I want a plan to run a half marathon in 10 weeks."}
    - {role: assistant, content: *race}
    - {role: user, content: "Got the shoes! Tick that off."}
  expect: {plan: false, progress: [done, todo, todo]}
- name: tick 9
  plans: [*sso, *db]
  messages:
    - {role: user, content: "Plan our move of 40 users to SSO, with one hour of downtime."}
    - {role: assistant, content: *sso}
    - {role: user, content: "Write a checklist to upgrade our 6 Postgres servers by Friday."}
    - {role: assistant, content: *db}
    - {role: user, content: "The replicas are upgraded."}
  expect: {plan: false, progress: [todo, done, todo]}
- name: tick 10
  plans: [*shop]
  messages:
    - {role: user, content: "Give me steps to open a bakery in Leeds with £30,000."}
    - {role: assistant, content: *shop}
    - {role: user, content: "Los hornos ya están comprados."}
  expect: {plan: false, progress: [todo, todo, done]}

# Planning conversations, model-written and model-labelled. The prompts were tuned on these.
- name: office move
  messages:
    - {role: user, content: "We're moving our office from Leeds to Sheffield."}
    - {role: assistant, content: "When, and how many people?"}
    - {role: user, content: "By 14 May, for 32 people. The budget is £18,000."}
    - {role: assistant, content: "Noted. Any equipment that needs care?"}
    - {role: user, content: "The server rack can only be off on a Sunday. Oh, and finance cut the budget to £15,500."}
    - {role: assistant, content: "Understood."}
    - {role: user, content: "Priya has to approve the movers' quote."}
    - {role: assistant, content: "Got it."}
    - {role: user, content: "Make me a plan for the move."}
  expect:
    plan_contains: ["Sheffield", "14 May", "32", "15,500", "Sunday", "Priya"]
    plan_not_contains: ["18,000"]
- name: app launch
  messages:
    - {role: user, content: "We launch our budgeting app Pocketful on 3 June, iOS only."}
    - {role: assistant, content: "Great. What about marketing?"}
    - {role: user, content: "We have $4,000 for ads. Apple moved our review, so launch is now 17 June. Draft a launch plan."}
  expect:
    plan_contains: ["Pocketful", "17 June", "iOS", "4,000"]
    plan_not_contains: ["3 June"]
- name: database migration
  messages:
    - {role: user, content: "I need to move our MySQL database to Postgres."}
    - {role: assistant, content: "How large is it, and how much downtime can you take?"}
    - {role: user, content: "About 800 GB, and 30 minutes at most."}
    - {role: assistant, content: "I suggest the night of 9 February, with pgloader. Does that work?"}
    - {role: user, content: "Yes, that works."}
    - {role: assistant, content: "Anything else?"}
    - {role: user, content: "Legal says backups must be kept for 90 days. And make that 10 minutes of downtime, sales complained."}
    - {role: assistant, content: "Noted."}
    - {role: user, content: "Write the migration plan."}
  expect:
    plan_contains: ["Postgres", "800 GB", "9 February", "90 days", "10 minutes"]
    plan_not_contains: ["30 minutes"]
- name: Umzug
  messages:
    - {role: user, content: "Wir ziehen am 12. April von Bremen nach Leipzig um."}
    - {role: assistant, content: "Wie groß ist der Haushalt?"}
    - {role: user, content: "Vier Zimmer und ein Klavier. Wir haben 2.500 Euro."}
    - {role: assistant, content: "Gut. Gibt es einen Aufzug?"}
    - {role: user, content: "Nein, dritter Stock ohne Aufzug. Der Termin ist jetzt übrigens der 26. April."}
    - {role: assistant, content: "Verstanden."}
    - {role: user, content: "Erstell mir bitte einen Plan."}
  expect:
    plan_contains: ["Leipzig", "Klavier", "2.500", "26. April"]
    plan_not_contains: ["12. April"]
- name: boda
  messages:
    - {role: user, content: "Nos casamos en Sevilla en octubre, con 120 invitados."}
    - {role: assistant, content: "¡Enhorabuena! ¿Presupuesto?"}
    - {role: user, content: "Unos 20.000 euros. Al final serán 85 invitados. Hazme un plan para organizarla."}
  expect:
    plan_contains: ["Sevilla", "octubre", "20.000", "85"]
    plan_not_contains: ["120"]
- name: offsite
  messages:
    - {role: user, content: "Our team of 14 needs an offsite in Porto."}
    - {role: assistant, content: "How long?"}
    - {role: user, content: "Three nights from 8 September. Two people are vegan."}
    - {role: assistant, content: "Hotel Infante has rooms at €140 a night. Shall I count on it?"}
    - {role: user, content: "No, too pricey. And let's go to Valencia instead."}
    - {role: assistant, content: "Casa Marina in Valencia is €95 a night. Is that all right?"}
    - {role: user, content: "Perfect."}
    - {role: assistant, content: "Great."}
    - {role: user, content: "Now give me a checklist for it."}
  expect:
    plan_contains: ["14", "8 September", "vegan", "Valencia", "Casa Marina"]
    plan_not_contains: ["Porto", "Infante"]

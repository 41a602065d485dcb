# Planning conversations, model-written and model-labelled. No prompt is tuned on these.
- name: warehouse move
  messages:
    - {role: user, content: "We have to empty the Tilbury warehouse by 30 November."}
    - {role: assistant, content: "Where is the stock going, and how much is there?"}
    - {role: user, content: "To Daventry. Roughly 1,200 pallets, and 60 of them are chilled."}
    - {role: assistant, content: "How many lorries can you use?"}
    - {role: user, content: "We can hire 5 lorries a day."}
    - {role: assistant, content: "Noted."}
    - {role: user, content: "Correction: the landlord wants the keys on 21 November. Also Marek must sign off each stock count."}
    - {role: assistant, content: "Understood."}
    - {role: user, content: "Please put together a plan."}
  expect:
    plan_contains: ["Tilbury", "Daventry", "1,200", "chilled", "5 lorries", "21 November", "Marek"]
    plan_not_contains: ["30 November"]
- name: podcast launch
  messages:
    - {role: user, content: "I'm launching a podcast about beekeeping called Hive Mind."}
    - {role: assistant, content: "Fun! How often will it come out?"}
    - {role: user, content: "Weekly, starting in March, with 6 episodes ready beforehand."}
    - {role: assistant, content: "What is your budget?"}
    - {role: user, content: "$900 for gear. On second thoughts, call it Smoke Signals, the other name is taken."}
    - {role: assistant, content: "Good name."}
    - {role: user, content: "Can you lay out the steps to get it going?"}
  expect:
    plan_contains: ["beekeeping", "weekly", "March", "6 episodes", "900", "Smoke Signals"]
    plan_not_contains: ["Hive Mind"]
- name: mail migration
  messages:
    - {role: user, content: "We're taking 230 mailboxes from Exchange to Google Workspace."}
    - {role: assistant, content: "Is there a deadline?"}
    - {role: user, content: "The licence ends on 31 August. It's 260 mailboxes, I forgot the interns. Nothing may change during payroll week. Give me a migration plan."}
  expect:
    plan_contains: ["260", "Google Workspace", "31 August", "payroll"]
    plan_not_contains: ["230"]
- name: kitchen
  messages:
    - {role: user, content: "We want to redo the kitchen for under $22,000."}
    - {role: assistant, content: "When would the work begin?"}
    - {role: user, content: "After July 4. We are keeping the oak floor."}
    - {role: assistant, content: "For counters I would suggest quartz. Is that OK?"}
    - {role: user, content: "Sure, go with that."}
    - {role: assistant, content: "And who does the work?"}
    - {role: user, content: "A contractor named Dolan. We got a bonus, so we can go up to $27,000."}
    - {role: assistant, content: "Great."}
    - {role: user, content: "Turn this into a plan."}
  expect:
    plan_contains: ["July 4", "oak floor", "quartz", "Dolan", "27,000"]
    plan_not_contains: ["22,000"]
- name: marathon
  messages:
    - {role: user, content: "I've signed up for the Rotterdam marathon on 11 April and want to finish in 4 hours."}
    - {role: assistant, content: "How often can you train?"}
    - {role: user, content: "4 days a week, never on Mondays. Make me a training plan."}
  expect:
    plan_contains: ["Rotterdam", "11 April", "4 hours", "4 days", "Monday"]
- name: cluster upgrade
  messages:
    - {role: user, content: "We need to upgrade 3 Kubernetes clusters to 1.33."}
    - {role: assistant, content: "Which goes first?"}
    - {role: user, content: "Staging first. Production only after 48 hours without alerts."}
    - {role: assistant, content: "When is your window?"}
    - {role: user, content: "Tuesdays at 22:00 UTC."}
    - {role: assistant, content: "Noted."}
    - {role: user, content: "Ops just moved the window to Thursdays, same time."}
    - {role: assistant, content: "All right."}
    - {role: user, content: "What's the rollout plan?"}
  expect:
    plan_contains: ["1.33", "staging", "48 hours", "22:00", "Thursday"]
    plan_not_contains: ["Tuesday"]
- name: déménagement
  messages:
    - {role: user, content: "Je déménage de Lyon à Nantes le 5 juillet."}
    - {role: assistant, content: "Avec quel budget ?"}
    - {role: user, content: "1 800 euros, et j'ai deux chats."}
    - {role: assistant, content: "Un camion de 20 m3 devrait suffire. Cela vous convient ?"}
    - {role: user, content: "Oui, très bien."}
    - {role: assistant, content: "Autre chose ?"}
    - {role: user, content: "Finalement ce sera le 19 juillet."}
    - {role: assistant, content: "C'est noté."}
    - {role: user, content: "Fais-moi un plan, s'il te plaît."}
  expect:
    plan_contains: ["Nantes", "1 800", "chats", "20 m3", "19 juillet"]
    plan_not_contains: ["5 juillet"]
- name: lanzamiento
  messages:
    - {role: user, content: "Vamos a abrir una tienda online de cerámica el 2 de mayo."}
    - {role: assistant, content: "¿Con qué plataforma?"}
    - {role: user, content: "Con Shopify, y tenemos 45 productos."}
    - {role: assistant, content: "¿Y los envíos?"}
    - {role: user, content: "Solo a Portugal. Mejor usamos WooCommerce, que es más barato."}
    - {role: assistant, content: "De acuerdo."}
    - {role: user, content: "Prepárame un plan de lanzamiento."}
  expect:
    plan_contains: ["cerámica", "2 de mayo", "45", "Portugal", "WooCommerce"]
    plan_not_contains: ["Shopify"]
- name: ERP-Wechsel
  messages:
    - {role: user, content: "Wir stellen bis Ende September auf Odoo um."}
    - {role: assistant, content: "Wie viele Nutzer sind betroffen?"}
    - {role: user, content: "75 Nutzer in Graz und Linz."}
    - {role: assistant, content: "Gibt es Auflagen?"}
    - {role: user, content: "Der Betriebsrat muss zustimmen. Und es sind doch 90 Nutzer."}
    - {role: assistant, content: "Notiert."}
    - {role: user, content: "Schreib mir einen Migrationsplan."}
  expect:
    plan_contains: ["September", "Odoo", "Graz", "Linz", "Betriebsrat", "90"]
    plan_not_contains: ["75"]
- name: convegno
  messages:
    - {role: user, content: "Organizzo un convegno a Bologna per 150 persone il 6 novembre."}
    - {role: assistant, content: "Qual è il budget?"}
    - {role: user, content: "12.000 euro. Anzi, lo facciamo a Parma. Mi prepari un piano?"}
  expect:
    plan_contains: ["150", "6 novembre", "12.000", "Parma"]
    plan_not_contains: ["Bologna"]
- name: mudança
  messages:
    - {role: user, content: "Vou mudar a padaria para Campinas em agosto."}
    - {role: assistant, content: "Qual é o orçamento?"}
    - {role: user, content: "R$ 40.000. O forno pesa 900 kg."}
    - {role: assistant, content: "Quanto tempo pode ficar fechada?"}
    - {role: user, content: "No máximo 7 dias."}
    - {role: assistant, content: "Certo."}
    - {role: user, content: "Pensando bem, só posso fechar 3 dias."}
    - {role: assistant, content: "Entendido."}
    - {role: user, content: "Monte um plano para mim."}
  expect:
    plan_contains: ["Campinas", "agosto", "40.000", "900 kg", "3 dias"]
    plan_not_contains: ["7 dias"]
- name: 引っ越し
  messages:
    - {role: user, content: "3月20日に大阪から福岡へ引っ越します。"}
    - {role: assistant, content: "ご予算はいくらですか。"}
    - {role: user, content: "15万円です。猫が2匹います。"}
    - {role: assistant, content: "承知しました。"}
    - {role: user, content: "すみません、日程は4月5日に変わりました。"}
    - {role: assistant, content: "わかりました。"}
    - {role: user, content: "引っ越しの計画を作ってください。"}
  expect:
    plan_contains: ["福岡", "15万円", "猫", "4月5日"]
    plan_not_contains: ["3月20日"]

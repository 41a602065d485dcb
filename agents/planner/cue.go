package planner

import "github.com/deputy/deputy/runtime"

const shownPlan = "## Launch the site 1. Write the copy. 2. Test it. 3. Go live."

// cue tells a guided model when a plan is wanted. Run "make eval" after any change to it.
var cue = &runtime.Cue{
	Question: "Decide whether the user's last message asks for a plan (a checklist, roadmap, itinerary, schedule or steps) " +
		"to be written, or for a plan that was just shown to be changed.",
	Examples: []runtime.CueExample{
		{User: "hello there"},
		{User: "Make a plan for renovating my bathroom.", Yes: true},
		{User: "What does my phone plan cost?"},
		{User: "We are a family of 5 and have $3,000. Could you put together a 4-day trip to Lisbon for us, from June 2 to June 5? We like museums.", Yes: true},
		{User: "Book me a taxi for 6 pm."},
		{Assistant: "Would you like a plan for that?", User: "ok", Yes: true},
		{Assistant: "Would you like a receipt?", User: "ok"},
		{User: "Dame los pasos para abrir un negocio.", Yes: true},
		{User: "We have 12 servers and the contract ends in May."},
		{Assistant: shownPlan, User: "Leave out the testing, and we only have a week.", Yes: true},
		{Assistant: shownPlan, User: "Nice, cheers. Who should test it?"},
		{User: "how do i reset my password"},
		{User: "I need a to-do list for our audit", Yes: true},
		{Assistant: "Would you like a plan for that?", User: "maybe later"},
		{Assistant: "Anything else?", User: "Now give me a plan with everything we discussed.", Yes: true},
		{Assistant: shownPlan, User: "The launch is now on Friday.", Yes: true},
		{User: "Wo ist meine Bestellung?"},
	},
}

package plans

import "github.com/deputy/deputy/runtime"

const shownPlan = "## Launch the site 1. Write the copy. 2. Test it. 3. Go live."

// progressCue tells a guided model when to tick a step, which it would otherwise take for a change to the plan.
var progressCue = &runtime.Cue{
	Question: "Decide whether the user's last message reports that a step of the plan has been done, started or skipped.",
	Examples: []runtime.CueExample{
		{Assistant: shownPlan, User: "I wrote the copy this morning.", Yes: true},
		{Assistant: shownPlan, User: "The launch is now on Friday."},
		{Assistant: shownPlan, User: "Mark the last one as finished", Yes: true},
		{Assistant: shownPlan, User: "Add a step for the press release."},
		{Assistant: shownPlan, User: "Now plan my holiday."},
		{Assistant: shownPlan, User: "We're testing it right now.", Yes: true},
		{Assistant: shownPlan, User: "Is the testing done?"},
		{Assistant: shownPlan, User: "We only have a week, so make it shorter."},
		{Assistant: shownPlan, User: "Skip step 2.", Yes: true},
		{Assistant: shownPlan, User: "Nice, cheers."},
	},
}

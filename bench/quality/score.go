package main

import (
	"fmt"

	"github.com/deputy/deputy/eval"
)

type share struct{ hits, all int }

func (s *share) count(hit bool) {
	if s.all++; hit {
		s.hits++
	}
}

func (s share) String() string {
	if s.all == 0 {
		return "-"
	}
	return fmt.Sprintf("%.0f%% (%d/%d)", 100*float64(s.hits)/float64(s.all), s.hits, s.all)
}

func meets(plan string, expect eval.Expect) bool { return expect.Judge(eval.Turn{Plan: plan}) == nil }

var shape = eval.Expect{MinSteps: minSteps, MaxWords: maxWords}

// scorePlans counts a missing plan as one with no facts and no steps.
func scorePlans(title string, cases []eval.Case, plans []string) {
	var facts, stale, shaped share
	for i, plan := range plans {
		holds := func(value string) bool { return meets(plan, eval.Expect{PlanContains: []string{value}}) }
		for _, value := range cases[i].Expect.PlanContains {
			facts.count(holds(value))
		}
		for _, value := range cases[i].Expect.PlanNotContains {
			stale.count(holds(value))
		}
		shaped.count(meets(plan, shape))
	}
	fmt.Printf("%-30s facts %-15v replaced values %-13v well-formed %v\n", title, facts, stale, shaped)
}

func scoreRouting(title string, cases []eval.Case, report eval.Report) {
	var unasked, missed, shaped share
	for i, result := range report.Cases {
		if *cases[i].Expect.Plan {
			missed.count(!result.Passed)
		} else {
			unasked.count(!result.Passed)
		}
		if result.Plan != "" {
			shaped.count(meets(result.Plan, shape))
		}
	}
	fmt.Printf("%-30s unasked %-13v missed %-22v well-formed %v\n", title, unasked, missed, shaped)
}

func scoreTasks(cases []eval.Case, report eval.Report) {
	var chats, goals share
	for i, result := range report.Cases {
		if cases[i].Goal == "" {
			chats.count(result.Passed)
		} else {
			goals.count(result.Passed)
		}
	}
	fmt.Printf("%-30s in chat %-13v by the executor %v\n", "shop", chats, goals)
}

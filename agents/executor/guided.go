package executor

import (
	"fmt"
	"strings"

	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/internal/jsonreply"
	"github.com/deputy/deputy/runtime"
)

const (
	// maxGuidedSteps ends a plan that loops.
	maxGuidedSteps = 8

	guidedStrategy = "Use as few steps as will do, each with one tool. Plan no change that the goal does not ask for, and no step that checks, confirms or answers."
	guidedExamples = `These use other tools than yours.
Close ticket T4: {"steps":[{"id":"s1","description":"Close ticket T4","tool":"close_ticket"}]}
Remind the owner of ticket T9: {"steps":[{"id":"s1","description":"Read ticket T9","tool":"get_ticket"},{"id":"s2","description":"Remind its owner","tool":"remind"}]}`
	guidedSchema = `{"type":"object","properties":{"steps":{"type":"array","maxItems":%d,"items":{"type":"object","properties":{` +
		`"id":{"type":"string","maxLength":8},"description":{"type":"string","maxLength":200},"tool":{"type":"string","enum":["%s"]}},` +
		`"required":["id","description","tool"],"additionalProperties":false}}},"required":["steps"],"additionalProperties":false}`
)

// simplify has a guided model plan only the tools and their order. It would make up the params,
// so an agent fills them in at each step, with the earlier results before it.
func simplify(config *planner.TypedConfig[planner.Graph], offered []runtime.Tool, room int) (err error) {
	var names, catalog []string
	for _, tool := range offered {
		names, catalog = append(names, tool.Name), append(catalog, "- "+jsonreply.Signature(tool.Name, tool.Offered().JSON())+": "+tool.Description)
	}
	config.Strategy, config.Examples, config.ToolCatalog = planner.Fixed(guidedStrategy), planner.Fixed(guidedExamples), planner.Fixed(strings.Join(catalog, "\n"))
	config.Schema, err = runtime.ParseSchema(fmt.Appendf(nil, guidedSchema, max(min(room, maxGuidedSteps), 0), strings.Join(append(names, ""), `","`)))
	return err
}

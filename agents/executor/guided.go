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
	guidedPlanExample = `This uses other tools than yours. A step that none of them can do has the tool "".
1 (todo): Ask the owner to agree. 2 (todo): Close ticket T4. ` +
		`{"steps":[{"id":"s1","planStep":1,"description":"Ask the owner to agree","tool":""},{"id":"s2","planStep":2,"description":"Close ticket T4","tool":"close_ticket"}]}`
	guidedSchema = `{"type":"object","properties":{"steps":{"type":"array","maxItems":%d,"items":{"type":"object","properties":{` +
		`"id":{"type":"string","maxLength":8},"description":{"type":"string","maxLength":200},"tool":{"type":"string","enum":["%s"]}},` +
		`"required":["id","description","tool"],"additionalProperties":false}}},"required":["steps"],"additionalProperties":false}`
)

// simplify has a guided model plan only the tools and their order. It would make up the params,
// so an agent fills them in at each step, with the earlier results before it.
func simplify(config *planner.TypedConfig[planner.Graph], offered []runtime.Tool, room, planSteps int) (err error) {
	var names, catalog []string
	for _, tool := range offered {
		names, catalog = append(names, tool.Name), append(catalog, "- "+jsonreply.Signature(tool.Name, tool.Offered().JSON())+": "+tool.Description)
	}
	config.Strategy, config.Examples, config.ToolCatalog = planner.Fixed(guidedStrategy), planner.Fixed(guidedExamples), planner.Fixed(strings.Join(catalog, "\n"))
	schema := fmt.Sprintf(guidedSchema, max(min(room, max(maxGuidedSteps, planSteps)), 0), strings.Join(append(names, ""), `","`))
	if planSteps > 0 {
		schema = strings.NewReplacer(`"description":{`, `"planStep":{"type":"integer"},"description":{`, `["id",`, `["id","planStep",`).Replace(schema)
		config.Examples = planner.Fixed(guidedPlanExample)
	}
	config.Schema, err = runtime.ParseSchema([]byte(schema))
	return err
}

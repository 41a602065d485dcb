package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/tools"
)

// ToolRules say how a tool may be called. What is left out keeps its default.
type ToolRules struct {
	Bind       map[string]runtime.Binding `yaml:"bind"`
	ReadOnly   *bool                      `yaml:"read_only"`
	Idempotent *bool                      `yaml:"idempotent"`
	// Approval is "none", "user" or "operator".
	Approval  string        `yaml:"approval"`
	Timeout   time.Duration `yaml:"timeout"`
	MaxResult int           `yaml:"max_result"`
}

func (r ToolRules) check() error {
	for name, source := range r.Bind {
		if source != runtime.BindUser && source != runtime.BindTenant && source != runtime.BindConversation {
			return fmt.Errorf("%s cannot be bound to %q: use user, tenant or conversation", name, source)
		}
	}
	switch {
	case !slices.Contains([]string{"", "none", string(runtime.ApprovalUser), string(runtime.ApprovalOperator)}, r.Approval):
		return fmt.Errorf("unknown approval %q: use none, user or operator", r.Approval)
	case r.Timeout < 0:
		return errors.New("its timeout must be positive, such as 30s")
	case r.MaxResult < 0 || r.MaxResult > tools.MaxResultBytes:
		return fmt.Errorf("its max_result must be from 1 to %d bytes", tools.MaxResultBytes)
	}
	return nil
}

// apply leaves a tool with the default approval of its kind, fallback, unless the rules name one.
func (r ToolRules) apply(tool *runtime.Tool, fallback runtime.Approval) {
	if r.ReadOnly != nil && *r.ReadOnly != tool.ReadOnly {
		if tool.ReadOnly, tool.Approval = *r.ReadOnly, fallback; tool.ReadOnly {
			tool.Approval = ""
		}
	}
	if r.Approval == "none" {
		tool.Approval = ""
	} else if r.Approval != "" {
		tool.Approval = runtime.Approval(r.Approval)
	}
	if r.Idempotent != nil {
		tool.Idempotent = *r.Idempotent
	}
	if r.Bind != nil {
		tool.Bind = r.Bind
	}
	tool.Timeout, tool.MaxResult = cmp.Or(r.Timeout, tool.Timeout), cmp.Or(r.MaxResult, tool.MaxResult)
}

// ruleBook holds the rules for a set of tools.
type ruleBook struct {
	all  ToolRules
	each map[string]ToolRules
}

// of returns a tool's own rules, with those for all where they say nothing. The latter bind only what the tool has.
func (b ruleBook) of(name string, parameters *runtime.Schema) ToolRules {
	own, bind := b.each[name], map[string]runtime.Binding{}
	for parameter, source := range b.all.Bind {
		if parameters.Declares(parameter) {
			bind[parameter] = source
		}
	}
	maps.Copy(bind, own.Bind)
	return ToolRules{
		bind, cmp.Or(own.ReadOnly, b.all.ReadOnly), cmp.Or(own.Idempotent, b.all.Idempotent),
		cmp.Or(own.Approval, b.all.Approval), cmp.Or(own.Timeout, b.all.Timeout), cmp.Or(own.MaxResult, b.all.MaxResult),
	}
}

// checkNames refuses rules for a tool that is not there. Misspelt, they would leave the real one without its approval.
func (b ruleBook) checkNames(names []string) error {
	if absent := slices.DeleteFunc(slices.Sorted(maps.Keys(b.each)), func(name string) bool { return slices.Contains(names, name) }); len(absent) > 0 {
		return fmt.Errorf("has no tool %q", absent)
	}
	return nil
}

// checkShared refuses a binding for all that fits none. Misspelt, it would leave the real parameter to the model.
func (b ruleBook) checkShared(set []runtime.Tool) error {
	if absent := slices.DeleteFunc(slices.Sorted(maps.Keys(b.all.Bind)), func(name string) bool {
		return slices.ContainsFunc(set, func(tool runtime.Tool) bool { return tool.Parameters.Declares(name) })
	}); len(absent) > 0 {
		return fmt.Errorf("has no tool with the parameter %q to bind", absent)
	}
	return nil
}

// checkTool is stricter than [runtime.Tool.Check], which lets a Go tool with no declared parameters bind any.
func checkTool(tool runtime.Tool) error {
	for name := range tool.Bind {
		if !tool.Parameters.Declares(name) {
			return fmt.Errorf("tool %q binds %q, which is not among its parameters", tool.Name, name)
		}
	}
	return tool.Check()
}

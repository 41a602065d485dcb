package runtime

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/jsonreply"
	"github.com/deputy/deputy/journal"
)

// Binding names the part of the caller's [journal.Scope] that fills a parameter.
type Binding string

// The parts of a scope.
const (
	BindTenant       Binding = "tenant"
	BindUser         Binding = "user"
	BindConversation Binding = "conversation"
)

func (t Tool) checkBindings() error {
	for name, source := range t.Bind {
		if source != BindTenant && source != BindUser && source != BindConversation {
			return fmt.Errorf("tool %q binds %q to %q: use user, tenant or conversation", t.Name, name, source)
		}
		// Misspelt, it would leave the real parameter to the model.
		if declared := cmp.Or(t.Parameters, anyObject).parsed.Properties(); len(declared) > 0 && !slices.Contains(declared, name) {
			return fmt.Errorf("tool %q binds %q, which is not among its parameters", t.Name, name)
		}
	}
	return nil
}

// Offered returns the parameters that a model is shown: those that are not bound.
func (t Tool) Offered() *Schema {
	if len(t.Bind) == 0 {
		return t.Parameters
	}
	return t.Parameters.Without(slices.Collect(maps.Keys(t.Bind))...)
}

// Arguments returns what Call would be given: the checked arguments, with the
// caller's values in the bound parameters whatever the model put there.
func (t Tool) Arguments(ctx context.Context, arguments jsontext.Value) (jsontext.Value, error) {
	var err error
	if len(t.Bind) > 0 {
		arguments, err = t.bind(journal.ScopeOf(ctx), arguments)
	}
	if err == nil {
		arguments, err = t.Parameters.Check(arguments)
	}
	if err != nil {
		return nil, fmt.Errorf("%w for %s: %w", ErrInvalid, t.Name, err)
	}
	return arguments, nil
}

func (t Tool) bind(scope journal.Scope, arguments jsontext.Value) (jsontext.Value, error) {
	arguments, err := anyObject.Check(arguments)
	if err != nil {
		return nil, err
	}
	values := map[Binding]string{BindTenant: scope.Tenant, BindUser: scope.User, BindConversation: scope.Conversation}
	parameters := cmp.Or(t.Parameters, anyObject)
	if parameters.err != nil {
		return nil, parameters.err
	}
	members := jsonreply.Members(arguments)
	for _, name := range slices.Sorted(maps.Keys(t.Bind)) {
		text := values[t.Bind[name]]
		if text == "" {
			return nil, fmt.Errorf("%q is the caller's %s, and this request has none", name, t.Bind[name])
		}
		value := jsonreply.Quote(text)
		if number := jsontext.Value(text); number.Kind() == '0' && number.IsValid() && parameters.parsed.Numeric(name) {
			value = number
		}
		// Many decoders match names in any letter case.
		members = slices.DeleteFunc(members, func(m jsonreply.Member) bool { return strings.EqualFold(m.Name, name) })
		members = append(members, jsonreply.Member{Name: name, Value: value})
	}
	return jsonreply.Join('{', members), nil
}

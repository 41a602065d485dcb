package executor

import (
	"context"
	"fmt"
	"slices"

	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/tools"
)

// catalog returns the tools that plans can use now.
func (e *Executor) catalog(ctx context.Context) (catalog []runtime.Tool, err error) {
	if e.config.Toolset != nil {
		catalog, err = e.config.Toolset(ctx)
	}
	catalog = slices.Concat(e.config.Tools, catalog)
	for i := range catalog {
		catalog[i].MaxResult = min(catalog[i].MaxResult, tools.MaxResultBytes)
	}
	return catalog, err
}

// shortlisted returns the tools that fit the conversation of ctx, as protect leaves them, and the one that finds the rest.
func (e *Executor) shortlisted(ctx context.Context, all runtime.Toolset, protect func([]runtime.Tool) []runtime.Tool) ([]runtime.Tool, error) {
	return e.shortlist.Toolset(func(ctx context.Context) ([]runtime.Tool, error) {
		tools, err := all(ctx)
		return protect(tools), err
	})(ctx)
}

// lookUp returns a tool as it is now, which may not be as it was when its call was planned.
func (d *driver) lookUp(ctx context.Context, name string) (runtime.Tool, error) {
	if d.protected != nil && d.protected.Name == name {
		return *d.protected, nil
	}
	catalog, err := d.catalog(ctx)
	if i := slices.IndexFunc(catalog, func(tool runtime.Tool) bool { return tool.Name == name }); i >= 0 {
		return catalog[i], err
	} else if err != nil {
		return runtime.Tool{}, err
	} else if tool, known := d.unplanned.Load(name); known {
		return tool.(runtime.Tool), nil
	}
	return runtime.Tool{}, fmt.Errorf("this process has no tool %q", name)
}

func byName(catalog []runtime.Tool) map[string]runtime.Tool {
	named := make(map[string]runtime.Tool, len(catalog))
	for _, tool := range catalog {
		named[tool.Name] = tool
	}
	return named
}

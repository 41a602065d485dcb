package plans

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/deputy/deputy/contexts"
)

// Handle is a snapshot of a plan, with the means to go on working with it.
// It holds no scope: each use has the reach of its own context.
type Handle struct {
	Plan
	store *Store
}

// New is [Store.Create] that returns a handle.
func (s *Store) New(ctx context.Context, draft Draft) (Handle, error) {
	plan, err := s.Create(ctx, draft)
	return Handle{plan, s}, err
}

// Handle returns a handle for an existing plan without reading it, so its snapshot holds only the id.
func (s *Store) Handle(id string) Handle { return Handle{Plan{ID: id}, s} }

// Get reads the plan again. The snapshot stays as it is.
func (h Handle) Get(ctx context.Context) (Plan, error) { return h.store.Get(ctx, h.ID) }

// Update is [Store.Update]. The snapshot stays as it is.
func (h Handle) Update(ctx context.Context, patch Patch) (Plan, error) {
	return h.store.Update(ctx, h.ID, patch)
}

// Full renders a plan's heading and content, and how it stands if anything has become of it.
func Full(plan Plan) string { return heading(plan) + plan.Content + standing(plan) }

// standing is written by code from what is stored. A reviewer's reason is internal, so it is left out.
func standing(plan Plan) string {
	var lines []string
	if approval := plan.Metadata.Text(ApprovalKey); approval != "" {
		lines = append(lines, "Approval of this version: "+map[string]string{
			Pending: "still waiting, so it cannot be run yet", Approved: "approved", Rejected: "rejected, so it cannot be run",
		}[approval]+".")
	}
	numbers := map[Status][]string{}
	for i, step := range plan.Steps {
		numbers[step.Status] = append(numbers[step.Status], strconv.Itoa(i+1))
	}
	for _, status := range []Status{Done, Skipped, Doing, Todo} {
		if len(numbers[status]) > 0 && len(numbers[Todo]) < len(plan.Steps) {
			lines = append(lines, fmt.Sprintf("Steps with status %s: %s.", status, strings.Join(numbers[status], ", ")))
		}
	}
	if x := plan.Execution; x.ID != "" {
		lines = append(lines, strings.TrimSuffix(fmt.Sprintf("The execution of v%d is %s for: %s", x.Version, x.Status, x.WaitingFor), " for: ")+".")
	}
	if lines == nil {
		return ""
	}
	return "\n\n(How this plan stands, which is no part of its text. " + strings.Join(lines, " ") + ")"
}

// Reference renders a plan's heading, and tells the model how to read the rest.
func Reference(plan Plan) string {
	return heading(plan) + "Use the `getPlan` tool to read the full content."
}

func heading(plan Plan) string {
	return fmt.Sprintf("## Plan: %s (v%d)\n", strings.Join(strings.Fields(plan.Title), " "), plan.Version)
}

// ContextOptions shape the context of a plan.
type ContextOptions struct {
	// Render is [Full] by default. It may be [Reference], or a function of your own.
	Render func(Plan) string

	// Priority is [contexts.PriorityPlan] by default.
	Priority int
}

// AsContext returns a context that reads the plan at the start of each run. A
// deleted plan is left out. Under a tight budget it shrinks to its [Reference].
func (h Handle) AsContext(options ContextOptions) contexts.Context {
	render := options.Render
	if render == nil {
		render = Full
	}
	return contexts.Context{
		Name: "plan", Priority: cmp.Or(options.Priority, contexts.PriorityPlan),
		Compute: func(ctx context.Context) (text, short string, err error) {
			ctx = ForModel(ctx)
			key, err := locate(ctx, h.ID)
			if err != nil {
				return "", "", fmt.Errorf("%w: the run's user does not own it", err)
			}
			plan, err := h.store.get(ctx, key)
			if errors.Is(err, ErrNotFound) {
				return "", "", nil
			} else if err != nil {
				return "", "", err
			}
			return render(plan), Reference(plan), nil
		},
	}
}

package plans

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

// The schemas are written out because metadata is free-form, which no Go type says without a boolean schema.
var (
	createSchema = mustParse(`{"type": "object", "additionalProperties": false, "required": ["title", "content"], "properties": {
		"title":    {"type": "string", "description": "A short name for what the plan achieves."},
		"content":  {"type": "string", "description": "The whole plan in Markdown, clear to a reader who has not seen this conversation."},
		"metadata": {"type": "object", "description": "Optional facts about the plan, such as its status."}}}`)

	updateSchema = mustParse(`{"type": "object", "additionalProperties": false, "properties": {
		"title":    {"type": "string", "description": "The new title. Leave it out to keep the title."},
		"content":  {"type": "string", "description": "The whole new content in Markdown, which replaces the old. Leave it out to keep the content."},
		"metadata": {"type": "object", "description": "Keys to set. Other keys stay, and null removes a key. Approval cannot be set."},
		"version":  {"type": "integer", "description": "The version that you read. Give it when you replace the content, so that no one else's edit is lost."}}}`)

	stepSchema = mustParse(`{"type": "object", "additionalProperties": false, "required": ["step", "status"], "properties": {
		"step":   {"type": "integer", "minimum": 1, "description": "The step's number in the plan."},
		"status": {"type": "string", "enum": ["done", "doing", "skipped", "todo"]}}}`)
	stepOfManySchema = mustParse(strings.Replace(string(stepSchema.JSON()), `"status":{`,
		`"plan":{"type":"integer","minimum":1,"description":"The plan's number, if it is not the current one."},"status":{`, 1))
)

// StepTool returns update_step, with which a model notes progress on the plans of a conversation that has some.
func (s *Store) StepTool(c Conversation) runtime.Tool {
	type arguments struct {
		Plan   int    `json:"plan"`
		Step   int    `json:"step"`
		Status Status `json:"status"`
	}
	const description = "Tick off a step of the plan: note that the user has done, begun or skipped it."
	tool := runtime.NewTool("update_step", description, func(ctx context.Context, in arguments) (string, error) {
		plan, err := c.Numbered(in.Plan)
		if err != nil {
			return "", err
		} else if in.Step > len(plan.Steps) {
			return "", fmt.Errorf("%w: the plan has %d steps", runtime.ErrInvalid, len(plan.Steps))
		}
		step := plan.Steps[in.Step-1]
		_, err = s.SetStep(ForModel(ctx), plan.ID, step.ID, in.Status)
		return fmt.Sprintf("Step %d (%.200s) is now marked %s.", in.Step, step.Text, in.Status), err
	})
	tool.Cue = progressCue
	// It acts on nothing but Deputy's own document.
	if tool.Parameters, tool.ReadOnly = stepSchema, true; len(c.Plans) > 1 {
		tool.Parameters = stepOfManySchema
	}
	return tool
}

func mustParse(schema string) *runtime.Schema {
	parsed, err := runtime.ParseSchema([]byte(schema))
	if err != nil {
		panic(err)
	}
	return parsed
}

// view is what a model is told of a plan.
type view struct {
	ID       string   `json:"id"`
	Title    string   `json:"title"`
	Version  int      `json:"version"`
	Metadata Metadata `json:"metadata,omitempty"`
	Content  *string  `json:"content,omitzero"`
}

// modelTool makes a tool that runs under [ForModel]. One that writes does not repeat the content back.
func modelTool[In any](tool runtime.Tool, call func(context.Context, In) (Plan, error)) runtime.Tool {
	tool.MaxResult = journal.MaxRecordBytes // a plan that was read cut short would be written back cut short
	tool.Call = func(ctx context.Context, arguments jsontext.Value) (string, error) {
		var in In
		if err := json.Unmarshal(arguments, &in); err != nil {
			return "", fmt.Errorf("%w: %w", runtime.ErrInvalid, err)
		}
		plan, err := call(ForModel(ctx), in)
		if err != nil {
			return "", err
		}
		result := view{ID: plan.ID, Title: plan.Title, Version: plan.Version, Metadata: plan.Metadata}
		if tool.ReadOnly {
			result.Content = &plan.Content
		}
		encoded, err := json.Marshal(result, json.Deterministic(true))
		return string(encoded), err
	}
	return tool
}

// AsTools returns [Handle.GetTool] and [Handle.UpdateTool].
func (h Handle) AsTools() []runtime.Tool { return []runtime.Tool{h.GetTool(), h.UpdateTool()} }

// GetTool returns getPlan, with which a model reads this plan.
func (h Handle) GetTool() runtime.Tool {
	return modelTool(runtime.Tool{
		Name: "getPlan", ReadOnly: true,
		Description: "Read the plan as it is now: its title, content, version and metadata.",
	}, func(ctx context.Context, _ struct{}) (Plan, error) { return h.Get(ctx) })
}

// UpdateTool returns updatePlan, with which a model changes this plan.
func (h Handle) UpdateTool() runtime.Tool {
	type arguments struct {
		Title    *string  `json:"title"`
		Content  *string  `json:"content"`
		Metadata Metadata `json:"metadata"`
		Version  int      `json:"version"`
	}
	return modelTool(runtime.Tool{
		Name: "updatePlan", Parameters: updateSchema,
		Description: "Change the plan's title, content or metadata. What you leave out stays as it is. " +
			"A new title or content raises the version, and an approved plan then needs approval again.",
	}, func(ctx context.Context, in arguments) (Plan, error) {
		return h.Update(ctx, Patch{Title: in.Title, Content: in.Content, Metadata: in.Metadata, IfVersion: in.Version})
	})
}

// CreateOptions shape the createPlan tool.
type CreateOptions struct {
	// Template suggests a structure for the content. It is not enforced.
	Template string

	// OnCreated is called with each new plan before the tool returns. Its
	// context is the run's own, so it may ask for approval.
	OnCreated func(context.Context, Handle)
}

// CreateTool returns createPlan, with which a model writes a new plan. See also [Capture].
func (s *Store) CreateTool(options CreateOptions) runtime.Tool {
	tool := runtime.Tool{
		Name: "createPlan", Parameters: createSchema,
		Description: "Save a new plan: a document that says what you intend to do, how, and what to watch out for.",
	}
	if options.Template != "" {
		tool.Description += " Lay out the content like this:\n\n" + options.Template
	}
	tool.Call = func(run context.Context, arguments jsontext.Value) (string, error) {
		return modelTool(runtime.Tool{}, func(ctx context.Context, draft Draft) (Plan, error) {
			handle, err := s.New(ctx, draft)
			if err != nil {
				return Plan{}, err
			}
			if c, ok := ctx.Value(captureKey{}).(*capture); ok {
				c.add(handle)
			}
			if options.OnCreated != nil {
				options.OnCreated(run, handle)
			}
			return handle.Plan, nil
		}).Call(run, arguments)
	}
	return tool
}

type captureKey struct{}

type capture struct {
	mu      sync.Mutex
	handles []Handle
}

func (c *capture) add(handle Handle) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.handles = append(c.handles, handle)
}

// Capture returns a context for a run, and a function that gives the plans that createPlan has made in that run.
func Capture(ctx context.Context) (_ context.Context, created func() []Handle) {
	c := &capture{}
	return context.WithValue(ctx, captureKey{}, c), func() []Handle {
		c.mu.Lock()
		defer c.mu.Unlock()
		return slices.Clone(c.handles)
	}
}

package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
)

// These schemas are written out because some clients drop every tool over one nullable type.
const (
	typeProperty   = `"type": {"type": "string", "enum": ["plan"], "description": "The kind of entity."}`
	statusProperty = `"status": {"type": "string", "enum": ["active", "paused", "completed", "archived"]}`

	updatePlanSchema = `{"type": "object", "required": ["name"], "additionalProperties": false, "properties": {
		"name": {"type": "string", "description": "Identifies the plan, regardless of letter case. For a plan that has no name, its id."},
		"summary": {"type": "string", "description": "One line on what the plan tracks."},
		"body": {"type": "string", "description": "The whole plan in Markdown. It replaces the old body."},
		` + statusProperty + `,
		"version": {"type": "integer", "minimum": 1, "description": "The version that you read. If the plan has changed since, nothing is written."}}}`
	updateStepSchema = `{"type": "object", "required": ["name", "step", "status"], "additionalProperties": false, "properties": {
		"name": {"type": "string", "description": "The plan's name or id."},
		"step": {"type": "integer", "minimum": 1, "description": "The step's place among the plan's steps, from 1."},
		"status": {"type": "string", "enum": ["todo", "doing", "done", "skipped"]}}}`
	getEntitySchema = `{"type": "object", "additionalProperties": false, "properties": {` + typeProperty + `,
		"name": {"type": "string", "description": "The plan's name."},
		"id": {"type": "string", "description": "The plan's id, for one that has no name."}}}`
	listEntitiesSchema = `{"type": "object", "additionalProperties": false, "properties": {` + typeProperty + `, ` + statusProperty + `,
		"cursor": {"type": "string", "description": "The next value of the page before."}}}`
)

const planURI = "deputy://plans/"

// entity is a plan as MCP clients see it. Lists leave out the body and the steps.
type entity struct {
	ID        string       `json:"id"`
	Name      string       `json:"name"`
	Title     string       `json:"title"`
	Summary   string       `json:"summary"`
	Status    string       `json:"status"`
	Body      *string      `json:"body,omitzero"`
	Steps     []plans.Step `json:"steps,omitzero"`
	Version   int          `json:"version"`
	Approved  bool         `json:"approved"`
	UpdatedAt time.Time    `json:"updatedAt"`
}

func entityOf(p plans.Plan) entity {
	return entity{
		ID: p.ID, Name: p.Name, Title: p.Title, Summary: p.Metadata.Text("summary"), Status: p.Metadata.Text("status"),
		Body: &p.Content, Steps: p.Steps, Version: p.Version, Approved: p.Approved, UpdatedAt: p.UpdatedAt,
	}
}

func withSchema(tool runtime.Tool, schema string) runtime.Tool {
	var err error
	if tool.Parameters, err = runtime.ParseSchema([]byte(schema)); err != nil {
		panic(err) // the schemas are constants
	}
	return tool
}

func (s server) mcpPlanTools() []runtime.Tool {
	update := withSchema(runtime.NewTool("update_plan",
		"Create a plan, or change the one of that name. Fields that you omit keep their value, and a new plan is active.", s.upsertEntity), updatePlanSchema)
	get := withSchema(runtime.NewTool("get_entity", "Read a plan: its current body and version.", s.getEntity), getEntitySchema)
	list := withSchema(runtime.NewTool("list_entities", "List plans without their bodies, newest first.", s.listEntities), listEntitiesSchema)
	tick := withSchema(runtime.NewTool("update_step", "Set the status of one step of a plan. Its version and approval stay.", s.updateStep), updateStepSchema)
	update.Idempotent, tick.Idempotent, get.ReadOnly, list.ReadOnly = true, true, true, true
	if s.Planner() == nil {
		return []runtime.Tool{update, tick, get, list}
	}
	plan := runtime.NewTool("plan", "Have Deputy's planner write and store a plan. It may ask a question instead.", s.writeEntity)
	plan.Timeout = -1 // the model's own limits apply
	return []runtime.Tool{update, tick, get, list, plan}
}

func newEntity() plans.Metadata { return plans.Metadata{"status": plans.Text("active")} }

type entityUpdate struct {
	Name    string  `json:"name"`
	Summary *string `json:"summary"`
	Body    *string `json:"body"`
	Status  *string `json:"status"`
	Version int     `json:"version"`
}

func (s server) upsertEntity(ctx context.Context, in entityUpdate) (entity, error) {
	patch := plans.Patch{Content: in.Body, IfVersion: in.Version, Metadata: plans.Metadata{}, Defaults: newEntity()}
	for key, value := range map[string]*string{"summary": in.Summary, "status": in.Status} {
		if value != nil {
			patch.Metadata[key] = plans.Text(*value)
		}
	}
	plan, err := s.Plans().Update(ctx, in.Name, patch)
	if errors.Is(err, plans.ErrNotFound) {
		plan, _, err = s.Plans().Upsert(ctx, in.Name, patch)
	}
	if conflict, ok := errors.AsType[*plans.ConflictError](err); ok && conflict.Current.ID != "" {
		err = fmt.Errorf("conflict: %w. Merge your change into the body of version %d:\n\n%s", err, conflict.Current.Version, conflict.Current.Content)
	}
	return entityOf(plan), err
}

type stepUpdate struct {
	Name   string       `json:"name"`
	Step   int          `json:"step"`
	Status plans.Status `json:"status"`
}

func (s server) updateStep(ctx context.Context, in stepUpdate) (entity, error) {
	plan, err := s.Plans().Find(ctx, in.Name)
	if err == nil {
		plan, err = s.Plans().SetStep(ctx, plan.ID, strconv.Itoa(in.Step), in.Status)
	}
	return entityOf(plan), err
}

type entityQuery struct {
	Name   string `json:"name"`
	ID     string `json:"id"`
	Status string `json:"status"`
	Cursor string `json:"cursor"`
}

func (s server) getEntity(ctx context.Context, in entityQuery) (entity, error) {
	plan, err := s.Plans().Find(ctx, cmp.Or(in.ID, in.Name))
	if errors.Is(err, plans.ErrNotFound) {
		err = fmt.Errorf("%w: give a name or id from list_entities", err)
	}
	return entityOf(plan), err
}

type entityPage struct {
	Plans []entity `json:"plans"`
	Next  string   `json:"next,omitzero"`
}

func (s server) listEntities(ctx context.Context, in entityQuery) (entityPage, error) {
	query := plans.Query{Cursor: in.Cursor}
	if in.Status != "" {
		query.Metadata = map[string]string{"status": in.Status}
	}
	page, err := s.Plans().List(ctx, query)
	out := entityPage{Plans: []entity{}, Next: page.Next}
	for _, plan := range page.Plans {
		summary := entityOf(plan)
		summary.Body, summary.Steps = nil, nil
		out.Plans = append(out.Plans, summary)
	}
	return out, err
}

type planRequest struct {
	Task    string `json:"task" jsonschema:"What to plan."`
	Context string `json:"context,omitzero" jsonschema:"What the user has said about it, word for word. The planner cannot see this chat."`
}

type planResponse struct {
	Text       string `json:"text"`
	NeedsInput bool   `json:"needsInput"`
	ID         string `json:"id,omitzero"`
	Version    int    `json:"version,omitzero"`
	Warning    string `json:"warning,omitzero"`
}

func (s server) writeEntity(ctx context.Context, in planRequest) (planResponse, error) {
	if err := s.Admit(ctx); err != nil {
		return planResponse{}, err
	}
	outcome, err := s.Planner().Plan(ctx, in.Task, runtime.User(in.Context))
	out := planResponse{Text: outcome.Text, NeedsInput: outcome.NeedsInput}
	if err != nil || outcome.NeedsInput {
		return out, err
	}
	saved, err := s.Plans().Create(ctx, plans.Draft{Title: outcome.Title, Content: outcome.Text, Metadata: newEntity(), Pending: s.Executions().Reviews()})
	if out.ID, out.Version = saved.ID, saved.Version; err != nil {
		out.Warning = fmt.Sprintf("%v: %v", planner.ErrNotSaved, err)
	}
	return out, nil
}

func (s server) addPlanResources(m *mcp.Server) {
	const markdown = "text/markdown"
	template := &mcp.ResourceTemplate{Name: "plan", Description: "The current content of a plan.", URITemplate: planURI + "{id}", MIMEType: markdown}
	m.AddResourceTemplate(template, func(ctx context.Context, request *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		uri := request.Params.URI
		plan, err := s.Plans().Get(ctx, strings.TrimPrefix(uri, planURI))
		if errors.Is(err, plans.ErrNotFound) {
			return nil, mcp.ResourceNotFoundError(uri)
		} else if err != nil {
			return nil, err
		}
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: uri, MIMEType: markdown, Text: "# " + plan.Title + "\n\n" + plan.Content}}}, nil
	})
	// The SDK lists a fixed set of resources; ours depend on who asks.
	m.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			list, ok := request.(*mcp.ListResourcesRequest)
			if !ok {
				return next(ctx, method, request)
			}
			page, err := s.Plans().List(ctx, plans.Query{Cursor: cmp.Or(list.Params, &mcp.ListResourcesParams{}).Cursor})
			if err != nil {
				return nil, err
			}
			result := &mcp.ListResourcesResult{Resources: []*mcp.Resource{}, NextCursor: page.Next, Cacheable: mcp.Cacheable{CacheScope: "private"}}
			for _, p := range page.Plans {
				result.Resources = append(result.Resources, &mcp.Resource{
					URI: planURI + p.ID, Name: cmp.Or(p.Name, p.Title), Title: p.Title, Description: p.Metadata.Text("summary"), MIMEType: markdown,
				})
			}
			return result, nil
		}
	})
}

package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
)

// scale is how much a store holds: plans and turns, and the size of the plan, conversation, execution and run that are looked at.
type scale struct{ plans, turns, lines, revisions, messages, steps, history int }

// store is a filled rig, with the ids of what is looked at.
type store struct {
	*rig
	scale
	plan, execution, run string
	edits                uint64
}

type operation struct {
	name string
	do   func() error
}

func faces(ctx context.Context) error {
	var rows []string
	for _, size := range []scale{{10, 10, 20, 3, 4, 3, 5}, {5000, 1000, 8000, 50, 1000, 100, 5001}} {
		if err := withRig(ctx, setup{window: 2_000_000, tool: true}, func(r *rig) error {
			s := &store{rig: r, scale: size}
			if err := s.fill(); err != nil {
				return err
			}
			for i, op := range s.operations() {
				took, err := median(op.do)
				if err != nil {
					return fmt.Errorf("%s: %w", op.name, err)
				} else if i == len(rows) {
					rows = append(rows, "| "+op.name+" |")
				}
				rows[i] += " " + milliseconds(took) + " |"
			}
			return nil
		}); err != nil {
			return err
		}
	}
	fmt.Println("| | Small | Large |\n|---|---|---|\n" + strings.Join(rows, "\n"))
	return nil
}

func median(do func() error) (time.Duration, error) {
	var times []time.Duration
	for range 7 {
		began := time.Now()
		if err := do(); err != nil {
			return 0, err
		}
		times = append(times, time.Since(began))
	}
	slices.Sort(times)
	return times[len(times)/2], nil
}

// edited returns the plan's next content as a JSON string. Each edit changes another tenth of its lines.
func (s *store) edited() string {
	s.edits++
	var text strings.Builder
	random := rand.New(rand.NewPCG(s.edits, 0))
	for i := range s.lines {
		day := 1
		if random.IntN(10) == 0 {
			day += int(s.edits)
		}
		fmt.Fprintf(&text, "%d. Move **batch %d** on day %d, and check its totals.\n", i+1, i, day)
	}
	quoted, _ := json.Marshal(text.String()) // it is valid text
	return string(quoted)
}

func (s *store) fill() (err error) {
	repeat := func(count int, do func(i int) error) {
		for i := 0; i < count && err == nil; i++ {
			err = do(i)
		}
	}
	repeat(s.plans, func(int) error {
		return s.request("POST /api/plans", `{"title":"Move","content":"`+thePlan+`"}`, `"id"`)()
	})
	repeat(s.turns, func(i int) error { return s.planTurn(conversation(5, i)) })
	repeat(s.messages/2, func(int) error { return s.say() })
	repeat(1, func(int) (err error) { s.execution, err = s.execute(s.steps); return err })
	repeat(1, func(int) (err error) { s.plan, err = s.create("POST /api/plans", `{"name":"move"}`); return err })
	repeat(s.revisions, func(int) error { return s.edit() })
	repeat(1, func(int) error { return s.planTurn(conversation(s.history, 0)) })
	if err != nil {
		return err
	}
	time.Sleep(time.Second) // for that turn's trace
	page, err := s.send("GET /runs", "", "runs/")
	s.run = regexp.MustCompile(`runs/[\w-]+`).FindString(page)
	return err
}

func (s *store) request(route, body, expected string, headers ...string) func() error {
	return func() error {
		_, err := s.send(route, body, expected, headers...)
		return err
	}
}

func (s *store) edit() error {
	return s.request("PATCH /api/plans/"+s.plan, `{"content":`+s.edited()+`}`, "batch 0")()
}

func (s *store) say() error {
	return s.request("POST /api/conversations/long/messages", `{"content":"We have 1,250 accounts to move by 14 March."}`, "Anything else?")()
}

func (s *store) tool(name, arguments, expected string) func() error {
	call := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":%s}}`, name, arguments)
	return s.request("POST /mcp", call, expected, "Accept", "application/json, text/event-stream")
}

func (s *store) cli(expected string, args ...string) func() error {
	return func() error {
		_, err := s.rig.run(expected, args...)
		return err
	}
}

func (s *store) operations() []operation {
	get := func(path, expected string) func() error { return s.request("GET "+path, "", expected) }
	backups := 0
	return []operation{
		{"Dashboard: overview", get("/", "</html>")},
		{"Dashboard: runs", get("/runs", "runs/")},
		{"Dashboard: a run", get("/"+s.run, "planner")},
		{"Dashboard: plans", get("/plans", s.plan)},
		{"Dashboard: a plan", get("/plans/"+s.plan, "batch 0")},
		{"Dashboard: an execution", get("/executions/"+s.execution, "Move batch 0")},
		{"REST: list plans", get("/api/plans", s.plan)},
		{"REST: get a plan", get("/api/plans/"+s.plan, "batch 0")},
		{"REST: its revisions", get("/api/plans/"+s.plan+"/revisions", "batch 0")},
		{"REST: its last diff", get("/api/plans/"+s.plan+"/diff", "@@")},
		{"REST: update it", s.edit},
		{"REST: get a conversation", get("/api/conversations/long/messages", "Anything else?")},
		{"REST: a turn in it", s.say},
		{"REST: get an execution", get("/api/executions/"+s.execution, "completed")},
		{"REST: run one", func() error { _, err := s.execute(s.steps); return err }},
		{"MCP: `list_entities`", s.tool("list_entities", "{}", s.plan)},
		{"MCP: `get_entity`", s.tool("get_entity", `{"name":"move"}`, "batch 0")},
		{"MCP: `update_plan`", func() error { return s.tool("update_plan", `{"name":"move","body":`+s.edited()+`}`, s.plan)() }},
		{"`deputy plans list`", s.cli(s.plan, "plans", "list")},
		{"`deputy plans show`", s.cli("batch 0", "plans", "show", s.plan)},
		{"`deputy plans diff`", s.cli("@@", "plans", "diff", s.plan)},
		{"`deputy backup`", func() error {
			backups++
			return s.cli("records", "backup", filepath.Join(s.dir, fmt.Sprint(backups)))()
		}},
		{"`/metrics`", get("/metrics", "deputy_store_up 1")},
	}
}

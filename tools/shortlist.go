package tools

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/internal/jsonreply"
	"github.com/deputy/deputy/internal/rank"
	"github.com/deputy/deputy/runtime"
)

const (
	defaultShortlistTokens = 10_000
	// maxOffered leaves room for an agent's own tools, since OpenAI takes 128.
	maxOffered = 100
	// framingTokens is what a request spends around each definition.
	framingTokens = 16
	// searchResults is how many tools a search finds.
	searchResults = 8
	// replayed is about how many messages decide the list, so that a step's cost does not grow with the conversation.
	replayed = 200
	// A message clearly wants those of its first clearHits that reach clearScore.
	clearHits, clearScore = 2, 2.5
)

// Shortlist keeps many tools from filling each request. While they fit its budget it changes nothing.
// The zero value is ready to use, and must not be copied afterwards. It holds nothing of any conversation.
type Shortlist struct {
	// Tokens is the budget for the tools' definitions. It defaults to 10,000.
	Tokens int

	cache atomic.Pointer[toolIndex]
}

// Toolset offers the tools that best match the conversation, and search_tools to find the others.
// A provider's prompt cache starts with the tools, so the list changes only when it lacks one that is clearly wanted.
func (s *Shortlist) Toolset(all runtime.Toolset) runtime.Toolset {
	return func(ctx context.Context) ([]runtime.Tool, error) {
		tools, err := all(ctx)
		if err != nil {
			return nil, err
		}
		index := s.index(tools)
		if index.ranking == nil {
			return tools, nil
		}
		return append(pick(tools, index.replay(runtime.History(ctx))), index.search), nil
	}
}

// ForGoal returns the tools that best match a goal, for a planner that cannot search.
func (s *Shortlist) ForGoal(tools []runtime.Tool, goal string) []runtime.Tool {
	index := s.index(tools)
	if index.ranking == nil {
		return tools
	}
	return pick(tools, index.promote(index.first(), positions(index.ranking.Search(goal, maxOffered))))
}

// pick keeps the tools' own order, so that the same choice makes the same request.
func pick(tools []runtime.Tool, chosen []int) (picked []runtime.Tool) {
	for _, i := range slices.Sorted(slices.Values(chosen)) {
		picked = append(picked, tools[i])
	}
	return picked
}

// toolIndex describes a list of tools. A choice among them is a list of positions, the most recently wanted first.
type toolIndex struct {
	tools  []runtime.Tool
	costs  []int
	budget int
	// The rest is set only if the tools exceed the budget.
	ranking *rank.Index
	named   map[string][]int
	search  runtime.Tool
}

func (s *Shortlist) index(tools []runtime.Tool) *toolIndex {
	if cached := s.cache.Load(); cached != nil && slices.EqualFunc(cached.tools, tools, func(a, b runtime.Tool) bool {
		return a.Name == b.Name && a.Description == b.Description && a.Parameters == b.Parameters
	}) {
		return cached
	}
	x, total := &toolIndex{tools: slices.Clone(tools), budget: cmp.Or(s.Tokens, defaultShortlistTokens)}, 0
	for i, tool := range tools {
		x.costs = append(x.costs, contexts.Estimate(tool.Name+tool.Description+string(tool.Offered().JSON()))+framingTokens)
		total += x.costs[i]
	}
	if total > x.budget || len(tools) > maxOffered {
		texts := make([]string, len(tools))
		x.named = map[string][]int{}
		for i, tool := range tools {
			texts[i] = strings.Repeat(tool.Name+" ", 3) + strings.Repeat(tool.Description+" ", 2) + schemaWords(tool.Offered().JSON(), 0)
			if name := bareName(tool.Name); name != "" {
				x.named[name] = append(x.named[name], i)
			}
		}
		x.ranking, x.search = rank.New(texts), x.searchTool()
	}
	s.cache.Store(x)
	return x
}

// schemaWords returns what a schema says in its author's words.
func schemaWords(schema jsontext.Value, depth int) string {
	var words []string
	for _, m := range jsonreply.Members(schema) {
		switch {
		case m.Name == "description" && m.Value.Kind() == '"' || m.Name == "enum":
			words = append(words, jsonreply.Text(m.Value))
		case m.Name == "properties":
			for _, property := range jsonreply.Members(m.Value) {
				words = append(words, property.Name)
			}
			fallthrough
		case depth < 8:
			words = append(words, schemaWords(m.Value, depth+1))
		}
	}
	return strings.Join(words, " ")
}

// bareName is the same for a tool's name and the form of it that a model is shown.
func bareName(name string) string {
	letters := []rune(name)
	return string(slices.DeleteFunc(letters[:min(len(letters), 64)], func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r)
	}))
}

// first is the choice before anything has been said.
func (x *toolIndex) first() []int {
	all := make([]int, len(x.tools))
	for i := range all {
		all[i] = i
	}
	return x.promote(all, nil)
}

// promote puts the wanted tools first, and drops those that no longer fit. The very first always fits, so that any tool can be reached.
func (x *toolIndex) promote(chosen, wanted []int) (next []int) {
	room := x.budget
	for _, i := range slices.Concat(wanted, chosen) {
		if len(next) < maxOffered && (x.costs[i] <= room || len(next) == 0 && len(wanted) > 0) && !slices.Contains(next, i) {
			next, room = append(next, i), room-x.costs[i]
		}
	}
	return next
}

// replay derives the choice from the conversation alone, so that every process makes the same one.
func (x *toolIndex) replay(history []runtime.Message) []int {
	chosen, said, cached := x.first(), "", false
	for _, m := range history[max(len(history)/replayed-1, 0)*replayed:] {
		switch m.Role {
		case runtime.RoleUser:
			// "Yes, please" is about what the assistant has just proposed.
			chosen = x.consider(chosen, said, len(chosen)/4, cached)
			chosen = x.consider(chosen, m.Text, len(chosen)/2, cached)
			said, cached = "", true
		case runtime.RoleAssistant:
			said = m.Text
			var wanted []int
			for _, call := range m.Calls {
				if wanted = append(wanted, x.named[bareName(call.Name)]...); call.Name == x.search.Name {
					wanted = append(wanted, x.find(jsonreply.Text(jsonreply.Get(jsontext.Value(call.Arguments), "query")))...)
				}
			}
			chosen = x.promote(chosen, wanted)
		}
	}
	return chosen
}

// consider promotes the tools that match a text. A choice that a provider may have cached changes only if it lacks one that is clearly wanted.
func (x *toolIndex) consider(chosen []int, text string, limit int, cached bool) []int {
	hits := x.ranking.Search(text, max(limit, clearHits))
	best := slices.DeleteFunc(slices.Clone(hits[:min(len(hits), clearHits)]), func(hit rank.Hit) bool { return hit.Score < clearScore })
	if cached && !slices.ContainsFunc(best, func(hit rank.Hit) bool { return !slices.Contains(chosen, hit.Text) }) {
		hits = best
	}
	return x.promote(chosen, positions(hits))
}

func positions(hits []rank.Hit) (found []int) {
	for _, hit := range hits {
		found = append(found, hit.Text)
	}
	return found
}

// find returns as many of the best tools as can be offered together, after any that the query names.
func (x *toolIndex) find(query string) []int {
	return x.promote(nil, slices.Concat(x.named[bareName(query)], positions(x.ranking.Search(query, searchResults))))
}

func (x *toolIndex) searchTool() runtime.Tool {
	type search struct {
		Query string `json:"query" jsonschema:"A tool's name, or a few words for what it should do, in the language of the tools' descriptions."`
	}
	description := fmt.Sprintf("Find more tools. You are shown only some of the %d that you have, so search before you say that something cannot be done.", len(x.tools))
	name := "search_tools"
	for x.named[bareName(name)] != nil {
		name = "more_" + name
	}
	tool := runtime.NewTool(name, description, func(_ context.Context, in search) (string, error) {
		lines := []string{"These have been added to your tools:"}
		for _, i := range x.find(in.Query) {
			lines = append(lines, fmt.Sprintf("- %s: %.200s", x.tools[i].Name, strings.Join(strings.Fields(x.tools[i].Description), " ")))
		}
		if len(lines) == 1 {
			return "No tool matches. Try other words.", nil
		}
		return strings.Join(lines, "\n"), nil
	})
	tool.ReadOnly = true
	return tool
}

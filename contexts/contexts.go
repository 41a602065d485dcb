// Package contexts assembles a prompt from named blocks of text. Priority
// decides their order, and which of them survive a token budget.
package contexts

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
)

// Priorities of Deputy's own contexts. A higher one comes first and is kept longer.
const (
	PriorityDefault    = 50
	PriorityDate       = 1 // so that it never displaces a context of yours
	PriorityMemory     = 55
	PriorityPlan       = 80
	PriorityAssignment = 95
)

// Context is one block of a prompt. An empty one is left out silently.
type Context struct {
	Name string `json:"name,omitzero"`

	// Text is the content. Short, if set, stands in for it under a tight budget.
	Text  string `json:"text,omitzero"`
	Short string `json:"short,omitzero"`

	// Compute supplies Text and Short instead, once per run.
	Compute func(context.Context) (text, short string, err error) `json:"-"`

	// Priority defaults to [PriorityDefault].
	Priority int `json:"priority,omitzero"`

	// Required makes it an error if the context cannot be read or does not fit.
	Required bool `json:"required,omitzero"`

	// Volatile text changes between turns. It goes after the newest user
	// message, so that providers can cache everything before it.
	Volatile bool `json:"volatile,omitzero"`

	// Agents narrows the context to the agents so named. Empty means all.
	Agents []string `json:"agents,omitempty"`
}

// Static returns a context with fixed text.
func Static(name, text string) Context {
	return Context{Name: name, Text: text}
}

// Computed returns a context whose text is read at the start of each run.
func Computed(name string, read func(context.Context) (string, error)) Context {
	return Context{Name: name, Compute: func(ctx context.Context) (string, string, error) {
		text, err := read(ctx)
		return text, "", err
	}}
}

// Reaches reports whether the named agent gets this context.
func (c Context) Reaches(agent string) bool {
	return len(c.Agents) == 0 || slices.Contains(c.Agents, agent)
}

// Block is a context whose text has been read.
type Block struct {
	Context

	// Err is why the read failed. The text then tells the model so.
	Err error
}

// Resolve reads the computed contexts concurrently and returns the blocks that
// are not empty, in declared order. It fails only if a required one does.
func Resolve(ctx context.Context, list ...Context) ([]Block, error) {
	blocks := make([]Block, len(list))
	var reads sync.WaitGroup
	for i, c := range list {
		c.Priority = cmp.Or(c.Priority, PriorityDefault)
		blocks[i].Context = c
		if c.Compute != nil {
			reads.Go(func() { blocks[i].read(ctx) })
		}
	}
	reads.Wait()
	for _, b := range blocks {
		if b.Err != nil && b.Required {
			return nil, fmt.Errorf("read required context %q: %w", b.Name, b.Err)
		}
	}
	return slices.DeleteFunc(blocks, func(b Block) bool { return strings.TrimSpace(b.Text) == "" }), nil
}

func (b *Block) read(ctx context.Context) {
	defer func() {
		if cause := recover(); cause != nil {
			b.Err = fmt.Errorf("panic: %v", cause)
		}
		if b.Err != nil {
			b.Text, b.Short = fmt.Sprintf("(The %q context could not be read just now.)", b.Name), ""
		}
	}()
	b.Text, b.Short, b.Err = b.Compute(context.WithValue(ctx, resolvingKey{}, true))
}

type resolvingKey struct{}

// Resolving reports whether ctx is that of a [Context.Compute], for which a prompt is waiting.
func Resolving(ctx context.Context) bool { return ctx.Value(resolvingKey{}) != nil }

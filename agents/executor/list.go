package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/deputy/deputy/approval"
	"github.com/deputy/deputy/journal"
)

// Query selects a page of executions.
type Query struct {
	// Status and Conversation, unless empty, keep only the executions that have them.
	Status       Status
	Conversation string
	// AwaitsApproval keeps those with a step that does, whether or not others are running.
	AwaitsApproval bool
	Limit          int    // the default is 50, and the most is 200
	Cursor         string // the Next of the page before
}

// Page is some executions, the most recently created first.
type Page struct {
	Executions []Execution `json:"executions"`
	Next       string      `json:"next"` // empty on the last page
	// Seq is where a Follow of [Stream] takes up from this page with nothing missed.
	Seq uint64 `json:"-"`
}

// summary is what the index knows of an execution.
type summary struct {
	conversation string // a hash
	status       Status
	waitingFor   Obstacle
}

func summarise(entry *journal.Entry[summary], record journal.Record) (keep bool, err error) {
	switch s := &entry.Value; {
	case record.Kind == KindCreated:
		*s = summary{conversation: journal.Hash(record.Scope.Conversation), status: Running}
	case record.Bookkeeping() || s.status != Running && s.status != Waiting:
	case record.Kind == KindFinished:
		err = decode(record, func(f finished) { s.status, s.waitingFor = f.Status, "" })
	case record.Kind == KindWaiting:
		err = decode(record, func(w waiting) { s.status, s.waitingFor = Waiting, w.For })
	default:
		s.status, s.waitingFor = Running, ""
	}
	return entry.Value.status != "", err
}

// List returns a page of the executions in the caller's reach. The first call reads the whole stream to build an index.
func (e *Executor) List(ctx context.Context, query Query) (Page, error) {
	if !slices.Contains([]Status{"", Running, Waiting, Completed, Failed, Cancelled}, query.Status) {
		return Page{}, fmt.Errorf("%w query: give a known status: running, waiting, completed, failed or cancelled", journal.ErrInvalid)
	}
	if scope := journal.ScopeOf(ctx); !scope.Operator && scope.User == "" && scope.Conversation == "" {
		return Page{Executions: []Execution{}}, nil // what callers with no name have started is not each other's business
	} else if query.AwaitsApproval {
		return listIn(ctx, e, e.approvals.Index, query, approval.Holds(approval.Call))
	}
	conversation := journal.Hash(query.Conversation)
	return listIn(ctx, e, &e.index, query, func(s summary) bool {
		return cmp.Or(query.Status, s.status) == s.status && (query.Conversation == "" || s.conversation == conversation)
	})
}

func listIn[V any](ctx context.Context, e *Executor, index *journal.Index[V], query Query, match func(V) bool) (Page, error) {
	within := journal.Query[V]{Within: journal.ScopeOf(ctx).Reach(Stream), Match: match, Limit: query.Limit, Cursor: query.Cursor}
	page, err := journal.List(ctx, index, within, func(entry journal.Entry[V], _ journal.Record) (Execution, error) {
		x, err := e.Get(ctx, entry.Key.ID())
		switch {
		case err != nil:
		case slices.ContainsFunc(x.Steps, func(step Step) bool { return tooDeep(step.Params) || tooDeep(step.Result) }):
			err = errors.New("it is nested too deeply to be shown")
		case cmp.Or(query.Status, x.Status) != x.Status, cmp.Or(query.Conversation, x.Conversation) != x.Conversation:
			err = errNoExecution
		}
		return x, err
	})
	return Page{page.Items, page.Next, page.Seq}, err
}

// Backlog counts the executions that wait, by what they wait for. It covers all
// tenants, for whoever runs the server: never pass it on to a caller.
func (e *Executor) Backlog(ctx context.Context) (map[Obstacle]int, error) {
	backlog := map[Obstacle]int{}
	return backlog, e.index.Each(ctx, journal.Key{}, func(entry journal.Entry[summary]) {
		if entry.Value.status == Waiting {
			backlog[entry.Value.waitingFor]++
		}
	})
}

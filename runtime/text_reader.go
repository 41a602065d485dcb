package runtime

import (
	"errors"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/textcall"
)

// replyReader decides what the user sees of one reply.
type replyReader interface {
	// write returns the part of a chunk that the user may see.
	write(chunk string) string
	// finish replaces the reply's raw text with the public one and, if the reply
	// is whole and meant as the answer, judges it. It returns the reply's object, if any.
	finish(reply *answer, mayCall, whole bool, show func(string)) jsontext.Value
}

func (r *run) newReader(request *Request) replyReader {
	if r.agent.output != nil {
		return r.agent.output.newReader(r.ctx, request)
	}
	return &textReader{run: r}
}

// textReader reads free text, in which an agent with tools may have written a call.
type textReader struct {
	run   *run
	calls textcall.Filter
}

func (t *textReader) write(chunk string) string {
	if agent := t.run.agent; len(agent.tools)+len(agent.config.Toolsets) == 0 {
		return chunk
	}
	return t.calls.Write(chunk)
}

func (t *textReader) finish(reply *answer, mayCall, whole bool, show func(string)) jsontext.Value {
	rest, markup, written := t.calls.Close(func(name string) bool { return t.run.agent.tools[name] != nil })
	if whole {
		show(rest)
	}
	if len(written) > 0 {
		before, _, _ := strings.Cut(reply.Text, markup)
		reply.Text = before
	}
	for i, call := range written {
		if reply.Truncated && i == len(written)-1 {
			call.Arguments = textcall.Unreadable
		}
		reply.written = append(reply.written, ToolCall{Name: call.Name, Arguments: call.Arguments})
	}
	if mayCall && len(reply.Calls) == 0 {
		reply.Calls = reply.written
	}
	blank := strings.TrimSpace(reply.Text) == "" && len(reply.Calls) == 0
	switch {
	case blank && len(t.run.unrecorded) > 0: // a tool has answered for it
	case blank && reply.Truncated:
		reply.flaw = ErrTruncated
	case blank && len(written) > 0:
		reply.flaw = errors.New("no tool can be called now, so answer in words")
	case blank:
		reply.flaw = errors.New("it held no text")
	case reply.Truncated:
		reply.stop = StopTruncated
	}
	return nil
}

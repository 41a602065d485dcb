package runtime

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/deputy/deputy/internal/thinking"
)

// Thinking says how reasoning can turn up in a model's text.
type Thinking uint32

const (
	// ThinkingUnknown holds text back until a reply has shown which of the next two applies.
	ThinkingUnknown Thinking = iota
	// ThinkingTagged means that a thought, if any, opens with a tag. Text streams at once.
	ThinkingTagged
	// ThinkingUnopened means that replies begin inside a thought. Text streams after its closing tag.
	ThinkingUnopened
	// ThinkingHidden is what [HideThinking] reports: the text is already clean.
	ThinkingHidden
	// ThinkingSometimesUnopened means that any reply may begin inside a thought, so one without a tag is held to its end.
	ThinkingSometimesUnopened
)

// HideThinking returns a model that moves inline reasoning from a reply's Text
// to its Reasoning. Every agent does this to its model; agents that are given
// the same wrapped model share what it learns.
func HideThinking(model Model) Model {
	if _, wrapped := model.(*filteredModel); wrapped {
		return model
	}
	m := &filteredModel{model: model}
	m.toHold.Store(1)
	return m
}

// heldAfterUnopened is high because some models think only on some turns.
const heldAfterUnopened = 20

type filteredModel struct {
	model Model
	// toHold is how many more replies must begin outside a thought before text streams at once.
	toHold atomic.Int64
}

func (m *filteredModel) Info(ctx context.Context) ModelInfo {
	info := m.model.Info(ctx)
	info.Thinking = ThinkingHidden
	return info
}

func (m *filteredModel) Generate(ctx context.Context, request *Request, stream func(string)) (reply Reply, err error) {
	kind := m.model.Info(ctx).Thinking
	if kind == ThinkingHidden {
		return m.model.Generate(ctx, request, stream)
	}
	// Prose in front of expected JSON is never shown, so holding it costs nothing, and it may hold a draft.
	wantsJSON := request.Format != nil || request.wantsJSON
	suspect := kind == ThinkingUnopened || kind == ThinkingSometimesUnopened || kind == ThinkingUnknown && m.toHold.Load() > 0
	filter := &thinking.Filter{Hold: suspect || wantsJSON, JSON: wantsJSON}
	reply, err = m.model.Generate(ctx, request, func(chunk string) { stream(filter.Write(chunk)) })
	if rest := m.finish(&reply, filter, kind, suspect, err); rest != "" && err == nil {
		stream(rest)
	}
	return reply, err
}

// finish cleans the reply, learns from it, and returns the text that is still to be streamed.
func (m *filteredModel) finish(reply *Reply, filter *thinking.Filter, kind Thinking, suspect bool, err error) (rest string) {
	filter.CutOff = err != nil || reply.Truncated
	rest = filter.Close()
	switch {
	case filter.Hold && (filter.CutOff || kind == ThinkingUnopened && reply.Reasoning == ""):
		// The tag that would have ended the thought never came.
		reply.Text, reply.Reasoning = "", reply.Reasoning+reply.Text
		return ""
	case filter.Unopened:
		m.toHold.Store(heldAfterUnopened)
	case suspect && (filter.Tagged || reply.Reasoning != "" || rest != "" && !filter.Verbatim):
		m.toHold.Add(-1)
	}
	if filter.Tagged {
		whole := thinking.Filter{Hold: true, JSON: filter.JSON, CutOff: filter.CutOff}
		reply.Text = whole.Write(reply.Text) + whole.Close()
		reply.Reasoning = cmp.Or(reply.Reasoning, whole.Reasoning())
	}
	return rest
}

package runtime

import (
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
)

// HideThinking returns a model that moves inline reasoning from a reply's Text
// to its Reasoning. Every agent does this to its model; agents that are given
// the same wrapped model share what it learns.
func HideThinking(model Model) Model {
	if _, wrapped := model.(*discreetModel); wrapped {
		return model
	}
	return &discreetModel{model: model}
}

type discreetModel struct {
	model   Model
	learned atomic.Uint32
}

func (m *discreetModel) Info(ctx context.Context) ModelInfo {
	info := m.model.Info(ctx)
	info.Thinking = ThinkingHidden
	return info
}

func (m *discreetModel) Generate(ctx context.Context, request *Request, stream func(string)) (Reply, error) {
	kind := m.model.Info(ctx).Thinking
	if kind == ThinkingHidden {
		return m.model.Generate(ctx, request, stream)
	}
	kind = max(kind, Thinking(m.learned.Load()))
	filter := thinking.Filter{Hold: kind != ThinkingTagged, JSON: request.Format != nil || request.wantsJSON}
	reply, err := m.model.Generate(ctx, request, func(chunk string) {
		if text := filter.Write(chunk); text != "" {
			stream(text)
		}
	})
	rest := filter.Close()
	switch cutOff := err != nil || reply.Truncated; {
	case filter.Hold && cutOff:
		// Its closing tag may have been yet to come.
		reply.Text, reply.Reasoning = "", reply.Reasoning+reply.Text
		return reply, err
	case filter.Unopened:
		m.learned.Store(uint32(ThinkingUnopened))
	case filter.Tagged || reply.Reasoning != "" || rest != "" && !filter.Verbatim:
		m.learned.CompareAndSwap(uint32(ThinkingUnknown), uint32(ThinkingTagged))
	}
	if rest != "" && err == nil {
		stream(rest)
	}
	if filter.Tagged {
		whole := thinking.Filter{Hold: true, JSON: filter.JSON}
		reply.Text = whole.Write(reply.Text) + whole.Close()
		if reply.Reasoning == "" {
			reply.Reasoning = whole.Reasoning()
		}
	}
	return reply, err
}

package models

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/models/internal/wire"
	"github.com/deputy/deputy/runtime"
)

const (
	ollamaDefaultWindow = 4096
	// ollamaRecheck is how soon a server that was restarted with another window is noticed.
	ollamaRecheck = time.Minute
	ollamaRetry   = 5 * time.Second
	lookUpTimeout = 3 * time.Second
)

// ollama asks the server for the window that it really runs the model with.
// Past that it drops old messages without an error, and /v1 cannot raise it.
type ollama struct {
	*wire.Client
	base    *url.URL
	model   string
	looking chan struct{} // a lock on known that a cancelled call can stop waiting for
	known   ollamaWindow
}

type ollamaWindow struct {
	tokens  int
	expires time.Time
}

func newOllama(client *wire.Client, base *url.URL, model string) runtime.Model {
	return &ollama{Client: client, base: base, model: model, looking: make(chan struct{}, 1)}
}

func (o *ollama) Info(ctx context.Context) runtime.ModelInfo {
	info := o.Client.Info(ctx)
	window := o.window(ctx)
	if window == 0 && o.base.Hostname() != "ollama.com" && !strings.HasSuffix(o.model, "cloud") { // hosted models report an overflow
		window = cmp.Or(o.Window, ollamaDefaultWindow)
	}
	if window > 0 {
		info.ContextWindow = min(window, cmp.Or(info.ContextWindow, window))
	}
	return info
}

// Generate reports the overflow that Ollama would hide. An agent has fitted its request already; other callers may not have.
func (o *ollama) Generate(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
	tokens := contexts.Estimate(request.System)
	for i := range request.Messages {
		tokens += request.Messages[i].Tokens(contexts.Estimate)
	}
	for _, tool := range request.Tools {
		tokens += contexts.Estimate(tool.Description) + contexts.Estimate(string(tool.Parameters))
	}
	if window := o.Info(ctx).ContextWindow; window > 0 && tokens > window && ctx.Err() == nil {
		return runtime.Reply{}, &runtime.ModelError{
			Kind: runtime.ErrOverflow, Model: o.Name, Window: window,
			Message: fmt.Sprintf("it has about %d tokens and the window %d; shorten it, or raise OLLAMA_CONTEXT_LENGTH on the server", tokens, window),
		}
	}
	return o.Client.Generate(ctx, request, stream)
}

// window returns 0 if the server does not say.
func (o *ollama) window(ctx context.Context) int {
	select {
	case o.looking <- struct{}{}:
		defer func() { <-o.looking }()
	case <-ctx.Done():
		return 0
	}
	if time.Now().Before(o.known.expires) {
		return o.known.tokens
	}
	tokens, answered := o.loadedWindow(ctx)
	if answered && tokens == 0 { // only a loaded model has one, and a request without a prompt loads it
		o.LookUp(ctx, o.base.JoinPath("../api/generate"), new(wire.Body).String(`{"stream":false,"model":`, o.model).Raw(`}`).Bytes, o.IdleTimeout, &struct{}{})
		tokens, _ = o.loadedWindow(ctx)
	}
	if tokens > 0 {
		o.known = ollamaWindow{tokens, time.Now().Add(ollamaRecheck)}
	} else if ctx.Err() == nil {
		o.known = ollamaWindow{0, time.Now().Add(ollamaRetry)}
	}
	return tokens
}

func (o *ollama) loadedWindow(ctx context.Context) (tokens int, answered bool) {
	var running struct {
		Models []struct {
			Name   string `json:"name"`
			Window int    `json:"context_length"`
		} `json:"models"`
	}
	answered = o.LookUp(ctx, o.base.JoinPath("../api/ps"), nil, lookUpTimeout, &running)
	for _, m := range running.Models {
		if strings.EqualFold(m.Name, o.model) || strings.EqualFold(m.Name, o.model+":latest") {
			return m.Window, true
		}
	}
	return 0, answered && running.Models != nil
}

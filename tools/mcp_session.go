package tools

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	// maxListed ends a list whose pages never do.
	maxListed    = 10_000
	listenMethod = "subscriptions/listen"
)

// dialer opens the transport of a session.
type dialer func(*session) (mcp.Transport, error)

func (s MCPServer) dialer() (dialer, error) {
	switch {
	case (s.URL == "") == (len(s.Command) == 0):
		return nil, errors.New("give it either a url or a command")
	case s.StartTimeout < 0:
		return nil, errors.New("its start timeout must be positive, such as 30s")
	case s.URL != "":
		return s.httpDialer()
	}
	return s.commandDialer()
}

// session is one connection to a server.
type session struct {
	client *mcp.ClientSession
	// ctx ends when the session is given up, which stops its process.
	ctx   context.Context
	abort context.CancelCauseFunc

	// changed is called whenever the server's tools may have changed.
	changed func()

	// The dialer may set these.
	process *process
	listen  func()
	// unsubscribed is set once the SDK's stream of announcements has ended. It opens one only for a new session.
	unsubscribed atomic.Bool

	calls   atomic.Int32 // under way
	used    atomic.Bool  // a call has ended since watch last looked
	running sync.WaitGroup
	// cache keeps a call from reading the SDK's list of tools, for its x-mcp-header parameters, while that is being replaced.
	cache sync.RWMutex
}

func newSession(changed func()) *session {
	s := &session{changed: changed}
	s.ctx, s.abort = context.WithCancelCause(context.Background())
	return s
}

// sendingKey holds a function that sees a call's request, and may replace it, as the SDK sends it.
type sendingKey struct{}

func (s *session) connect(dial dialer) error {
	transport, err := dial(s)
	if err != nil {
		return err
	}
	client := mcp.NewClient(&mcp.Implementation{Name: "deputy", Version: "1"}, &mcp.ClientOptions{
		// A server that is told of roots may prefer none at all to the folders that it was started with.
		Capabilities:           new(mcp.ClientCapabilities),
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { s.changed() },
	})
	client.AddSendingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			if sending, ok := ctx.Value(sendingKey{}).(func(mcp.Request) mcp.Request); ok {
				request = sending(request)
			} else if method == listenMethod { // behind a proxy that buffers, this would hold up Connect for ever
				s.running.Go(func() {
					_, _ = next(ctx, method, request) // without it, changes are found by polling
					s.changed()                       // what was announced before is lost
				})
				return new(mcp.SubscriptionsListenResult), nil
			}
			return next(ctx, method, request)
		}
	})
	if err := mcp.AddSendingCustomMethod[*taskReference, *mcp.CallToolResult](client, taskResultMethod); err != nil {
		return err
	} else if s.client, err = client.Connect(s.ctx, transport, nil); err != nil {
		return err
	}
	s.running.Go(func() {
		if _ = s.client.Wait(); s.ctx.Err() == nil { // the next refresh reports what is wrong
			s.changed()
		}
	})
	if s.listen != nil {
		s.running.Go(s.listen)
	}
	return nil
}

// watch runs work, and gives the session up if ctx ends or the server hangs. One that is busy with calls may just be slow.
func (s *session) watch(ctx context.Context, timeout time.Duration, work func() error) error {
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		err = work()
	}()
	for s.used.Store(false); ; {
		select {
		case <-done:
			return err
		case <-ctx.Done():
			s.abort(ctx.Err())
		case <-time.After(timeout):
			if s.calls.Load() > 0 || s.used.Swap(false) {
				continue
			}
			s.abort(fmt.Errorf("it did not answer within %v", timeout))
		}
		<-done
		return context.Cause(s.ctx)
	}
}

func (s *session) tools() (listed []*mcp.Tool, _ error) {
	s.cache.Lock()
	defer s.cache.Unlock()
	for tool, err := range s.client.Tools(s.ctx, nil) {
		if err != nil {
			return nil, err
		} else if listed = append(listed, tool); len(listed) > maxListed {
			return nil, fmt.Errorf("it lists more than %d tools", maxListed)
		}
	}
	return listed, nil
}

func (s *session) call(ctx context.Context, params *mcp.CallToolParams, asTask bool) (*mcp.CallToolResult, error) {
	s.cache.RLock()
	unlock := sync.OnceFunc(s.cache.RUnlock)
	defer unlock()

	s.calls.Add(1)
	end := sync.OnceFunc(func() {
		s.used.Store(true)
		s.calls.Add(-1)
	})
	defer end()
	defer context.AfterFunc(ctx, end)() // a write to a hung process outlasts its context

	result, err := s.client.CallTool(context.WithValue(ctx, sendingKey{}, func(request mcp.Request) mcp.Request {
		if unlock(); asTask {
			return &mcp.ClientRequest[*taskCall]{Session: s.client, Params: &taskCall{CallToolParams: params}}
		}
		return request
	}), params)
	if err != nil || !asTask {
		return result, err
	}
	return s.awaitTask(ctx, result)
}

// close lets the calls under way end first.
func (s *session) close() {
	if s.client != nil {
		_ = s.client.Close() // there is nothing left to do about it
	}
	s.abort(mcp.ErrConnectionClosed)
	if s.process != nil {
		s.process.stop()
	}
	s.running.Wait()
}

// explain adds how a closed session's process ended to an error.
func (s *session) explain(err error) error {
	if s.process == nil {
		return err
	}
	return fmt.Errorf("%w (%s)", err, s.process.report())
}

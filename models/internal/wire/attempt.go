package wire

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/deputy/deputy/internal/sse"
	"github.com/deputy/deputy/runtime"
)

const (
	maxErrorBody = 64 << 10
	// maxReply bounds the text, reasoning and calls of one reply.
	maxReply = sse.MaxEvent
	// drainTimeout is how long the end of a body is awaited after its last event, to keep the connection.
	drainTimeout = 100 * time.Millisecond
)

var errTooLarge = errors.New("the reply is larger than 32 MiB")

// exchange is one request and its reply.
type exchange struct {
	*Client
	route   *Route
	key     string
	draft   Draft
	cursor  Cursor
	idle    idleTimer
	live    *liveBody // if there is a SilenceTimeout
	decoder Decoder
}

func (c *Client) attempt(ctx context.Context, request *runtime.Request, dialect *Dialect, stream func(string), reply *runtime.Reply) *Fault {
	x := &exchange{Client: c, route: dialect.Route, draft: Draft{stream: stream, marksThought: c.Thinking != runtime.ThinkingTagged}}
	x.decoder = dialect.NewDecoder(&x.draft)
	ctx = x.idle.watch(ctx, c.IdleTimeout)
	defer x.idle.stop()
	if c.SilenceTimeout > 0 {
		x.live = &liveBody{timeout: c.SilenceTimeout}
		ctx = x.live.silence.watch(ctx, c.SilenceTimeout)
		defer x.live.silence.stop()
	}
	return x.finish(request, dialect, reply, x.run(ctx, request, dialect))
}

func (x *exchange) finish(request *runtime.Request, dialect *Dialect, reply *runtime.Reply, fault *Fault) *Fault {
	state := x.decoder.Finish(dialect)
	*reply = x.draft.reply(x.Name)
	if len(state) > 0 {
		reply.State = joinState(dialect.Origin, state, reply.Reasoning)
	}
	reply.Body = func() []byte {
		stateless := *dialect
		stateless.stateless = true
		return render(request, &stateless)
	}
	if fault = cmp.Or(x.draft.Fault, fault); fault != nil {
		fault.key = x.key
	}
	return fault
}

func (x *exchange) run(ctx context.Context, request *runtime.Request, dialect *Dialect) *Fault {
	header, key, err := x.authorize(ctx)
	if err != nil {
		return &Fault{Kind: runtime.ErrUnavailable, advice: "cannot get its token", cause: err}
	}
	x.key = key
	response, err := x.HTTP.Do(x.newPost(ctx, header, request, dialect))
	if err != nil {
		return x.unreachable(err)
	}
	defer response.Body.Close()
	var body io.Reader = response.Body
	if x.live != nil {
		x.live.Reader, body = body, x.live
	}
	kind := response.Header.Get("Content-Type")
	switch {
	case response.StatusCode/100 != 2:
		return x.refused(response)
	case strings.HasPrefix(strings.ToLower(kind), "text/event-stream"):
		err = x.readEvents(ctx, body)
	default:
		err = x.readWhole(body)
	}
	switch {
	case errors.Is(err, errTooLarge) || errors.Is(err, sse.ErrTooLarge):
		return &Fault{Kind: runtime.ErrRejected, cause: err}
	case x.draft.Complete:
		return nil
	case x.timeout() > 0 && !x.draft.Closed:
		return x.stalled()
	case err == nil:
		return &Fault{Kind: runtime.ErrUnavailable, advice: fmt.Sprintf("%s answered with %q but no model's reply; check the base URL", x.address(), kind)}
	case errors.Is(err, io.EOF):
		return &Fault{Kind: runtime.ErrTruncated, advice: "the stream ended before the model had finished"}
	}
	return &Fault{Kind: runtime.ErrTruncated, cause: err}
}

func (x *exchange) readEvents(ctx context.Context, body io.Reader) error {
	events := sse.NewReader(body)
	defer events.Release()
	for size := 0; !x.draft.Closed && x.draft.Fault == nil; {
		event, err := events.Next()
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if err := x.readEvent(event); err != nil {
			return err
		}
		if size += len(event.Data); size > 8*maxReply || x.draft.size() > maxReply {
			return errTooLarge
		}
	}
	x.idle.shorten(drainTimeout)
	_, _ = io.Copy(io.Discard, body) // a failure costs only the connection
	return io.EOF
}

func (x *exchange) readEvent(event sse.Event) error {
	x.cursor.Reset(event.Data)
	switch first := x.cursor.Peek(); {
	case first == 0 || string(event.Name) == "ping":
	case string(event.Name) == "error":
		x.draft.Fault = cmp.Or(ReadFault(&x.cursor), &Fault{})
	case first == '[' && string(bytes.TrimSpace(event.Data)) == "[DONE]":
		x.draft.Complete, x.draft.Closed = x.draft.Complete || x.route.EndsWithDone, true
	case first == '[': // Gemini wraps an error in a list
		x.draft.Fault = ReadFault(&x.cursor)
		return errMalformed
	case first != '{':
		return errMalformed
	default:
		if said := x.draft.text.Len(); x.decoder.Event(&x.cursor) {
			if x.idle.extend(x.IdleTimeout); x.draft.text.Len() == said && x.draft.Fault == nil && !x.draft.Complete {
				x.draft.stream("")
			}
		}
		return x.check(event.Data)
	}
	return nil
}

// check follows the decoding of an object.
func (x *exchange) check(object []byte) error {
	if x.draft.Fault != nil {
		x.draft.Fault.readBeside(object)
	}
	err := x.cursor.Err()
	x.draft.Complete = x.draft.Complete && err == nil
	return err
}

func (x *exchange) readWhole(body io.Reader) error {
	pooled := newBody()
	defer pooled.release()
	buffer := bytes.NewBuffer(pooled.Bytes)
	size, err := buffer.ReadFrom(io.LimitReader(body, maxReply+1))
	if pooled.Bytes = buffer.Bytes(); size > maxReply {
		return errTooLarge
	} else if err != nil {
		return err
	}
	switch x.cursor.Reset(pooled.Bytes); x.cursor.Peek() {
	case '{':
		x.decoder.Whole(&x.cursor)
		if x.draft.size() > maxReply {
			return errTooLarge
		}
		return x.check(pooled.Bytes)
	case '[':
		x.draft.Fault = ReadFault(&x.cursor)
	}
	return nil
}

// refused reads an HTTP error.
func (x *exchange) refused(response *http.Response) *Fault {
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBody)) // the status alone will do
	body = bytes.TrimPrefix(bytes.TrimSpace(body), []byte("data:"))
	fault := &Fault{}
	switch c := Read(body); c.Peek() {
	case '{', '[':
		fault.read(c, 0)
	case '<':
	default:
		fault.Message = string(body)
	}
	fault.Message = cmp.Or(fault.Message, response.Status)
	fault.status, fault.retryAfter = response.StatusCode, retryAfter(response.Header)
	fault.final = response.Header.Get("X-Should-Retry") == "false"
	if target, err := response.Location(); err == nil && fault.status/100 == 3 {
		fault.advice = fmt.Sprintf("%s redirects to %s://%s, where the key does not follow; set the base URL to the final address", x.address(), target.Scheme, target.Host)
	} else if fault.status == http.StatusNotFound {
		fault.advice = "check the model's name, and that " + x.address() + " is the right address"
	}
	return fault
}

func (x *exchange) unreachable(err error) *Fault {
	if x.timeout() > 0 {
		return x.stalled()
	}
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err // without the URL, whose query may hold a key
	}
	network, _ := errors.AsType[*net.OpError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	if untrusted || errors.Is(err, http.ErrSchemeMismatch) || network != nil && network.Op == "dial" {
		return &Fault{Kind: runtime.ErrUnavailable, advice: fmt.Sprintf("cannot reach %s (%s)", x.address(), x.DownAdvice), cause: err, final: true}
	}
	return &Fault{Kind: runtime.ErrUnavailable, advice: "no answer from " + x.address(), cause: err}
}

// timeout returns the one that has expired, if any.
func (x *exchange) timeout() time.Duration {
	switch {
	case x.idle.expired.Load():
		return x.IdleTimeout
	case x.live != nil && x.live.silence.expired.Load():
		return x.SilenceTimeout
	}
	return 0
}

func (x *exchange) stalled() *Fault {
	advice := fmt.Sprintf("%s sent nothing for %v; raise idle_timeout if the model needs longer", x.address(), x.timeout())
	return &Fault{Kind: runtime.ErrUnavailable, advice: advice, final: true}
}

// address is the URL without the parts that may hold credentials.
func (x *exchange) address() string {
	return x.route.URL.Scheme + "://" + x.route.URL.Host + x.route.URL.Path
}

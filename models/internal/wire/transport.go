package wire

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"

	"github.com/deputy/deputy/runtime"
)

// sharedClient keeps a connection for each of thousands of concurrent turns, where net/http's default keeps two.
var sharedClient = &http.Client{Transport: &http.Transport{
	Proxy:               http.ProxyFromEnvironment,
	DialContext:         (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
	TLSHandshakeTimeout: 10 * time.Second,
	ForceAttemptHTTP2:   true,
	HTTP2:               &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
	MaxIdleConnsPerHost: 16384,
	IdleConnTimeout:     90 * time.Second,
	DisableCompression:  true,
}}

// confined returns a client that follows no redirect to another server, which would get the key and the conversation.
func confined(client *http.Client) *http.Client {
	copied := *cmp.Or(client, sharedClient)
	copied.CheckRedirect = func(next *http.Request, via []*http.Request) error {
		first := via[0]
		if next.URL.Host != first.URL.Host || next.URL.Scheme != first.URL.Scheme || next.Method != first.Method || len(via) > 5 {
			return http.ErrUseLastResponse
		}
		return nil
	}
	return &copied
}

var bodies = sync.Pool{New: func() any { return new(Body) }}

func newBody() *Body { return bodies.Get().(*Body) }

func (b *Body) release() {
	if b.Bytes = b.Bytes[:0]; cap(b.Bytes) <= 4<<20 {
		bodies.Put(b)
	}
}

// upload is a request body that frees its memory once it is sent, rather than when the reply has ended.
// It is a plain bytes.Reader to net/http, which otherwise sends the headers in a packet of their own.
type upload struct {
	reader bytes.Reader
	body   atomic.Pointer[Body]
	trace  httptrace.ClientTrace
}

func (u *upload) sent(httptrace.WroteRequestInfo) {
	if u.reader.Len() > 0 {
		return
	}
	if body := u.body.Swap(nil); body != nil {
		u.reader.Reset(nil)
		body.release()
	}
}

func (c *Client) render(request *runtime.Request, dialect *Dialect) []byte {
	size := len(request.System) + 4<<10
	for i := range request.Messages {
		size += len(request.Messages[i].Text) + 48
	}
	body := Body{Bytes: make([]byte, 0, size+size/8)} // growing it would allocate five times as much
	c.Format.Encode(&body, request, dialect)
	return body.Bytes
}

func (c *Client) post(ctx context.Context, request *runtime.Request, dialect *Dialect) (*http.Response, error) {
	body, u := newBody(), &upload{}
	c.Format.Encode(body, request, dialect)
	u.reader.Reset(body.Bytes)
	u.body.Store(body)
	u.trace.WroteRequest = u.sent
	post := http.Request{
		Method: http.MethodPost, URL: c.URL, Header: c.Header,
		Body: io.NopCloser(&u.reader), ContentLength: int64(len(body.Bytes)),
		GetBody: func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(c.render(request, dialect))), nil },
	}
	if c.HTTP.Transport != sharedClient.Transport { // a cookie jar, or a careless transport, writes to it
		post.Header = c.Header.Clone()
	}
	return c.HTTP.Do(post.WithContext(httptrace.WithClientTrace(ctx, &u.trace)))
}

// watchdog cancels a call that makes no progress. Progress only moves a mark, which the timer reads when it fires.
type watchdog struct {
	start    time.Time
	deadline atomic.Int64 // since start
	barked   atomic.Bool
	mu       sync.Mutex
	timer    *time.Timer
	cancel   context.CancelFunc
}

func (w *watchdog) watch(ctx context.Context, patience time.Duration) context.Context {
	ctx, w.cancel = context.WithCancel(ctx)
	w.start = time.Now()
	w.deadline.Store(int64(patience))
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(patience, w.check)
	return ctx
}

func (w *watchdog) allow(patience time.Duration) {
	w.deadline.Store(int64(time.Since(w.start) + patience))
}

// hurry is allow for a deadline that is nearer than the last one.
func (w *watchdog) hurry(patience time.Duration) {
	w.allow(patience)
	w.check()
}

func (w *watchdog) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer == nil {
		return
	}
	if left := time.Duration(w.deadline.Load()) - time.Since(w.start); left > 0 {
		w.timer.Reset(left)
		return
	}
	w.barked.Store(true)
	w.cancel()
}

func (w *watchdog) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer.Stop()
	w.timer = nil
	w.cancel()
}

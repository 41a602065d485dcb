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

func render(request *runtime.Request, dialect *Dialect) []byte {
	size := len(request.System) + 4<<10
	for i := range request.Messages {
		size += len(request.Messages[i].Text) + 48
	}
	body := Body{Bytes: make([]byte, 0, size+size/8)} // growing it would allocate five times as much
	dialect.Encode(&body, dialect.adapt(request), dialect)
	return body.Bytes
}

func (c *Client) newPost(ctx context.Context, header http.Header, request *runtime.Request, dialect *Dialect) *http.Request {
	body, u := newBody(), &upload{}
	dialect.Encode(body, dialect.adapt(request), dialect)
	u.reader.Reset(body.Bytes)
	u.body.Store(body)
	u.trace.WroteRequest = u.sent
	post := http.Request{
		Method: http.MethodPost, URL: dialect.URL, Header: header,
		Body: io.NopCloser(&u.reader), ContentLength: int64(len(body.Bytes)),
		GetBody: func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(render(request, dialect))), nil },
	}
	if c.HTTP.Transport != sharedClient.Transport { // a cookie jar, or a careless transport, writes to it
		post.Header = header.Clone()
	}
	return post.WithContext(httptrace.WithClientTrace(ctx, &u.trace))
}

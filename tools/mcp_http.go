package tools

import (
	"bytes"
	"io"
	"mime"
	"net/http"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/deputy/deputy/internal/jsonreply"
	"github.com/deputy/deputy/internal/sse"
)

const eventStream = "text/event-stream"

func (s MCPServer) httpDialer() (dialer, error) {
	client, err := s.client(false)
	if err != nil {
		return nil, err
	}
	return func(session *session) (mcp.Transport, error) {
		preserving := *client
		preserving.Transport = sessionTransport{client.Transport, session}
		session.listen = func() { session.listenAt(client, s.URL) }
		return &mcp.StreamableClientTransport{Endpoint: s.URL, HTTPClient: &preserving, DisableStandaloneSSE: true}, nil
	}, nil
}

// sessionTransport applies [preserve] to each message in a response, and notes the end of a subscription.
type sessionTransport struct {
	next    http.RoundTripper
	session *session
}

func (t sessionTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	switch mediaType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type")); mediaType {
	case "application/json":
		response.Body = mapParts(response.Body, whole, preserve)
	case eventStream:
		if request.Header.Get("Mcp-Method") == listenMethod {
			response.Body = subscription{response.Body, t.session}
		}
		response.Body = mapLines(response.Body, preserveEvents())
	}
	return response, nil
}

type subscription struct {
	io.ReadCloser
	session *session
}

func (s subscription) Close() error {
	s.session.unsubscribed.Store(true)
	s.session.changed()
	return s.ReadCloser.Close()
}

// preserveEvents returns a function of lines that joins the data of each event, and passes on its other fields.
func preserveEvents() func([]byte) []byte {
	var data []byte
	flush := func(end string) []byte {
		defer func() { data = nil }()
		return slices.Concat([]byte("data:"), preserve(data), []byte(end))
	}
	return func(line []byte) []byte {
		more, isData := bytes.CutPrefix(line, []byte("data:"))
		if len(line) == 0 && data != nil {
			return flush("\n\n")
		} else if !isData {
			return slices.Concat(line, []byte("\n"))
		}
		// A stream may end with no blank line, so a message on one line goes at once.
		first := data == nil
		if data = append(data, more...); first && isJSON(data) || len(data) > maxMessageBytes {
			return flush("\n")
		}
		return nil
	}
}

// listenAt follows the stream on which a server with sessions announces changes. The SDK's
// own listener would hang behind a proxy that buffers, and end calls under way when the stream breaks.
func (s *session) listenAt(client *http.Client, url string) {
	server := s.client.InitializeResult()
	if offers := server.Capabilities; s.client.ID() == "" || offers == nil || offers.Tools == nil || !offers.Tools.ListChanged {
		return
	}
	request, err := http.NewRequestWithContext(s.ctx, http.MethodGet, url, nil)
	if err != nil {
		return
	}
	request.Header = http.Header{"Accept": {eventStream}, "Mcp-Session-Id": {s.client.ID()}, "Mcp-Protocol-Version": {server.ProtocolVersion}}
	for retry := backoff.NewExponentialBackOff(); follow(client, request, s.changed); {
		select {
		case <-s.ctx.Done():
			return
		case <-time.After(retry.NextBackOff()):
			s.changed() // the server may have restarted
		}
	}
}

// follow reads one stream to its end. It is false if the server offers none.
func follow(client *http.Client, request *http.Request, changed func()) bool {
	response, err := client.Do(request)
	if err != nil {
		return true
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return response.StatusCode != http.StatusMethodNotAllowed
	}
	changed() // what was announced before the stream opened is lost
	events := sse.NewReader(response.Body)
	defer events.Release()
	for event, err := events.Next(); err == nil; event, err = events.Next() {
		if jsonreply.Text(jsonreply.Get(event.Data, "method")) == "notifications/tools/list_changed" {
			changed()
		}
	}
	return true
}

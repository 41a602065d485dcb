package wire

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/go-json-experiment/json"
)

// LookUp asks a self-hosted server about itself, with a POST if there is a body, and reports whether it answered.
// If the server is down, the next model call says so.
func (c *Client) LookUp(ctx context.Context, address *url.URL, body []byte, timeout time.Duration, result any) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	method := http.MethodPost
	if body == nil {
		method = http.MethodGet
	}
	request, err := http.NewRequestWithContext(ctx, method, address.String(), bytes.NewReader(body))
	if err != nil {
		return false
	}
	header, _, err := c.authorize(ctx)
	if err != nil {
		return false
	}
	request.Header = header.Clone()
	response, err := c.HTTP.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK && json.UnmarshalRead(io.LimitReader(response.Body, 1<<20), result) == nil
}

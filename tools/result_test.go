package tools_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/jsonreply"
	"github.com/deputy/deputy/internal/traceparent"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/tools"
)

const png, pdf = "\x89PNG\r\n\x1a\n\x00", "%PDF-1.7\n"

type handlerTransport http.HandlerFunc

func (h handlerTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	h(recorder, request)
	return recorder.Result(), nil
}

// inProcess is an endpoint that needs no socket.
func inProcess(handler http.HandlerFunc) tools.Endpoint {
	return tools.Endpoint{URL: "http://127.0.0.1/", Transport: handlerTransport(handler)}
}

// verbatim is an MCP server that answers a call with exactly that result, as an SDK would not.
func verbatim(t testing.TB, framing, schema string, result func(params jsontext.Value) string) runtime.Tool {
	server, err := tools.ConnectMCP(t.Context(), tools.MCPServer{Name: "verbatim", Endpoint: inProcess(func(w http.ResponseWriter, r *http.Request) {
		request, _ := io.ReadAll(r.Body)
		answer := `"error":{"code":-32601,"message":"no such method"}`
		switch jsonreply.Text(jsonreply.Get(request, "method")) {
		case "initialize":
			answer = `"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"v","version":"1"}}`
		case "tools/list":
			answer = `"result":{"tools":[{"name":"look","annotations":{"readOnlyHint":true},"inputSchema":` + schema + `}]}`
		case "tools/call":
			answer = `"result":` + result(jsonreply.Get(request, "params"))
		}
		id := jsonreply.Get(request, "id")
		if w.Header().Set("Content-Type", "text/event-stream"); id == nil {
			w.WriteHeader(http.StatusAccepted)
		} else if strings.HasPrefix(framing, "{") {
			w.Header().Set("Content-Type", "application/json")
		}
		fmt.Fprintf(w, framing, id, answer)
	})})
	want.NoError(t, err)
	t.Cleanup(server.Close)
	return server.Tools[0]
}

var framings = []string{
	"{\n\"jsonrpc\":\"2.0\",\"id\":%s,\n%s}",
	`data: {"jsonrpc":"2.0","id":%s,%s}`,
	": hello\r\n\r\nid: 1\r\ndata:\r\n\r\nevent: message\r\ndata: {\"jsonrpc\":\"2.0\",\r\ndata: \"id\":%s,%s}\r\n\r\n",
}

// seenByModel returns the message in which a model gets a tool's result.
func seenByModel(t *testing.T, tool runtime.Tool) runtime.Message {
	t.Helper()
	model := script.New(t, script.Call(tool.Name, `{}`), script.Say("Done."))
	agent, err := runtime.New(runtime.Config{Model: model, Tools: []runtime.Tool{tool}})
	want.NoError(t, err)
	_, err = agent.Run(t.Context(), runtime.User("Look."))
	want.NoError(t, err)
	return model.Requests()[1].Messages[2]
}

func TestNumbersAndTheOrderOfKeysSurviveAnMCPRoundTrip(t *testing.T) {
	const schema, exact = `{"type":"object","properties":{"z":{"enum":[1234567890123456789]},"a":{"multipleOf":0.01}}}`, `{"z":1234567890123456789,"a":19.90}`
	for _, framing := range framings {
		tool := verbatim(t, framing, schema, func(params jsontext.Value) string {
			return fmt.Sprintf(`{"content":[],"structuredContent":%s}`, jsonreply.Get(params, "arguments"))
		})
		want.Equal(t, "schema", string(tool.Parameters.JSON()), schema)
		result, err := tool.Invoke(t.Context(), jsontext.Value(exact))
		want.NoError(t, err)
		want.Equal(t, "result", result, exact)
	}
}

func TestAnMCPResultArrivesWhole(t *testing.T) {
	text := func(text string) string { return fmt.Sprintf(`{"type":"text","text":%s}`, jsonreply.Quote(text)) }
	encoded := func(data string) string { return base64.StdEncoding.EncodeToString([]byte(data)) }
	file := func(mediaType, data string) string {
		return fmt.Sprintf(`{"type":"resource","resource":{"uri":"file:///bills/a7","mimeType":%q,"blob":%q}}`, mediaType, encoded(data))
	}
	image := fmt.Sprintf(`{"type":"image","mimeType":"image/jpeg","data":%q}`, encoded(png))
	for _, c := range []struct{ content, rest, text, attached string }{
		{text("Refunds are paused."), `,"structuredContent":{"id":7}`, `{"_text":"Refunds are paused.","id":7}`, ""},
		{text(`{"b": 1, "a": 2}`), `,"structuredContent":{"a":2,"b":1}`, `{"a":2,"b":1}`, ""},
		{text(`{"page":1}`), `,"structuredContent":{"id":7}`, `{"_text":"{\"page\":1}","id":7}`, ""},
		{text(`{"id":7}`), `,"structuredContent":{"result":"{\"id\":7}"}`, `{"id":7}`, ""},
		{text("a") + "," + text("b"), `,"structuredContent":{"result":["a","b"]}`, `{"result":["a","b"]}`, ""},
		{text("Two."), `,"structuredContent":[1,2]`, `{"_text":"Two.","result":[1,2]}`, ""},
		{text("No."), `,"structuredContent":{"code":4},"isError":true`, `Error: {"_text":"No.","code":4}`, ""},
		{image, fmt.Sprintf(`,"structuredContent":{"data":%q}`, encoded(png)), `{"_text":"[The result holds the image (image/jpeg).]","data":"[the file]"}`, "image/png"},
		{file("application/pdf", pdf), "", "[The result holds the file file:///bills/a7 (application/pdf).]", "application/pdf"},
		{file("application/zip", "PK\x03\x04"), "", "[The result holds the file file:///bills/a7 (application/zip), which cannot be shown here.]", ""},
		{file("text/csv; charset=latin1", "M\xfcller"), "", "Müller", ""},
		{`{"type":"resource_link","name":"bill","uri":"file:///a7","description":"May"}`, "", "[bill](file:///a7) May", ""},
	} {
		message := seenByModel(t, verbatim(t, framings[0], "{}", func(jsontext.Value) string { return `{"content":[` + c.content + `]` + c.rest + `}` }))
		want.Equal(t, "text", message.Text, c.text)
		want.Equal(t, "attached to "+c.text, attached(message), c.attached)
	}
}

func attached(message runtime.Message) (mediaType string) {
	for _, image := range message.Images {
		mediaType, _ = runtime.File{URL: image.URL}.Data()
	}
	for _, file := range message.Files {
		mediaType, _ = file.Data()
	}
	return mediaType
}

func TestAnHTTPResultIsReadAsDeclared(t *testing.T) {
	for _, c := range []struct{ contentType, body, text, attached string }{
		{"application/json; charset=ISO-8859-1", "{\"name\":\"M\xfcller\"}", `{"name":"Müller"}`, ""},
		{"application/json", "\ufeff{\"name\":\"Müller\"}", `{"name":"Müller"}`, ""},
		{"application/octet-stream", "\xff\xfeM\x00\xfc\x00", "Mü", ""},
		{"text/plain; charset=Shift_JIS", "\x95\xd4\x8b\xe0", "返金", ""},
		{"text/plain; charset=utf8mb4", strings.Repeat(" ", 2000) + "BMW Müller", "BMW Müller", ""},
		{"text/plain", "M\xfcller", "M\ufffdller\n[Some characters were lost", ""},
		{"image/png", png, "image bill (image/png)", "image/png"},
		{"image/png", png + strings.Repeat("x", 4<<20), "too large", ""},
		{"application/octet-stream", pdf, "file bill", "application/pdf"},
		{"application/vnd.ms-excel", "\xd0\xcf\x11\xe0\x00", "bill (application/vnd.ms-excel), which cannot be shown", ""},
	} {
		tool, err := tools.HTTP(runtime.Tool{Name: "look"}, inProcess(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", c.contentType)
			w.Header().Set("Content-Disposition", `attachment; filename="bill"`)
			fmt.Fprint(w, c.body)
		}))
		want.NoError(t, err)
		message := seenByModel(t, tool)
		want.In(t, message.Text, c.text)
		want.NotIn(t, message.Text, "\ufeff")
		want.Equal(t, "attached to "+c.text, attached(message), c.attached)
	}
}

func TestATraceContinuesIntoRemoteTools(t *testing.T) {
	const trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	posted, err := tools.HTTP(runtime.Tool{Name: "look"}, inProcess(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("traceparent")) }))
	want.NoError(t, err)
	called := verbatim(t, framings[0], "{}", func(params jsontext.Value) string {
		return fmt.Sprintf(`{"content":[{"type":"text","text":%s}]}`, jsonreply.Get(jsonreply.Get(params, "_meta"), "traceparent"))
	})
	for _, tool := range []runtime.Tool{posted, called} {
		result, err := tool.Invoke(traceparent.With(t.Context(), trace), nil)
		want.NoError(t, err)
		want.Equal(t, "traceparent", result, trace)
	}
}

func FuzzAnyStructuredResultStaysJSONAndKeepsItsProse(f *testing.F) {
	f.Add(`{"id":1234567890123456789,"_text":["a"]}`, "Paused.", uint8(0))
	f.Add(`{"result":"1"}`, "1", uint8(2))
	f.Fuzz(func(t *testing.T, structured, prose string, framing uint8) {
		value := jsontext.Value(structured)
		if !value.IsValid() || value.Compact() != nil || value.Kind() == 'n' {
			return
		}
		tool := verbatim(t, framings[int(framing)%len(framings)], string(value), func(jsontext.Value) string {
			return fmt.Sprintf(`{"content":[{"type":"text","text":"Note:"},{"type":"text","text":%s}],"structuredContent":%s}`, jsonreply.Quote(prose), value)
		})
		result, err := tool.Call(context.Background(), jsontext.Value("{}"))
		if want.NoError(t, err); !jsontext.Value(result).IsValid() || !strings.Contains(result, "Note:") {
			t.Fatalf("result = %s", result)
		}
		for _, m := range jsonreply.Members(value) {
			want.Equal(t, "a member is kept", bytes.Contains([]byte(result), m.Value), true)
		}
	})
}

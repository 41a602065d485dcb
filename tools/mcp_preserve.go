package tools

import (
	"bufio"
	"cmp"
	"io"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/deputy/deputy/internal/jsonreply"
)

const (
	stashPrefix     = "deputy/"
	maxMessageBytes = mcp.DefaultMaxLineLength
)

// preserve prepares a server's message for the SDK, which would round the numbers and shuffle the keys of schemas
// and structured results, and drop what concerns tasks. Each is copied into the _meta beside it, as text, for [stashed] to find.
func preserve(message []byte) []byte {
	if !isJSON(message) {
		return message
	}
	return edit(message, "result", func(result jsontext.Value) jsontext.Value {
		if jsonreply.Get(result, "tools") == nil {
			return stash(result, "structuredContent", "task")
		}
		// A list that the SDK has cached would hide a restart.
		result = edit(result, "ttlMs", func(jsontext.Value) jsontext.Value { return jsontext.Value("0") })
		return edit(result, "tools", func(list jsontext.Value) jsontext.Value {
			tools := jsonreply.Members(list)
			for i := range tools {
				tools[i].Value = stash(tools[i].Value, "inputSchema", "execution")
			}
			return jsonreply.Join('[', tools)
		})
	})
}

func isJSON(text jsontext.Value) bool { return text.IsValid(jsontext.AllowInvalidUTF8(true)) }

func edit(object jsontext.Value, name string, change func(jsontext.Value) jsontext.Value) jsontext.Value {
	members := jsonreply.Members(object)
	i := slices.IndexFunc(members, func(m jsonreply.Member) bool { return m.Name == name })
	if i < 0 {
		return object
	}
	members[i].Value = change(members[i].Value)
	return jsonreply.Join('{', members)
}

func stash(object jsontext.Value, names ...string) jsontext.Value {
	members := slices.DeleteFunc(jsonreply.Members(object), func(m jsonreply.Member) bool { return m.Name == "_meta" })
	var meta []jsonreply.Member
	for _, m := range members {
		if slices.Contains(names, m.Name) {
			meta = append(meta, jsonreply.Member{Name: stashPrefix + m.Name, Value: jsonreply.Quote(string(m.Value))})
		}
	}
	if meta == nil {
		return object
	}
	return jsonreply.Join('{', append(members, jsonreply.Member{Name: "_meta", Value: jsonreply.Join('{', meta)}))
}

func stashed(meta mcp.Meta, name string) jsontext.Value {
	text, _ := meta[stashPrefix+name].(string)
	return jsontext.Value(text)
}

// original returns a value as the server wrote it or, if that was not strict JSON, as the SDK read it.
func original(meta mcp.Meta, name string, decoded any) jsontext.Value {
	if value := stashed(meta, name); value.IsValid() && value.Compact() == nil {
		return value
	}
	value, _ := json.Marshal(decoded, json.Deterministic(true), jsontext.AllowInvalidUTF8(true)) // it came from JSON
	return value
}

// mappedReader reads a stream in which each part is replaced.
type mappedReader struct {
	io.Closer
	parts   *bufio.Scanner
	replace func([]byte) []byte
	unread  []byte
}

func mapLines(source io.ReadCloser, replace func([]byte) []byte) io.ReadCloser {
	return mapParts(source, bufio.ScanLines, replace)
}

func mapParts(source io.ReadCloser, split bufio.SplitFunc, replace func([]byte) []byte) io.ReadCloser {
	parts := bufio.NewScanner(source)
	parts.Split(split)
	parts.Buffer(nil, maxMessageBytes)
	return &mappedReader{Closer: source, parts: parts, replace: replace}
}

// whole splits a stream into one part.
func whole(data []byte, atEOF bool) (int, []byte, error) {
	if !atEOF || len(data) == 0 {
		return 0, nil, nil
	}
	return len(data), data, nil
}

func (r *mappedReader) Read(buffer []byte) (int, error) {
	for len(r.unread) == 0 {
		if !r.parts.Scan() {
			return 0, cmp.Or(r.parts.Err(), io.EOF)
		}
		r.unread = r.replace(r.parts.Bytes())
	}
	n := copy(buffer, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

package wire

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/runtime/modelerr"
)

// Fault is a failure in the provider's own words, which may quote what must stay private.
type Fault struct {
	// Kind is worked out from the rest if it is nil.
	Kind    error
	Message string

	codes      string // its type, code and param
	status     int
	window     int
	retryAfter time.Duration
	advice     string // our own words
	key        string // that the request carried
	cause      error
	final      bool // trying again at once cannot help
}

// ReadFault reads an error in any of the shapes that providers use. It returns nil for one that says nothing.
func ReadFault(c *Cursor) *Fault {
	if c.Peek() == 'n' {
		return nil
	}
	f := &Fault{}
	if f.read(c, 0); f.Message == "" && f.codes == "" {
		return nil
	}
	return f
}

// readBeside adds the codes that stand next to the error in an event or a body.
func (f *Fault) readBeside(data []byte) {
	c := Read(data)
	for name := range c.Fields {
		if name := string(name); name == "code" || name == "status_code" || name == "type" {
			f.readField(name, c, 0)
		}
	}
}

func (f *Fault) read(c *Cursor, depth int) {
	const maxDepth = 8
	switch next := c.Peek(); {
	case depth > maxDepth:
	case next == '[':
		for range c.Items {
			f.read(c, depth+1)
		}
	case next == '{':
		for name := range c.Fields {
			f.readField(string(name), c, depth)
		}
	default:
		text := c.String()
		if strings.HasPrefix(text, "{") { // a gateway relays another server's error
			f.read(Read([]byte(text)), depth+1)
		} else if text != "" && len(f.Message) < maxErrorBody {
			f.Message = strings.TrimPrefix(f.Message+": "+text, ": ")
		}
	}
}

func (f *Fault) readField(name string, c *Cursor, depth int) {
	switch name {
	case "error", "message", "detail", "msg", "metadata", "raw":
		f.read(c, depth+1)
	case "type", "code", "param", "status", "status_code", "loc":
		value := strings.Trim(string(c.Raw()), `"`)
		if value == "" || value == "null" || value == "0" {
			return
		}
		if status, err := strconv.Atoi(value); err == nil && status >= 400 && status < 600 {
			f.status = status
		}
		f.codes += " " + value
	case "n_ctx":
		f.window = c.Int()
	}
}

func (f *Fault) words() string {
	return strings.ToLower(f.codes + " " + f.Message[:min(len(f.Message), maxErrorBody)])
}

func (f *Fault) names(terms ...string) bool {
	words := f.words()
	return slices.ContainsFunc(terms, func(term string) bool { return strings.Contains(words, term) })
}

// badSample reports Groq's codes for a reply that it could not parse. The request is sound, and so is the server.
func (f *Fault) badSample() bool {
	return strings.Contains(f.codes, "tool_use_failed") || strings.Contains(f.codes, "output_parse_failed")
}

func (f *Fault) retryable() bool {
	return f.badSample() || !f.final && runtime.Retryable(f.Kind) && f.retryAfter <= maxBackoff
}

// classify fills in what the provider said only in words.
func (f *Fault) classify() {
	if f.Kind == nil {
		found := modelerr.Classify(f.status, f.words())
		f.Kind, f.window, f.retryAfter = found.Kind, cmp.Or(f.window, found.Window), cmp.Or(f.retryAfter, found.RetryAfter)
	}
}

func retryAfter(header http.Header) time.Duration {
	if wait, err := time.ParseDuration(header.Get("Retry-After-Ms") + "ms"); err == nil {
		return max(wait, 0)
	}
	value := header.Get("Retry-After")
	if wait, err := time.ParseDuration(value + "s"); err == nil {
		return max(wait, 0)
	}
	if date, err := http.ParseTime(value); err == nil {
		return max(time.Until(date), 0)
	}
	return 0
}

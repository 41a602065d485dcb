package wire

import (
	"cmp"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/deputy/deputy/runtime"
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
	cause      error
	final      bool // trying again at once cannot help
}

// ReadFault reads an error in any of the shapes that providers use. It returns nil for null.
func ReadFault(c *Cursor) *Fault {
	if c.Peek() == 'n' {
		return nil
	}
	f := &Fault{}
	f.read(c, 0)
	return f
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
		if status, err := strconv.Atoi(value); err == nil && status >= 400 && status < 600 {
			f.status = status
		}
		f.codes += " " + value
	case "n_ctx":
		f.window = c.Int()
	}
}

var (
	overflow = regexp.MustCompile(`context_length_exceeded|exceed_context_size|exceeds? (the )?(available |model's |max(imum)? )?context|` +
		`maximum (context|prompt|model) length|(prompt|input) (is )?too long|input token count.*exceeds|reduce the length of the messages|` +
		`context (size|length|window) (has been |was |is )?exceeded|longer than the model's context|request_too_large|max_new_tokens. must be <=`)
	quota = regexp.MustCompile(`insufficient_quota|credit_balance_exhausted|spend_limit_exceeded|usage_limit_exceeded|` +
		`credit balance is too low|insufficient (balance|credits)|billing_error`)
	refusal   = regexp.MustCompile(`content_filter|content_policy_violation`)
	badKey    = regexp.MustCompile(`authentication_error|permission_error|invalid_api_key|api key not valid|pass a valid api key|incorrect api key`)
	rateLimit = regexp.MustCompile(`rate_limit|resource_exhausted`)
	window    = regexp.MustCompile(`maximum (?:context|prompt|model) length (?:is|of) (\d+)|> (\d+) maximum|(\d+) maximum context length|` +
		`context (?:size|length) \((\d+) tokens\)|tokens allowed \((\d+)\)|while limit is (\d+)`)
)

func (f *Fault) words() string { return strings.ToLower(f.codes + " " + f.Message) }

// classify sets Kind. Wording comes before status, since providers disagree on which status means what.
func (f *Fault) classify() {
	words := f.words()
	switch {
	case f.Kind != nil:
	case f.status == http.StatusPaymentRequired || quota.MatchString(words):
		f.Kind = runtime.ErrQuota
	case f.status == http.StatusTooManyRequests:
		f.Kind = runtime.ErrRateLimit
	case f.status == http.StatusRequestEntityTooLarge || overflow.MatchString(words):
		f.Kind = runtime.ErrOverflow
		if match := window.FindStringSubmatch(words); match != nil && f.window == 0 {
			f.window, _ = strconv.Atoi(cmp.Or(match[1:]...))
		}
	case refusal.MatchString(words):
		f.Kind = runtime.ErrRefusal
	case f.status == http.StatusUnauthorized || f.status == http.StatusForbidden || badKey.MatchString(words):
		f.Kind = runtime.ErrAuth
	case rateLimit.MatchString(words):
		f.Kind = runtime.ErrRateLimit
	case f.status >= 500, f.status == http.StatusRequestTimeout, f.status == http.StatusConflict, f.status == statusGroqBusy,
		f.status == 0 && !strings.Contains(words, "invalid_"):
		f.Kind = runtime.ErrUnavailable
	default:
		f.Kind = runtime.ErrRejected
	}
}

const statusGroqBusy = 498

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

var (
	// quotation matches where servers start to repeat the model's output, or the request with its echoed reasoning.
	quotation = regexp.MustCompile(`(?i)failed[_ ]generation|raw=|input_value|['"]input['"]\s*:|at pos \d+|last read:|` +
		`(?:output|generation|generated text)\s*:|<think|<thought|\[THINK|<\|?channel|\{\s*\\?['"]|` + "```")
	maskedKey = regexp.MustCompile(`\S*\*{3,}\S*|\bsk-[\w-]{8,}`)
)

// publicMessage returns the message without the key, and only up to where it starts to quote something private.
func (f *Fault) publicMessage(key string, private []string) string {
	const maxLength, telltale = 500, 16
	text := f.Message
	if key != "" {
		text = regexp.MustCompile(`(^|\b|\W)`+regexp.QuoteMeta(strings.ToValidUTF8(key, ""))+`(\b|\W|$)`).ReplaceAllString(text, "$1[key]$2")
	}
	if len(key) >= 8 {
		text = strings.ReplaceAll(text, key, "[key]")
	}
	text = maskedKey.ReplaceAllString(text, "[key]")
	end := min(len(text), maxLength)
	if strings.Contains(text, "</think") { // the thought may have begun anywhere before
		end = min(end, max(strings.IndexByte(text, ':'), 0))
	}
	if at := quotation.FindStringIndex(text); at != nil {
		end = min(end, at[0])
	}
	for _, secret := range private {
		secret = strings.TrimSpace(secret)
		size := min(len(secret), telltale)
		for i := 0; size > 4 && i < end && i+size <= len(text); i++ {
			if strings.Contains(secret, text[i:i+size]) {
				end = i
			}
		}
	}
	if end < len(text) {
		text = strings.ToValidUTF8(text[:end], "") + "…"
	}
	return strings.Join(strings.Fields(text), " ")
}

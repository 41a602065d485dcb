package devtools

import (
	"fmt"
	"html/template"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/runtime"
)

// formats are the functions that the pages use.
var formats = template.FuncMap{
	"ago": ago, "took": took, "count": count, "money": money, "percent": percent,
	"markdown": markdown, "indent": indent, "tone": tone, "clip": clip,
	"tokens": tokens, "stepState": stepState, "stepTitle": stepTitle,
	"words": func(code any) string { return strings.ReplaceAll(fmt.Sprint(code), "_", " ") },
	"list":  func(items ...string) []string { return items },
}

func ago(t time.Time) string {
	switch age := time.Since(t); {
	case age < time.Minute:
		return "just now"
	case age < time.Hour:
		return fmt.Sprintf("%d min ago", age/time.Minute)
	case age < 48*time.Hour:
		return fmt.Sprintf("%d h ago", age/time.Hour)
	}
	return t.UTC().Format("2 Jan 2006")
}

func took(d time.Duration) string {
	switch {
	case d <= 0:
		return "–"
	case d < time.Millisecond:
		return "<1 ms"
	case d < time.Second:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	case d < 2*time.Minute:
		return fmt.Sprintf("%.1f s", d.Seconds())
	}
	return fmt.Sprintf("%.0f min", d.Minutes())
}

func count(n int) string {
	switch {
	case n >= 1e6:
		return fmt.Sprintf("%.1fM", float64(n)/1e6)
	case n >= 1000:
		return fmt.Sprintf("%d,%03d", n/1000, n%1000)
	}
	return strconv.Itoa(n)
}

// tokens never shows a count that was not reported as zero.
func tokens(u runtime.Usage) string {
	known := count(u.Input) + " / " + count(u.Output)
	switch {
	case u.Calls == 0:
		return "–"
	case u.Unknown == u.Calls:
		return "unknown"
	case u.Unknown > 0:
		return known + " + unknown"
	}
	return known
}

// money names no currency: that is the one of the configured prices.
func money(cost float64) string {
	switch {
	case cost == 0:
		return "–"
	case cost < 0.0001:
		return "<0.0001"
	case cost < 1:
		return fmt.Sprintf("%.4f", cost)
	}
	return fmt.Sprintf("%.2f", cost)
}

func percent(part, whole int) string {
	if whole == 0 {
		return "–"
	}
	return fmt.Sprintf("%.0f%%", 100*float64(part)/float64(whole))
}

// indent lays out text if it is JSON. Characters that reorder text are escaped, so that it reads as a tool will get it.
func indent(text string) string {
	decoder, margins := jsontext.NewDecoder(strings.NewReader(text)), 0
	for _, err := decoder.ReadToken(); err == nil; _, err = decoder.ReadToken() {
		margins += decoder.StackDepth()
	}
	// Deep nesting would make it thousands of times as long.
	if value := jsontext.Value(text); margins <= 4*len(text) && value.Indent(jsontext.WithIndent("  ")) == nil {
		text = string(value)
	}
	return reordering.ReplaceAllStringFunc(text, func(c string) string { return strings.Trim(strconv.QuoteToASCII(c), `"`) })
}

var reordering = regexp.MustCompile(`[\x{202A}-\x{202E}\x{2066}-\x{2069}]`)

// valid is for what refuses other than UTF-8: a stored record, a label, or a whole batch of spans.
func valid(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

func clip(limit int, text string) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}

// tone sorts every status into those that the stylesheet gives a colour and a symbol.
func tone(status any) string {
	switch fmt.Sprint(status) {
	case "approved", "answered", "completed", "kept", "added", "ok":
		return "good"
	case "rejected", "failed", "error", "dropped", "unsourced":
		return "bad"
	case "waiting", "needs_input", "unknown", "shortened", "truncated", "repeating", "step_limit", "token_limit", "unfinished":
		return "warn"
	case "running":
		return "busy"
	}
	return "idle"
}

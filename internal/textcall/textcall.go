// Package textcall finds the tool calls that a model wrote as text, and keeps them from the user.
package textcall

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/jsonreply"
)

// markers open a call in the formats of Hermes, Qwen and GLM, Llama, Mistral, and Deputy's own quoted history.
// Those after them are only kept from the user: Granite's, Gemma's and Kimi's, DeepSeek's, Claude's and MiniMax's.
var markers = []string{
	"<tool_call>", "<function=", "<|python_tag|>", "[TOOL_CALLS]", quotedCall,
	"<|tool_call", "<｜tool▁call", "<｜DSML｜", "<function_calls>", "<invoke name=", "<minimax:tool_call>",
}

const quotedCall = "[Tool call]"

// objectOpenings are how a call without a marker begins, once fences, quotes and white space are left out.
var objectOpenings = []string{"{name:", "{type:function", "{function:", "{tool:"}

var noise = strings.NewReplacer("```json", "", "`", "", `"`, "", "'", "", " ", "", "\n", "", "[", "")

// Filter passes on the text of one reply up to its first call. A marker in code or in quotes is text.
type Filter struct {
	held    string // may yet turn out to be a call
	call    strings.Builder
	marked  bool // call began with a marker, and not with a bare object
	begun   bool
	inCode  bool
	lastOut byte
}

// Write takes the next chunk, and returns what can be shown.
func (f *Filter) Write(chunk string) string {
	if f.call.Len() > 0 {
		f.call.WriteString(chunk)
		return ""
	}
	text := f.held + chunk
	f.held = ""
	if !f.begun && f.holdsOpening(text) {
		return ""
	}
	f.begun = true
	shown := text[:f.scan(text)]
	if shown != "" {
		f.lastOut = shown[len(shown)-1]
	}
	return shown
}

func (f *Filter) holdsOpening(text string) bool {
	const longestOpening, fence = 64, "```json"
	trimmed := strings.TrimSpace(text)
	if trimmed != "" && !strings.ContainsRune("{[`", rune(trimmed[0])) {
		return false
	}
	bare := noise.Replace(text[:min(len(text), longestOpening)])
	switch {
	case slices.ContainsFunc(objectOpenings, func(opening string) bool { return strings.HasPrefix(bare, opening) }):
		f.call.WriteString(text)
	case len(text) < longestOpening && (strings.HasPrefix(fence, trimmed) ||
		slices.ContainsFunc(objectOpenings, func(opening string) bool { return strings.HasPrefix(opening, bare) })):
		f.held = text
	default:
		return false
	}
	return true
}

// scan returns how much of text is surely no call, and keeps the rest.
func (f *Filter) scan(text string) int {
	for i := range len(text) {
		c := text[i]
		if c != '`' && c != '<' && c != '[' && c != '{' {
			continue
		}
		before := f.lastOut
		if i > 0 {
			before = text[i-1]
		}
		if before == '\n' && !f.inCode && (c == '{' || c == '`') && f.holdsOpening(text[i:]) {
			return i
		}
		if c == '`' && before != '`' {
			f.inCode = !f.inCode
		}
		if f.inCode || before == '"' || before == '\'' {
			continue
		}
		for _, marker := range markers {
			switch {
			case marker == quotedCall && before != '\n' && before != 0:
			case strings.HasPrefix(text[i:], marker):
				f.marked = true
				f.call.WriteString(text[i:])
				return i
			case strings.HasPrefix(marker, text[i:]):
				f.held = text[i:]
				return i
			}
		}
	}
	return len(text)
}

// Call is a call as it was written. If it could not be read, its Arguments are not JSON.
type Call struct{ Name, Arguments string }

// Close returns the calls with their markup, or else the text that was held back. An object without a marker is a call only if it names a tool.
func (f *Filter) Close(isTool func(name string) bool) (rest, markup string, calls []Call) {
	written := f.call.String()
	if written == "" {
		return f.held, "", nil
	}
	calls = parse(written)
	if !f.marked && !isTool(calls[0].Name) && !strings.Contains(written, "</tool_call>") {
		return written, "", nil
	}
	// The model may only be quoting or explaining a call. Then it must not run, and the model is asked again.
	last := strings.TrimSpace(written)
	if !strings.ContainsAny(last[len(last)-1:], "}]>`") || strings.HasPrefix(written, quotedCall) || !f.marked && f.begun {
		for i := range calls {
			calls[i].Arguments = Unreadable
		}
	}
	return "", written, calls
}

var (
	boundary = regexp.MustCompile(`<tool_call>|\[TOOL_CALLS\]|\[Tool call\]|</function>`)
	// A name comes before its arguments, or stands in the object with them.
	leadingName = regexp.MustCompile(`^\s*(?:<function=)?([\w.-]+)(?:>|\[ARGS\])?\s*`)
	innerName   = regexp.MustCompile(`["'](?:name|tool)["']\s*:\s*["']([\w.-]+)`)
	parameter   = regexp.MustCompile(`(?s)<parameter=([\w.-]+)>\n?(.*?)\n?</parameter>`)
	glmArgument = regexp.MustCompile(`(?s)<arg_key>(.*?)</arg_key>\s*<arg_value>(.*?)</arg_value>`)
)

// Unreadable stands for the arguments of a call that must not run.
const Unreadable = "(unreadable)"

// parse returns at least one call.
func parse(written string) (calls []Call) {
	// A model that goes on to invent the result has not seen it, so what follows is worthless.
	written, _, _ = strings.Cut(written, "[Tool result]")
	for _, part := range boundary.Split(written, -1) {
		part, _, _ = strings.Cut(part, "</tool_call>")
		if name := leadingName.FindStringSubmatch(part); name != nil {
			calls = append(calls, Call{name[1], arguments(part[len(name[0]):])})
		} else if list := jsontext.Value(part); list.Kind() == '[' && list.IsValid() {
			for _, item := range jsonreply.Members(list) {
				calls = append(calls, fromObject(string(item.Value)))
			}
		} else if strings.TrimSpace(part) != "" {
			calls = append(calls, fromObject(part))
		}
	}
	if len(calls) == 0 {
		return []Call{{Arguments: Unreadable}}
	}
	return calls
}

func arguments(text string) string {
	var members []jsonreply.Member
	text = glmArgument.ReplaceAllString(text, "<parameter=$1>$2</parameter>")
	for _, match := range parameter.FindAllStringSubmatch(text, -1) {
		value := jsontext.Value(match[2])
		if !value.IsValid() {
			value = jsonreply.Quote(match[2])
		}
		members = append(members, jsonreply.Member{Name: match[1], Value: value})
	}
	switch {
	case len(members) != strings.Count(text, "<parameter=")+strings.Count(text, "<arg_key>"):
		return Unreadable
	case len(members) > 0:
		return string(jsonreply.Join('{', members))
	case strings.TrimSpace(text) == "":
		return ""
	}
	return cmp.Or(string(firstObject(text)), Unreadable)
}

func fromObject(text string) Call {
	call, object := Call{Arguments: Unreadable}, firstObject(text)
	if inner := jsonreply.Get(object, "function"); inner.Kind() == '{' {
		object = inner
	}
	if name := innerName.FindStringSubmatch(text); name != nil {
		call.Name = name[1]
	}
	for _, m := range jsonreply.Members(object) {
		switch {
		case m.Name == "name" || m.Name == "tool":
			call.Name = jsonreply.Text(m.Value)
		case m.Name != "arguments" && m.Name != "parameters":
		case m.Value.Kind() == '"':
			call.Arguments = jsonreply.Text(m.Value)
		default:
			call.Arguments = string(m.Value)
		}
	}
	return call
}

func firstObject(text string) jsontext.Value {
	var reader jsonreply.Reader
	reader.Write(text)
	object, _ := reader.Object() // nil if there is none
	return object
}

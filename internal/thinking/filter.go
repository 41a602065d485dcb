// Package thinking removes the reasoning that models write into their text
// between tags such as <think> and </think>, however the text is cut into chunks.
//
// A tag that is only mentioned stays: in code, in quotes, or in the middle of a sentence.
package thinking

import "strings"

type tag struct {
	text  string
	opens bool
}

var tags = []tag{
	{"<think>", true}, {"</think>", false},
	{"<thinking>", true}, {"</thinking>", false},
	{"<thought>", true}, {"</thought>", false},
	{"[THINK]", true}, {"[/THINK]", false},
	{"<|channel>thought", true}, {"<channel|>", false},
	{"<|channel|>analysis<|message|>", true}, {"<|channel|>final<|message|>", false},
}

const (
	space    = " \t\r\n"
	triggers = "<[`~\n"
)

// Filter reads one reply. The zero value passes text on as soon as it is clean.
type Filter struct {
	// Hold withholds text until a tag or the end shows that the reply did not begin inside a thought.
	Hold bool
	// JSON passes on untouched a reply that opens with a JSON object.
	JSON bool
	// CutOff, set before Close, says that a tag which has not closed may have been about to.
	CutOff bool

	// Tagged is set once a tag was met, and Unopened if one closed a thought that none had opened.
	Tagged, Unopened bool
	// Verbatim is set once JSON has ended the search for tags.
	Verbatim bool

	pending   []byte // input that cannot be judged yet
	out       []byte
	thought   []byte
	place     place
	inThought bool
	started   bool // some text other than white space has been accepted
	deferred  bool // only the end can tell whether a tag is meant or mentioned
}

// Split returns a whole reply's text and its reasoning.
func Split(reply string) (text, reasoning string) {
	f := Filter{Hold: true}
	return f.Write(reply) + f.Close(), f.Reasoning()
}

// MayHold is a quick test that is false for most texts without a tag.
func MayHold(text string) bool {
	return strings.IndexByte(text, '<') >= 0 || strings.IndexByte(text, '[') >= 0
}

// EndsInThought reports whether the last tag in a prompt opens a thought.
func EndsInThought(prompt string) (open bool) {
	last := -1
	for _, t := range tags {
		if at := strings.LastIndex(prompt, t.text); at > last {
			last, open = at, t.opens
		}
	}
	return open
}

// Reasoning returns what has been removed so far.
func (f *Filter) Reasoning() string { return strings.TrimSpace(string(f.thought)) }

// Write takes the next chunk and returns the text that is now safe to show.
func (f *Filter) Write(chunk string) string {
	if f.Verbatim || chunk == "" {
		return chunk
	}
	if f.started && !f.Hold && !f.inThought && len(f.pending) == 0 && !strings.ContainsAny(chunk, triggers) {
		f.place.pass(chunk)
		return chunk
	}
	f.pending = append(f.pending, chunk...)
	if !f.deferred {
		f.scan(false)
	}
	if f.Hold {
		return ""
	}
	return f.flush()
}

// Close returns the rest of the text. A thought that never closed stays hidden.
func (f *Filter) Close() string {
	f.scan(true)
	return f.flush()
}

func (f *Filter) flush() string {
	if !f.started {
		return ""
	}
	text := string(f.out)
	f.out = f.out[:0]
	return text
}

func (f *Filter) scan(final bool) {
	rest := string(f.pending)
	if final {
		f.place.survey(rest)
	}
	for rest != "" {
		n := f.step(rest, final)
		if n == 0 {
			break
		}
		f.place.pass(rest[:n])
		rest = rest[n:]
	}
	f.pending = append(f.pending[:0], rest...)
}

// step consumes the start of s and returns its length, or 0 if it takes more input to tell.
func (f *Filter) step(s string, final bool) int {
	found, partial := tagAt(s)
	if partial && !final {
		return 0
	}
	if !f.started && !f.inThought && found == nil {
		if n, done := f.opening(s, final); done {
			return n
		}
	}
	switch {
	case found != nil:
		return f.tag(found, s, final)
	case s[0] == '`' || s[0] == '~':
		after := strings.TrimLeft(s, s[:1])
		if after == "" && !final {
			return 0
		}
		marker := s[:len(s)-len(after)]
		f.place.mark(marker, after)
		return f.accept(marker)
	case s[0] == '\n':
		f.place.newLine()
	}
	if next := strings.IndexAny(s[1:], triggers); next >= 0 {
		return f.accept(s[:next+1])
	}
	return f.accept(s)
}

// opening handles what comes before the first word.
func (f *Filter) opening(s string, final bool) (n int, done bool) {
	if n := len(s) - len(strings.TrimLeft(s, space)); n > 0 {
		if !f.Tagged {
			f.out = append(f.out, s[:n]...)
		}
		return n, true
	}
	// Some servers delete gpt-oss's markers, which leaves "analysisThe user…assistantfinalHello".
	const jsonFence, analysis, answer = "```json", "analysis", "assistantfinal"
	if !final && (strings.HasPrefix(analysis, s) || f.JSON && len(s) < len(jsonFence) && strings.HasPrefix(jsonFence, s)) {
		return 0, true
	}
	if rest, ok := strings.CutPrefix(s, analysis); ok && rest != "" && rest[0] >= 'A' && rest[0] <= 'Z' {
		if f.deferred = !final; f.deferred {
			return 0, true
		}
		thought, text, _ := strings.Cut(rest, answer)
		f.thought, f.out, f.Tagged, f.Hold = append(f.thought, thought...), f.out[:0], true, false
		return len(s) - len(text), true
	}
	if f.JSON && (s[0] == '{' || strings.HasPrefix(s, jsonFence)) {
		f.Verbatim, f.Hold = true, false
		return f.accept(s), true
	}
	return 0, false
}

func (f *Filter) tag(t *tag, s string, final bool) int {
	midLine := t.opens && f.started && !f.inThought && f.place.before[1] != '\n'
	if midLine || f.place.doubtful() {
		if f.deferred = !final; f.deferred {
			return 0
		}
		if n := f.place.mention(t, s); n > 0 {
			return f.accept(s[:n])
		}
		if midLine && !f.CutOff && !f.place.closerIn(s) {
			return f.accept(t.text)
		}
	}
	switch {
	case t.opens && !f.started:
		f.out, f.Hold = f.out[:0], false
	case !t.opens && !f.inThought && (f.Hold || !f.Tagged):
		f.Unopened, f.Hold, f.started = true, false, false
		f.thought, f.out = append(f.thought, f.out...), f.out[:0]
	}
	f.Tagged, f.inThought, f.place.inSpan, f.place.fence = true, t.opens, false, 0
	return len(t.text)
}

func (f *Filter) accept(s string) int {
	if f.inThought {
		f.thought = append(f.thought, s...)
	} else {
		f.out, f.started = append(f.out, s...), true
	}
	return len(s)
}

// tagAt returns the tag that s starts with, or whether more input could still make one.
func tagAt(s string) (found *tag, partial bool) {
	if s[0] != '<' && s[0] != '[' {
		return nil, false
	}
	for i, t := range tags {
		if strings.HasPrefix(s, t.text) {
			return &tags[i], false
		}
		partial = partial || strings.HasPrefix(t.text, s)
	}
	return nil, partial
}

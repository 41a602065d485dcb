package thinking

import "strings"

const fenceLength = 3

// place is what surrounds the next byte of a reply. It tells a tag that is mentioned from one that is meant.
type place struct {
	before [2]byte
	inSpan bool
	fence  byte // the character of the open fence

	// These look ahead, so they hold only once the reply has ended. Counting down keeps the work linear.
	backtickFences, tildeFences int
	spanMarks                   int // left on this line, if lineCounted
	lineCounted                 bool
	afterLastCloser             int // the length of the text from the last closing tag on
}

func (p *place) pass(text string) {
	for _, b := range []byte(text[max(0, len(text)-2):]) {
		p.before = [2]byte{p.before[1], b}
	}
}

func (p *place) newLine() { p.inSpan, p.lineCounted = false, false }

// mark notes a run of backticks or tildes.
func (p *place) mark(marker, after string) {
	if marker[0] == '`' {
		p.spanMarks--
	}
	switch {
	case len(marker) >= fenceLength:
		*p.fences(marker[0])--
		if p.inSpan = false; p.fence == marker[0] {
			p.fence = 0
		} else if p.fence == 0 {
			p.fence = marker[0]
		}
	case marker[0] == '`':
		p.inSpan = !p.inSpan && !strings.HasPrefix(after, " ")
	}
}

func (p *place) fences(char byte) *int {
	if char == '~' {
		return &p.tildeFences
	}
	return &p.backtickFences
}

// survey looks over the rest of a reply that has ended.
func (p *place) survey(rest string) {
	p.backtickFences, p.tildeFences, p.afterLastCloser = runs(rest, '`', fenceLength), runs(rest, '~', fenceLength), len(rest)+1
	for _, t := range tags {
		if at := strings.LastIndex(rest, t.text); at >= 0 && !t.opens {
			p.afterLastCloser = min(p.afterLastCloser, len(rest)-at)
		}
	}
}

func (p *place) closerIn(rest string) bool { return p.afterLastCloser <= len(rest) }

func (p *place) doubtful() bool { return p.fence != 0 || p.inSpan || p.opensQuote() || p.midSentence() }

func (p *place) opensQuote() bool {
	return (p.before[1] == '"' || p.before[1] == '\'') && strings.IndexByte("\x00 \n\t(:", p.before[0]) >= 0
}

func (p *place) midSentence() bool { return p.before[1] == ' ' && isLower(p.before[0]) }

// mention returns how much of s, which starts with a tag, is ordinary text.
func (p *place) mention(t *tag, s string) int {
	after := s[len(t.text):]
	if p.opensQuote() {
		end := strings.IndexAny(after, string(p.before[1])+"\n")
		if end >= 0 && after[end] != '\n' && (t.opens || end == 0) {
			return len(t.text) + end
		}
	}
	goesOn := len(after) > 1 && after[0] == ' ' && isLower(after[1]) || after != "" && strings.IndexByte(".,;)", after[0]) >= 0
	if p.midSentence() && goesOn || p.inCode(after) {
		return len(t.text)
	}
	return 0
}

// inCode reports whether the open span or fence really closes in what follows.
// A stray backtick in a thought must not disguise the tag that ends it.
func (p *place) inCode(after string) bool {
	if p.fence != 0 {
		return *p.fences(p.fence)%2 == 1
	}
	if p.inSpan && !p.lineCounted {
		line, _, _ := strings.Cut(after, "\n")
		p.spanMarks, p.lineCounted = runs(line, '`', 1), true
	}
	return p.inSpan && p.spanMarks%2 == 1
}

// runs counts the runs of a character that have at least this length.
func runs(text string, char byte, least int) (count int) {
	length := 0
	for i := range len(text) {
		if length++; text[i] != char {
			length = 0
		} else if length == least {
			count++
		}
	}
	return count
}

func isLower(b byte) bool { return b >= 'a' && b <= 'z' }

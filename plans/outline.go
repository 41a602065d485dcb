package plans

import (
	"regexp"
	"strings"
)

// item is a top-level item of a list in a plan's Markdown.
type item struct {
	text   string
	line   int
	isStep bool
	box    byte // ' ' or 'x' in a task list, else 0
	list   int  // the same for the items of one list
	// constrains is set in the list that follows a heading "Constraints".
	constrains bool
}

var (
	marker = regexp.MustCompile(`^(?:[-*+•][ \t\x{a0}]+|(\d{1,9})(?:[.)][ \t\x{a0}]+|[、．）][ \t]*|[.)](\pL)))(?:\[([ xX]?)\][ \t\x{a0}]+)?`)
	rule   = regexp.MustCompile(`^([-*_][ \t]*){3,}$`)

	lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

// readItems reads lists as people type them, in one pass. It is laxer than CommonMark: two spaces nest under "1.".
func readItems(content string) (items []item) {
	if content = strings.TrimPrefix(content, "\ufeff"); strings.Contains(content, "\r") {
		content = lineEnds.Replace(content)
	}
	var fence string
	var numbered, constrains bool // of the list that is being read, or that comes next
	var wrapped []string          // the lines of the last item, while its first paragraph lasts
	number, lists, indentOfList, inParagraph := 0, 0, -1, false
	endItem := func() {
		if len(wrapped) > 1 {
			items[len(items)-1].text = strings.Join(wrapped, " ")
		}
		wrapped = wrapped[:0]
	}
	for raw := range strings.Lines(content) {
		number++
		line := strings.TrimSpace(raw)
		margin := raw[:len(raw)-len(strings.TrimLeft(raw, " \t"))]
		indent := len(margin) + 3*strings.Count(margin, "\t")
		nested := indentOfList >= 0 && indent >= indentOfList+2
		switch opens := fenceOf(line); {
		case fence != "":
			if strings.HasPrefix(line, fence) && strings.Trim(line, fence[:1]) == "" {
				fence = ""
			}
			continue
		case opens != "" || line == "":
			endItem()
			fence, inParagraph = opens, false
			continue
		}
		var parts []string
		if !rule.MatchString(line) {
			parts = marker.FindStringSubmatch(line)
		}
		switch {
		case parts == nil && len(wrapped) > 0 && (nested || !strings.ContainsAny(line[:1], "#>|*-_→") && !strings.HasSuffix(line, ":")):
			wrapped = append(wrapped, line)
		case nested, indentOfList < 0 && indent >= 4 && !inParagraph: // within an item, or code
			endItem()
		case parts == nil, inParagraph && len(parts[1]) > 2 && indentOfList < 0: // a sentence may wrap before a year
			endItem()
			constrains, indentOfList, inParagraph = strings.EqualFold(strings.Trim(line, "#*_: "), "constraints"), -1, true
		default:
			if endItem(); indentOfList < 0 || numbered != (parts[1] != "") {
				lists, numbered, constrains = lists+1, parts[1] != "", constrains && indentOfList < 0
			}
			next := item{text: line[len(parts[0]):], line: number, isStep: numbered && !constrains, list: lists, constrains: constrains}
			if parts[2] != "" { // the first letter of "1.Export"
				next.text = line[len(parts[1])+1:]
			} else if strings.Contains(parts[0], "[") {
				next.isStep, next.box = true, strings.ToLower(parts[3] + " ")[0]
			}
			fence = fenceOf(next.text)
			items, wrapped, indentOfList, inParagraph = append(items, next), append(wrapped, next.text), indent, false
		}
	}
	endItem()
	return items
}

// fenceOf returns the marks with which a line opens a block of code, if it does.
func fenceOf(line string) string {
	if !strings.HasPrefix(line, "```") && !strings.HasPrefix(line, "~~~") {
		return ""
	}
	rest := strings.TrimLeft(line, line[:1])
	if line[0] == '`' && strings.Contains(rest, "`") {
		return ""
	}
	return line[:len(line)-len(rest)]
}

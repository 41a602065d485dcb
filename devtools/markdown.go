package devtools

import (
	"bytes"
	"html/template"
	"regexp"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/renderer"
	"github.com/yuin/goldmark/renderer/html"
	"github.com/yuin/goldmark/util"
)

// Parsing is quadratic on some texts, and so are a table's cells. A text past these limits is shown as it is.
const (
	maxMarkdownBytes = 32 << 10
	maxTableCells    = 50_000
)

// untrusted has no parsers for HTML, which therefore stays text.
var untrusted = goldmark.New(
	goldmark.WithParser(parser.NewParser(
		parser.WithBlockParsers(
			util.Prioritized(parser.NewSetextHeadingParser(), 100), util.Prioritized(parser.NewThematicBreakParser(), 200),
			util.Prioritized(parser.NewListParser(), 300), util.Prioritized(parser.NewListItemParser(), 400),
			util.Prioritized(parser.NewCodeBlockParser(), 500), util.Prioritized(parser.NewATXHeadingParser(), 600),
			util.Prioritized(parser.NewFencedCodeBlockParser(), 700), util.Prioritized(parser.NewBlockquoteParser(), 800),
			util.Prioritized(parser.NewParagraphParser(), 1000)),
		parser.WithInlineParsers(
			util.Prioritized(parser.NewCodeSpanParser(), 100), util.Prioritized(parser.NewLinkParser(), 200),
			util.Prioritized(parser.NewEmphasisParser(), 500)),
	)),
	goldmark.WithExtensions(extension.Strikethrough, extension.NewTable(extension.WithTableCellAlignMethod(extension.TableCellAlignAttribute))),
	goldmark.WithRendererOptions(html.WithHardWraps(), renderer.WithNodeRenderers(util.Prioritized(plainLinks{}, 1))),
)

// markdown renders text from a model or a user.
func markdown(text string) template.HTML {
	var out bytes.Buffer
	rows, columns := 0, 0
	for line := range strings.Lines(text) {
		rows, columns = rows+1, max(columns, strings.Count(line, "|"))
	}
	if len(text) > maxMarkdownBytes || rows*columns > maxTableCells || untrusted.Convert([]byte(text), &out) != nil {
		return template.HTML(`<p class="text">` + template.HTMLEscapeString(text) + `</p>`)
	}
	return template.HTML(out.String())
}

// plainLinks writes where a link or an image points after its text, so that a reviewer sees all
// that they approve. No image is loaded, and only a web address can be followed.
type plainLinks struct{}

var webAddress = regexp.MustCompile(`^https?://`)

func (plainLinks) RegisterFuncs(registry renderer.NodeRendererFuncRegisterer) {
	registry.Register(ast.KindLink, writeLink)
	registry.Register(ast.KindImage, writeLink)
}

func writeLink(w util.BufWriter, _ []byte, node ast.Node, entering bool) (ast.WalkStatus, error) {
	if entering {
		return ast.WalkContinue, nil
	}
	var target, title []byte
	switch n := node.(type) {
	case *ast.Link:
		target, title = n.Destination, n.Title
	case *ast.Image:
		target, title = n.Destination, n.Title
	}
	text := template.HTMLEscapeString(string(target))
	if webAddress.Match(target) {
		text = `<a href="` + text + `" rel="noreferrer" target="_blank">` + text + `</a>`
	}
	if len(title) > 0 {
		text += " " + template.HTMLEscapeString(string(title))
	}
	_, err := w.WriteString(" (" + text + ")")
	return ast.WalkContinue, err
}

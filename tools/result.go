package tools

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"mime"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/deputy/deputy/internal/jsonreply"
	"github.com/deputy/deputy/runtime"
)

// maxAttachmentBytes is 5 MB in base64, the most that Anthropic takes for an image.
const maxAttachmentBytes = 3_750_000

var (
	imageTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp"} // which every provider takes
	textType   = regexp.MustCompile(`^text/|[/+](x-nd)?(json|xml|yaml)$`)
)

// readContent returns the text of a tool's data. A file is named, and an image or a PDF is also attached to the call's result.
func readContent(ctx context.Context, name, contentType string, data []byte) string {
	declared, parameters, _ := mime.ParseMediaType(contentType)
	// A provider refuses an image that is not of the type that it claims.
	sniffed := http.DetectContentType(data)
	label := strings.TrimSpace(fmt.Sprintf("%.200s (%s)", name, cmp.Or(declared, sniffed)))
	switch isImage, isPDF := slices.Contains(imageTypes, sniffed), sniffed == "application/pdf"; {
	case (isImage || isPDF) && len(data) > maxAttachmentBytes:
		return fmt.Sprintf("[The result holds the file %s, which is too large to be shown.]", label)
	case isPDF:
		runtime.AttachFiles(ctx, runtime.FileData(cmp.Or(name[strings.LastIndexByte(name, '/')+1:], "result.pdf"), sniffed, data))
		return fmt.Sprintf("[The result holds the file %s.]", label)
	case isImage:
		runtime.Attach(ctx, runtime.ImageData(sniffed, data))
		return fmt.Sprintf("[The result holds the image %s.]", label)
	case !textType.MatchString(declared) && (!strings.HasPrefix(sniffed, "text/") || strings.HasPrefix(declared, "audio/")):
		return fmt.Sprintf("[The result holds the file %s, which cannot be shown here.]", label)
	}
	charset, err := htmlindex.Get(parameters["charset"])
	if err != nil || charset == unicode.UTF8 {
		charset = encoding.Nop
	}
	text, _, _ := transform.Bytes(unicode.BOMOverride(charset.NewDecoder()), data) // decoders replace what they cannot read
	if !utf8.Valid(text) {
		return strings.ToValidUTF8(string(text), "\ufffd") + "\n[Some characters were lost: this is not UTF-8, and names no other known charset.]"
	}
	return string(text)
}

func mcpResult(ctx context.Context, result *mcp.CallToolResult) (string, error) {
	var parts []string
	for _, content := range result.Content {
		parts = append(parts, mcpContent(ctx, content))
	}
	text := strings.Join(parts, "\n")
	if result.StructuredContent != nil {
		text = merge(parts, withoutMedia(original(result.Meta, "structuredContent", result.StructuredContent), result.Content))
	}
	if result.IsError {
		return "", fmt.Errorf("%.2000s", cmp.Or(text, "the tool failed, and gave no reason"))
	}
	return text, nil
}

func mcpContent(ctx context.Context, content mcp.Content) string {
	switch content := content.(type) {
	case *mcp.TextContent:
		return content.Text
	case *mcp.ImageContent:
		return readContent(ctx, "", content.MIMEType, content.Data)
	case *mcp.AudioContent:
		return readContent(ctx, "", content.MIMEType, content.Data)
	case *mcp.ResourceLink:
		return strings.TrimSpace(fmt.Sprintf("[%s](%s) %s", cmp.Or(content.Title, content.Name), content.URI, content.Description))
	case *mcp.EmbeddedResource:
		if file := content.Resource; file != nil && len(file.Blob) > 0 {
			return readContent(ctx, file.URI, file.MIMEType, file.Blob)
		} else if file != nil {
			return cmp.Or(file.Text, fmt.Sprintf("[The file %.200s is empty.]", file.URI))
		}
	}
	return "[Content of an unknown kind was left out.]"
}

// withoutMedia removes the copies of images and files that some servers put in a structured result.
func withoutMedia(structured jsontext.Value, contents []mcp.Content) jsontext.Value {
	for _, content := range contents {
		var data []byte
		switch content := content.(type) {
		case *mcp.ImageContent:
			data = content.Data
		case *mcp.AudioContent:
			data = content.Data
		case *mcp.EmbeddedResource:
			data = cmp.Or(content.Resource, new(mcp.ResourceContents)).Blob
		}
		if len(data) > 0 {
			edited := jsontext.Value(bytes.ReplaceAll(structured, jsonreply.Quote(base64.StdEncoding.EncodeToString(data)), []byte(`"[the file]"`)))
			if edited.IsValid() {
				structured = edited
			}
		}
	}
	return structured
}

// merge returns a structured result with the prose that it does not repeat.
// That stays JSON, so that the later steps of an execution can refer to its fields.
func merge(parts []string, structured jsontext.Value) string {
	members := jsonreply.Members(structured)
	if len(parts) == 1 && isJSON(jsontext.Value(parts[0])) && len(members) == 1 && repeats(parts[0], members[0].Value) {
		return parts[0] // the server's framework wrapped it in an object
	}
	said := map[string]bool{canonical(structured): true}
	for _, m := range members {
		said[canonical(m.Value)] = true
		for _, item := range jsonreply.Members(m.Value) {
			said[canonical(item.Value)] = true
		}
	}
	prose := strings.Join(slices.DeleteFunc(slices.Clone(parts), func(part string) bool {
		return said[canonical(jsontext.Value(part))] || said[string(jsonreply.Quote(part))]
	}), "\n")
	if strings.TrimSpace(prose) == "" {
		return string(structured)
	} else if structured.Kind() != '{' || jsonreply.Get(structured, "_text") != nil {
		members = []jsonreply.Member{{Name: "result", Value: structured}}
	}
	return string(jsonreply.Join('{', slices.Insert(members, 0, jsonreply.Member{Name: "_text", Value: jsonreply.Quote(prose)})))
}

func repeats(text string, value jsontext.Value) bool {
	return slices.Contains([]string{canonical(jsontext.Value(text)), string(jsonreply.Quote(text))}, canonical(value))
}

// canonical evens out spaces, escapes and the order of keys. Text that is not JSON stays as it is.
func canonical(value jsontext.Value) string {
	value = bytes.Clone(value)
	_ = value.Format(jsontext.ReorderRawObjects(true))
	return string(value)
}

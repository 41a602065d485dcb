package runtime

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"mime"
	"path"
	"slices"
	"strings"
	"unicode/utf8"
)

// Image is a picture at an http, https or data URL.
type Image struct {
	URL    string `json:"url"`
	Detail string `json:"detail,omitzero"`
}

// File is a document or a recording at an http, https or data URL. With no URL, only its name is known.
type File struct {
	Name string `json:"filename,omitzero"`
	URL  string `json:"file_data,omitzero"`
}

// ImageData returns an image that travels inside the message.
func ImageData(mediaType string, data []byte) Image { return Image{URL: dataURL(mediaType, data)} }

// FileData returns a file that travels inside the message.
func FileData(name, mediaType string, data []byte) File {
	return File{Name: name, URL: dataURL(mediaType, data)}
}

func dataURL(mediaType string, data []byte) string {
	return "data:" + mediaType + ";base64," + base64.StdEncoding.EncodeToString(data)
}

// Data returns the media type and the base64 content of a file inside the message, and otherwise nothing.
func (f File) Data() (mediaType, content string) {
	rest, inline := strings.CutPrefix(f.URL, "data:")
	if !inline {
		return "", ""
	}
	header, content, _ := strings.Cut(rest, ",")
	if !strings.HasSuffix(header, ";base64") {
		return "", ""
	}
	if mediaType, _, _ = strings.Cut(header, ";"); mediaType == "" || mediaType == unknownMedia {
		mediaType, _, _ = strings.Cut(cmp.Or(mime.TypeByExtension(path.Ext(f.Name)), unknownMedia), ";")
	}
	return strings.ToLower(mediaType), content
}

const unknownMedia = "application/octet-stream"

// AsText is what a model that cannot take the image reads in its place.
func (Image) AsText() string { return "[An image is attached, which you cannot see.]" }

// AsText is what a model that cannot take the file reads in its place: the content if that is text, and otherwise a note.
func (f File) AsText() string {
	name := oneLine(cmp.Or(f.Name, "unnamed"))
	if !f.isMedia() {
		_, content := f.Data()
		text, err := base64.StdEncoding.DecodeString(content)
		if err == nil && len(text) > 0 && utf8.Valid(text) && !slices.Contains(text, 0) {
			return fmt.Sprintf("[The file %q is attached:]\n%s\n[End of the file.]", name, text)
		}
	}
	return fmt.Sprintf("[The file %q is attached, which you cannot open.]", name)
}

// isMedia reports a file that is never read as text, whatever its bytes.
func (f File) isMedia() bool {
	mediaType, _ := f.Data()
	kind, _, _ := strings.Cut(mediaType, "/")
	return mediaType == "application/pdf" || kind == "audio" || kind == "video" || kind == "image"
}

// Tokens estimates the size of a file. A PDF counts as one image, since its pages are not known.
func (f File) Tokens(estimate func(string) int) int {
	if f.isMedia() {
		return tokensPerImage
	}
	return estimate(f.AsText())
}

// oneLine makes a name safe to put in a label.
func oneLine(name string) string { return excerpt(strings.Join(strings.Fields(name), " "), 100) }

package wire

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/deputy/deputy/runtime"
)

// PDF is the kind of file that every format has a place for.
const PDF = "application/pdf"

// mediaTypeOf is that of a file's data or, for one at an address, [PDF] if its name says so.
func mediaTypeOf(file runtime.File) string {
	mediaType, _ := file.Data()
	address, _, _ := strings.Cut(file.URL, "?")
	if strings.HasPrefix(address, "http") && (strings.HasSuffix(strings.ToLower(address), ".pdf") || strings.HasSuffix(strings.ToLower(file.Name), ".pdf")) {
		return PDF
	}
	return mediaType
}

// adapt returns the request with text in place of each attachment that the model does not take.
func (d *Dialect) adapt(request *runtime.Request) *runtime.Request {
	if !hasAttachments(request) {
		return request
	}
	adapted := *request
	adapted.Messages = make([]runtime.Message, 0, len(request.Messages)+1)
	var moved runtime.Message // from tool results, for a format that has only text there
	for i, m := range request.Messages {
		if m = d.withNotes(m); m.Role == runtime.RoleTool && m.HasAttachments() && !d.ToolAttachments {
			moved = join(moved, m)
			m.Text, m.Images, m.Files = m.Text+"\n\n[Its attachments follow.]", nil, nil
		} else if m.Role == runtime.RoleUser && moved.HasAttachments() {
			m, moved = join(join(runtime.User(movedNote+"\n\n"+m.Text), moved), m), runtime.Message{}
		}
		adapted.Messages = append(adapted.Messages, m)
		if moved.HasAttachments() && (i+1 == len(request.Messages) || request.Messages[i+1].Role == runtime.RoleAssistant) {
			adapted.Messages, moved = append(adapted.Messages, join(runtime.User(movedNote), moved)), runtime.Message{}
		}
	}
	return &adapted
}

const movedNote = "[Attached to the tool results above.]"

func hasAttachments(request *runtime.Request) bool {
	for i := range request.Messages {
		if request.Messages[i].HasAttachments() {
			return true
		}
	}
	return false
}

func join(m, other runtime.Message) runtime.Message {
	m.Images, m.Files = slices.Concat(m.Images, other.Images), slices.Concat(m.Files, other.Files)
	return m
}

func (d *Dialect) withNotes(m runtime.Message) runtime.Message {
	if !m.HasAttachments() {
		return m
	}
	images, files, left := m.Images, m.Files, runtime.Message{Text: m.Text}
	m.Images, m.Files = nil, nil
	for _, image := range images {
		if d.Images && !d.refuses(attachmentKey(image.URL)) {
			m.Images = append(m.Images, image)
		} else {
			left.Images = append(left.Images, image)
		}
	}
	for _, file := range files {
		switch mediaType, refused := mediaTypeOf(file), d.refuses(attachmentKey(file.URL)); {
		case !refused && d.Images && strings.HasPrefix(mediaType, "image/"):
			_, content := file.Data()
			m.Images = append(m.Images, runtime.Image{URL: dataURL(mediaType, content)})
		case !refused && d.Files && slices.Contains(d.FileTypes, mediaType):
			m.Files = append(m.Files, file)
		default:
			left.Files = append(left.Files, file)
		}
	}
	m.Text = left.AsText()
	return m
}

// dataURL spells out the media type, which the sender of a file may have left to its name.
func dataURL(mediaType, content string) string { return "data:" + mediaType + ";base64," + content }

// FileURL returns where a file is, and whether that is a data URL.
func FileURL(file runtime.File) (url string, inline bool) {
	if mediaType, content := file.Data(); content != "" {
		return dataURL(mediaType, content), true
	}
	return file.URL, false
}

// omit returns the dialect without the next set of attachments that a fault may be about, or nil.
// Providers word these refusals in too many ways to read, and seldom say which attachment they mean.
func (d *Dialect) omit(request *runtime.Request, fault *Fault) *Dialect {
	base := *d
	base.attachments = nil
	var files, current, earlier []key
	turn := &current
	for _, m := range slices.Backward(request.Messages) {
		for _, image := range base.withNotes(runtime.Message{Images: m.Images}).Images {
			*turn = append(*turn, attachmentKey(image.URL))
		}
		for _, file := range m.Files {
			if sent := base.withNotes(runtime.Message{Files: []runtime.File{file}}); sent.HasAttachments() {
				files, *turn = append(files, attachmentKey(file.URL)), append(*turn, attachmentKey(file.URL))
			}
		}
		if m.Role == runtime.RoleUser {
			turn = &earlier
		}
	}
	var sets [][]key
	switch {
	case errors.Is(fault.Kind, runtime.ErrRejected) && fault.cause == nil, fault.status == http.StatusRequestEntityTooLarge,
		fault.status == http.StatusInternalServerError && fault.names("image", "audio", "modal", "vision", "content[", "content part"):
		sets = [][]key{files, earlier, current, slices.Concat(current, earlier)}
	case errors.Is(fault.Kind, runtime.ErrOverflow): // the agent cannot tell a PDF's size
		sets = [][]key{files}
	case errors.Is(fault.Kind, runtime.ErrRefusal) && fault.status != 0: // the turn that brought them has been refused already
		sets = [][]key{earlier}
	}
	for i := d.omissions; i < len(sets); i++ {
		if len(sets[i]) > 0 && !slices.ContainsFunc(sets[:i], func(tried []key) bool { return slices.Equal(tried, sets[i]) }) {
			base.attachments, base.omissions = sets[i], i+1
			return &base
		}
	}
	return nil
}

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
	first := 0
	for i, m := range request.Messages {
		m, first = d.withNotes(m, first), first+len(m.Images)+len(m.Files)
		if m.Role == runtime.RoleTool && m.HasAttachments() && !d.ToolAttachments {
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

// withNotes is given the position of the message's first attachment among those of the request.
func (d *Dialect) withNotes(m runtime.Message, first int) runtime.Message {
	if !m.HasAttachments() {
		return m
	}
	images, files, left := m.Images, m.Files, runtime.Message{Text: m.Text}
	m.Images, m.Files = nil, nil
	for i, image := range images {
		if d.Images && !d.omitted.has(first+i) {
			m.Images = append(m.Images, image)
		} else {
			left.Images = append(left.Images, image)
		}
	}
	for i, file := range files {
		switch mediaType, content := file.Data(); {
		case !d.takes(file) || d.omitted.has(first+len(images)+i):
			left.Files = append(left.Files, file)
		case strings.HasPrefix(mediaType, "image/"):
			m.Images = append(m.Images, runtime.Image{URL: dataURL(mediaType, content)})
		default:
			m.Files = append(m.Files, file)
		}
	}
	m.Text = left.AsText()
	return m
}

func (d *Dialect) takes(file runtime.File) bool {
	mediaType := mediaTypeOf(file)
	return d.Images && strings.HasPrefix(mediaType, "image/") || d.Files && slices.Contains(d.FileTypes, mediaType)
}

// positions marks some of a request's attachments, counted through its messages, images before files.
type positions []bool

func (p positions) has(i int) bool { return i < len(p) && p[i] }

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
	var sent, files, earlier []int
	count := 0
	for _, m := range request.Messages {
		if m.Role == runtime.RoleUser {
			earlier = sent
		}
		for range m.Images {
			if d.Images && !d.recalled.has(count) {
				sent = append(sent, count)
			}
			count++
		}
		for _, file := range m.Files {
			if d.takes(file) && !d.recalled.has(count) {
				sent, files = append(sent, count), append(files, count)
			}
			count++
		}
	}
	var sets [][]int
	switch {
	case errors.Is(fault.Kind, runtime.ErrRejected) && fault.cause == nil, fault.status == http.StatusRequestEntityTooLarge,
		fault.status == http.StatusInternalServerError && fault.names("image", "audio", "modal", "vision", "content[", "content part"):
		sets = [][]int{files, earlier, sent[len(earlier):], sent}
	case errors.Is(fault.Kind, runtime.ErrOverflow): // the agent cannot tell a PDF's size
		sets = [][]int{files}
	case errors.Is(fault.Kind, runtime.ErrRefusal) && fault.status != 0: // the turn that brought them has been refused already
		sets = [][]int{earlier}
	}
	for i := d.omissions; i < len(sets); i++ {
		if len(sets[i]) > 0 && !slices.ContainsFunc(sets[:i], func(tried []int) bool { return slices.Equal(tried, sets[i]) }) {
			next := *d
			next.omitted, next.omissions = make(positions, count), i+1
			copy(next.omitted, d.recalled)
			for _, position := range sets[i] {
				next.omitted[position] = true
			}
			return &next
		}
	}
	return nil
}

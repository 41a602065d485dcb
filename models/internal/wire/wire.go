// Package wire is what the wire formats share: the HTTP exchange, retries,
// errors, and JSON reading and writing that allocate nothing.
package wire

import "github.com/deputy/deputy/runtime"

// Format is one provider protocol.
type Format struct {
	// Path follows the base URL.
	Path string
	// Headers go with every request.
	Headers map[string]string
	// EndsWithDone is set if "[DONE]" shows that a reply is whole. In other formats only a gateway writes it.
	EndsWithDone bool
	// FileTypes are the media types of the files that it has a place for.
	FileTypes []string
	// ToolAttachments is set if a tool's result can hold images and files.
	ToolAttachments bool
	// Encode writes a request's body.
	Encode func(*Body, *runtime.Request, *Dialect)
	// NewDecoder returns a decoder that fills in the draft.
	NewDecoder func(*Draft) Decoder
}

// Decoder reads one reply. What goes wrong is noted in the [Cursor] or the [Draft].
type Decoder interface {
	// Event reads one event of a stream, and reports whether it was more than a keep-alive.
	Event(*Cursor) bool
	// Whole reads a reply that was not streamed.
	Whole(*Cursor)
	// Finish completes the draft, and returns what the provider needs back along with the results of its calls.
	Finish(*Dialect) (state []byte)
}

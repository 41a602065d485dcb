package chat

import (
	"cmp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/models/internal/wire"
)

// callExtras is the member of a state that lists each call's extra_content. The others go back on the message.
const callExtras = "calls"

// echo is what a reply carried that the provider may want back.
type echo struct {
	field   string // in which the reasoning came
	details []*detail
	extra   []byte
}

// detail is an entry of OpenRouter's reasoning_details.
type detail struct {
	Type      string         `json:"type"`
	ID        string         `json:"id,omitzero"`
	Index     *int           `json:"index,omitzero"`
	Format    string         `json:"format,omitzero"`
	Text      pieces         `json:"text,omitzero"`
	Summary   pieces         `json:"summary,omitzero"`
	Data      jsontext.Value `json:"data,omitzero"`
	Signature string         `json:"signature,omitzero"`
}

// pieces is a string that grows by appending.
type pieces []byte

func (p pieces) MarshalText() ([]byte, error) { return p, nil }

func (p *pieces) UnmarshalText(text []byte) error {
	*p = append(*p, text...)
	return nil
}

// addDetails joins streamed pieces to the entries that they continue, and returns their text.
func (e *echo) addDetails(raw []byte) string {
	var added []*detail
	if json.Unmarshal(raw, &added, jsontext.AllowInvalidUTF8(true)) != nil {
		return "" // an unknown shape is of no use to the reader, and cannot be joined
	}
	if e.details == nil {
		e.details = []*detail{}
	}
	var text strings.Builder
	for _, piece := range slices.DeleteFunc(added, func(d *detail) bool { return d == nil }) {
		text.Write(piece.Text)
		text.Write(piece.Summary)
		if n := len(e.details); n > 0 && e.details[n-1].continuedBy(piece) {
			last := e.details[n-1]
			last.Text, last.Summary = append(last.Text, piece.Text...), append(last.Summary, piece.Summary...)
			last.Signature, last.Format = cmp.Or(piece.Signature, last.Signature), cmp.Or(last.Format, piece.Format)
		} else {
			e.details = append(e.details, piece)
		}
	}
	return text.String()
}

func (d *detail) continuedBy(piece *detail) bool {
	sameIndex := d.Index == nil || piece.Index == nil || *d.Index == *piece.Index
	return d.Type == piece.Type && piece.Data == nil && d.Signature == "" && sameIndex && (piece.ID == "" || piece.ID == d.ID)
}

func (e *echo) state(draft *wire.Draft, dialect *wire.Dialect) []byte {
	field := e.field
	if dialect.Echo == wire.EchoReasoning || dialect.Echo == wire.EchoContent {
		field = dialect.Echo
	}
	var b wire.Body
	if e.details != nil {
		details, _ := json.Marshal(e.details, jsontext.AllowInvalidUTF8(true)) // they were decoded from JSON
		b.JSON(`,"reasoning_details":`, details)
	}
	if len(e.details) == 0 && field != "" && draft.Reasoning.Len() > 0 {
		b.String(`,`, field).String(`:`, draft.Reasoning.String())
	}
	if e.extra != nil {
		b.JSON(`,"extra_content":`, e.extra)
	}
	if slices.ContainsFunc(draft.Calls, func(call *wire.Call) bool { return call.Extra != nil }) {
		b.String(`,`, callExtras).Raw(`:[`)
		for _, call := range draft.Calls {
			if call.Extra == nil {
				call.Extra = []byte("null")
			}
			b.Next().JSON("", call.Extra)
		}
		b.Raw(`]`)
	}
	if len(b.Bytes) == 0 {
		return nil
	}
	b.Bytes[0] = '{' // in place of the first comma
	return b.Raw(`}`).Bytes
}

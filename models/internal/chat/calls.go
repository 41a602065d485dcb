package chat

import (
	"bytes"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/models/internal/wire"
)

const noIndex = -1

func (d *decoder) call(c *wire.Cursor, whole bool) {
	piece := wire.Call{Index: noIndex}
	for name := range c.Fields {
		switch string(name) {
		case "index":
			if c.Peek() != 'n' {
				piece.Index = c.Int()
			}
		case "id":
			piece.ID = c.String()
		case "extra_content":
			if c.Peek() == '{' {
				piece.Extra = bytes.Clone(c.Raw())
			}
		case "function":
			for name := range c.Fields {
				switch string(name) {
				case "name":
					piece.Name = c.String()
				case "arguments":
					piece.Arguments = c.Raw()
				}
			}
		}
	}
	d.Keep(len(piece.Extra))
	quoted := !bytes.HasPrefix(piece.Arguments, []byte("{"))
	raw := piece.Arguments
	if quoted {
		piece.Arguments = c.Unquote(raw)
	}
	call := d.continued(&piece)
	if whole || call == nil {
		call = &wire.Call{Index: piece.Index}
		d.Calls = append(d.Calls, call)
		d.Keep(wire.PartSize + len(piece.ID))
	}
	if quoted { // again, now that it is known which string it continues
		piece.Arguments = call.Deltas.Unquote(c, raw)
	}
	d.Keep(len(piece.Name) + len(piece.Arguments))
	if call.ID == "" {
		call.ID = piece.ID
	}
	if piece.Name != call.Name {
		call.Name += piece.Name
	}
	if piece.Extra != nil {
		call.Extra = piece.Extra
	}
	// Some gateways open a call with empty arguments, and some end it by saying it again.
	if repeats(call, &piece) || string(call.Arguments) == "{}" && bytes.HasPrefix(piece.Arguments, []byte("{")) {
		call.Arguments = call.Arguments[:0]
	}
	call.Arguments = append(call.Arguments, piece.Arguments...)
}

func repeats(call, piece *wire.Call) bool {
	return piece.ID != "" && piece.ID == call.ID && piece.Name == call.Name && bytes.Equal(piece.Arguments, call.Arguments) && isWhole(call)
}

func isWhole(call *wire.Call) bool {
	return bytes.HasSuffix(bytes.TrimSpace(call.Arguments), []byte("}")) && jsontext.Value(call.Arguments).IsValid()
}

// continued returns the call that a piece belongs to, or nil if it starts one.
// Servers leave out or reuse both ids and indexes, so neither can be trusted alone.
func (d *decoder) continued(piece *wire.Call) *wire.Call {
	hasID := func(call *wire.Call) bool { return call.ID == piece.ID }
	for _, call := range slices.Backward(d.Calls) {
		otherIndex := piece.Index != noIndex && call.Index != noIndex && piece.Index != call.Index
		otherID := piece.ID != "" && call.ID != "" && piece.ID != call.ID
		onlyArguments := piece.Name == "" && len(piece.Arguments) > 0
		if otherIndex || otherID && (!onlyArguments || piece.Index == noIndex || slices.ContainsFunc(d.Calls, hasID)) {
			continue
		}
		if piece.Name != "" && call.Name != "" && (piece.ID == "" || len(piece.Arguments) > 0) &&
			isWhole(call) && !repeats(call, piece) &&
			(piece.Index == noIndex || len(piece.Arguments) > 0 || piece.Name != call.Name) {
			return nil
		}
		return call
	}
	return nil
}

package traces

import (
	"bytes"
	"hash/maphash"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/runtime"
)

// passageLength is the average number of messages in a passage: a stretch of history that is encoded
// once, and after that known by its hash. Content decides where one ends, so an edit changes only its own.
const passageLength = 64

// prompt is what a call had before its history was fitted.
type prompt struct {
	System  string            `json:"system"`
	History []runtime.Message `json:"history"`
}

// putPrompt stores a [prompt].
func (r *Recorder) putPrompt(t *tree, call *runtime.ModelCall) text {
	r.scratch, _ = jsontext.AppendQuote(append(r.scratch[:0], `{"system":`...), call.Request.System) // invalid UTF-8 is replaced
	return r.putMessages(t, append(r.scratch, `,"history":[`...), call.History, []byte("]}"))
}

// putRequest stores what went to the provider or, for a model with no wire format, what the model was given.
func (r *Recorder) putRequest(t *tree, call *runtime.ModelCall) text {
	if call.Reply.Body != nil {
		return r.put(t, call.Reply.Body())
	}
	const opening = `"Messages":[`
	bare := *call.Request
	bare.Messages = nil
	body, _ := json.Marshal(&bare, jsontext.AllowInvalidUTF8(true)) // the agent has checked its schemas
	before, after, _ := bytes.Cut(body, []byte(opening))
	return r.putMessages(t, append(append(r.scratch[:0], before...), opening...), call.Request.Messages, after)
}

// putMessages is [Recorder.put] of before, the messages as JSON with commas between, and after. It overwrites before.
func (r *Recorder) putMessages(t *tree, before []byte, messages []runtime.Message, after []byte) text {
	var ids []byte
	cache, store, pending, from := t.checkedCache(), r.storer(t), before, 0
	var passage maphash.Hash
	passage.SetSeed(cache.seed)
	for i := range len(messages) - 1 { // the last has no comma, so it ends no passage
		sum := hashMessage(cache.seed, &messages[i])
		if maphash.WriteComparable(&passage, sum); i-from < passageLength/2 || sum%(passageLength/2) != 0 {
			continue
		}
		ids, pending = cache.appendIDs(ids, pending, textGrain, store), pending[:0]
		if _, known := cache.passages[passage.Sum64()]; !known {
			pending = append(appendMessages(pending, messages[from:i+1]), ',')
			cache.remember(passage.Sum64(), cache.appendIDs(nil, pending, textGrain, store))
		}
		ids, pending, from = append(ids, cache.passages[passage.Sum64()]...), pending[:0], i+1
		passage.Reset()
	}
	if r.scratch = append(appendMessages(pending, messages[from:]), after...); ids == nil {
		return r.put(t, r.scratch)
	}
	return cache.put(ids, r.scratch, store)
}

// hashMessage covers all that [runtime.Message.MarshalJSON] writes.
func hashMessage(seed maphash.Seed, m *runtime.Message) uint64 {
	type fields struct {
		role               runtime.Role
		text, name, callID string
		failed             bool
	}
	sum := maphash.Comparable(seed, fields{m.Role, m.Text, m.Name, m.CallID, m.Failed})
	for _, call := range m.Calls {
		sum = sum*31 + maphash.Comparable(seed, call)
	}
	for _, image := range m.Images {
		sum = sum*31 + maphash.Comparable(seed, image)
	}
	for _, file := range m.Files {
		sum = sum*31 + maphash.Comparable(seed, file)
	}
	return sum
}

// threadOf names the thread of a history by its first messages, which tell it from most others and stay as it grows.
func threadOf(history []runtime.Message) string {
	var sum uint64
	for i := range min(len(history), 3) {
		sum = sum*31 + hashMessage(idSeed, &history[i])
	}
	return strconv.FormatUint(sum, 36)
}

// appendMessages is several times as fast as json.Marshal on a long history.
func appendMessages(out []byte, messages []runtime.Message) []byte {
	for i := range messages {
		if i > 0 {
			out = append(out, ',')
		}
		if m := &messages[i]; m.Role == runtime.RoleTool || m.Name != "" || len(m.Calls) > 0 || m.HasAttachments() {
			encoded, _ := m.MarshalJSON() // any message can be encoded
			out = append(out, encoded...)
		} else {
			out = append(append(append(out, `{"role":"`...), m.Role...), `","content":`...)
			out, _ = jsontext.AppendQuote(out, m.Text)
			out = append(out, '}')
		}
	}
	return out
}

package memory

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

// The kinds of a conversation's records, which are also its events.
const (
	kindReceived  = "message:received"
	kindStaff     = "message:staff"
	kindReplied   = "message:replied"
	kindDelivered = "message:delivered"
	// kindInterrupted holds the tool rounds of a turn that ended without a reply.
	kindInterrupted = "turn:interrupted"
	kindPaused      = "conversation:paused"
	kindResumed     = "conversation:resumed"
	kindNudged      = "conversation:nudged"
)

const staffLabel = "[Written by a member of staff] "

// posted is the data of a customer's or a member of staff's message.
type posted struct {
	Message runtime.Message `json:"message"`
	Key     string          `json:"key,omitzero"`
	Staff   string          `json:"staff,omitzero"`
	Via     string          `json:"via,omitzero"`
	For     string          `json:"for,omitzero"` // the process that means to answer it
}

// replied is the data of a reply or an interruption.
type replied struct {
	// Saw is the position of the newest record when the turn began.
	Saw      int               `json:"saw"`
	Text     string            `json:"text,omitzero"`
	Messages []runtime.Message `json:"messages,omitempty"`
	HandOff  *Takeover         `json:"handOff,omitzero"`
}

// paused is the data of a pause.
type paused struct {
	By   string    `json:"by"`
	AsOf time.Time `json:"asOf,omitzero"`
}

// delivered is the data of a delivery.
type delivered struct {
	ID string `json:"id"`
	// Saw is the position of the newest record when it was sent.
	Saw int `json:"saw"`
}

// item is the messages of one record.
type item struct {
	position int
	// saw places it in the history. A posted message has seen itself.
	saw      int
	kind     string
	text     string
	staff    string
	messages []runtime.Message
	handsOff bool
}

// view is what a conversation's records come to.
type view struct {
	head, parked journal.Record
	claimed      bool
	bytes        int

	items []item // ordered by saw, then by position
	count int    // of their messages
	keys  map[string]item

	// These are positions: of the customer's newest message and the newest nudge, and how far each has been dealt with.
	asked, answered, nudged, heeded int
	// spoke is the position from which the customer can have read the newest thing that was said to them.
	spoke int
	// withheld is set if a pause kept the bot's newest reply from being sent.
	withheld bool
	// epoch is the id of the bot's newest reply, or else of the first record.
	epoch string

	takeover   *Takeover
	pausedAsOf time.Time
	via        string
	outbox     []Outgoing
}

func (v *view) apply(record journal.Record) (err error) {
	switch record.Kind {
	case kindReceived, kindStaff:
		err = decode(record, v.post)
	case kindReplied, kindInterrupted:
		err = decode(record, v.reply)
	case kindPaused:
		err = decode(record, func(record journal.Record, p paused) {
			if v.pause(record, Takeover{By: p.By}); p.AsOf.After(v.pausedAsOf) {
				v.pausedAsOf = p.AsOf
			}
		})
	case kindResumed:
		v.takeover = nil
	case kindNudged:
		v.nudged = record.Position
	case kindDelivered:
		err = decode(record, func(_ journal.Record, d delivered) {
			v.outbox = slices.DeleteFunc(v.outbox, func(o Outgoing) bool { return o.ID == d.ID })
			v.spoke, v.withheld = max(v.spoke, d.Saw+1), false
		})
	}
	if err != nil {
		return err
	}
	if record.Bookkeeping() {
		v.claimed = record.Claims()
	}
	if record.Parks() {
		v.parked = record
	}
	v.head, v.epoch, v.bytes = record, cmp.Or(v.epoch, record.ID), v.bytes+len(record.Data)+128
	return nil
}

func decode[T any](record journal.Record, use func(journal.Record, T)) error {
	var data T
	err := record.Decode(&data)
	if err == nil {
		use(record, data)
	}
	return err
}

func (v *view) post(record journal.Record, p posted) {
	added := item{
		position: record.Position, saw: record.Position, kind: record.Kind,
		text: p.Message.Text, staff: p.Staff, messages: []runtime.Message{p.Message}, handsOff: p.Staff != "",
	}
	v.insert(added)
	if p.Key != "" {
		if v.keys == nil {
			v.keys = map[string]item{}
		}
		v.keys[p.Key] = added
	}
	if record.Kind == kindReceived {
		v.asked, v.via = record.Position, cmp.Or(p.Via, v.via)
		return
	}
	v.answered, v.spoke = record.Position, record.Position
	v.pause(record, Takeover{By: cmp.Or(v.takeover, &Takeover{By: p.Staff}).By})
}

func (v *view) reply(record journal.Record, r replied) {
	v.insert(item{position: record.Position, saw: r.Saw, kind: record.Kind, text: r.Text, messages: r.Messages, handsOff: r.HandOff != nil})
	if record.Kind == kindInterrupted {
		return
	}
	v.answered, v.heeded, v.epoch = max(v.answered, r.Saw), r.Saw, record.ID
	if r.HandOff != nil {
		v.pause(record, *r.HandOff)
	}
	if r.Text != "" {
		v.spoke, v.withheld = record.Position, false
		v.send(Outgoing{ID: record.ID, Text: r.Text})
	}
	if r.HandOff != nil {
		v.send(Outgoing{ID: record.ID + "-staff", HandOff: v.takeover})
	}
}

func (v *view) send(outgoing Outgoing) {
	if outgoing.Via = v.via; v.via != "" {
		v.outbox = append(v.outbox, outgoing)
	}
}

// pause keeps what the bot left for staff. What it has not yet sent to the customer stays unsent.
func (v *view) pause(record journal.Record, takeover Takeover) {
	if takeover.Since = record.Time; v.takeover != nil {
		by := takeover.By
		takeover = *v.takeover
		takeover.By = by
	}
	v.takeover = &takeover
	if at := slices.IndexFunc(v.outbox, func(o Outgoing) bool { return o.HandOff == nil }); at >= 0 {
		v.outbox, v.withheld = slices.Delete(v.outbox, at, at+1), true // there is one at most, since no turn starts before it has gone
	}
}

func (v *view) insert(added item) {
	at := len(v.items)
	for at > 0 && v.items[at-1].saw > added.saw {
		at--
	}
	v.items, v.count = slices.Insert(v.items, at, added), v.count+len(added.messages)
}

func (v *view) entries() []Entry {
	entries := make([]Entry, 0, v.count)
	for i := range v.items {
		for _, m := range v.items[i].messages {
			entries = append(entries, Entry{m, v.items[i].staff})
		}
	}
	return entries
}

// turn returns the turn that is due, if one is.
func (v *view) turn() (_ Turn, due bool) {
	if v.takeover != nil || v.asked <= v.answered && v.nudged <= v.heeded || v.asked == 0 {
		return Turn{}, false
	}
	turn := Turn{ID: v.epoch, Saw: v.head.Position, History: make([]runtime.Message, 0, v.count)}
	for i := range v.items {
		it := &v.items[i]
		turn.History = append(turn.History, it.messages...)
		switch {
		case it.kind == kindStaff:
			turn.History[len(turn.History)-1].Text = staffLabel + it.text
		case it.kind == kindReceived && it.position > v.answered:
			if turn.New = append(turn.New, it.text); it.position < v.spoke || v.withheld {
				turn.Crossed++
			}
		}
	}
	return turn, true
}

func (v *view) outcome(id int) (Outcome, error) {
	at, _ := slices.BinarySearchFunc(v.items, id, func(it item, id int) int { return it.saw - id })
	if at == len(v.items) || v.items[at].position != id || v.items[at].kind != kindReceived {
		return Outcome{}, fmt.Errorf("message %d %w", id, journal.ErrNotFound)
	}
	outcome := Outcome{ID: id, Status: Pending}
	for _, it := range v.items[at:] {
		if it.kind != kindReceived {
			outcome.Messages = append(outcome.Messages, it.messages...)
		}
		if it.kind == kindReplied || it.kind == kindStaff {
			outcome.Status, outcome.Reply, outcome.HandedOff = Answered, it.text, it.handsOff
			return outcome, nil
		}
	}
	if v.takeover != nil {
		outcome.Status = Paused
	}
	return outcome, nil
}

func sizeOf(m runtime.Message) int {
	size := len(m.Text)
	for _, image := range m.Images {
		size += len(image.URL)
	}
	return size
}

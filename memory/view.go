package memory

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

const staffLabel = "[Written by a member of staff] "

// item is the messages of one record.
type item struct {
	position int
	// saw places it in the history. A posted message has seen itself.
	saw                 int
	kind                string
	text, staff, run    string
	messages            []runtime.Message
	time                time.Time
	turn                *runtime.Turn
	handsOff, automatic bool
}

// progress is the positions up to which the customer's messages, and the nudges, have been dealt with.
type progress struct {
	answered, heeded int
	// epoch is the id of the bot's newest reply, or else of the first record.
	epoch string
}

// view is what a conversation's records come to.
type view struct {
	head, parked journal.Record
	claimed      bool
	bytes        int

	items []item // ordered by saw, then by position
	count int    // of their messages
	keys  map[string]item
	// carried is what the customer's newest message was posted under.
	carried *runtime.Turn

	// These are the positions of the customer's newest message, the newest nudge and the newest delay.
	asked, nudged, delayed int
	progress
	// spoke is the position from which the customer can have read the newest thing that was said to them.
	spoke int
	// withheld is set if the bot's newest reply did not reach the customer.
	withheld bool

	takeover   *Takeover
	pausedAsOf time.Time
	// beforeHandOff is the progress to go back to if staff leave the bot's hand-off unanswered.
	beforeHandOff *progress
	// reopened is the hand-off that they left so, until the bot has answered.
	reopened *Takeover

	delay, undelivered *Delay
	escalated          bool

	via      string
	maxReply int
	outbox   []Outgoing
}

func (v *view) apply(record journal.Record) (err error) {
	switch record.Kind {
	case kindReceived, kindStaff:
		err = decode(record, v.post)
	case kindReplied, kindInterrupted:
		err = decode(record, v.reply)
	case kindDelayed:
		err = decode(record, v.postpone)
	case kindPaused:
		err = decode(record, v.takeOver)
	case kindResumed:
		err = decode(record, func(_ journal.Record, r resumed) { v.resume(r.Reopens) })
	case kindNudged:
		v.nudged = record.Position
	case kindDelivered:
		err = decode(record, v.deliver)
	case kindUndelivered:
		err = decode(record, func(record journal.Record, u undelivered) { v.undelivered = &Delay{record.Time, u.Cause} })
	}
	if err != nil {
		return err
	}
	if len(v.outbox) == 0 {
		v.undelivered = nil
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

func (v *view) post(record journal.Record, p posted) {
	asks := record.Kind == kindReceived && !p.Automatic
	if asks && !p.SameTurn {
		v.carried = p.Turn
	}
	added := item{
		time:     record.Time,
		position: record.Position, saw: record.Position, kind: record.Kind, turn: v.carried, automatic: p.Automatic,
		text: p.Message.Text, staff: p.Staff, messages: []runtime.Message{p.Message}, handsOff: p.Staff != "",
	}
	v.insert(added)
	v.remember(p.Key, added)
	switch {
	case record.Kind == kindStaff:
		v.answered, v.spoke, v.beforeHandOff = record.Position, record.Position, nil
		v.settle()
		if v.takeover == nil || v.takeover.By == ByBot {
			v.pause(record, Takeover{By: p.Staff})
		}
	case asks:
		if v.asked, v.via, v.maxReply = record.Position, cmp.Or(p.Via, v.via), cmp.Or(p.MaxReply, v.maxReply); p.Resumes {
			v.resume(true)
		}
	}
}

func (v *view) remember(key string, it item) {
	if key == "" {
		return
	} else if v.keys == nil {
		v.keys = map[string]item{}
	}
	v.keys[key] = it
}

func (v *view) reply(record journal.Record, r replied) {
	v.insert(item{position: record.Position, saw: r.Saw, kind: record.Kind, text: r.Text, run: r.Run, messages: r.Messages, handsOff: r.HandOff != nil})
	if record.Kind == kindInterrupted {
		return
	}
	if r.HandOff != nil {
		v.beforeHandOff = new(v.progress)
		v.pause(record, *r.HandOff)
	}
	v.progress = progress{max(v.answered, r.Saw), r.Saw, record.ID}
	v.settle()
	if r.Text != "" {
		v.spoke, v.withheld = record.Position, false
		v.send(Outgoing{ID: record.ID, Text: r.Text})
	}
	if r.HandOff != nil {
		v.send(Outgoing{ID: record.ID + "-staff", HandOff: v.takeover})
	}
}

// settle ends the wait for an answer. What has not yet been sent about that wait is out of date.
func (v *view) settle() {
	v.delay, v.delayed, v.escalated, v.reopened = nil, 0, false, nil
	v.outbox = slices.DeleteFunc(v.outbox, func(o Outgoing) bool { return o.notice })
}

func (v *view) postpone(record journal.Record, d delayed) {
	if v.delay, v.delayed = &d.Delay, record.Position; d.Text != "" {
		v.insert(item{position: record.Position, saw: d.Saw, kind: record.Kind, text: d.Text, messages: []runtime.Message{runtime.Assistant(d.Text)}})
		v.send(Outgoing{ID: record.ID, Text: d.Text, notice: true})
	} else if d.Staff != nil {
		v.escalated = true
		v.send(Outgoing{ID: record.ID, HandOff: d.Staff, notice: true})
	}
}

func (v *view) send(outgoing Outgoing) {
	if outgoing.Via = v.via; v.via != "" {
		v.outbox = append(v.outbox, outgoing)
	}
}

func (v *view) deliver(_ journal.Record, d delivered) {
	v.undelivered = nil
	at := slices.IndexFunc(v.outbox, func(o Outgoing) bool { return o.ID == d.ID })
	if at < 0 {
		return // withheld meanwhile
	}
	sent := &v.outbox[at]
	if sent.Text = sent.Text[min(d.Part, len(sent.Text)):]; d.Part > 0 && strings.TrimSpace(sent.Text) != "" {
		return
	} else if sent.HandOff == nil && !sent.notice {
		v.spoke, v.withheld = max(v.spoke, d.Saw+1), false
	}
	v.outbox = slices.Delete(v.outbox, at, at+1)
}

func (v *view) takeOver(record journal.Record, p paused) {
	if v.pause(record, Takeover{By: p.By, Summary: p.Lost}); p.AsOf.After(v.pausedAsOf) {
		v.pausedAsOf = p.AsOf
	}
	if p.Lost != "" {
		v.withheld = true
		v.remember(p.Key, item{})
		v.send(Outgoing{ID: record.ID, HandOff: v.takeover})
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
	v.outbox = slices.DeleteFunc(v.outbox, func(o Outgoing) bool {
		v.withheld = v.withheld || o.HandOff == nil && !o.notice
		return o.HandOff == nil
	})
}

// resume takes up a hand-off's turn under its own id, so that no action is repeated. Only a
// customer who has written since a reply that they were given may be asking for one again.
func (v *view) resume(reopens bool) {
	if before := v.beforeHandOff; before != nil && reopens {
		if !v.takeover.Failed && v.asked > v.answered {
			before.epoch = v.epoch
		}
		v.progress, v.reopened = *before, v.takeover
	}
	v.takeover, v.beforeHandOff = nil, nil
}

func (v *view) insert(added item) {
	at := len(v.items)
	for at > 0 && v.items[at-1].saw > added.saw {
		at--
	}
	v.items, v.count = slices.Insert(v.items, at, added), v.count+len(added.messages)
}

func (v *view) conversation() Conversation {
	entries := make([]Entry, 0, v.count)
	for i := range v.items {
		for _, m := range v.items[i].messages {
			entries = append(entries, Entry{m, v.items[i].staff, v.items[i].run, v.items[i].time})
		}
	}
	return Conversation{entries, v.takeover, v.holdUp(), v.due()}
}

// holdUp is what keeps the customer waiting, if anything does.
func (v *view) holdUp() *Delay {
	if v.takeover != nil {
		return v.undelivered
	}
	return cmp.Or(v.undelivered, v.delay)
}

func (v *view) due() bool {
	return v.takeover == nil && v.asked > 0 && (v.asked > v.answered || v.nudged > v.heeded)
}

// turn returns the turn that is due, if one is.
func (v *view) turn() (_ Turn, due bool) {
	if !v.due() {
		return Turn{}, false
	}
	turn := Turn{ID: v.epoch, Saw: v.head.Position, History: make([]runtime.Message, 0, v.count), head: v.head}
	for i := range v.items {
		it := &v.items[i]
		if it.kind == kindDelayed {
			continue
		}
		turn.History = append(turn.History, it.messages...)
		switch {
		case it.kind == kindStaff:
			turn.History[len(turn.History)-1].Text = staffLabel + it.text
		case it.kind == kindReceived && it.position > v.answered && !it.automatic:
			if turn.New = append(turn.New, it.text); it.position < v.spoke || v.withheld {
				turn.Crossed++
			}
			if it.turn != nil && it.turn != v.carried {
				turn.carried = append(turn.carried, *it.turn)
			}
		}
	}
	if v.carried != nil { // also for a turn that only reports an execution
		turn.carried = append(turn.carried, *v.carried)
	}
	if v.reopened != nil {
		// Left at the end, the bot's parting words would pass for an answer.
		if last := len(turn.History) - 1; turn.History[last].Role == runtime.RoleAssistant {
			turn.History = turn.History[:last]
		}
		if !v.reopened.Failed {
			turn.carried = append(turn.carried, givenBack)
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
		switch it.kind {
		case kindDelayed:
			outcome.Status, outcome.Reply = Answered, it.text
		case kindReplied, kindStaff:
			outcome.Status, outcome.Reply, outcome.Run, outcome.HandedOff = Answered, cmp.Or(it.text, outcome.Reply), it.run, it.handsOff
			return outcome, nil
		}
	}
	if outcome.Delayed = v.takeover == nil && id < v.delayed; v.takeover != nil {
		outcome.Status, outcome.Reply = Paused, ""
	}
	return outcome, nil
}

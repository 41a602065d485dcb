package bus

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/deputy/deputy/journal"
)

// Each record of a plan holds the whole plan. A long content that has not changed is stored only once:
// later records go in a lane of their own, and name the record that has it. Readers get them whole.
const (
	plansStream = "plans"
	shortLane   = "short"
	// shortFormat makes a release that knows nothing of this refuse the record, and not take it for an empty plan.
	shortFormat = 2
	// sharedBytes is the least content that is stored once.
	sharedBytes = 8 << 10
)

// planEvent is the stored form of a plan's record, taken apart.
type planEvent struct {
	Envelope   jsontext.Value `json:",embed"`
	Format     int            `json:"format"`
	ContentSeq uint64         `json:"contentseq,omitzero"`
	Data       struct {
		Rest    jsontext.Value `json:",embed"`
		Content jsontext.Value `json:"content,omitzero"`
	} `json:"data"`
}

// storedForm returns the lane and the bytes with which an event is stored after the one at seq.
func (b *Bus) storedForm(ctx context.Context, seq uint64, record journal.Record, event []byte) (lane string, stored []byte, err error) {
	if record.Wake {
		return wakeLane, event, nil
	}
	var next planEvent
	if record.Key.Stream != plansStream || seq == 0 || len(event) < sharedBytes || json.Unmarshal(event, &next) != nil || len(next.Data.Content) < sharedBytes {
		return logLane, event, nil
	}
	previous, err := b.planEventAt(ctx, seq)
	if err == nil && previous.ContentSeq != 0 {
		seq = previous.ContentSeq
		previous, err = b.planEventAt(ctx, seq)
	}
	if err != nil || !bytes.Equal(previous.Data.Content, next.Data.Content) {
		return logLane, event, err
	}
	next.Format, next.ContentSeq, next.Data.Content = shortFormat, seq, nil
	stored, err = json.Marshal(next)
	return shortLane, stored, err
}

// planEventAt has no content if there is no such event.
func (b *Bus) planEventAt(ctx context.Context, seq uint64) (event planEvent, _ error) {
	found, err := b.fromLeader(ctx, plansStream, apiRequest{Seq: seq})
	_ = json.Unmarshal(found.Data, &event)
	return event, err
}

// announce publishes the live event of a plan's record, unless the server has: it repeats only the log lane.
func (b *Bus) announce(record journal.Record, lane string, event []byte) {
	if record.Key.Stream != plansStream || lane == logLane {
		return
	}
	msg := nats.NewMsg(b.subject(eventsArea, record.Key, strings.Replace(lane, shortLane, logLane, 1)))
	msg.Data = event
	msg.Header.Set(jetstream.StreamHeader, b.streamName(plansStream))
	msg.Header.Set(jetstream.SequenceHeader, strconv.FormatUint(record.Seq, 10))
	_ = b.conn.PublishMsg(msg) // live events are best effort
}

// decoder turns the messages of a stream into records.
type decoder struct {
	bus    *Bus
	stream string

	// The content that was needed last, which the next record is likely to need too.
	contentSeq uint64
	content    jsontext.Value
}

// decode returns a zero record for a message that is missing or hidden.
func (d *decoder) decode(ctx context.Context, m message) (journal.Record, error) {
	if m.Subject == "" {
		return journal.Record{}, nil
	}
	var event planEvent
	if !strings.HasSuffix(m.Subject, "."+shortLane) || json.Unmarshal(m.Data, &event) != nil || event.Format != shortFormat {
		return journal.ParseEvent(m.Data, m.Seq)
	}
	if d.contentSeq != event.ContentSeq {
		whole, err := d.bus.planEventAt(ctx, event.ContentSeq)
		if err != nil {
			return journal.Record{}, err
		}
		d.contentSeq, d.content = event.ContentSeq, whole.Data.Content
	}
	if d.content == nil {
		if left, err := d.bus.fromLeader(ctx, d.stream, apiRequest{Seq: m.Seq}); err != nil || left.Seq == 0 || d.bus.erasures.covers(keyOf(m.Subject)) {
			return journal.Record{}, err // erased meanwhile
		}
		return journal.Record{Seq: m.Seq}, fmt.Errorf("record %d is %w: its content is missing", m.Seq, journal.ErrDamaged)
	}
	event.Format, event.ContentSeq, event.Data.Content = journal.Format, 0, d.content
	whole, err := json.Marshal(event)
	if err != nil {
		return journal.Record{}, err
	}
	return journal.ParseEvent(whole, m.Seq)
}

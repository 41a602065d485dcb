package bus

import (
	"context"
	"errors"
	"iter"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/deputy/deputy/journal"
)

// Reads use no consumers, which are few and can stall. Bulk comes by direct get
// from any replica; as a replica may lag, the leader has the last word.
const (
	batchRecords = 1024
	batchBytes   = 2 << 20
	// getsInFlight records of the largest size fit the server's buffer for a client.
	getsInFlight = 12
	// followPoll bounds the wait for a record whose live event was lost.
	// Many followers look less often, and together no more than once in a pollGap.
	followPoll = 3 * time.Second
	pollGap    = 5 * time.Millisecond
)

type getRequest struct {
	Seq      uint64 `json:"seq,omitzero"`
	LastFor  string `json:"last_by_subj,omitzero"`
	NextFor  string `json:"next_by_subj,omitzero"`
	Batch    int    `json:"batch,omitzero"`
	MaxBytes int    `json:"max_bytes,omitzero"`
}

type apiReply struct {
	Error   *jetstream.APIError `json:"error"`
	Message struct {
		Seq  uint64 `json:"seq"`
		Data []byte `json:"data"`
	} `json:"message"`
}

func (b *Bus) request(ctx context.Context, verb, stream string, request getRequest) (*nats.Msg, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	return b.conn.RequestWithContext(ctx, jetstream.DefaultAPIPrefix+verb+"."+b.streamName(stream), body)
}

// call makes a JetStream request itself, because the client library would send it to any replica.
func (b *Bus) call(ctx context.Context, verb, stream string, request getRequest) (reply apiReply, err error) {
	msg, err := b.request(ctx, verb, stream, request)
	if err != nil {
		return reply, err
	}
	if err := json.Unmarshal(msg.Data, &reply); err != nil {
		return reply, err
	}
	if reply.Error != nil {
		return reply, reply.Error
	}
	return reply, nil
}

// askLeader returns a zero record if there is none.
func (b *Bus) askLeader(ctx context.Context, stream string, request getRequest) (journal.Record, error) {
	if b.config.Transport != nil {
		// The only replica is the leader, and a direct get costs it much less. It has no answer for a missing stream.
		switch msg, err := b.request(ctx, "DIRECT.GET", stream, request); {
		case errors.Is(err, nats.ErrNoResponders):
		case err != nil:
			return journal.Record{}, err
		case len(msg.Data) > 0:
			return parseDirect(msg)
		case msg.Header.Get("Status") == "404":
			return journal.Record{}, nil
		}
	}
	reply, err := b.call(ctx, "STREAM.MSG.GET", stream, request)
	if code := codeOf(err); code == jetstream.JSErrCodeMessageNotFound || code == jetstream.JSErrCodeStreamNotFound {
		return journal.Record{}, nil
	} else if err != nil {
		return journal.Record{}, err
	}
	return journal.ParseEvent(reply.Message.Data, reply.Message.Seq)
}

func (b *Bus) fromLeader(ctx context.Context, stream string, request getRequest) (journal.Record, error) {
	return queued(ctx, b, gateID{stream: stream}, func(ctx context.Context) (journal.Record, error) { return b.askLeader(ctx, stream, request) })
}

// fromReplica sends the requests together, and returns the records that came back.
func (b *Bus) fromReplica(ctx context.Context, stream string, requests ...getRequest) ([]journal.Record, error) {
	return queued(ctx, b, gateID{stream: stream}, func(ctx context.Context) ([]journal.Record, error) {
		// The library's own inbox channel holds 65,536 entries, which is slow to allocate.
		replies := make(chan *nats.Msg, len(requests)+requests[0].Batch)
		inbox, err := b.conn.ChanSubscribe(b.conn.NewInbox(), replies)
		if err != nil {
			return nil, err
		}
		defer inbox.Unsubscribe() //nolint:errcheck // fails only on a closed connection
		for _, request := range requests {
			body, err := json.Marshal(request)
			if err != nil {
				return nil, err
			}
			if err := b.conn.PublishRequest(jetstream.DefaultAPIPrefix+"DIRECT.GET."+b.streamName(stream), inbox.Subject, body); err != nil {
				return nil, err
			}
		}
		return receive(ctx, replies, len(requests), requests[0].Batch > 0)
	})
}

// receive reads the answers to some requests. A batch ends with a status, and a single get with its one reply.
func receive(ctx context.Context, replies <-chan *nats.Msg, unanswered int, batched bool) (records []journal.Record, err error) {
	for unanswered > 0 {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case msg := <-replies:
			isStatus := len(msg.Data) == 0
			if isStatus || !batched {
				unanswered--
			}
			if isStatus {
				continue
			}
			record, err := parseDirect(msg)
			if err != nil {
				return nil, err
			}
			records = append(records, record)
		}
	}
	return records, nil
}

func parseDirect(msg *nats.Msg) (journal.Record, error) {
	seq, err := strconv.ParseUint(msg.Header.Get(jetstream.SequenceHeader), 10, 64)
	if err != nil {
		return journal.Record{}, err
	}
	return journal.ParseEvent(msg.Data, seq)
}

// Head implements [journal.Log].
func (b *Bus) Head(ctx context.Context, key journal.Key) (journal.Record, error) {
	if err := key.Check(); err != nil {
		return journal.Record{}, err
	}
	return b.fromLeader(ctx, key.Stream, getRequest{LastFor: b.filter(key)})
}

// Last implements [journal.Log].
func (b *Bus) Last(ctx context.Context, stream string) (uint64, error) {
	if err := (journal.Key{Stream: stream}).CheckPattern(); err != nil {
		return 0, err
	}
	return retryOn(ctx, b, stream, func(ctx context.Context) (uint64, error) {
		found, err := b.js.Stream(ctx, b.streamName(stream))
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			return 0, nil
		} else if err != nil {
			return 0, err
		}
		return found.CachedInfo().State.LastSeq, nil
	})
}

// Get implements [journal.Log].
func (b *Bus) Get(ctx context.Context, stream string, seqs ...uint64) ([]journal.Record, error) {
	if err := (journal.Key{Stream: stream}).CheckPattern(); err != nil {
		return nil, err
	}
	records := make([]journal.Record, 0, len(seqs))
	for chunk := range slices.Chunk(seqs, getsInFlight) {
		requests := make([]getRequest, len(chunk))
		for i, seq := range chunk {
			requests[i].Seq = seq
		}
		found, err := b.fromReplica(ctx, stream, requests...)
		if err != nil {
			return nil, err
		}
		for _, request := range requests {
			var record journal.Record
			if i := slices.IndexFunc(found, func(r journal.Record) bool { return r.Seq == request.Seq }); i >= 0 {
				record = found[i]
			} else if request.Seq != 0 {
				if record, err = b.fromLeader(ctx, stream, request); err != nil {
					return nil, err
				}
			}
			if record.Seq != 0 {
				records = append(records, record)
			}
		}
	}
	return records, nil
}

// Read implements [journal.Log].
func (b *Bus) Read(ctx context.Context, pattern journal.Key, after uint64) iter.Seq2[journal.Record, error] {
	return func(yield func(journal.Record, error) bool) {
		// To find that nothing follows, the server scans all that does. A key's head tells where to stop.
		last := uint64(math.MaxUint64)
		if pattern.Check() == nil {
			head, err := b.Head(ctx, pattern)
			if last = head.Seq; err != nil {
				yield(journal.Record{}, err)
			}
		}
		for cursor := after; cursor < last; {
			records, err := b.readSome(ctx, pattern, cursor, last)
			if err != nil {
				yield(journal.Record{}, err)
			}
			if len(records) == 0 {
				return
			}
			for _, record := range records {
				if !yield(record, nil) {
					return
				}
				cursor = record.Seq
			}
		}
	}
}

// readSome returns the next record according to the leader, and what a replica has after it.
func (b *Bus) readSome(ctx context.Context, pattern journal.Key, after, last uint64) ([]journal.Record, error) {
	if err := pattern.CheckPattern(); err != nil {
		return nil, err
	}
	filter := b.filter(pattern)
	first, err := b.fromLeader(ctx, pattern.Stream, getRequest{Seq: after + 1, NextFor: filter})
	if err != nil || first.Seq == 0 {
		return nil, err
	} else if first.Seq >= last {
		return []journal.Record{first}, nil
	}
	rest, err := b.fromReplica(ctx, pattern.Stream, getRequest{Seq: first.Seq + 1, NextFor: filter, Batch: batchRecords, MaxBytes: batchBytes})
	if err != nil {
		return nil, err
	}
	return slices.Insert(rest, 0, first), nil
}

// Follow implements [journal.Log]. Live events can be lost, so they only say when to read.
func (b *Bus) Follow(ctx context.Context, pattern journal.Key, after uint64) iter.Seq2[journal.Record, error] {
	return func(yield func(journal.Record, error) bool) {
		if err := b.follow(ctx, pattern, after, yield); err != nil {
			yield(journal.Record{}, err)
		}
	}
}

// Notify rings bell, without waiting, whenever a matching record is stored, until stop is called.
// A ring can be lost, so read now and then regardless.
func (b *Bus) Notify(pattern journal.Key, bell chan<- struct{}) (stop func(), err error) {
	if err := pattern.CheckPattern(); err != nil {
		return nil, err
	}
	events, err := b.conn.Subscribe(b.subject(eventsArea, pattern, anyLane), func(*nats.Msg) {
		select {
		case bell <- struct{}{}:
		default:
		}
	})
	if err != nil {
		return nil, errors.Join(journal.ErrUnavailable, err)
	}
	return func() { _ = events.Unsubscribe() }, nil // fails only on a closed connection
}

func (b *Bus) follow(ctx context.Context, pattern journal.Key, cursor uint64, yield func(journal.Record, error) bool) error {
	bell := make(chan struct{}, 1)
	stop, err := b.Notify(pattern, bell)
	if err != nil {
		return err
	}
	defer stop()
	b.followers.Add(1)
	defer b.followers.Add(-1)
	for {
		poll := followPoll
		for record, err := range b.Read(ctx, pattern, cursor) {
			switch {
			case errors.Is(err, journal.ErrUnavailable):
				poll = followPoll / 10
			case err != nil:
				return err
			case !yield(record, nil):
				return nil
			default:
				cursor = record.Seq
			}
		}
		up, _ := b.link.state()
		disconnected := up.Done()
		if up.Err() != nil {
			disconnected, poll = nil, followPoll/10
		}
		select {
		case <-bell:
		case <-disconnected:
		case <-time.After(max(poll, time.Duration(b.followers.Load())*pollGap)):
		case <-ctx.Done():
			return ctx.Err()
		case <-b.link.open.Done():
			return errClosed
		}
	}
}

package bus

import (
	"context"
	"errors"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// apiRequest is the body of the JetStream requests that the bus makes itself.
type apiRequest struct {
	Seq      uint64 `json:"seq,omitzero"`
	LastFor  string `json:"last_by_subj,omitzero"`
	NextFor  string `json:"next_by_subj,omitzero"`
	Batch    int    `json:"batch,omitzero"`
	MaxBytes int    `json:"max_bytes,omitzero"`
	Filter   string `json:"filter,omitzero"`
	NoErase  bool   `json:"no_erase,omitzero"`
}

// message is a record as NATS stores it. Its Seq is 0 if there is none.
type message struct {
	Seq     uint64 `json:"seq"`
	Subject string `json:"subject"`
	Data    []byte `json:"data"`
}

func (b *Bus) request(ctx context.Context, verb, stream string, request apiRequest) (*nats.Msg, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	return b.conn.RequestWithContext(ctx, jetstream.DefaultAPIPrefix+verb+"."+b.streamName(stream), body)
}

// call makes a JetStream request itself, because the client library would send it to any replica.
func (b *Bus) call(ctx context.Context, verb, stream string, request apiRequest) (message, error) {
	var reply struct {
		Error   *jetstream.APIError `json:"error"`
		Message message             `json:"message"`
	}
	msg, err := b.request(ctx, verb, stream, request)
	if err == nil {
		err = json.Unmarshal(msg.Data, &reply)
	}
	if err == nil && reply.Error != nil {
		err = reply.Error
	}
	return reply.Message, err
}

func (b *Bus) askLeader(ctx context.Context, stream string, request apiRequest) (message, error) {
	if b.config.Transport != nil {
		// The only replica is the leader, and a direct get costs it much less. It has no answer for a missing stream.
		switch msg, err := b.request(ctx, "DIRECT.GET", stream, request); {
		case errors.Is(err, nats.ErrNoResponders):
		case err != nil:
			return message{}, err
		case !isStatus(msg):
			return parseDirect(msg)
		case msg.Header.Get("Status") == "404":
			return message{}, nil
		}
	}
	found, err := b.call(ctx, "STREAM.MSG.GET", stream, request)
	if code := codeOf(err); code == jetstream.JSErrCodeMessageNotFound || code == jetstream.JSErrCodeStreamNotFound {
		return message{}, nil
	}
	return found, err
}

func (b *Bus) fromLeader(ctx context.Context, stream string, request apiRequest) (message, error) {
	return queued(ctx, b, gateID{stream: stream}, func(ctx context.Context) (message, error) { return b.askLeader(ctx, stream, request) })
}

// fromReplica sends the requests together, and returns the messages that came back.
func (b *Bus) fromReplica(ctx context.Context, stream string, requests ...apiRequest) ([]message, error) {
	return queued(ctx, b, gateID{stream: stream}, func(ctx context.Context) ([]message, error) {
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
func receive(ctx context.Context, replies <-chan *nats.Msg, unanswered int, batched bool) (messages []message, err error) {
	for unanswered > 0 {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case msg := <-replies:
			if isStatus(msg) || !batched {
				unanswered--
			}
			if isStatus(msg) {
				continue
			}
			found, err := parseDirect(msg)
			if err != nil {
				return nil, err
			}
			messages = append(messages, found)
		}
	}
	return messages, nil
}

func isStatus(msg *nats.Msg) bool {
	return len(msg.Data) == 0 && msg.Header.Get(jetstream.SequenceHeader) == ""
}

func parseDirect(msg *nats.Msg) (message, error) {
	seq, err := strconv.ParseUint(msg.Header.Get(jetstream.SequenceHeader), 10, 64)
	return message{seq, msg.Header.Get(jetstream.SubjectHeader), msg.Data}, err
}

// remove deletes a message. Unless it is told not to, the server also overwrites it, for which it rewrites the whole file.
func (b *Bus) remove(ctx context.Context, stream string, request apiRequest) error {
	_, err := retryOn(ctx, b, stream, func(ctx context.Context) (message, error) { return b.call(ctx, "STREAM.MSG.DELETE", stream, request) })
	if code := codeOf(err); code == codeSequenceNotFound || code == codeDeleteFailed {
		// Gone already, or a real failure: the leader knows which.
		if left, askErr := b.fromLeader(ctx, stream, apiRequest{Seq: request.Seq}); askErr == nil && left.Seq == 0 {
			return nil
		}
	}
	return err
}

// messages calls visit with the messages after a sequence, hidden or not, oldest first.
func (b *Bus) messages(ctx context.Context, stream, filter string, after, last uint64, visit func(message) error) error {
	for after < last {
		found, err := b.readSome(ctx, stream, filter, after, last)
		if err != nil || len(found) == 0 {
			return err
		}
		for _, m := range found {
			if after = m.Seq; m.Seq > last {
				break
			} else if err := visit(m); err != nil {
				return err
			}
		}
	}
	return nil
}

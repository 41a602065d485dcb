package bus

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/deputy/deputy/journal"
)

type queueID struct {
	stream string
	lease  time.Duration
}

// NextWake implements [journal.Queue]. All workers of a stream share one
// durable consumer, and so the lease that was asked for last.
func (b *Bus) NextWake(ctx context.Context, stream string, lease time.Duration) (journal.Delivery, error) {
	id := queueID{stream, lease}
	for {
		consumer, err := b.consumer(ctx, id)
		if err != nil {
			return journal.Delivery{}, err
		}
		msg, err := retryOn(ctx, b, id.stream, func(ctx context.Context) (jetstream.Msg, error) {
			msg, err := consumer.Next(jetstream.FetchContext(ctx))
			if errors.Is(err, nats.ErrTimeout) {
				return nil, nil // the queue is empty
			}
			return msg, err
		})
		if err != nil {
			b.consumers.Delete(id)
			return journal.Delivery{}, err
		}
		if msg != nil {
			return deliveryOf(msg)
		}
	}
}

func (b *Bus) consumer(ctx context.Context, id queueID) (jetstream.Consumer, error) {
	if known, ok := b.consumers.Load(id); ok {
		return known.(jetstream.Consumer), nil
	}
	whole := journal.Key{Stream: id.stream}
	if err := whole.CheckPattern(); err != nil {
		return nil, err
	}
	if err := b.ensure(ctx, id.stream); err != nil {
		return nil, err
	}
	consumer, err := retryOn(ctx, b, id.stream, func(ctx context.Context) (jetstream.Consumer, error) {
		return b.js.CreateOrUpdateConsumer(ctx, b.streamName(id.stream), jetstream.ConsumerConfig{
			Durable:       "workers",
			FilterSubject: b.subject(journalArea, whole, wakeLane),
			AckPolicy:     jetstream.AckExplicitPolicy,
			AckWait:       id.lease,
			MaxAckPending: -1, // delayed retries hold a slot each, and must not block the rest
		})
	})
	if err == nil {
		b.consumers.Store(id, consumer)
	}
	return consumer, err
}

func deliveryOf(msg jetstream.Msg) (journal.Delivery, error) {
	meta, err := msg.Metadata()
	if err != nil {
		return journal.Delivery{}, err
	}
	record, err := journal.ParseEvent(msg.Data(), meta.Sequence.Stream)
	return journal.Delivery{
		Record: record, Attempt: int(meta.NumDelivered),
		Extend: func() { _ = msg.InProgress() },
		Retry:  func(delay time.Duration) { _ = msg.NakWithDelay(delay) },
		Done:   func() { _ = msg.Ack() },
	}, err
}

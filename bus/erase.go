package bus

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/deputy/deputy/journal"
)

// MaxErasurePatterns limits [Bus.EraseAll].
const MaxErasurePatterns = 512

// Overwriter is a [Transport] that can reach the server's files. With any other, the server
// is asked to overwrite each record, and rewrites a whole file every time.
type Overwriter interface {
	// Overwrite destroys the bytes of the deleted messages that erased selects. All of them lie in the spans.
	Overwrite(stream string, spans []Span, erased func(subject string, seq uint64) bool) error
}

// Span is the sequences from First to Last, both included.
type Span struct{ First, Last uint64 }

// Erase implements [journal.Log]. It is [Bus.EraseAll] of one pattern.
func (b *Bus) Erase(ctx context.Context, pattern journal.Key) error { return b.EraseAll(ctx, pattern) }

// EraseAll destroys the records that match any of the patterns, in the server's files too. The decision is
// stored first, even on a full store. From then on none of them is served, and if this process
// fails, another finishes the work, or this one after its restart.
func (b *Bus) EraseAll(ctx context.Context, patterns ...journal.Key) error {
	if len(patterns) > MaxErasurePatterns {
		return fmt.Errorf("the erasure is %w: %d patterns, and the limit is %d", journal.ErrTooLarge, len(patterns), MaxErasurePatterns)
	}
	for _, pattern := range patterns {
		if err := pattern.CheckErasure(); err != nil {
			return err
		}
	}
	if err := b.FlushTraces(ctx); err != nil || len(patterns) == 0 {
		return err
	}
	return b.erasures.run(ctx, patterns)
}

// destroy takes an erasure's records out of every stream.
func (b *Bus) destroy(ctx context.Context, e erasure) error {
	streams, err := b.Streams(ctx)
	if err != nil {
		return err
	}
	// Traces come last, since they have one copy and may be down while the rest is up.
	if at := slices.Index(streams, TraceStream); at >= 0 {
		streams = append(slices.Delete(streams, at, at+1), TraceStream)
	}
	for _, stream := range streams {
		var patterns []journal.Key
		for _, pattern := range e.Patterns {
			if pattern.Stream == "" || pattern.Stream == stream {
				pattern.Stream = stream
				patterns = append(patterns, pattern)
			}
		}
		if len(patterns) == 0 {
			continue
		} else if err := b.destroyIn(ctx, e, stream, patterns); err != nil {
			return fmt.Errorf("erase from %s: %w", stream, err)
		}
	}
	return nil
}

func (b *Bus) destroyIn(ctx context.Context, e erasure, stream string, patterns []journal.Key) error {
	var spans []Span
	var last uint64
	// A further round takes what a process wrote before it heard of the erasure.
	for {
		info, err := b.info(ctx, stream)
		if err != nil {
			return err
		} else if info.State.LastSeq == last {
			break
		}
		// What is written once another process has finished is new, so the bound is read before that is checked.
		if pending, err := b.erasures.isPending(ctx, e); err != nil || !pending {
			return err
		}
		if stream == TraceStream && last == 0 && info.State.FirstSeq > 1 {
			spans = append(spans, Span{0, info.State.FirstSeq - 1}) // traces that aged out stay in the oldest file
		}
		before := len(spans)
		last = info.State.LastSeq
		for _, pattern := range patterns {
			if span, err := b.delete(ctx, pattern, last); err != nil {
				return err
			} else if span.First != 0 {
				spans = append(spans, span)
			}
		}
		if len(spans) == before {
			break
		}
	}
	files, reachable := b.config.Transport.(Overwriter)
	if time.Since(e.Time) > takeoverAfter {
		spans = []Span{{0, math.MaxUint64}} // another process may have deleted some, and then failed
	}
	if !reachable || len(spans) == 0 {
		return nil
	}
	erased := journal.Patterns{}.Add(patterns...)
	return files.Overwrite(b.streamName(stream), spans, func(subject string, seq uint64) bool { return seq <= last && erased.Matches(keyOf(subject)) })
}

// delete removes the matching records up to a sequence from their stream, and returns where they were.
func (b *Bus) delete(ctx context.Context, pattern journal.Key, last uint64) (Span, error) {
	stream, filter := pattern.Stream, b.filter(pattern)
	newest, err := b.fromLeader(ctx, stream, apiRequest{LastFor: filter})
	if err != nil || newest.Seq == 0 {
		return Span{}, err
	}
	oldest, err := b.fromLeader(ctx, stream, apiRequest{Seq: 1, NextFor: filter})
	if err != nil {
		return Span{}, err
	}
	span := Span{oldest.Seq, min(newest.Seq, last)}
	if _, reachable := b.config.Transport.(Overwriter); !reachable {
		return span, b.messages(ctx, stream, filter, 0, span.Last, func(m message) error { return b.remove(ctx, stream, apiRequest{Seq: m.Seq}) })
	}
	_, err = retryOn(ctx, b, stream, func(ctx context.Context) (message, error) {
		return b.call(ctx, "STREAM.PURGE", stream, apiRequest{Filter: filter, Seq: span.Last + 1})
	})
	return span, err
}

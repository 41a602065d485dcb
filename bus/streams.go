package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/deputy/deputy/journal"
)

// Subjects are <namespace>.<area>.<stream>.<tenant>.<user>.<conversation>.<name>.<lane>.
// Writes go to the journal area, and the server repeats those that it stored in
// the events area, so a refused write is never an event.
const (
	journalArea = "journal"
	eventsArea  = "events"

	logLane  = "log"
	wakeLane = "wake"
	anyLane  = "*"
)

// subject is safe only for a key or pattern that has been checked.
func (b *Bus) subject(area string, k journal.Key, lane string) string {
	return strings.Join([]string{
		b.config.Namespace, area, k.Stream,
		cmp.Or(k.Tenant, "*"), cmp.Or(k.User, "*"), cmp.Or(k.Conversation, "*"), cmp.Or(k.Name, "*"), lane,
	}, ".")
}

// filter selects the stored records that match pattern.
func (b *Bus) filter(pattern journal.Key) string {
	if pattern == (journal.Key{Stream: pattern.Stream}) {
		return ">" // the server then skips matching altogether
	}
	return b.subject(journalArea, pattern, anyLane)
}

func (b *Bus) streamName(stream string) string { return b.config.Namespace + "_" + stream }

func (b *Bus) streamConfig(stream string) jetstream.StreamConfig {
	subjects := b.config.Namespace + "." + journalArea + "." + stream + ".>"
	config := jetstream.StreamConfig{
		Name:        b.streamName(stream),
		Subjects:    []string{subjects},
		RePublish:   &jetstream.RePublish{Source: subjects, Destination: b.config.Namespace + "." + eventsArea + "." + stream + ".>"},
		Storage:     jetstream.FileStorage,
		Discard:     jetstream.DiscardNew,
		Replicas:    b.config.Replicas,
		AllowDirect: true,
		Duplicates:  100 * time.Millisecond, // unused, and a restart scans this window
	}
	if stream == TraceStream {
		config.Discard, config.MaxBytes, config.MaxAge = jetstream.DiscardOld, b.config.TraceBytes, b.config.TraceAge
		config.Replicas, config.PersistMode = 1, jetstream.AsyncPersistMode
	}
	return config
}

// ensure creates the stream if this is its first use.
func (b *Bus) ensure(ctx context.Context, stream string) error {
	if _, done := b.ensured.Load(stream); done {
		return nil
	}
	want := b.streamConfig(stream)
	found, err := retryOn(ctx, b, stream, func(ctx context.Context) (jetstream.Stream, error) {
		if stream == TraceStream {
			return b.js.CreateOrUpdateStream(ctx, want)
		}
		found, err := b.js.Stream(ctx, want.Name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			return b.js.CreateStream(ctx, want)
		}
		return found, err
	})
	if err != nil {
		return fmt.Errorf("open stream %s: %w", want.Name, asFull(err))
	}
	if got := found.CachedInfo().Config; !keepsRecords(got, want) {
		return fmt.Errorf("stream %s exists with settings that could lose records: remove its limits, or choose another namespace", want.Name)
	}
	b.ensured.Store(stream, struct{}{})
	return nil
}

func (b *Bus) vanished(ctx context.Context, stream string) bool {
	_, err := b.js.Stream(ctx, b.streamName(stream))
	return errors.Is(err, jetstream.ErrStreamNotFound)
}

func keepsRecords(got, want jetstream.StreamConfig) bool {
	return slices.Equal(got.Subjects, want.Subjects) && got.Storage == want.Storage && got.Retention == want.Retention &&
		got.Discard == want.Discard && got.MaxAge == want.MaxAge && got.PersistMode == want.PersistMode && got.MaxMsgsPerSubject <= 0
}

// Streams returns the names of the namespace's streams, sorted.
func (b *Bus) Streams(ctx context.Context) ([]string, error) {
	return retry(ctx, b.link, func(ctx context.Context) ([]string, error) {
		lister := b.js.StreamNames(ctx, jetstream.WithStreamListSubject(b.config.Namespace+"."+journalArea+".>"))
		var streams []string
		for name := range lister.Name() {
			if stream, ours := strings.CutPrefix(name, b.streamName("")); ours {
				streams = append(streams, stream)
			}
		}
		slices.Sort(streams)
		return streams, lister.Err()
	})
}

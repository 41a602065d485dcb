package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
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

// keyOf is the reverse of [Bus.subject].
func keyOf(subject string) journal.Key {
	var tokens [7]string
	for i := range tokens {
		tokens[i], subject, _ = strings.Cut(subject, ".")
	}
	return journal.Key{Stream: tokens[2], Tenant: tokens[3], User: tokens[4], Conversation: tokens[5], Name: tokens[6]}
}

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
	if b.limits.MaxBytesRequired {
		config.MaxBytes = b.withinLimits(firstMaxBytes)
	}
	switch stream {
	case TraceStream:
		config.Discard, config.MaxBytes, config.MaxAge = jetstream.DiscardOld, b.traceBytes(), cmp.Or(b.config.TraceAge, defaultTraceAge)
		config.Replicas, config.PersistMode = 1, jetstream.AsyncPersistMode
	case plansStream:
		config.RePublish.Source = b.subject(journalArea, journal.Key{Stream: stream}, logLane)
		config.RePublish.Destination = b.subject(eventsArea, journal.Key{
			Stream: stream, Tenant: "{{wildcard(1)}}", User: "{{wildcard(2)}}", Conversation: "{{wildcard(3)}}", Name: "{{wildcard(4)}}",
		}, logLane)
	case erasureStream:
		config.Subjects = []string{b.erasureSubject("*")}
		config.RePublish = &jetstream.RePublish{Source: b.erasureSubject(begunLane), Destination: b.erasingSubject()}
		config.Discard, config.MaxMsgs = jetstream.DiscardOld, erasuresKept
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
		found, err := b.js.Stream(ctx, want.Name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			return b.js.CreateStream(ctx, want)
		}
		return found, err
	})
	switch {
	case err != nil:
	case stream == TraceStream:
		if c := b.config; !c.KeepTraceCaps && (c.TraceBytes != 0 || c.TraceAge != 0) {
			err = b.CapTraces(ctx)
		}
	case !keepsRecords(found.CachedInfo().Config, want):
		return fmt.Errorf("stream %s exists with settings that could lose records: remove its limits, or choose another namespace", want.Name)
	case stream == plansStream && !reflect.DeepEqual(found.CachedInfo().Config.RePublish, want.RePublish):
		err = b.reconfigure(ctx, stream, func(config *jetstream.StreamConfig) { config.RePublish = want.RePublish })
	}
	if err != nil {
		return fmt.Errorf("open stream %s: %w", want.Name, asFull(err))
	}
	b.ensured.Store(stream, struct{}{})
	return nil
}

// info is zero if the stream does not exist.
func (b *Bus) info(ctx context.Context, stream string) (jetstream.StreamInfo, error) {
	return retryOn(ctx, b, stream, func(ctx context.Context) (info jetstream.StreamInfo, _ error) {
		found, err := b.js.Stream(ctx, b.streamName(stream))
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			return info, nil
		} else if err != nil {
			return info, err
		}
		return *found.CachedInfo(), nil
	})
}

// reconfigure changes a stream, if it exists.
func (b *Bus) reconfigure(ctx context.Context, stream string, change func(*jetstream.StreamConfig)) error {
	info, err := b.info(ctx, stream)
	if err != nil || info.Config.Name == "" {
		return err
	}
	change(&info.Config)
	_, err = retryOn(ctx, b, stream, func(ctx context.Context) (jetstream.Stream, error) { return b.js.UpdateStream(ctx, info.Config) })
	return err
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

package journal

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	// Format is the version of the stored form, which every record carries.
	Format = 1

	// MaxRecordBytes limits a record in its stored form.
	MaxRecordBytes = 4 << 20
)

// Record is one state change. A writer sets Key, Kind, Data and perhaps Wake;
// [Log.Append] fills in the rest.
type Record struct {
	Key  Key
	Kind string         // the event type, such as "plan:created"
	Data jsontext.Value // any JSON
	Wake bool           // queues the key for a Worker; a restore clears it, so go by Kind

	ID    string // unique to this write
	Scope Scope  // the key's owner
	Time  time.Time

	// Position counts the records of the key from 1. Use it to refer to a record from another.
	Position int

	// Seq orders the stream, and is the cursor of Read and Follow. A restore
	// from backup assigns new ones, so never store it.
	Seq uint64
}

// NewRecord returns a record of the given kind that holds data as JSON.
func NewRecord(kind string, data any) (Record, error) {
	encoded, err := json.Marshal(data, json.Deterministic(true))
	if err != nil {
		return Record{}, fmt.Errorf("%w %s record: %w", ErrInvalid, kind, err)
	}
	return Record{Kind: kind, Data: encoded}, nil
}

// Decode reads the record's data into the value that target points to.
func (r Record) Decode(target any) error {
	if err := json.Unmarshal(r.Data, target); err != nil {
		return fmt.Errorf("read %s record %s: %w", r.Kind, r.ID, err)
	}
	return nil
}

// cloudEvent is the stored form: a CloudEvent in structured JSON.
type cloudEvent struct {
	SpecVersion  string         `json:"specversion"`
	ID           string         `json:"id"`
	Source       string         `json:"source"`
	Type         string         `json:"type"`
	Subject      string         `json:"subject"`
	Time         time.Time      `json:"time"`
	Format       int            `json:"format"`
	Position     int            `json:"position"`
	Tenant       string         `json:"tenant"`
	User         string         `json:"user,omitzero"`
	Conversation string         `json:"conversation,omitzero"`
	Wake         bool           `json:"wake,omitzero"`
	Data         jsontext.Value `json:"data,omitzero"`
}

const sourcePrefix = "/deputy/"

var errNoKind = fmt.Errorf("%w record: it has no kind", ErrInvalid)

// Seal checks next, fills it in as the successor of head, and returns it with
// its stored form. It is for implementations of [Log].
func Seal(ctx context.Context, head, next Record) (Record, []byte, error) {
	next.Key = cmp.Or(next.Key, head.Key)
	next.Scope = cmp.Or(next.Scope, head.Scope, ScopeOf(ctx))
	next.Scope.Tenant = cmp.Or(next.Scope.Tenant, DefaultTenant)
	next.Scope.Operator = false
	next.Position = head.Position + 1
	if next.ID == "" {
		next.ID = rand.Text()
	}
	if next.Time.IsZero() {
		next.Time = time.Now().UTC()
	}
	if err := next.Key.Check(); err != nil {
		return Record{}, nil, err
	}
	switch {
	case next.Kind == "":
		return Record{}, nil, errNoKind
	case head.Seq != 0 && head.Key != next.Key:
		return Record{}, nil, fmt.Errorf("%w record: its head belongs to another key", ErrInvalid)
	case next.Key.Tenant != Hash(next.Scope.Tenant):
		return Record{}, nil, fmt.Errorf("%w record: its key and its scope name different tenants", ErrInvalid)
	}
	event, err := next.Event()
	if err != nil {
		return Record{}, nil, err
	}
	if len(event) > MaxRecordBytes {
		return Record{}, nil, fmt.Errorf("%s record is %w: %d bytes, and the limit is %d", next.Kind, ErrTooLarge, len(event), MaxRecordBytes)
	}
	return next, event, nil
}

// Event returns the record as a CloudEvent, which is how it is stored and published.
func (r Record) Event() ([]byte, error) {
	event, err := json.Marshal(cloudEvent{
		SpecVersion: "1.0", ID: r.ID, Source: sourcePrefix + r.Key.Stream, Type: r.Kind, Subject: r.Key.ID(), Time: r.Time,
		Format: Format, Position: r.Position, Wake: r.Wake, Data: r.Data,
		Tenant: r.Scope.Tenant, User: r.Scope.User, Conversation: r.Scope.Conversation,
	})
	if err != nil {
		return nil, fmt.Errorf("%w %s record: %w", ErrInvalid, r.Kind, err)
	}
	return event, nil
}

// ParseEvent is the reverse of [Record.Event], for the record stored at seq.
func ParseEvent(event []byte, seq uint64) (Record, error) {
	var e cloudEvent
	err := json.Unmarshal(event, &e)
	if e.Format > Format {
		return Record{}, fmt.Errorf("record %d has format %d, and this release reads format %d: upgrade Deputy", seq, e.Format, Format)
	}
	if err != nil {
		return Record{Seq: seq}, fmt.Errorf("record %d is %w: %w", seq, ErrDamaged, err)
	}
	key, ok := parseID(strings.TrimPrefix(e.Source, sourcePrefix), Hash(e.Tenant), e.Subject)
	if !ok || e.Format != Format {
		return Record{Seq: seq}, fmt.Errorf("record %d is %w, or was not written by Deputy", seq, ErrDamaged)
	}
	return Record{
		Key: key, Kind: e.Type, Data: e.Data, Wake: e.Wake, ID: e.ID, Time: e.Time, Position: e.Position, Seq: seq,
		Scope: Scope{Tenant: e.Tenant, User: e.User, Conversation: e.Conversation},
	}, nil
}

package memory

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/deputy/deputy/journal"
)

// NoteStream is the journal stream of facts and scratchpads. Each belongs to the
// conversation that it was written in, so erasing that erases the note too.
const NoteStream = "memory"

// The bounds of one user's notes. Lengths are in characters.
const (
	MaxFacts         = 100
	MaxFactLength    = 500
	MaxScratchLength = 4000
)

// The kinds of a note's record, which are also events.
const (
	kindFact       = "memory:fact"
	kindScratchpad = "memory:scratchpad"
)

// ErrNoUser refuses to write the memory of a caller who has no user id.
var ErrNoUser = errors.New("memory is off, because the user is not identified")

// Notes is what is remembered of each user, across conversations. It is safe for concurrent use, also by several processes.
type Notes struct{ log journal.Log }

// NewNotes returns the notes that are stored on log.
func NewNotes(log journal.Log) *Notes { return &Notes{log} }

// Note is a fact or a scratchpad.
type Note struct {
	ID   string    `json:"id"`
	Text string    `json:"text"`
	Time time.Time `json:"-"`

	key journal.Key
}

// read returns the user's notes of one kind, oldest first. Each is a key of its own, so that it can be erased alone.
func (n *Notes) read(ctx context.Context, kind string) (notes []Note, _ error) {
	scope := journal.ScopeOf(ctx)
	if scope.Conversation = ""; scope.User == "" {
		return nil, nil
	}
	for record, err := range n.log.Read(ctx, scope.Owned(NoteStream), 0) {
		note := Note{Time: record.Time, key: record.Key}
		if err != nil && !errors.Is(err, journal.ErrDamaged) {
			return nil, err
		} else if record.Kind == kind && record.Decode(&note) == nil { // one bad note hides no other
			notes = append(notes, note)
		}
	}
	return notes, nil
}

func (n *Notes) write(ctx context.Context, kind, text string, limit int) (Note, error) {
	scope := journal.ScopeOf(ctx)
	if scope.User == "" {
		return Note{}, ErrNoUser
	} else if length := utf8.RuneCountInString(text); length > limit {
		return Note{}, fmt.Errorf("the text is %w: %d characters, and the limit is %d", journal.ErrTooLarge, length, limit)
	}
	name := rand.Text()
	note := Note{ID: strings.ToLower(name[:6]), Text: text}
	record, err := journal.NewRecord(kind, note)
	if err != nil {
		return note, err
	}
	record.Key = scope.Key(NoteStream, name)
	record, err = n.log.Append(ctx, journal.Record{}, record)
	note.Time, note.key = record.Time, record.Key
	return note, err
}

func (n *Notes) erase(ctx context.Context, notes ...Note) error {
	for _, note := range notes {
		if err := n.log.Erase(ctx, note.key); err != nil {
			return err
		}
	}
	return nil
}

// Facts returns what is known about the context's user, oldest first.
func (n *Notes) Facts(ctx context.Context) ([]Note, error) { return n.read(ctx, kindFact) }

// Remember adds a fact, unless it is known. Past [MaxFacts] it fails: nothing is dropped to make room.
func (n *Notes) Remember(ctx context.Context, fact string) (Note, error) {
	if fact = strings.Join(strings.Fields(fact), " "); fact == "" {
		return Note{}, fmt.Errorf("%w fact: it is empty", journal.ErrInvalid)
	}
	same := func(note Note) bool { return strings.EqualFold(note.Text, fact) }
	known, err := n.Facts(ctx)
	if at := slices.IndexFunc(known, same); at >= 0 {
		return known[at], nil
	} else if err != nil {
		return Note{}, err
	}
	note, err := n.write(ctx, kindFact, fact, MaxFactLength)
	if err != nil {
		return Note{}, err
	}
	// Of concurrent writers, those who came later take their fact back.
	known, err = n.Facts(ctx)
	switch at := slices.IndexFunc(known, same); {
	case at >= MaxFacts:
		full := fmt.Errorf("the memory is %w: it holds %d facts, so forget one first", journal.ErrTooLarge, MaxFacts)
		return Note{}, cmp.Or(n.erase(ctx, note), full)
	case at >= 0 && known[at].key != note.key:
		return known[at], n.erase(ctx, note)
	}
	return note, err
}

// Forget destroys the fact with this id.
func (n *Notes) Forget(ctx context.Context, id string) error {
	known, err := n.Facts(ctx)
	at := slices.IndexFunc(known, func(note Note) bool { return note.ID == id })
	if at < 0 {
		return cmp.Or(err, fmt.Errorf("fact %.40q %w", id, journal.ErrNotFound))
	}
	return n.erase(ctx, known[at])
}

// Scratchpad returns the free-form notes on the context's user.
func (n *Notes) Scratchpad(ctx context.Context) (string, error) {
	pads, err := n.read(ctx, kindScratchpad)
	if len(pads) == 0 {
		return "", err
	}
	return pads[len(pads)-1].Text, nil
}

// SetScratchpad replaces the scratchpad, and destroys what it held.
func (n *Notes) SetScratchpad(ctx context.Context, text string) error {
	if _, err := n.write(ctx, kindScratchpad, strings.TrimSpace(text), MaxScratchLength); err != nil {
		return err
	}
	pads, err := n.read(ctx, kindScratchpad)
	if len(pads) == 0 {
		return err
	}
	return n.erase(ctx, pads[:len(pads)-1]...)
}

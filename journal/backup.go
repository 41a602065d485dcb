package journal

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
	"math"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// trailer is the last line of a backup, which shows that it is whole.
type trailer struct {
	Backup  int    `json:"deputyBackup"`
	Records int    `json:"records"`
	SHA256  string `json:"sha256"`
}

// backupErased is the kind of a line which says that its key was erased while the backup was being written.
const backupErased = "backup:erased"

// Backup writes the streams as JSON Lines, one event each, and returns how many a restore would add.
// Writers may go on meanwhile: it holds every record acknowledged before it began, and of each key
// an unbroken history. What is erased meanwhile is marked, so that no part of it is restored.
func Backup(ctx context.Context, log Log, w io.Writer, streams ...string) (records int, err error) {
	b := backup{log: log, out: bufio.NewWriter(w), sum: sha256.New(), keys: map[Key]*copied{}}
	ends := make([]uint64, len(streams))
	for i, stream := range streams {
		if ends[i], err = log.Last(ctx, stream); err != nil {
			return 0, err
		}
	}
	erased, err := watchErasures(ctx, log)
	if err != nil {
		return 0, err
	}
	for i, stream := range streams {
		if err := b.copy(ctx, stream, ends[i]); err != nil {
			return 0, err
		}
	}
	suspects, err := erased()
	if err != nil {
		return 0, err
	}
	for key, c := range b.keys {
		if c.gap != 0 || suspects.Matches(key) {
			if err := b.markIfErased(ctx, key, c); err != nil {
				return 0, err
			}
		}
		records += c.length
	}
	if err := json.MarshalEncode(jsontext.NewEncoder(b.out), trailer{Format, b.lines, hex.EncodeToString(b.sum.Sum(nil))}); err != nil {
		return 0, err
	}
	return records, b.out.Flush()
}

// watchErasures returns a function that tells what may have been erased since.
func watchErasures(ctx context.Context, log Log) (func() (Patterns, error), error) {
	teller, tells := log.(ErasureLog)
	if !tells {
		return func() (Patterns, error) { return Patterns{}.Add(Key{}), nil }, nil
	}
	_, cursor, err := teller.Erasures(ctx, math.MaxUint64)
	return func() (Patterns, error) {
		patterns, _, err := teller.Erasures(ctx, cursor)
		return Patterns{}.Add(patterns...), err
	}, err
}

type backup struct {
	log   Log
	out   *bufio.Writer
	sum   hash.Hash
	lines int
	keys  map[Key]*copied
}

// copied is how much of a key a backup holds.
type copied struct {
	tenant string
	length int
	first  uint64 // the sequence of its first record
	gap    int    // the position of a record that did not follow on
}

func (b *backup) copy(ctx context.Context, stream string, end uint64) error {
	for record, err := range b.log.Read(ctx, Key{Stream: stream}, 0) {
		if err != nil || record.Seq > end {
			return err
		}
		c := b.keys[record.Key]
		if c == nil && record.Position != 1 {
			continue // the rest of what an erasure has begun on
		} else if c == nil {
			c = &copied{tenant: record.Scope.Tenant, first: record.Seq}
			b.keys[record.Key] = c
		}
		if record.Position != c.length+1 {
			c.gap = cmp.Or(c.gap, record.Position)
		} else if err := b.write(record); err != nil {
			return err
		} else {
			c.length++
		}
	}
	return nil
}

func (b *backup) markIfErased(ctx context.Context, key Key, c *copied) error {
	switch left, err := b.log.Get(ctx, key.Stream, c.first); {
	case err != nil:
		return err
	case len(left) == 0:
		c.length = 0
		return b.write(Record{Key: key, Kind: backupErased, ID: rand.Text(), Time: time.Now().UTC(), Scope: Scope{Tenant: c.tenant}})
	case c.gap != 0:
		return fmt.Errorf("%s %s is %w: it lacks records before its number %d; erase it, and back up again", key.Stream, key.ID(), ErrDamaged, c.gap)
	}
	return nil
}

func (b *backup) write(record Record) error {
	event, err := record.Event()
	if err != nil {
		return err
	}
	b.sum.Write(event)
	b.lines++
	_, err = b.out.Write(append(event, '\n'))
	return err
}

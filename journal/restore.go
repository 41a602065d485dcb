package journal

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/go-json-experiment/json"
)

// readBackup yields the records of a backup, and then an error unless it is whole.
func readBackup(r io.ReadSeeker) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		if err := scanBackup(r, func(record Record) bool { return yield(record, nil) }); err != nil {
			yield(Record{}, fmt.Errorf("%w backup: %w", ErrInvalid, err))
		}
	}
}

func scanBackup(r io.ReadSeeker, visit func(Record) bool) error {
	if _, err := r.Seek(0, io.SeekStart); err != nil {
		return err
	}
	lines, sum := bufio.NewScanner(r), sha256.New()
	lines.Buffer(nil, MaxRecordBytes+2)
	var end trailer
	count := 0
	for lines.Scan() {
		line := lines.Bytes()
		if len(line) == 0 {
			continue
		}
		if end.Backup != 0 {
			return errors.New("it goes on after its last line")
		}
		record, err := ParseEvent(line, uint64(count+1))
		if err != nil {
			if json.Unmarshal(line, &end) != nil || end.Backup == 0 {
				return err
			}
			continue
		}
		sum.Write(line)
		count++
		if !visit(record) {
			return nil
		}
	}
	switch {
	case lines.Err() != nil:
		return lines.Err()
	case end.Backup == 0:
		return errors.New("it is cut short")
	case end.Records != count || end.SHA256 != hex.EncodeToString(sum.Sum(nil)):
		return errors.New("its checksum does not match")
	}
	return nil
}

// restoring is the progress of one key.
type restoring struct {
	length int       // of its history in the backup
	work   workState // according to the backup
	stored int       // records that the log has already
	head   Record    // the newest in the log, without its data
	queued bool      // the log's own records have it waiting for a worker
}

// Restore adds to log the records of a backup that it lacks, and returns how
// many. It never removes or replaces a record. If the backup is damaged, or a
// key has a different history in the log ([ErrConflict]), it writes nothing.
// After an interruption, run it again.
func Restore(ctx context.Context, log Log, backup io.ReadSeeker) (added int, err error) {
	keys, err := planRestore(ctx, log, backup)
	if err != nil {
		return 0, err
	}
	for record, err := range readBackup(backup) {
		if err != nil {
			return added, err
		}
		key := keys[record.Key]
		if key == nil || record.Position <= key.stored {
			continue
		}
		// A worker must not see half a history, so nothing wakes until all is there.
		record.Wake, key.queued = false, false
		if key.head, err = log.Append(ctx, key.head, record); err != nil {
			return added, fmt.Errorf("restore %s %s: %w", record.Key.Stream, record.Key.ID(), err)
		}
		key.head.Data = nil
		added++
	}
	for _, key := range keys {
		if key.work.pending() && !key.queued && key.stored <= key.length {
			if _, err := log.Append(ctx, key.head, Record{Kind: workReturned, Wake: true}); err != nil {
				return added, fmt.Errorf("restore %s %s: %w", key.head.Key.Stream, key.head.Key.ID(), err)
			}
		}
	}
	return added, nil
}

// planRestore checks the whole backup, and compares it with the log.
func planRestore(ctx context.Context, log Log, backup io.ReadSeeker) (map[Key]*restoring, error) {
	keys, ids, streams := map[Key]*restoring{}, map[Key][]string{}, map[string]bool{}
	for record, err := range readBackup(backup) {
		if err != nil {
			return nil, err
		}
		if record.Kind == backupErased {
			delete(keys, record.Key)
			continue
		} else if keys[record.Key] == nil {
			keys[record.Key] = &restoring{}
		}
		key := keys[record.Key]
		key.length++
		key.work.note(record)
		ids[record.Key], streams[record.Key.Stream] = append(ids[record.Key], record.ID), true
	}
	for stream := range streams {
		for record, err := range log.Read(ctx, Key{Stream: stream}, 0) {
			if err != nil {
				return nil, err
			}
			key := keys[record.Key]
			if key == nil {
				continue
			}
			if key.stored < key.length && ids[record.Key][key.stored] != record.ID {
				return nil, fmt.Errorf("nothing was restored: %s %s was %w and differs from the backup; restore into an empty store", stream, record.Key.ID(), ErrConflict)
			}
			key.stored++
			key.queued = record.Wake || key.queued && record.Kind != workParked
			key.head, key.head.Data = record, nil
		}
	}
	return keys, nil
}

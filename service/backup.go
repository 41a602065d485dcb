package service

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/deputy/deputy/journal"
)

// Backup writes the records of every tenant to a new file that only this OS user can read.
func (s *Service) Backup(ctx context.Context, path string) (records int, err error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return 0, fmt.Errorf("%w: name a new file in a folder that you can write to", err)
	}
	records, err = s.bus.Backup(ctx, file)
	if err == nil && records == 0 {
		err = errors.New("the store holds nothing to back up: check --data or --nats")
	}
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return 0, errors.Join(err, os.Remove(path))
	}
	return records, nil
}

// Restore adds the records of a backup that the store lacks. It overwrites nothing.
func (s *Service) Restore(ctx context.Context, path string) (added int, err error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	if added, err = journal.Restore(ctx, s.bus, file); err != nil {
		return added, fmt.Errorf("restore %s: %w", path, err)
	}
	return added, nil
}

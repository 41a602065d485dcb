package bus

import (
	"context"
	"io"
	"slices"

	"github.com/deputy/deputy/journal"
)

// Backup is [journal.Backup] of every stream but the traces. [journal.Restore] reads it back.
func (b *Bus) Backup(ctx context.Context, w io.Writer) (records int, err error) {
	streams, err := b.Streams(ctx)
	if err != nil {
		return 0, err
	}
	return journal.Backup(ctx, b, w, slices.DeleteFunc(streams, func(s string) bool { return s == TraceStream })...)
}

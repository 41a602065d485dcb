package embedded

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"

	"github.com/deputy/deputy/bus"
)

// The server leaves a deleted message in its file, or else rewrites that whole file for each one.
// So deleted messages are overwritten here, where they lie, in the form that the server itself gives an erased one.
type overwriter struct{ *node }

// intentFile names the messages that are being overwritten. A crash can leave one half written,
// and the server would take that for the end of its file, so they are mended before it starts.
const intentFile = "overwriting"

type intent struct {
	Stream string   `json:"stream"`
	Block  int      `json:"block"`
	Seqs   []uint64 `json:"seqs"`
}

// Overwrite implements [bus.Overwriter].
func (o overwriter) Overwrite(stream string, spans []bus.Span, erased func(subject string, seq uint64) bool) error {
	return o.withFilesWhole(func() error {
		numbers, err := o.blocks(stream)
		if err != nil {
			return err
		}
		next := uint64(math.MaxUint64) // the first sequence of the later blocks
		for _, number := range slices.Backward(numbers) {
			err := o.withBlock(stream, number, func(b block) error {
				first, err := b.firstSeq()
				if first == 0 {
					return err
				}
				last := next - 1
				if next = first; !slices.ContainsFunc(spans, func(s bus.Span) bool { return s.First <= last && s.Last >= first }) {
					return nil
				}
				return o.overwrite(b, erased)
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (o overwriter) overwrite(b block, erased func(subject string, seq uint64) bool) error {
	var found []place
	var seqs []uint64
	understood := false
	for m, err := range b.entries() {
		if err != nil {
			return err
		}
		if understood = understood || b.intact(m); m.isMessage() && erased(string(m.subject()), m.seq()) {
			found, seqs = append(found, m.place()), append(seqs, m.seq())
		}
	}
	if len(found) == 0 {
		return nil
	} else if !understood {
		return fmt.Errorf("%s is damaged, or is of a NATS version that Deputy does not know", b.file.Name())
	}
	if err := o.declare(&intent{b.stream, b.number, seqs}); err != nil {
		return err
	}
	if err := b.blank(found); err != nil {
		return err
	}
	return os.Truncate(o.path(socketDir, intentFile), 0)
}

func (n *node) declare(i *intent) error {
	file, err := os.OpenFile(n.path(socketDir, intentFile), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(json.MarshalWrite(file, i), file.Sync(), file.Close())
}

// withFilesWhole calls use while no other process is overwriting, and with no message half overwritten.
func (n *node) withFilesWhole(use func() error) error {
	lock := flock.New(n.path(socketDir, intentFile+".lock"))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	text, err := os.ReadFile(n.path(socketDir, intentFile))
	if i := (intent{}); json.Unmarshal(text, &i) == nil { // else it was cut short, before anything was overwritten
		err = n.withBlock(i.Stream, i.Block, func(b block) error {
			var torn []place
			for m, err := range b.entries() {
				if err != nil {
					return err
				} else if _, named := slices.BinarySearch(i.Seqs, m.seq()); named && !b.intact(m) {
					torn = append(torn, m.place())
				}
			}
			return b.blank(torn)
		})
		if err == nil {
			err = os.Truncate(n.path(socketDir, intentFile), 0)
		}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("mend an interrupted erasure: %w", err)
	}
	return use()
}

func (n *node) blockDir(stream string, names ...string) string {
	return n.path(append([]string{server.JetStreamStoreDir, server.DEFAULT_GLOBAL_ACCOUNT, "streams", stream, "msgs"}, names...)...)
}

// blocks returns the numbers of a stream's files, in order.
func (n *node) blocks(stream string) (numbers []int, _ error) {
	entries, err := os.ReadDir(n.blockDir(stream))
	for _, entry := range entries {
		var number int
		if _, err := fmt.Sscanf(entry.Name(), blockName, &number); err == nil && entry.Name() == fmt.Sprintf(blockName, number) {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

// withBlock does nothing if the server has removed the file.
func (n *node) withBlock(stream string, number int, use func(block) error) error {
	file, err := os.OpenFile(n.blockDir(stream, fmt.Sprintf(blockName, number)), os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(use(newBlock(file, stream, number)), file.Close())
}

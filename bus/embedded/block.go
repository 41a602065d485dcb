package embedded

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"io"
	"iter"
	"math"
	"os"
	"slices"

	"github.com/minio/highwayhash"
)

// The NATS server keeps a stream in numbered files. Each entry of one is, in little-endian:
//
//	length (4), sequence (8), time (8), subject's length (2), subject, [headers' length (4), headers], data, checksum (8)
const (
	blockName     = "%d.blk"
	headBytes     = 22
	checksumBytes = 8
	maxEntryBytes = 32 << 20

	headersBit   = 1 << 31 // of the length
	erasedBit    = 1 << 63 // of the sequence
	tombstoneBit = 1 << 62 // of the sequence, which is then that of a deleted message
)

// block is one of those files.
type block struct {
	file   *os.File
	stream string
	number int
	hash   hash.Hash64
}

func newBlock(file *os.File, stream string, number int) block {
	key := sha256.Sum256(fmt.Appendf(nil, "%s-%d", stream, number))
	hash, _ := highwayhash.New64(key[:]) // fails only on a key of another size
	return block{file, stream, number, hash}
}

// entry is valid until the next one is read.
type entry struct {
	offset int64
	bytes  []byte
}

func (e entry) rawSeq() uint64  { return binary.LittleEndian.Uint64(e.bytes[4:]) }
func (e entry) seq() uint64     { return e.rawSeq() &^ erasedBit }
func (e entry) isMessage() bool { return e.rawSeq()&(erasedBit|tombstoneBit) == 0 }
func (e entry) body() []byte    { return e.bytes[headBytes : len(e.bytes)-checksumBytes] }
func (e entry) place() place    { return place{e.offset, len(e.bytes), e.seq()} }

func (e entry) subject() []byte {
	return e.body()[:min(int(binary.LittleEndian.Uint16(e.bytes[20:])), len(e.body()))]
}

// place is where a message lies in its file.
type place struct {
	offset int64
	length int
	seq    uint64
}

// entries ends without an error at one that the server is still writing.
func (b block) entries() iter.Seq2[entry, error] {
	return func(yield func(entry, error) bool) {
		reader := bufio.NewReaderSize(io.NewSectionReader(b.file, 0, math.MaxInt64), 32<<10)
		for e := (entry{}); ; e.offset += int64(len(e.bytes)) {
			head, err := reader.Peek(headBytes)
			if err == nil {
				length := int(binary.LittleEndian.Uint32(head) &^ headersBit)
				if length < headBytes+checksumBytes || length > maxEntryBytes {
					yield(e, fmt.Errorf("%s is damaged at byte %d", b.file.Name(), e.offset))
					return
				}
				e.bytes = slices.Grow(e.bytes[:0], length)[:length]
				_, err = io.ReadFull(reader, e.bytes)
			}
			if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || !yield(e, err) || err != nil {
				return
			}
		}
	}
}

// firstSeq is 0 if the block holds only tombstones.
func (b block) firstSeq() (uint64, error) {
	for e, err := range b.entries() {
		if err != nil {
			return 0, err
		} else if e.rawSeq()&tombstoneBit == 0 && e.seq() != 0 {
			return e.seq(), nil
		}
	}
	return 0, nil
}

func (b block) checksum(e entry) []byte {
	rest := e.body()[len(e.subject()):]
	if binary.LittleEndian.Uint32(e.bytes)&headersBit != 0 {
		rest = rest[min(4, len(rest)):]
	}
	b.hash.Reset()
	b.hash.Write(e.bytes[4:20])
	b.hash.Write(e.subject())
	b.hash.Write(rest)
	return b.hash.Sum(nil)
}

func (b block) intact(e entry) bool {
	return bytes.HasSuffix(e.bytes, b.checksum(e))
}

// blank leaves only the length and the sequence of each message.
func (b block) blank(places []place) error {
	for _, p := range places {
		e := entry{bytes: make([]byte, p.length)}
		binary.LittleEndian.PutUint32(e.bytes, uint32(p.length)) //nolint:gosec // it was read from these four bytes
		binary.LittleEndian.PutUint64(e.bytes[4:], p.seq|erasedBit)
		copy(e.bytes[p.length-checksumBytes:], b.checksum(e))
		if _, err := b.file.WriteAt(e.bytes, p.offset); err != nil {
			return err
		}
	}
	return b.file.Sync()
}

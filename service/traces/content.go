package traces

import (
	"encoding/base64"
	"encoding/binary"
	"hash/maphash"
	"math/rand/v2"
	"strings"
	"unicode/utf8"

	"github.com/deputy/deputy/journal"
)

// Each request repeats most of the one before. So a long text is cut into chunks at places that its
// content decides, and a conversation stores each chunk once. The list of a text's chunks is a text
// too, and is cut in the same way: a change anywhere in a history of n bytes stores about log n.
const (
	idLength = 11

	// contentKind is the type of the records that hold chunks, as a map from id to text.
	contentKind = "trace:content"
	// batchBytes keeps a record within NATS's default limit of 1 MiB, however its text is escaped.
	batchBytes = 128 << 10
	// cacheBudget is how many chunk ids make one generation of [chunkCaches].
	cacheBudget = 1 << 19
)

// grain is a way to cut. A text of up to inline bytes is not cut. A chunk has 2^bits more than least on average.
type grain struct{ inline, least, bits, most int }

// Lists of ids are cut finer, because one changes at every turn.
var textGrain, idGrain = grain{512, 160, 8, 2048}, grain{12 * idLength, 4 * idLength, 6, 512}

// text is a text itself or, at Depth n, the ids of the chunks of that text at Depth n-1.
type text struct {
	Depth int    `json:"depth,omitzero"`
	Value string `json:"value"`
}

var gear = func() (table [256]uint64) {
	random := rand.NewPCG(1, 2)
	for i := range table {
		table[i] = random.Uint64()
	}
	return table
}()

// cut returns the length of the first chunk of data. It never splits a character.
func (g grain) cut(data []byte) int {
	end := min(len(data), g.most)
	var rolling uint64
	for i := g.least; i < end; i++ {
		if rolling = rolling<<1 + gear[data[i]]; rolling>>(64-g.bits) == 0 {
			end = i + 1
		}
	}
	for limit := min(end+utf8.UTFMax, len(data)); end < limit && !utf8.RuneStart(data[end]); {
		end++
	}
	return end
}

// chunkCache knows which chunks a conversation has stored. It holds none of their text.
type chunkCache struct {
	seed   maphash.Seed
	stored map[uint64]struct{}
	// passages has the ids of the chunks of each passage, by its hash. There are passageIDs of them in all.
	passages   map[uint64]string
	passageIDs int
	// anchor is the run that stored the first of them. While its records last, so do they.
	anchor journal.Key
}

func newChunkCache(anchor journal.Key) *chunkCache {
	return &chunkCache{seed: maphash.MakeSeed(), stored: map[uint64]struct{}{}, passages: map[uint64]string{}, anchor: anchor}
}

// storer is handed each chunk that is new.
type storer func(id, chunk string)

// put returns the reference to the text that is made of the chunks in ids, and then of rest.
func (s *chunkCache) put(ids, rest []byte, store storer) text {
	depth := 1
	for ids = s.appendIDs(ids, rest, textGrain, store); len(ids) > idGrain.inline; depth++ {
		ids = s.appendIDs(nil, ids, idGrain, store)
	}
	return text{depth, string(ids)}
}

// appendIDs cuts data into chunks.
func (s *chunkCache) appendIDs(ids, data []byte, g grain, store storer) []byte {
	for len(data) > 0 {
		chunk := data[:g.cut(data)]
		data = data[len(chunk):]
		sum := maphash.Bytes(s.seed, chunk)
		ids = base64.RawURLEncoding.AppendEncode(ids, binary.BigEndian.AppendUint64(make([]byte, 0, 8), sum))
		if _, known := s.stored[sum]; !known {
			s.stored[sum] = struct{}{}
			store(string(ids[len(ids)-idLength:]), string(chunk))
		}
	}
	return ids
}

func (s *chunkCache) remember(passage uint64, ids []byte) {
	s.passages[passage] = string(ids)
	s.passageIDs += len(ids) / idLength
}

// resolve returns the text that t refers to, or false if a chunk of it is gone.
func (t text) resolve(chunks map[string]string) (string, bool) {
	value := t.Value
	for range t.Depth {
		var joined strings.Builder
		for ; len(value) >= idLength; value = value[idLength:] {
			chunk, found := chunks[value[:idLength]]
			if !found {
				return "", false
			}
			joined.WriteString(chunk)
		}
		value = joined.String()
	}
	return value, true
}

// chunkCaches remembers the conversations that were active lately. One that it forgot stores its history once more.
type chunkCaches struct {
	recent, older map[journal.Key]*chunkCache
	weight        int
}

func (s *chunkCaches) take(key journal.Key) *chunkCache {
	if found := s.recent[key]; found != nil {
		s.weight -= found.weight()
		delete(s.recent, key)
		return found
	}
	defer delete(s.older, key)
	return s.older[key]
}

func (s *chunkCaches) keep(key journal.Key, kept *chunkCache) {
	if s.recent == nil || s.weight > cacheBudget {
		s.older, s.recent, s.weight = s.recent, map[journal.Key]*chunkCache{}, 0
	}
	s.recent[key] = kept
	s.weight += kept.weight()
}

func (s *chunkCache) weight() int { return len(s.stored) + s.passageIDs + 32 }

package wire

import (
	"context"
	"hash/maphash"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

// A refusal is forgotten after this long, since its cause may pass.
const refusalLife, maxRefusals = time.Hour, 4096

// refusals holds the schemas and the lists of attachments that a provider has refused.
type refusals = lru.Cache[key, refusal]

type refusal struct {
	expires time.Time
	omitted positions // what had to go from a list
}

// key is the hash of a schema or a list of attachments.
type key uint64

var seed = maphash.MakeSeed()

// attachmentKeys has a key for each beginning of a request's list of attachments. Sound ones are left
// out along with a bad one, so a refusal holds only for the same caller and a list that begins the same.
func attachmentKeys(ctx context.Context, request *runtime.Request) (keys []key) {
	sum := maphash.Comparable(seed, journal.ScopeOf(ctx))
	add := func(url string) {
		sum = sum*31 + maphash.String(seed, url)
		keys = append(keys, key(sum))
	}
	for i := range request.Messages {
		for _, image := range request.Messages[i].Images {
			add(image.URL)
		}
		for _, file := range request.Messages[i].Files {
			add(file.URL)
		}
	}
	return keys
}

func formatKey(method string, format *runtime.Format) key {
	return key(maphash.String(seed, method) ^ maphash.Bytes(seed, format.Schema))
}

func toolsKey(tools []runtime.ToolSpec) (sum key) {
	for _, tool := range tools {
		sum += key(maphash.Bytes(seed, tool.Parameters))
	}
	return sum
}

// mayRefuse is false for most models, and saves the hashing.
func (d *Dialect) mayRefuse() bool { return len(d.schemas)+d.refusals.Len() > 0 }

func (d *Dialect) refuses(k key) bool {
	r, found := d.refusals.Get(k)
	return found && time.Now().Before(r.expires) || slices.Contains(d.schemas, k)
}

// recall returns the dialect without the attachments that had to go earlier in the request's conversation.
func (d *Dialect) recall(ctx context.Context, request *runtime.Request) *Dialect {
	if !d.mayRefuse() {
		return d
	}
	for _, k := range slices.Backward(attachmentKeys(ctx, request)) {
		if r, found := d.refusals.Get(k); found && time.Now().Before(r.expires) {
			next := *d
			next.omitted, next.recalled = r.omitted, r.omitted
			return &next
		}
	}
	return d
}

// remember keeps a step down only once it has worked, so that an error which was misread costs nothing later.
func (c *Client) remember(ctx context.Context, request *runtime.Request, known, worked *Dialect) {
	expires := time.Now().Add(refusalLife)
	if worked.omissions > 0 { // which alone may be why it worked: an error that quotes a link can seem to name anything
		keys := attachmentKeys(ctx, request)
		worked.refusals.Add(keys[len(keys)-1], refusal{expires, worked.omitted})
		return
	}
	for _, k := range worked.schemas {
		worked.refusals.Add(k, refusal{expires: expires})
	}
	kept := *worked
	kept.trial = trial{}
	c.dialect.CompareAndSwap(known, &kept)
}

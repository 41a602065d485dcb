package wire

import (
	"hash/maphash"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/deputy/deputy/runtime"
)

// A refusal is forgotten after this long, since its cause may pass.
const refusalLife, maxRefusals = time.Hour, 4096

// refusals holds the schemas and attachments that a provider has refused, each with its expiry.
type refusals = lru.Cache[key, time.Time]

// key is the hash of a schema or an attachment.
type key uint64

var seed = maphash.MakeSeed()

func attachmentKey(url string) key { return key(maphash.String(seed, url)) }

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
func (d *Dialect) mayRefuse() bool { return len(d.schemas)+len(d.attachments)+d.refusals.Len() > 0 }

func (d *Dialect) refuses(k key) bool {
	expires, found := d.refusals.Get(k)
	return found && time.Now().Before(expires) || slices.Contains(d.schemas, k) || slices.Contains(d.attachments, k)
}

// remember keeps a step down only once it has worked, so that an error which was misread costs nothing later.
func (c *Client) remember(known, worked *Dialect) {
	if worked == known {
		return
	}
	for _, k := range slices.Concat(worked.schemas, worked.attachments) {
		worked.refusals.Add(k, time.Now().Add(refusalLife))
	}
	kept := *worked
	kept.trial = trial{}
	c.dialect.CompareAndSwap(known, &kept)
}

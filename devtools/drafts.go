package devtools

import (
	"sync"

	"github.com/deputy/deputy/journal"
)

// drafts holds the replies that are being written. They are not stored, so pages are told of them directly.
type drafts struct {
	mu       sync.Mutex
	texts    map[journal.Key]string
	watchers map[chan<- struct{}]journal.Key
}

func newDrafts() *drafts {
	return &drafts{texts: map[journal.Key]string{}, watchers: map[chan<- struct{}]journal.Key{}}
}

func (d *drafts) get(key journal.Key) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.texts[key]
}

func (d *drafts) set(key journal.Key, text string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.texts[key] = text; text == "" {
		delete(d.texts, key)
	}
	for changed, watched := range d.watchers {
		if watched == key {
			select {
			case changed <- struct{}{}:
			default:
			}
		}
	}
}

func (d *drafts) notify(key journal.Key, changed chan<- struct{}) (stop func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.watchers[changed] = key
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.watchers, changed)
	}
}

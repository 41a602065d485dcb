package localmodel

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/deputy/deputy/internal/progress"
)

const (
	// stallLimit is how long the hub may send nothing.
	stallLimit = time.Minute
	// bytesPerMinute is what a line of 100 Mbit/s carries.
	bytesPerMinute = 750e6
)

var errNotCarried = errors.New("the hub does not serve it")

// fetch saves each file of a source, under one progress bar. It says nothing of a source that the hub lacks.
func (c Config) fetch(ctx context.Context, from source, pathOf func(file string) string) error {
	bar := progress.New(c.Progress, from.bytes)
	defer bar.Close()
	announce := sync.OnceFunc(func() {
		c.sayf("Downloading %s, once: %.1f GB, or about %.0f min at 100 Mbit/s", from.repo, float64(from.bytes)/1e9, math.Ceil(float64(from.bytes)/bytesPerMinute))
	})
	for _, file := range from.files {
		if err := c.download(ctx, from, file, pathOf(file), func(n int) { announce(); bar.Add(int64(n)) }); err != nil {
			return err
		}
	}
	return nil
}

func (c Config) download(ctx context.Context, from source, name, path string, arrived func(bytes int)) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(stallLimit, func() { cancel(fmt.Errorf("nothing arrived for %v", stallLimit)) })
	defer stall.Stop()

	address, err := url.JoinPath(c.Hub, from.repo, "resolve", from.revision, name)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	switch resp.StatusCode {
	case http.StatusOK:
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound:
		return fmt.Errorf("%w: %s answered %s", errNotCarried, req.URL.Redacted(), resp.Status)
	default:
		return fmt.Errorf("%s answered %s", req.URL.Redacted(), resp.Status)
	}

	file, err := os.Create(path)
	if err != nil {
		return err
	}
	hash := sha256.New()
	_, err = io.Copy(io.MultiWriter(file, hash, meter{stall, arrived}), resp.Body)
	if err := cmp.Or(err, file.Close()); err != nil {
		return fmt.Errorf("download %s: %w", name, err)
	}
	if got, want := hex.EncodeToString(hash.Sum(nil)), hubChecksum(resp); want != "" && got != want {
		return fmt.Errorf("%s arrived damaged: its SHA-256 is %s, and the hub says %s", name, got, want)
	}
	return nil
}

// hubChecksum returns the SHA-256 that the hub gives for a large file, or "". It is in the hub's own
// answer: the storage server that the hub redirects to has an ETag of the same length that is something else.
func hubChecksum(resp *http.Response) string {
	for resp.Request.Response != nil && resp.Header.Get("X-Linked-Etag") == "" {
		resp = resp.Request.Response
	}
	tag := strings.Trim(cmp.Or(resp.Header.Get("X-Linked-Etag"), resp.Header.Get("Etag")), `"`)
	if len(tag) != hex.EncodedLen(sha256.Size) {
		return ""
	}
	return tag
}

// A meter puts off the stall timer while bytes arrive, and reports them.
type meter struct {
	stall   *time.Timer
	arrived func(bytes int)
}

func (m meter) Write(p []byte) (int, error) {
	m.stall.Reset(stallLimit)
	m.arrived(len(p))
	return len(p), nil
}

package localmodel

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"
)

// stallLimit is how long the hub may send nothing.
const stallLimit = time.Minute

// download saves one file of a hub repository at path.
func (c Config) download(ctx context.Context, repo, revision, name, path string) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(stallLimit, func() { cancel(fmt.Errorf("nothing arrived for %v", stallLimit)) })
	defer stall.Stop()

	address, err := url.JoinPath(c.Hub, repo, "resolve", revision, name)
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
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", req.URL.Redacted(), resp.Status)
	}

	file, err := os.Create(path)
	if err != nil {
		return err
	}
	c.sayf("Downloading %s from %s", name, repo)
	hash := sha256.New()
	_, err = io.Copy(io.MultiWriter(file, hash, &meter{cfg: c, stall: stall, total: resp.ContentLength}), resp.Body)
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

// A meter puts off the stall timer while bytes arrive, and reports each twentieth of a large file.
type meter struct {
	cfg         Config
	stall       *time.Timer
	done, total int64
}

func (m *meter) Write(p []byte) (int, error) {
	const megabyte, reports = 1_000_000, 20
	m.stall.Reset(stallLimit)
	before := m.done
	m.done += int64(len(p))
	if m.total >= reports*megabyte && m.done*reports/m.total > before*reports/m.total {
		m.cfg.sayf("  %3d%% of %d MB", m.done*100/m.total, m.total/megabyte)
	}
	return len(p), nil
}

// Package localmodel runs a small open chat model on this machine. It gets an engine from PATH or
// conda-forge and the model from Hugging Face, and keeps both in the user's cache folder.
package localmodel

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// Config says what to fetch and where to keep it. The zero value is ready to use.
type Config struct {
	// Progress receives lines for a person to read. The default discards them.
	Progress io.Writer
	// Model names one of those on offer. When empty it is Default, or Small if Default cannot be had.
	Model string
	// CacheDir holds programs and models. The default is "deputy" in the user's cache folder.
	CacheDir string
	// Hub is where models come from. The default is $HF_ENDPOINT, or else https://huggingface.co.
	Hub string
}

func (c Config) withDefaults() (Config, error) {
	c.Progress = cmp.Or(c.Progress, io.Discard)
	c.Hub = cmp.Or(c.Hub, os.Getenv("HF_ENDPOINT"), "https://huggingface.co")
	if c.CacheDir == "" {
		dir, err := os.UserCacheDir()
		if err != nil {
			return c, fmt.Errorf("find a cache folder: %w", err)
		}
		c.CacheDir = filepath.Join(dir, "deputy")
	}
	return c, nil
}

func (c Config) sayf(format string, args ...any) {
	fmt.Fprintf(c.Progress, format+"\n", args...)
}

// ensure makes the cache entry at path, unless it is there. The entry appears whole or not at all:
// build writes it under another name, in a scratch folder, while other processes wait.
func (c Config) ensure(ctx context.Context, path string, build func(draft string) error) error {
	if exists(path) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	lock := flock.New(path + ".lock")
	defer lock.Close()
	if locked, err := lock.TryLock(); err != nil {
		return err
	} else if !locked {
		c.sayf("Waiting for another process to finish %s", path)
		if _, err := lock.TryLockContext(ctx, 200*time.Millisecond); err != nil {
			return err
		}
	}
	if exists(path) {
		return nil
	}

	scratch := path + ".partial"
	if err := os.MkdirAll(scratch, 0o755); err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	draft := filepath.Join(scratch, "draft")
	if err := build(draft); err != nil {
		return err
	}
	file, err := os.OpenFile(draft, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	if err := cmp.Or(file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(draft, path)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

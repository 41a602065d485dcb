package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/gofrs/flock"
)

// claim says which bot the default data folder belongs to. Two that shared it would answer each other's customers.
type claim struct {
	Name string `json:"name,omitzero"`
	// Source is the path of the config file or, if there is none, that of the Go program's main package.
	Source string `json:"source,omitzero"`
}

// bot is zero for the deputy command without a config file, and for "go run main.go", which are no bot in particular.
func (c Config) bot() claim {
	source := c.path
	if absolute, err := filepath.Abs(c.path); c.path != "" && err == nil {
		resolved, _ := filepath.EvalSymlinks(filepath.Dir(absolute)) // the file itself may be a link that each deployment moves
		source = filepath.Join(cmp.Or(resolved, filepath.Dir(absolute)), filepath.Base(absolute))
	} else if build, known := debug.ReadBuildInfo(); known && build.Path != "command-line-arguments" && !strings.HasSuffix(build.Path, "/cmd/deputy") {
		source = build.Path
	}
	return claim{c.Name, source}
}

// claimStore claims the default folder, if that is where the store is, unless another bot has. A zero claim lasts until ctx ends.
func (c Config) claimStore(ctx context.Context) error {
	if c.Data != "" || c.NATS.URL != "" {
		return nil
	}
	dir, err := stateDir()
	if err != nil {
		return err
	}
	return c.bot().take(ctx, dir, filepath.Join(dir, url.PathEscape(cmp.Or(c.NATS.Namespace, "deputy"))+".bot"))
}

func (c claim) take(ctx context.Context, dir, path string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("create the data directory: %w", err)
	}
	lock := flock.New(filepath.Join(dir, "bot.lock"))
	if err := lock.Lock(); err != nil {
		return fmt.Errorf("lock the data directory: %w", err)
	}
	defer lock.Close()
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var owner claim
	_ = json.Unmarshal(text, &owner) // one that was cut short claims nothing

	unconfigured := flock.New(path + ".lock") // shared by the servers that have no claim to write
	switch {
	case owner == c && c == claim{}:
		err := unconfigured.RLock()
		context.AfterFunc(ctx, func() { unconfigured.Close() })
		return err
	case owner == c:
		return nil
	case owner == claim{}, owner.Name != "" && owner.Name == c.Name, owner.Name == "" && owner.Source == c.Source:
		defer unconfigured.Close()
		if free, err := unconfigured.TryLock(); !free {
			return cmp.Or(err, fmt.Errorf("the data in %s is in use by a server that has no config. Stop that, or give this bot a folder of its own, with data: or --data", dir))
		}
		text, _ = json.Marshal(c) // fails only on invalid UTF-8, and then claims nothing
		return os.WriteFile(path, text, 0o600)
	}
	return fmt.Errorf("the data in %s belongs to another bot, %s. For a new bot, give it a folder of its own, with data: in its config or --data. "+
		"For that same bot, pass its --config; if the file has moved or its name has changed, delete %s", dir, cmp.Or(owner.Name, owner.Source), path)
}

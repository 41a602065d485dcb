package service

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"

	"github.com/deputy/deputy/bus"
	"github.com/deputy/deputy/bus/embedded"
	"github.com/deputy/deputy/service/internal/erasure"
)

// NATSConfig says where the store is. With no URL it is embedded.
type NATSConfig struct {
	URL string `yaml:"url"`
	// Namespace prefixes streams and subjects. It defaults to "deputy".
	Namespace       string `yaml:"namespace"`
	CredentialsFile string `yaml:"credentials_file"`
	CAFile          string `yaml:"ca_file"`
	CertFile        string `yaml:"cert_file"`
	KeyFile         string `yaml:"key_file"`
	// Replicas defaults to 3 on a cluster.
	Replicas int `yaml:"replicas"`

	// MaxBytes limits the embedded store. It defaults to three quarters of the free disk space.
	MaxBytes int64 `yaml:"max_bytes"`
	// Listen opens the embedded bus to NATS clients that give Token.
	Listen string `yaml:"-"`
	Token  string `yaml:"-"`
}

func openBus(ctx context.Context, config Config) (*bus.Bus, error) {
	n := config.NATS
	settings := bus.Config{
		URL: n.URL, Namespace: n.Namespace, Replicas: n.Replicas,
		CredentialsFile: n.CredentialsFile, CAFile: n.CAFile, CertFile: n.CertFile, KeyFile: n.KeyFile,
		TraceBytes: config.Traces.MaxBytes, TraceAge: config.Traces.MaxAge, KeepTraceCaps: true,
	}
	if n.URL != "" && n.Listen != "" {
		return nil, errors.New("only the embedded bus can listen: drop either --nats-listen or the NATS URL")
	} else if n.URL != "" {
		return bus.Connect(ctx, settings)
	}
	store := embedded.Config{Dir: config.Data, MaxBytes: n.MaxBytes, Password: n.Token, Bus: settings}
	var err error
	if store.Dir == "" {
		if store.Dir, err = stateDir(); err != nil {
			return nil, fmt.Errorf("find the state folder: %w: pass --data DIR", err)
		}
	}
	if config.Name != "" || config.path != "" { // with neither, it is refused only if it takes another bot's work
		if err := config.claimStore(ctx); err != nil {
			return nil, err
		}
	}
	if n.Listen != "" {
		if store.Listener, err = net.Listen("tcp", n.Listen); err != nil {
			return nil, fmt.Errorf("open the embedded bus: %w", err)
		}
	}
	return embedded.Open(ctx, store)
}

func stateDir() (string, error) {
	if runtime.GOOS == "darwin" || runtime.GOOS == "windows" {
		dir, err := os.UserConfigDir()
		return filepath.Join(dir, "deputy"), err
	}
	if dir := os.Getenv("XDG_STATE_HOME"); dir != "" {
		return filepath.Join(dir, "deputy"), nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "state", "deputy"), err
}

// StoreOnly returns the part of the configuration that says where data is, and whose.
func (c Config) StoreOnly() Config {
	return Config{Name: c.Name, path: c.path, Data: c.Data, NATS: c.NATS, Traces: c.Traces, Go: Extensions{Logger: c.Go.Logger}}
}

// openUpkeep needs the rest of the service to be open.
func (s *Service) openUpkeep(config Config) error {
	s.addHealthCheck("store", func(context.Context) bool { return !s.bus.Full() })
	s.mayServe = config.claimStore
	s.eraser = &erasure.Eraser{
		Bus: s.bus, Recorder: s.recorder, Plans: s.plans, Executor: s.executor, Conversations: s.conversations,
		Approvals: s.approvals, Evict: s.admission.Evict, Memory: s.notes != nil,
	}
	return s.eraser.Watch()
}

// beginWork does what only a process that serves may do. A command that is run without the server's config must not change the caps.
func (s *Service) beginWork(ctx context.Context) error {
	if err := s.mayServe(s.stopped); err != nil {
		return err
	}
	if err := s.bus.CapTraces(ctx); err != nil && ctx.Err() == nil {
		s.logger.WarnContext(ctx, "the traces keep their earlier caps", "error", err)
	}
	return nil
}

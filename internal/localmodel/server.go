package localmodel

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const contextWindow = 8192

// tuning suits a small model on a few CPU cores. docs/local-model.md gives the reasons.
var tuning = []string{
	"--ctx-size", strconv.Itoa(contextWindow),
	"--parallel", "1",
	"--cache-ram", "1024",
	"--jinja",
	"--reasoning", "off",
	"--temp", "0.2",
	"--n-predict", "2048",
	"--no-slots",
	"--no-webui",
}

// A Server is a running llama-server.
type Server struct {
	// Model is the name to open, such as "llamacpp/qwen3-1.7b".
	Model string
	// BaseURL is the OpenAI-compatible API, on a loopback port. It ends in /v1.
	BaseURL string
	// ContextWindow is how many tokens a prompt and its reply may take together.
	ContextWindow int

	lifeline io.Closer
	exited   chan struct{}
	state    *os.ProcessState // set before exited is closed
}

// Start fetches what is missing, starts llama-server and returns once the model is loaded.
// ctx bounds only that: the server runs until Close, or until this process ends in any way.
func Start(ctx context.Context, cfg Config) (*Server, error) {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, err
	}
	program, err := Program(ctx, cfg, "llama-server", "llama.cpp")
	if err != nil {
		return nil, err
	}
	file, err := ModelFile(ctx, cfg)
	if err != nil {
		return nil, err
	}
	port, err := freePort()
	if err != nil {
		return nil, err
	}
	name := strings.TrimSuffix(filepath.Base(file), ".gguf")
	cfg.sayf("Starting %s", name)

	// The log has no name, so nothing is left behind however this process ends.
	log, err := os.CreateTemp("", "llama-server")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	_ = os.Remove(log.Name())

	server := &Server{Model: "llamacpp/" + name, BaseURL: "http://127.0.0.1:" + port + "/v1", ContextWindow: contextWindow}
	args := []string{program, "--model", file, "--alias", name, "--host", "127.0.0.1", "--port", port}
	if err := server.launch(append(args, tuning...), log); err != nil {
		return nil, fmt.Errorf("start %s: %w", program, err)
	}
	if err := server.awaitReady(ctx); err != nil {
		server.Close()
		output, _ := io.ReadAll(io.NewSectionReader(log, 0, 1<<20))
		return nil, fmt.Errorf("start %s: %w\n%s", program, err, output)
	}
	return server, nil
}

// Close stops the server and waits until it is gone. It may be called more than once.
func (s *Server) Close() error {
	_ = s.lifeline.Close() // It is already closed if the server has exited.
	<-s.exited
	return nil
}

// tether runs its arguments until standard input closes. The kernel closes that pipe even when the
// parent is killed, on macOS too, which has no parent-death signal.
const tether = `exec 3<&0; (read -r _ <&3; kill -KILL 0) & exec "$@"`

func (s *Server) launch(command []string, log *os.File) error {
	cmd := exec.Command("/bin/sh", append([]string{"-c", tether, "sh"}, command...)...)
	cmd.Stdout, cmd.Stderr = log, log
	// Settings meant for the user's own llama-server, such as an API key, would break this one.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "LLAMA_") })
	if err := ownProcessGroup(cmd); err != nil {
		return err
	}
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	s.lifeline, s.exited = lifeline, make(chan struct{})
	go func() {
		_ = cmd.Wait()
		s.state = cmd.ProcessState
		close(s.exited)
	}()
	return nil
}

func (s *Server) awaitReady(ctx context.Context) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.BaseURL+"/health", nil)
	if err != nil {
		return err
	}
	req.Close = true
	for {
		if resp, err := http.DefaultClient.Do(req); err == nil {
			resp.Body.Close()
			if resp.StatusCode == http.StatusOK {
				return nil
			}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.exited:
			return fmt.Errorf("it stopped before it was ready (%s)", s.state)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func freePort() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	defer listener.Close()
	_, port, err := net.SplitHostPort(listener.Addr().String())
	return port, err
}

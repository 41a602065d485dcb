package localmodel

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// These suit a small model on a few CPU cores. docs/local-model.md gives the reasons.
const (
	contextWindow = 8192
	temperature   = 0.2
	maxReply      = 2048
)

// An engine is a program that serves a GGUF file.
type engine struct {
	provider, healthPath string
	// keyless is set if it serves whoever finds it.
	keyless bool
	// command returns the arguments and the environment that start it.
	command func(job) (args, env []string)
	// load, if set, hands the model to the running engine.
	load func(context.Context, job) error
}

// job is what an engine is to serve, and where.
type job struct{ name, file, host, port, key, cacheDir string }

func (j job) url() string { return "http://" + j.host + ":" + j.port }

// findEngine prefers what the user has. It never installs conda-forge's llama.cpp, which is built without vector instructions.
func findEngine(ctx context.Context, cfg Config) (program string, _ engine, err error) {
	if program, err = exec.LookPath("llama-server"); err == nil {
		return program, llamaServer, nil
	}
	program, err = Program(ctx, cfg, "ollama", "ollama=*=cpu*")
	return program, ollama, err
}

// A Server is a running engine.
type Server struct {
	// Model is the name to open, such as "ollama/smollm3-3b".
	Model string
	// BaseURL is the OpenAI-compatible API, on a loopback port. It ends in /v1.
	BaseURL string
	// Key is made for this run. Ollama has no keys, so its address is hard to guess instead.
	Key string
	// ContextWindow is how many tokens a prompt and its reply may take together.
	ContextWindow int

	lifeline io.Closer
	exited   chan struct{}
	state    *os.ProcessState // set before exited is closed
}

// Start fetches what is missing, starts an engine and returns once the model is loaded.
// ctx bounds only that: the server runs until Close, or until this process ends in any way.
func Start(ctx context.Context, cfg Config) (*Server, error) {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, err
	}
	program, engine, err := findEngine(ctx, cfg)
	if err != nil {
		return nil, err
	}
	file, err := ModelFile(ctx, cfg)
	if err != nil {
		return nil, err
	}
	host, port, err := freeAddress(engine.keyless)
	if err != nil {
		return nil, err
	}
	j := job{name: strings.TrimSuffix(filepath.Base(file), ".gguf"), file: file, host: host, port: port, key: rand.Text(), cacheDir: cfg.CacheDir}
	cfg.sayf("Starting %s on %s", j.name, filepath.Base(program))

	// The log has no name, so nothing is left behind however this process ends.
	log, err := os.CreateTemp("", "deputy-engine")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	_ = os.Remove(log.Name())

	server := &Server{Model: engine.provider + "/" + j.name, BaseURL: j.url() + "/v1", Key: j.key, ContextWindow: contextWindow}
	args, env := engine.command(j)
	if err := server.launch(append([]string{program}, args...), env, log); err != nil {
		return nil, fmt.Errorf("start %s: %w", program, err)
	}
	if err = server.awaitReady(ctx, j.url()+engine.healthPath); err == nil && engine.load != nil {
		err = engine.load(ctx, j)
	}
	if err != nil {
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

func (s *Server) launch(command, env []string, log *os.File) error {
	cmd := exec.Command("/bin/sh", append([]string{"-c", tether, "sh"}, command...)...)
	cmd.Stdout, cmd.Stderr = log, log
	// Settings meant for the user's own server, such as an API key, would break this one.
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "LLAMA_") || strings.HasPrefix(entry, "OLLAMA_")
	}), env...)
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

func (s *Server) awaitReady(ctx context.Context, health string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, health, nil)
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

// freeAddress finds a loopback port. If it is to be secret, the host is drawn from all of 127.0.0.0/8, which is too
// much for a web page to search. Linux serves that whole range, and macOS only 127.0.0.1.
func freeAddress(secret bool) (host, port string, err error) {
	ip := [4]byte{127, 0, 0, 1}
	if secret {
		rand.Read(ip[1:])
		ip[3] = 1 + ip[3]%254 // neither a network's address nor its broadcast
	}
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: ip[:]})
	if err != nil && secret {
		return freeAddress(false)
	} else if err != nil {
		return "", "", err
	}
	defer listener.Close()
	return net.SplitHostPort(listener.Addr().String())
}

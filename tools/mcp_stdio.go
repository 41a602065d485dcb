package tools

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	// exitGrace is how long a server has to exit after the end of its input, and again after SIGTERM.
	exitGrace   = 3 * time.Second
	stderrBytes = 1000
)

func (s MCPServer) commandDialer() (dialer, error) {
	if _, err := exec.LookPath(s.Command[0]); err != nil {
		return nil, err
	}
	env := []string{"PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME")}
	for _, variable := range s.Env {
		value, set := os.LookupEnv(variable)
		if !set {
			return nil, fmt.Errorf("the environment variable %s is not set", variable)
		}
		env = append(env, variable+"="+value)
	}
	return func(session *session) (mcp.Transport, error) {
		command := exec.Command(s.Command[0], s.Command[1:]...)
		command.Env = env
		p, stdout, err := start(session.ctx, command)
		if err != nil {
			return nil, err
		}
		session.process = p
		return &mcp.IOTransport{Reader: mapLines(io.NopCloser(stdout), stdioMessage), Writer: p}, nil
	}, nil
}

// stdioMessage drops the banners and log lines that servers print among their messages.
func stdioMessage(line []byte) []byte {
	line = line[max(bytes.IndexByte(line, '{'), 0):]
	if _, err := jsonrpc.DecodeMessage(line); err != nil {
		return nil
	}
	return append(preserve(bytes.TrimSpace(line)), '\n')
}

// process is a running server. Writes go to its input.
type process struct {
	io.Writer
	command *exec.Cmd
	stderr  tail
	stop    func()
}

// start stops the process, with no grace, when ctx ends.
func start(ctx context.Context, command *exec.Cmd) (*process, io.Reader, error) {
	stdin, err := command.StdinPipe()
	if err != nil {
		return nil, nil, err
	}
	stdout, err := command.StdoutPipe()
	if err != nil {
		return nil, nil, err
	}
	p := &process{Writer: stdin, command: command}
	// Wait also waits for the children that share stderr, such as the server that npx starts.
	command.Stderr, command.WaitDelay = &p.stderr, 3*exitGrace
	signal := ownGroup(command)
	if err := command.Start(); err != nil {
		return nil, nil, err
	}
	p.stop = sync.OnceFunc(func() {
		_ = stdin.Close() // the signals follow in any case
		exited := make(chan struct{})
		go func() {
			defer close(exited)
			_ = command.Wait() // report has the status
		}()
		select {
		case <-exited:
			return
		case <-ctx.Done():
		case <-time.After(exitGrace):
		}
		signal(syscall.SIGTERM)
		defer time.AfterFunc(exitGrace, func() { signal(syscall.SIGKILL) }).Stop()
		<-exited
	})
	context.AfterFunc(ctx, p.stop)
	return p, stdout, nil
}

func (p *process) Close() error {
	p.stop()
	return nil
}

// report says how a stopped process ended.
func (p *process) report() string {
	if last := bytes.TrimSpace(p.stderr); len(last) > 0 {
		return fmt.Sprintf("%v, after printing %q", p.command.ProcessState, last)
	}
	return p.command.ProcessState.String()
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(text []byte) (int, error) {
	*t = append(*t, text...)
	*t = (*t)[max(len(*t)-stderrBytes, 0):]
	return len(text), nil
}

//go:build e2e

package e2e

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/models/modeltest"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

// binaries is where the programs under test are built.
var binaries string

func TestMain(m *testing.M) {
	// No test may use a key, an endpoint or a store that it did not set up.
	foreign := regexp.MustCompile(`^(DEPUTY_|OPENAI_|OTEL_)|_API_KEY$`)
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); foreign.MatchString(name) {
			os.Unsetenv(name)
		}
	}
	var err error
	if binaries, err = os.MkdirTemp("", "deputy-e2e"); err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(binaries)
	m.Run()
}

// build returns the path of a program of this module, such as "cmd/deputy".
func build(t testing.TB, pkg string) string {
	t.Helper()
	path := filepath.Join(binaries, filepath.Base(pkg))
	if _, err := os.Stat(path); err != nil {
		output(t, exec.Command("go", "build", "-o", path, "../"+pkg))
	}
	return path
}

func deputy(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	return exec.CommandContext(t.Context(), build(t, "cmd/deputy"), args...)
}

// output runs a command that must succeed, and returns its standard output.
func output(t testing.TB, command *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s%s", command.Args, err, stdout, stderr.String())
	}
	return string(stdout)
}

// process is a running server.
type process struct {
	t       testing.TB
	url     string
	command *exec.Cmd
	logged  chan struct{}
}

var announcement = regexp.MustCompile(` on (http://\S+)`)

// launch starts a server and waits until it has printed its address. It is killed with the test.
func launch(t testing.TB, command *exec.Cmd) *process {
	t.Helper()
	stderr, err := command.StderrPipe()
	want.NoError(t, err)
	want.NoError(t, command.Start())
	p := &process{t: t, command: command, logged: make(chan struct{})}
	urls := make(chan string, 1)
	go func() {
		defer close(p.logged)
		defer close(urls)
		for lines, announced := bufio.NewScanner(stderr), false; lines.Scan(); {
			t.Logf("%s: %.300s", filepath.Base(command.Path), lines.Text())
			if match := announcement.FindStringSubmatch(lines.Text()); match != nil && !announced {
				urls <- match[1]
				announced = true
			}
		}
	}()
	t.Cleanup(p.kill)
	if p.url = <-urls; p.url == "" {
		t.Fatalf("%v ended without serving", command.Args)
	}
	return p
}

// serve starts "deputy serve". Later flags win, so args can name another address or data directory.
func serve(t testing.TB, args ...string) *process {
	t.Helper()
	return launch(t, deputy(t, append([]string{"serve", "--listen", "127.0.0.1:0", "--data", t.TempDir()}, args...)...))
}

// kill is kill -9.
func (p *process) kill() { p.stop(os.Kill) }

func (p *process) stop(signal os.Signal) {
	_ = p.command.Process.Signal(signal) // it may have ended already
	<-p.logged
	_ = p.command.Wait()
}

// modelFlags point a command at a scripted model.
func modelFlags(t testing.TB, model *script.Model) []string {
	return []string{"--model", "vllm/test", "--base-url", modeltest.New(t, model).URL}
}

// try sends a request such as "GET /api/plans", with headers as names and values. Any status from 400 up is an error.
func (p *process) try(route, body string, headers ...string) (string, error) {
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(p.t.Context(), method, p.url+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusBadRequest {
		err = fmt.Errorf("%s: %s: %s", route, response.Status, text)
	}
	return string(text), err
}

func (p *process) do(route, body string, headers ...string) string {
	p.t.Helper()
	text, err := p.try(route, body, headers...)
	want.NoError(p.t, err)
	return text
}

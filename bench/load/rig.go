package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
)

// rig is a running "deputy serve" with its model.
type rig struct {
	ctx         context.Context
	dir, url    string
	environment []string
	client      *http.Client
	config      string
	pid         int
	// stop ends the server, and returns its peak resident memory in bytes.
	stop func() int64
}

// setup says how a rig differs from the defaults.
type setup struct {
	crowd     int  // see mock
	window    int  // the model's context window
	tool      bool // whether there is a tool, "work"
	retention time.Duration
}

// withRig runs work on a fresh store.
func withRig(ctx context.Context, s setup, work func(*rig) error) error {
	dir, err := os.MkdirTemp("", "deputy-load")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	// The sink takes both the exported spans and the tool's calls.
	sink := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	defer sink.Close()

	model := exec.CommandContext(ctx, os.Args[0], "mock", strconv.Itoa(s.crowd))
	if _, err := model.StdinPipe(); err != nil {
		return err
	}
	modelURL, stopModel, err := start(model, model.StdoutPipe)
	if err != nil {
		return err
	}
	defer stopModel()

	config := fmt.Sprintf("model: {name: vllm/mock, base_url: %q, context_window: %d}\ndata: data\nlimits: {requests_per_minute: 1000000}\n", modelURL, s.window)
	if s.tool {
		config += fmt.Sprintf("tools: [{name: work, url: %q}]\n", sink.URL)
	}
	r := &rig{
		ctx: ctx, dir: dir, config: config, client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}},
		environment: []string{"DEPUTY_CONFIG=" + filepath.Join(dir, configFile), "OTEL_EXPORTER_OTLP_ENDPOINT=" + sink.URL},
	}
	if err := r.serve(s.retention); err != nil {
		return err
	}
	defer func() { r.stop() }()
	return work(r)
}

const configFile = "deputy.yaml"

// serve starts the server, which must not be running.
func (r *rig) serve(retention time.Duration) (err error) {
	config := r.config
	if retention > 0 {
		config += fmt.Sprintf("retention: %v\n", retention)
	}
	if err := os.WriteFile(filepath.Join(r.dir, configFile), []byte(config), 0o600); err != nil {
		return err
	}
	server := r.command("serve", "--listen", "127.0.0.1:0")
	var stop func()
	if r.url, stop, err = start(server, server.StderrPipe); err != nil {
		return err
	}
	r.pid = server.Process.Pid
	r.stop = func() int64 {
		stop()
		peak := server.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
		if runtime.GOOS != "darwin" {
			peak <<= 10
		}
		return peak
	}
	return nil
}

// start runs a server whose first line ends with its URL.
func start(command *exec.Cmd, pipe func() (io.ReadCloser, error)) (url string, stop func(), err error) {
	output, err := pipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		return "", nil, err
	}
	stop = func() { _, _ = command.Process.Kill(), command.Wait() }
	lines := bufio.NewReader(output)
	first, _ := lines.ReadString('\n')
	_, address, found := strings.Cut(strings.TrimSpace(first), "http://")
	if !found {
		stop()
		return "", nil, fmt.Errorf("%s did not start: %s", command.Path, first)
	}
	go io.Copy(os.Stderr, lines) //nolint:errcheck // it ends with the process
	return "http://" + address, stop, nil
}

// command gets nothing of the caller's environment.
func (r *rig) command(args ...string) *exec.Cmd {
	command := exec.CommandContext(r.ctx, *binary, args...)
	command.Env = r.environment
	return command
}

// run runs a command, which must succeed and print the expected text.
func (r *rig) run(expected string, args ...string) (*os.ProcessState, error) {
	command := r.command(args...)
	output, err := command.CombinedOutput()
	if err != nil || !strings.Contains(string(output), expected) {
		return nil, fmt.Errorf("deputy %s: %s, and should print %.40q: %.300s", args[0], command.ProcessState, expected, output)
	}
	return command.ProcessState, nil
}

// send makes a request such as "GET /api/plans", whose reply must succeed and hold the expected text.
func (r *rig) send(route, body, expected string, headers ...string) (string, error) {
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(r.ctx, method, r.url+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := r.client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	var reply strings.Builder
	if _, err = io.Copy(&reply, response.Body); err == nil && (response.StatusCode >= http.StatusBadRequest || !strings.Contains(reply.String(), expected)) {
		err = fmt.Errorf("%s: %s, without %.40q: %.300s", route, response.Status, expected, reply.String())
	}
	return reply.String(), err
}

// create is a request that returns the id of what it made.
func (r *rig) create(route, body string) (string, error) {
	var made struct {
		ID string `json:"id"`
	}
	reply, err := r.send(route, body, `"id"`)
	if err == nil {
		err = json.Unmarshal([]byte(reply), &made)
	}
	return made.ID, err
}

// planTurn streams a turn, and checks that it showed the plan and saved it.
func (r *rig) planTurn(messages string, headers ...string) error {
	reply, err := r.send("POST /v1/chat/completions", `{"stream":true,"messages":`+messages+`}`, "data: [DONE]", headers...)
	if err != nil {
		return err
	}
	var shown strings.Builder
	for _, chunk := range strings.Split(reply, `"content":"`)[1:] {
		text, _, _ := strings.Cut(chunk, `"`)
		shown.WriteString(text)
	}
	if text := shown.String(); !strings.HasPrefix(text, thePlan) || strings.Contains(text, "not saved") {
		return fmt.Errorf("the answer is not the plan: it ends %q", text[max(0, len(text)-120):])
	}
	return nil
}

// metrics returns the server's metrics, each summed over its labels.
func (r *rig) metrics() (map[string]float64, error) {
	text, err := r.send("GET /metrics", "", "deputy_store_up 1")
	sums := map[string]float64{}
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		name, _, _ := strings.Cut(fields[0], "{")
		value, _ := strconv.ParseFloat(fields[len(fields)-1], 64) // a comment counts as nothing
		sums[name] += value
	}
	return sums, err
}

const (
	cpuSeconds    = "process_cpu_seconds_total"
	residentBytes = "process_resident_memory_bytes"
	droppedEvents = "deputy_events_dropped_total"
	mebibyte      = 1 << 20
)

package localmodel_test

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/deputy/deputy/internal/localmodel"
	"github.com/deputy/deputy/internal/want"
)

// TestMain lets the test binary play llama-server, or a program that starts it.
func TestMain(m *testing.M) {
	switch os.Args[len(os.Args)-1] {
	case "play-server":
		flags := flag.NewFlagSet("llama-server", flag.ExitOnError)
		address := flags.String("address", "", "")
		_ = flags.Parse(os.Args[1:])
		panic(http.ListenAndServe(*address, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if key := os.Getenv("LLAMA_API_KEY"); r.URL.Path == "/v1/chat/completions" && key != "" && r.Header.Get("Authorization") != "Bearer "+key {
				w.WriteHeader(http.StatusUnauthorized)
			} else if r.URL.Path == "/v1/hold" {
				w.(http.Flusher).Flush()
				<-r.Context().Done()
			}
		})))
	case "play-parent":
		server, err := localmodel.Start(context.Background(), localmodel.Config{Hub: os.Args[1], CacheDir: os.Args[2]})
		if err != nil {
			panic(err)
		}
		fmt.Println(server.BaseURL)
		_, _ = io.Copy(io.Discard, os.Stdin)
		server.Close()
	default:
		m.Run()
	}
}

func stubLlamaServer(t *testing.T) (self string) {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	onlyOnPath(t, "llama-server", `while [ "$1" != --host ]; do shift; done; exec '`+self+`' -address "$2:$4" play-server`)
	return self
}

// wantStoppedBy checks that stop breaks a request that the server would otherwise hold for ever.
func wantStoppedBy(t *testing.T, baseURL string, stop func() error) {
	t.Helper()
	resp, err := (&http.Client{Timeout: 30 * time.Second}).Get(baseURL + "/hold")
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if err := stop(); err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadAll(resp.Body); err == nil || os.IsTimeout(err) {
		t.Errorf("the server is still running: %v", err)
	}
}

func TestTheServerRunsUntilClosed(t *testing.T) {
	stubLlamaServer(t)
	ctx, cancel := context.WithCancel(t.Context())
	server, err := localmodel.Start(ctx, withHub(t, serveWeights))
	cancel()
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	if server.Model != "llamacpp/smollm3-3b" || !strings.HasPrefix(server.BaseURL, "http://127.0.0.1:") {
		t.Errorf("got %+v", server)
	}
	wantStoppedBy(t, server.BaseURL, server.Close)
}

func start(t *testing.T, cfg localmodel.Config) *localmodel.Server {
	t.Helper()
	server, err := localmodel.Start(t.Context(), cfg)
	want.NoError(t, err)
	t.Cleanup(func() { server.Close() })
	return server
}

func TestOnlyTheKeyOfThisRunOpensLlamaServer(t *testing.T) {
	stubLlamaServer(t)
	t.Setenv("LLAMA_API_KEY", "dummy")
	cfg := withHub(t, serveWeights)
	server, other := start(t, cfg), start(t, cfg)
	for key, status := range map[string]int{"": 401, "dummy": 401, other.Key: 401, server.Key: 200} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, server.BaseURL+"/chat/completions", nil)
		want.NoError(t, err)
		request.Header.Set("Authorization", "Bearer "+key)
		response, err := http.DefaultClient.Do(request)
		want.NoError(t, err)
		response.Body.Close()
		want.Equal(t, "the status for key "+key, response.StatusCode, status)
	}
}

func TestOllamaGetsAnAddressThatIsHardToGuess(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux serves all of 127.0.0.0/8")
	}
	self, err := os.Executable()
	want.NoError(t, err)
	onlyOnPath(t, "ollama", `exec '`+self+`' -address "${OLLAMA_HOST#http://}" play-server`)
	cfg, hosts := withHub(t, serveWeights), map[string]bool{"127.0.0.1": true}
	for range 2 {
		address, err := url.Parse(start(t, cfg).BaseURL)
		want.NoError(t, err)
		want.Equal(t, address.Host+" is new and on loopback", !hosts[address.Hostname()] && net.ParseIP(address.Hostname()).IsLoopback(), true)
		hosts[address.Hostname()] = true
	}
}

func TestTheServerDiesWithAKilledParent(t *testing.T) {
	cfg := withHub(t, serveWeights)
	parent := exec.CommandContext(t.Context(), stubLlamaServer(t), cfg.Hub, cfg.CacheDir, "play-parent")
	_, inErr := parent.StdinPipe()
	stdout, outErr := parent.StdoutPipe()
	if err := errors.Join(inErr, outErr, parent.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = parent.Wait() })
	baseURL, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		t.Fatal(err)
	}
	wantStoppedBy(t, strings.TrimSpace(baseURL), parent.Process.Kill)
}

func TestAServerThatFailsToStartIsQuoted(t *testing.T) {
	onlyOnPath(t, "llama-server", "echo out of memory >&2; exit 1")
	_, err := localmodel.Start(t.Context(), withHub(t, serveWeights))
	wantError(t, err, "(exit status 1)\nout of memory")
}

func TestCancellingAStartEndsIt(t *testing.T) {
	cfg := withHub(t, serveWeights)
	wantModel(t, cfg, localmodel.Default)
	onlyOnPath(t, "llama-server", "exec /bin/sleep 600")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := localmodel.Start(ctx, cfg); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

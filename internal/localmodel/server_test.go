package localmodel_test

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/deputy/deputy/internal/localmodel"
)

// TestMain lets the test binary play llama-server, or a program that starts it.
func TestMain(m *testing.M) {
	switch os.Args[len(os.Args)-1] {
	case "play-server":
		flags := flag.NewFlagSet("llama-server", flag.ExitOnError)
		address := flags.String("address", "", "")
		_ = flags.Parse(os.Args[1:])
		panic(http.ListenAndServe(*address, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/v1/hold" {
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

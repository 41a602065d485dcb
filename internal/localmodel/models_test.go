package localmodel_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/deputy/deputy/internal/localmodel"
)

const weights = "model weights"

func etag(content string) string { return fmt.Sprintf(`"%x"`, sha256.Sum256([]byte(content))) }

func serveWeights(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Etag", etag(weights))
	fmt.Fprint(w, weights)
}

// withHub returns a config with an empty cache, whose hub is the handler.
func withHub(t *testing.T, hub http.HandlerFunc) localmodel.Config {
	t.Helper()
	server := httptest.NewServer(hub)
	t.Cleanup(server.Close)
	return localmodel.Config{Hub: server.URL, CacheDir: t.TempDir()}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one that says %q", err, text)
	}
}

func wantModel(t *testing.T, cfg localmodel.Config, name string) {
	t.Helper()
	path, err := localmodel.ModelFile(t.Context(), cfg)
	if err != nil {
		t.Error(err)
		return
	}
	if got, err := os.ReadFile(path); string(got) != weights || filepath.Base(path) != name+".gguf" {
		t.Errorf("%s holds %.40q (%v), want %s with %.40q", path, got, err, name, weights)
	}
}

func ExampleModelFile() {
	hub := httptest.NewServer(http.HandlerFunc(serveWeights))
	defer hub.Close()
	cache, _ := os.MkdirTemp("", "cache")
	defer os.RemoveAll(cache)

	path, err := localmodel.ModelFile(context.Background(), localmodel.Config{Hub: hub.URL, CacheDir: cache, Progress: os.Stdout})
	fmt.Println(filepath.Base(path), err)
	// Output:
	// Downloading ggml-org/SmolLM3-3B-GGUF, once: 1.9 GB, or about 3 min at 100 Mbit/s
	// smollm3-3b.gguf <nil>
}

func TestAModelIsDownloadedOnceHoweverManyAsk(t *testing.T) {
	var requests atomic.Int32
	cfg := withHub(t, func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		serveWeights(w, r)
	})
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() { wantModel(t, cfg, localmodel.Default) })
	}
	callers.Wait()
	wantModel(t, cfg, localmodel.Default)
	if requests.Load() != 1 {
		t.Errorf("the hub got %d requests, want 1", requests.Load())
	}
}

func TestAMirrorWithoutTheReadyFileServesTheOriginal(t *testing.T) {
	cfg := withHub(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, ".gguf") {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		serveWeights(w, r)
	})
	var progress strings.Builder
	cfg.Progress = &progress
	onlyOnPath(t, "micromamba", installs("python", `/bin/cp "$6/model-00002-of-00002.safetensors" "$7"`))
	wantModel(t, cfg, localmodel.Default)
	if got := progress.String(); strings.Count(got, "Downloading") != 1 || !strings.Contains(got, "6.2 GB") {
		t.Errorf("progress:\n%s", got)
	}
}

// redirectTo answers as huggingface.co does: the checksum is on a redirect to storage.
func redirectTo(stored string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/storage" {
			w.Header().Set("Etag", etag("not a checksum of the file"))
			fmt.Fprint(w, stored)
			return
		}
		w.Header().Set("X-Linked-Etag", etag(weights))
		http.Redirect(w, r, "/storage", http.StatusFound)
	}
}

func TestTheChecksumIsTheHubsNotTheStorageServers(t *testing.T) {
	wantModel(t, withHub(t, redirectTo(weights)), localmodel.Default)
}

func TestABadDownloadIsRefusedAndNotCached(t *testing.T) {
	for name, test := range map[string]struct {
		hub  http.HandlerFunc
		want string
	}{
		"missing":                  {http.NotFound, "404 Not Found"},
		"damaged after a redirect": {redirectTo("other"), "arrived damaged"},
		"damaged": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Etag", etag(weights))
			fmt.Fprint(w, "other")
		}, "arrived damaged"},
		"cut short": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "100")
			fmt.Fprint(w, "other")
		}, "unexpected EOF"},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := withHub(t, test.hub)
			cfg.Model = "qwen3-1.7b" // which is never converted
			_, err := localmodel.ModelFile(t.Context(), cfg)
			wantError(t, err, test.want)

			cfg.Hub = withHub(t, serveWeights).Hub
			wantModel(t, cfg, cfg.Model)
		})
	}
}

func TestTheSmallModelStandsInAndSaysWhy(t *testing.T) {
	cfg := withHub(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "SmolLM3") {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		serveWeights(w, r)
	})
	var progress strings.Builder
	cfg.Progress = &progress
	onlyOnPath(t, "micromamba", installs("python", `/bin/cp "$6/model.safetensors" "$7"`))
	wantModel(t, cfg, localmodel.Small)
	if got := progress.String(); !strings.Contains(got, "Falling back to granite") || !strings.Contains(got, "403 Forbidden") {
		t.Errorf("progress:\n%s", got)
	}

	cfg.Hub = withHub(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }).Hub
	wantModel(t, cfg, localmodel.Small)
}

func TestCancellingADownloadDoesNotFallBack(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cfg := withHub(t, func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	})
	var progress strings.Builder
	cfg.Progress = &progress
	if _, err := localmodel.ModelFile(ctx, cfg); !errors.Is(err, context.Canceled) || progress.Len() > 0 {
		t.Errorf("got %v, and progress %q", err, progress.String())
	}
}

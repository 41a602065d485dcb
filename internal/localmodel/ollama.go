package localmodel

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"
)

// ollama runs with a home and a port of its own, so that the user's Ollama and its models are left alone.
var ollama = engine{provider: "ollama", healthPath: "/api/version", keyless: true, load: importIntoOllama, command: func(j job) (args, env []string) {
	return []string{"serve"}, []string{
		"HOME=" + ollamaHome(j), "OLLAMA_MODELS=" + ollamaHome(j), "OLLAMA_HOST=" + j.url(),
		"OLLAMA_NO_CLOUD=1", "OLLAMA_NOPRUNE=1", "OLLAMA_KEEP_ALIVE=-1", "OLLAMA_FLASH_ATTENTION=0",
		fmt.Sprint("OLLAMA_CONTEXT_LENGTH=", contextWindow), fmt.Sprint("OLLAMA_NUM_PARALLEL=", len(Openings)),
	}
}}

func ollamaHome(j job) string { return filepath.Join(j.cacheDir, "ollama") }

type ollamaRequest struct {
	Model      string             `json:"model"`
	Stream     bool               `json:"stream"`
	System     string             `json:"system,omitzero"`
	Prompt     string             `json:"prompt,omitzero"`
	Files      map[string]string  `json:"files,omitempty"`
	Template   string             `json:"template,omitzero"`
	Parameters map[string]float64 `json:"parameters,omitempty"`
}

// importIntoOllama links the file into Ollama's store, where "ollama create" would keep a second copy.
func importIntoOllama(ctx context.Context, j job) error {
	digest, err := fileDigest(j.file)
	if err != nil {
		return err
	}
	blob := filepath.Join(ollamaHome(j), "blobs", "sha256-"+digest)
	if err := os.MkdirAll(filepath.Dir(blob), 0o755); err != nil {
		return err
	}
	if err := os.Symlink(filepath.Join("..", "..", "models", filepath.Base(j.file)), blob); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	created, err := callOllama(ctx, j, "create", ollamaRequest{
		Model: j.name, Files: map[string]string{j.name + ".gguf": "sha256:" + digest}, Template: catalog[j.name].template,
		// Ollama's default penalty on repetition works against copying the user's words.
		Parameters: map[string]float64{"num_predict": maxReply, "repeat_penalty": 1},
	})
	if err != nil {
		return err
	}
	created.Close()
	return reserveSlots(ctx, j)
}

// Openings are how the system prompts of a turn begin: any agent's, the planner's cue, and its note-taking.
var Openings = []string{"You", "Decide whether", "Take notes"}

// reserveSlots keeps those prompts from pushing each other out of the cache, to be read again in every turn.
// Ollama gives a request the free slot that shares its longest prefix, so each slot is given an opening while the
// others are busy. OLLAMA_MULTIUSER_CACHE is meant for this, but crashes 0.24 on these models.
func reserveSlots(ctx context.Context, j job) error {
	for _, opening := range Openings {
		running, err := callOllama(ctx, j, "generate", ollamaRequest{Model: j.name, Stream: true, System: opening, Prompt: "Write a long story."})
		if err != nil {
			return err
		}
		defer running.Close()
	}
	return nil
}

func fileDigest(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return fmt.Sprintf("%x", hash.Sum(nil)), err
}

// callOllama returns once the reply has begun.
func callOllama(ctx context.Context, j job, action string, request ollamaRequest) (io.Closer, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, j.url()+"/api/"+action, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK {
		defer resp.Body.Close()
		answer, _ := io.ReadAll(io.LimitReader(resp.Body, 4096))
		return nil, fmt.Errorf("%s answered %s: %s", req.URL.Path, resp.Status, answer)
	}
	return resp.Body, nil
}

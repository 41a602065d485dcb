package localmodel

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// The models that are measured. Like all on offer, they are licensed under Apache-2.0.
const (
	Default = "smollm3-3b"
	Small   = "granite-4.0-350m"
)

// source is some files of a hub repository, and their size together.
type source struct {
	repo, revision string
	files          []string
	bytes          int64
}

type model struct {
	// ready is one GGUF file. The original weights serve mirrors that carry none.
	ready, original source
	quantization    string
	// template is the prompt format for Ollama, which does not read the one in the file.
	template string
}

const (
	chatMLTemplate = "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ if eq .Role \"assistant\" }}<think>\n\n</think>\n{{ end }}{{ .Content }}<|im_end|>\n{{ end }}" +
		"<|im_start|>assistant\n<think>\n\n</think>\n"
	graniteTemplate = "{{ range .Messages }}<|start_of_role|>{{ .Role }}<|end_of_role|>{{ .Content }}<|end_of_text|>\n{{ end }}" +
		"<|start_of_role|>assistant<|end_of_role|>"
)

// The originals are pinned, because the converter knows their layout and no other.
var catalog = map[string]model{
	Default: {
		ready: source{"ggml-org/SmolLM3-3B-GGUF", "main", []string{"SmolLM3-Q4_K_M.gguf"}, 1_915e6},
		original: source{"HuggingFaceTB/SmolLM3-3B", "fcdab600285a1a9288ed2b08a38e2499bb9cca79",
			checkpoint("model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"), 6_168e6},
		quantization: "Q4_0", template: chatMLTemplate,
	},
	Small: {
		ready:        source{"ibm-granite/granite-4.0-350m-GGUF", "main", []string{"granite-4.0-350m-Q8_0.gguf"}, 378e6},
		original:     source{"ibm-granite/granite-4.0-350m", "bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2", checkpoint("model.safetensors"), 712e6},
		quantization: "Q8_0", template: graniteTemplate,
	},
	"qwen3-1.7b": {ready: source{"Qwen/Qwen3-1.7B-GGUF", "main", []string{"Qwen3-1.7B-Q8_0.gguf"}, 1_834e6}, template: chatMLTemplate},
}

func checkpoint(weights ...string) []string {
	return append([]string{"config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"}, weights...)
}

// ModelFile returns the path of the model's GGUF file, which it fetches unless it is in the cache.
func ModelFile(ctx context.Context, cfg Config) (string, error) {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return "", err
	}
	if cfg.Model != "" {
		return cfg.modelFile(ctx, cfg.Model)
	}
	path, err := cfg.modelFile(ctx, Default)
	if err == nil || ctx.Err() != nil {
		return path, err
	}
	cfg.sayf("Falling back to %s, a smaller and weaker model: could not %v", Small, err)
	return cfg.modelFile(ctx, Small)
}

func (c Config) modelFile(ctx context.Context, name string) (string, error) {
	m, known := catalog[name]
	if !known {
		return "", fmt.Errorf("there is no local model %q: use %s", name, strings.Join(slices.Sorted(maps.Keys(catalog)), ", "))
	}
	path := filepath.Join(c.CacheDir, "models", name+".gguf")
	err := c.ensure(ctx, path, func(draft string) error {
		err := c.fetch(ctx, m.ready, func(string) string { return draft })
		if errors.Is(err, errNotCarried) && m.original.repo != "" {
			return c.convert(ctx, m, draft)
		}
		return err
	})
	if err != nil {
		return "", fmt.Errorf("get %s: %w", name, err)
	}
	return path, nil
}

//go:embed convert.py
var converter string

func (c Config) convert(ctx context.Context, m model, output string) error {
	folder := filepath.Dir(output)
	// The converter comes first, so that a missing conda tool does not waste the download.
	python, err := c.condaProgram(ctx, "python", "gguf")
	if err != nil {
		return err
	}
	if err := c.fetch(ctx, m.original, func(file string) string { return filepath.Join(folder, file) }); err != nil {
		return err
	}
	c.sayf("Converting it to GGUF, which takes about a minute")
	return run(ctx, python, "-I", "-X", "utf8", "-c", converter, folder, output, m.quantization)
}

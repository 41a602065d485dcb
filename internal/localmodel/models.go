package localmodel

import (
	"context"
	_ "embed"
	"fmt"
	"path/filepath"
)

// The models on offer. Both are trained to call tools, and licensed under Apache-2.0.
const (
	Default = "qwen3-1.7b"
	Small   = "granite-4.0-350m"
)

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
	path := filepath.Join(c.CacheDir, "models", name+".gguf")
	err := c.ensure(ctx, path, func(draft string) error {
		switch name {
		case Default:
			return c.download(ctx, "Qwen/Qwen3-1.7B-GGUF", "main", "Qwen3-1.7B-Q8_0.gguf", draft)
		case Small:
			return c.convertGranite(ctx, draft)
		}
		return fmt.Errorf("the local models are %s and %s", Default, Small)
	})
	if err != nil {
		return "", fmt.Errorf("get %s: %w", name, err)
	}
	return path, nil
}

//go:embed granite.py
var graniteScript string

// graniteRevision is pinned because graniteScript knows this checkpoint's layout and no other.
const graniteRevision = "bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2"

// convertGranite starts from the original weights, which hub mirrors carry even when they have no GGUF files.
func (c Config) convertGranite(ctx context.Context, output string) error {
	folder := filepath.Dir(output)
	for _, file := range []string{"config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja", "model.safetensors"} {
		if err := c.download(ctx, "ibm-granite/granite-4.0-350m", graniteRevision, file, filepath.Join(folder, file)); err != nil {
			return err
		}
	}
	python, err := c.condaProgram(ctx, "python", "gguf")
	if err != nil {
		return err
	}
	c.sayf("Converting %s to GGUF", Small)
	return run(ctx, python, "-I", "-X", "utf8", "-c", graniteScript, folder, output)
}

package localmodel

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Program returns the path of the named program. If it is not on PATH, it is installed once into the
// cache from the conda-forge package spec, such as "llama.cpp" or "ollama=*=cpu*".
func Program(ctx context.Context, cfg Config, name, spec string) (string, error) {
	if path, err := exec.LookPath(name); err == nil {
		return path, nil
	}
	cfg, err := cfg.withDefaults()
	if err != nil {
		return "", err
	}
	return cfg.condaProgram(ctx, name, spec)
}

func (c Config) condaProgram(ctx context.Context, name, spec string) (string, error) {
	pkg, _, _ := strings.Cut(spec, "=")
	prefix := filepath.Join(c.CacheDir, "conda", pkg)
	// A conda environment cannot be moved into place, so a marker says that it is complete.
	marker := prefix + ".installed"
	program := filepath.Join(prefix, "bin", name)
	if !exists(program) {
		_ = os.Remove(marker) // The environment may have been deleted to free space.
	}
	err := c.ensure(ctx, marker, func(draft string) error {
		conda, found := findConda()
		if !found {
			return fmt.Errorf("that takes micromamba, mamba or conda, and none is on PATH; install one and try again:\n\n\t%s", installMicromamba)
		}
		c.sayf("Installing %s from conda-forge into %s", pkg, prefix)
		if err := os.RemoveAll(prefix); err != nil {
			return err
		}
		if err := run(ctx, conda, "create", "--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel", "conda-forge", spec); err != nil {
			return err
		}
		if !exists(program) {
			return fmt.Errorf("the package has no bin/%s", name)
		}
		return os.WriteFile(draft, nil, 0o644)
	})
	if err != nil {
		return "", fmt.Errorf("install %s from conda-forge: %w", pkg, err)
	}
	return program, nil
}

const installMicromamba = `"${SHELL}" <(curl -L micro.mamba.pm/install.sh)`

func findConda() (path string, found bool) {
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, true
		}
	}
	return "", false
}

// run runs a program to its end, and shows its output only if it fails.
func run(ctx context.Context, program string, args ...string) error {
	output, err := exec.CommandContext(ctx, program, args...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", filepath.Base(program), cmp.Or(ctx.Err(), err), output)
	}
	return nil
}

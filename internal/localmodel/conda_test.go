package localmodel_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/deputy/deputy/internal/localmodel"
)

// onlyOnPath makes a shell script the one program on PATH.
func onlyOnPath(t *testing.T, name, script string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte("#!/bin/sh\n"+script), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", filepath.Dir(path))
}

// installs is the script of a conda tool whose every package holds one shell script.
func installs(name, script string) string {
	return `while [ "$1" != --prefix ]; do shift; done
/bin/mkdir -p "$2/bin" && cd "$2/bin"
printf '#!/bin/sh\n%s' '` + script + `' >` + name + ` && /bin/chmod +x ` + name + "\n"
}

func wantProgram(t *testing.T, cfg localmodel.Config, output string) {
	t.Helper()
	path, err := localmodel.Program(t.Context(), cfg, "tool", "tools=*=cpu*")
	if err != nil {
		t.Fatal(err)
	}
	if got, err := exec.Command(path).Output(); string(got) != output+"\n" {
		t.Fatalf("%s printed %q (%v), want %q", path, got, err, output)
	}
}

func TestAProgramOnPathIsUsed(t *testing.T) {
	onlyOnPath(t, "tool", "echo mine")
	wantProgram(t, localmodel.Config{CacheDir: t.TempDir()}, "mine")
}

func TestAnyCondaToolInstallsAProgramOnce(t *testing.T) {
	for _, conda := range []string{"micromamba", "mamba", "conda"} {
		cfg := localmodel.Config{CacheDir: t.TempDir()}
		onlyOnPath(t, conda, installs("tool", "echo first"))
		wantProgram(t, cfg, "first")
		onlyOnPath(t, conda, installs("tool", "echo second"))
		wantProgram(t, cfg, "first")
	}
}

func TestAFailedOrDeletedInstallIsDoneAgain(t *testing.T) {
	cfg := localmodel.Config{CacheDir: t.TempDir()}
	onlyOnPath(t, "conda", installs("tool", "echo half")+"echo disk full; exit 1")
	_, err := localmodel.Program(t.Context(), cfg, "tool", "tools")
	wantError(t, err, "disk full")

	onlyOnPath(t, "conda", installs("tool", "echo whole"))
	wantProgram(t, cfg, "whole")
	if err := os.RemoveAll(filepath.Join(cfg.CacheDir, "conda", "tools")); err != nil {
		t.Fatal(err)
	}
	wantProgram(t, cfg, "whole")
}

func TestWithoutACondaToolTheErrorGivesTheInstallCommand(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, err := localmodel.Start(t.Context(), withHub(t, serveWeights))
	wantError(t, err, "micro.mamba.pm/install.sh")
}

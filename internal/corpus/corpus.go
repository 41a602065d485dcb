// Package corpus gives tests the public data that lies beside the checkout, in ../shared/corpus.
package corpus

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/go-json-experiment/json"
)

// Path returns where a file of the corpus is. If it is absent the test is skipped or, under CI, fails.
func Path(t testing.TB, name string) string {
	t.Helper()
	_, source, _, _ := runtime.Caller(0)
	path := filepath.Join(filepath.Dir(source), "..", "..", "..", "shared", "corpus", name)
	if _, err := os.Stat(path); err != nil {
		if os.Getenv("CI") != "" {
			t.Fatalf("the test corpus is missing: %v", err)
		}
		t.Skipf("the test corpus is not beside this checkout: %v", err)
	}
	return path
}

// Read returns a file of the corpus.
func Read(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(Path(t, name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// Lines decodes a JSON Lines file of the corpus.
func Lines[T any](t testing.TB, name string) []T {
	t.Helper()
	var rows []T
	for line := range bytes.Lines(Read(t, name)) {
		var row T
		if err := json.Unmarshal(line, &row); err != nil {
			t.Fatalf("%s, line %d: %v", name, len(rows)+1, err)
		}
		rows = append(rows, row)
	}
	return rows
}

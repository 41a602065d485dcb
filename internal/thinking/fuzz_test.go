package thinking_test

import (
	"testing"

	"github.com/deputy/deputy/internal/thinking"
)

func FuzzChunksNeverChangeTheText(f *testing.F) {
	for _, reply := range []string{"<think>a</think>b <", "a</think>b", "`<think>` b", "```\n</think>\n```", `"<think>"`, " {\"a\":\"<think>\"}", "```json"} {
		f.Add(reply, uint8(1), true, false)
		f.Add(reply, uint8(2), false, true)
	}
	f.Fuzz(func(t *testing.T, reply string, size uint8, json, leading bool) {
		whole := thinking.Filter{Hold: true, JSON: json, Leading: leading}
		cut, text := whole, ""
		expected := whole.Write(reply) + whole.Close()
		for rest := reply; rest != ""; {
			n := min(len(rest), int(size)+1)
			text, rest = text+cut.Write(rest[:n]), rest[n:]
		}
		if text += cut.Close(); text != expected {
			t.Fatalf("in chunks %q, whole %q", text, expected)
		}
	})
}

package thinking_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/deputy/deputy/internal/thinking"
)

func FuzzChunksNeverChangeTheText(f *testing.F) {
	for _, reply := range []string{"<think>a</think>b <", "a</think>b", "`<think>` b", "```\n</think>\n```", `"<think>"`, " {\"a\":\"<think>\"}", "```json", "in <think> tags, \"<think>a</think>\"", "~~~\n<think>\n~~~"} {
		f.Add(reply, uint8(1), true)
		f.Add(reply, uint8(2), false)
	}
	f.Fuzz(func(t *testing.T, reply string, size uint8, json bool) {
		whole := thinking.Filter{Hold: true, JSON: json}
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

func BenchmarkManyMentionedTags(b *testing.B) {
	for _, count := range []int{10_000, 100_000} {
		reply := "`" + strings.Repeat("<think> ", count) + "`" + strings.Repeat("\n```\n</think>\n```", count)
		b.Run(strconv.Itoa(count), func(b *testing.B) {
			for b.Loop() {
				thinking.Split(reply)
			}
		})
	}
}

package textcall_test

import (
	"strings"
	"testing"

	"github.com/deputy/deputy/internal/textcall"
)

func FuzzAReplyIsEitherShownOrACall(f *testing.F) {
	for _, reply := range []string{
		`Hm. <tool_call>{"name":"f","arguments":{}}</tool_call>`, "<tool_call>f<arg_key>a</arg_key><arg_value>1</arg_value>",
		"<｜tool▁calls▁begin｜>f", "a `<function=` b\n{\"name\":\"Ann\"}", "[TOOL_CALLS]f[ARGS]{}",
	} {
		f.Add(reply, uint8(0))
	}
	f.Fuzz(func(t *testing.T, reply string, size uint8) {
		var filter textcall.Filter
		var shown strings.Builder
		for rest := reply; rest != ""; {
			n := min(len(rest), int(size)+1)
			shown.WriteString(filter.Write(rest[:n]))
			rest = rest[n:]
		}
		rest, markup, calls := filter.Close(func(name string) bool { return name == "f" })
		if shown.String()+rest+markup != reply || (markup == "") != (len(calls) == 0) {
			t.Fatalf("shown %q, then %q, with the markup %q and %d calls", shown.String(), rest, markup, len(calls))
		}
	})
}

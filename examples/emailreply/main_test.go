package main

import (
	"context"
	"strings"
	"testing"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/runtime/runtimetest"
)

func TestTheReplyIsSentOnlyAfterAYes(t *testing.T) {
	replies := map[string]string{
		"plan": `{"steps":[{"id":"s1","description":"Fetch","tool":"fetchEmail","params":{"threadId":"t1"}},
			{"id":"s2","description":"Look up","tool":"getContact","params":{"email":"customer@example.com"},"dependsOn":[]},
			{"id":"s3","description":"Draft","dependsOn":["s1","s2"]},
			{"id":"s4","description":"Send","tool":"sendReply","params":{"threadId":"t1","body":"${s3}"}}]}`,
		"execute": "Gladly.", "verify": `{"reason":"ok","passed":true}`, "answer": "Replied.",
	}
	for typed, sent := range map[string]bool{"yes\n": true, "no\n": false, "": false} {
		model := runtimetest.New(t)
		model.Otherwise = func(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
			return runtimetest.Say(replies[request.Task])(ctx, request, stream)
		}
		var out strings.Builder
		want.NoError(t, reply(t.Context(), model, strings.NewReader(typed), &out))
		want.In(t, out.String(), "s3 Draft after [s1 s2]", `"body":"Gladly."`)
		want.Equal(t, "sent after "+typed, strings.Contains(out.String(), "Sent to t1: Gladly."), sent)
	}
}

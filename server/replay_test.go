package server_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/corpus"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/memory"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/service"
)

// configFrom loads a config file that lies beside other files, given as names and contents.
func configFrom(t *testing.T, text string, files ...string) (service.Config, error) {
	dir := t.TempDir()
	for file := range slices.Chunk(append(files, "deputy.yaml", text), 2) {
		want.NoError(t, os.WriteFile(filepath.Join(dir, file[0]), []byte(file[1]), 0o600))
	}
	return service.LoadConfig(filepath.Join(dir, "deputy.yaml"))
}

// gist is a message without its call ids, which Deputy makes unique, and with its arguments in one spelling.
func gist(m runtime.Message) string {
	text := strings.TrimSpace(m.Text)
	if m.Role == runtime.RoleTool && text == "" {
		text = "(no output)"
	}
	for _, call := range m.Calls {
		arguments := jsontext.Value(call.Arguments)
		_ = arguments.Canonicalize()
		text += fmt.Sprintf(" -> %s %s", call.Name, arguments)
	}
	return string(m.Role) + ": " + text
}

// tape is a recorded conversation, which the model and the tools play in turn.
type tape struct {
	messages []runtime.Message
	at       int // the assistant message that was played last
	calls    int // that reached the tools
}

func TestTheAirlineTranscriptsReplayThroughStoredConversations(t *testing.T) {
	var mu sync.Mutex
	tapes := map[string]*tape{}
	airline := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		recorded := tapes[r.Header.Get("X-Conversation-Id")]
		asked := recorded.messages[recorded.at]
		want.Equal(t, "call", gist(runtime.Assistant(asked.Text, runtime.ToolCall{Name: r.URL.Path[1:], Arguments: string(body)})), gist(asked))
		recorded.calls++
		result := recorded.messages[recorded.at+1].Text
		if strings.HasPrefix(result, "Error") {
			w.WriteHeader(http.StatusUnprocessableEntity)
		}
		fmt.Fprint(w, result)
	}))
	defer airline.Close()
	policy := strings.TrimSpace(string(corpus.Read(t, "transcripts/airline_policy.md")))
	config, err := configFrom(t, fmt.Sprintf(`
contexts: [{name: policy, file: %q, required: true}]
tool_files:
  - file: %q
    url: "%s/{name}"
    tools:
      think: &reads {read_only: true}
      calculate: *reads
      get_user_details: *reads
      get_reservation_details: *reads
      list_all_airports: *reads
      search_direct_flight: *reads
      search_onestop_flight: *reads
`, corpus.Path(t, "transcripts/airline_policy.md"), corpus.Path(t, "transcripts/airline_tools.json"), airline.URL))
	want.NoError(t, err)
	model := script.New(t)
	model.Otherwise = func(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
		want.In(t, request.System, policy)
		want.Equal(t, "the airline's tools, plan and execute", len(request.Tools), 16)
		mu.Lock()
		defer mu.Unlock()
		recorded := tapes[journal.ScopeOf(ctx).Conversation]
		// The history that the model is given says where on the tape it is.
		if recorded.at = len(request.Messages); recorded.at == len(recorded.messages) {
			return script.Say("(The recording ends.)")(ctx, request, stream)
		}
		next := recorded.messages[recorded.at]
		return script.Reply(runtime.Reply{Text: next.Text, Calls: next.Calls})(ctx, request, stream)
	}
	config.Go.Model = model
	c := start(t, config).working()

	var replays sync.WaitGroup
	transcripts := corpus.Lines[struct {
		Messages []runtime.Message `json:"messages"`
	}](t, "transcripts/transcripts.jsonl")
	for i, transcript := range transcripts {
		tapes[fmt.Sprint(i)] = &tape{messages: transcript.Messages}
	}
	for id, recorded := range tapes {
		replays.Go(func() { c.replay(id, recorded.messages) })
	}
	replays.Wait()
	calls := 0
	for _, recorded := range tapes {
		calls += recorded.calls
	}
	want.Equal(t, "transcripts and calls", fmt.Sprint(len(tapes), calls), "120 787")
}

// replay posts the customer's messages, and holds each reply and the stored history to the recording.
func (c client) replay(id string, recorded []runtime.Message) {
	route := " /api/conversations/" + id + "/messages"
	for i, m := range recorded {
		if m.Role != runtime.RoleUser {
			continue
		}
		body, err := json.Marshal(map[string]string{"content": m.Text})
		want.NoError(c.t, err)
		reply := decode[memory.Outcome](c.t, c.do("POST"+route, string(body)).is(http.StatusOK).body).Reply
		for k := i + 1; k < len(recorded) && recorded[k].Role != runtime.RoleUser; k++ {
			if recorded[k].Role == runtime.RoleAssistant {
				want.In(c.t, reply, strings.TrimSpace(recorded[k].Text))
			}
		}
	}
	stored := decode[memory.Outcome](c.t, c.do("GET"+route, "").is(http.StatusOK).body).Messages
	for i, m := range recorded {
		stored[i].Text = strings.TrimPrefix(stored[i].Text, "Error: HTTP 422: ")
		want.Equal(c.t, fmt.Sprint("transcript ", id, " message ", i), gist(stored[i]), gist(m))
	}
}

func TestFilesAsPeopleSaveThemGiveTheSamePrompt(t *testing.T) {
	const (
		settings = "contexts:\n  - {name: policy, file: policy.md}\n\nroot:\n  instructions: |\n    Répondez en français.\n    Soyez bref.\n" +
			"tool_files:\n  - {file: tools.json, url: \"http://127.0.0.1:1/{name}\", bind: {client: user}}\n"
		policy = "# Règles\n\nPas de remboursement après 30 jours.\n"
		tools  = "[\n  {\"type\": \"function\", \"function\": {\"name\": \"annuler\", \"description\": \"Annule une réservation.\",\n" +
			"    \"parameters\": {\"type\": \"object\", \"properties\": {\"client\": {\"type\": \"string\"}}}}},\n  {\"name\": \"état\"}\n]\n"
	)
	prompt := func(save func(string) string) string {
		config, err := configFrom(t, save(settings), "policy.md", save(policy), "tools.json", save(tools))
		want.NoError(t, err)
		c, model := startScripted(t, config, script.Say("Bonjour."))
		c.working().say("Bonjour").is(http.StatusOK)
		return fmt.Sprintf("%s %s", model.Requests()[0].System, model.Requests()[0].Tools)
	}
	clean := prompt(func(text string) string { return text })
	want.In(t, clean, "français.\nSoyez", "après 30 jours", "réservation")
	want.NotIn(t, clean, `"client"`)
	want.Equal(t, "as Windows saves them", prompt(func(text string) string { return "\ufeff" + strings.ReplaceAll("\n"+text+"\n\n", "\n", "\r\n") }), clean)
}

func TestAMistakeInASupportConfigIsNamed(t *testing.T) {
	const file = "tool_files: [{file: tools.json, url: 'http://127.0.0.1:1/{name}'%s}]"
	for _, c := range []struct{ config, tools, message string }{
		{fmt.Sprintf(file, ""), "[\r\n{\"name\": \"a\"},\r\n{\"name\": b}]", "tools.json: line 3"},
		{fmt.Sprintf(file, ""), `[{"function": {"description": "x"}}]`, "tool 1 (): it needs a name"},
		{fmt.Sprintf(file, ", tools: {b: {approval: user}}"), `[{"name": "a"}]`, `has no tool ["b"]`},
		{fmt.Sprintf(file, ", bind: {custmer: user}"), `[{"name": "a"}]`, `parameter ["custmer"]`},
		{"\nretention: a month", "", "line 2"},
		{"retention: 30", "", "30d"},
		{"chatwoot: {url: 'https://chat.example.com'}", "", "account_id"},
	} {
		config, err := configFrom(t, c.config, "tools.json", c.tools)
		if config.Data = t.TempDir(); err == nil {
			_, err = service.Open(t.Context(), config)
		}
		want.In(t, fmt.Sprint(err), c.message)
	}
}

package main

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/models/modeltest"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "DEPUTY_") || strings.HasSuffix(name, "_API_KEY") {
			os.Unsetenv(name)
		}
	}
	m.Run()
}

type outcome struct {
	t              *testing.T
	status         int
	stdout, stderr string
}

func deputy(t *testing.T, stdin string, args ...string) outcome {
	var stdout, stderr strings.Builder
	status := run(t.Context(), args, console{strings.NewReader(stdin), &stdout, &stderr})
	return outcome{t, status, stdout.String(), stderr.String()}
}

func (o outcome) prints(parts ...string) string {
	o.t.Helper()
	if o.status != 0 {
		o.t.Fatalf("status %d: %s", o.status, o.stderr)
	}
	want.In(o.t, o.stdout, parts...)
	return o.stdout
}

func (o outcome) fails(parts ...string) {
	o.t.Helper()
	if o.status == 0 || strings.Count(o.stderr, "\n") != 1 {
		o.t.Errorf("status %d, want a failure with one line: %s", o.status, o.stderr)
	}
	want.In(o.t, o.stderr, parts...)
}

// useModel points the commands at a scripted model and a fresh data directory, in a fresh working directory.
func useModel(t *testing.T, steps ...script.Step) *script.Model {
	model := script.New(t, steps...)
	t.Chdir(t.TempDir())
	t.Setenv("DEPUTY_MODEL", "vllm/test")
	t.Setenv("DEPUTY_BASE_URL", modeltest.New(t, model).URL)
	t.Setenv("DEPUTY_DATA", t.TempDir())
	return model
}

func write(t *testing.T, name, text string) string {
	want.NoError(t, os.MkdirAll(filepath.Dir(name), 0o700))
	want.NoError(t, os.WriteFile(name, []byte(text), 0o600))
	return name
}

// asSaved returns a text in the ways that editors save it.
func asSaved(t *testing.T, text string) []string {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	want.NoError(t, err)
	return []string{text, "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n"), "\n\n" + text + "\n \n", utf16}
}

func TestPlanPrintsOnlyThePlanFromEveryFormOfHistory(t *testing.T) {
	model := useModel(t)
	model.Otherwise = script.Think("HIDDEN-41", "1. Go\x1b[2J")
	const a, b = `{"role":"user","content":"63 seats in Orléans"}`, `{"role":"assistant","content":"Noted."}`
	for _, form := range []string{"[" + a + ",\n" + b + "]", `{"model":"x","messages":[` + a + "," + b + "]}", a + "\n\n" + b + "\n"} {
		for _, saved := range asSaved(t, form) {
			want.Equal(t, "from a file", deputy(t, "", "plan", "--history", write(t, "h.json", saved), "Plan it.").prints(), "1. Go[2J\n")
			deputy(t, saved, "plan", "--history", "-", "Plan", "it.").prints("1. Go")
		}
	}
	for _, request := range model.Requests() {
		want.Equal(t, "messages", request.Messages[0].Text+"|"+want.Undated(request.Messages[2].Text), "63 seats in Orléans|Your task: Plan it.")
	}
}

func TestPlanCutsTheHistoryAndTellsAQuestionApart(t *testing.T) {
	model := useModel(t, script.Think("", "Where to?"))
	history := `[{"role":"user","content":"63 seats"},{"role":"assistant","content":"` + strings.Repeat("blah ", 200) + `"},{"role":"user","content":"Go on."}]`
	o := deputy(t, history, "plan", "--history", "-", "--history-tokens", "50", "Plan it.")
	want.Equal(t, "status", o.status, 3)
	want.Equal(t, "history", want.Undated(model.Requests()[0].Messages[0].Text), "63 seats\n\nGo on.\n\nYour task: Plan it.")
}

func TestABadHistoryNamesItsLine(t *testing.T) {
	useModel(t)
	const good = `{"role":"user","content":"x"}` + "\n"
	for history, cause := range map[string]string{
		good + `{"role":"wizard"}`:                        `line 2: invalid input: unknown role "wizard"`,
		good + `{"role":"user","text":"x"}`:               `needs "content"`,
		"\n":                                              "empty",
		"[\n" + good + good + "]":                         "line 3",
		good + `{"role":"user","content":"\xe9"}`:         "line 2",
		good + "{\"role\":\"user\",\"content\":\"\xe9\"}": "line 2: this is not UTF-8",
		`{"messages":[]}` + "\n" + `{"messages":[]}`:      "second conversation",
	} {
		deputy(t, "", "plan", "--history", write(t, "h.json", history), "x").fails("h.json", cause)
	}
	deputy(t, "", "plan", "--history", "absent.json", "x").fails("absent.json")
}

func TestConfigAndPolicyReadTheSameHoweverTheyAreSaved(t *testing.T) {
	model := useModel(t)
	model.Otherwise = script.Think("", "1. Go")
	policies := asSaved(t, "Pas de remboursement.\nMerci, chérie.\n")
	for i, config := range asSaved(t, "planner:\n  instructions: |\n    Écris.\n    Vite.\ncontexts:\n  - {name: policy, file: policy.md}\n") {
		write(t, "site/policy.md", policies[i])
		deputy(t, "", "plan", "--config", write(t, "site/deputy.yaml", config), "x").prints("1. Go")
		want.Equal(t, "prompt", model.Requests()[i].System, model.Requests()[0].System)
	}
	want.In(t, model.Requests()[0].System, "Écris.\nVite.", "remboursement.\nMerci, chérie.")
}

func TestABadConfigNamesItsCause(t *testing.T) {
	useModel(t)
	for config, cause := range map[string]string{
		"root:\n  instruction: x":                       `line 2: unknown key "instruction"`,
		"model: {name: vllm/x, base: y}":                `unknown key "base"`,
		"model: {name: vllm/x, fallback: [{nam: y}]}":   `unknown key "nam"`,
		"planner: {delivery: shout}":                    "show or relay",
		"root:\n\tinstructions: x":                      "deputy.yaml: line 2: ",
		"listen: 127.0.0.1:0\n---\ndata: x":             "second YAML document",
		"contexts: [{name: p, file: absent.md}]":        "absent.md",
		"contexts: [{name: p, text: x, agents: [rot]}]": `no agent "rot"`,
		"keys: [{key_env: ABSENT_KEY, role: app}]":      "ABSENT_KEY",
		"keys: [{key_env: PATH, role: admin}]":          "app, operator or metrics",
		"listen: 0.0.0.0:0":                             "DEPUTY_API_KEY",
	} {
		if !strings.HasPrefix(config, "listen") {
			config += "\nlisten: 127.0.0.1:0"
		}
		deputy(t, "", "serve", "--config", write(t, "deputy.yaml", config)).fails(cause)
	}
	deputy(t, "", "serve", "--nats-listen", "127.0.0.1:0").fails("DEPUTY_NATS_TOKEN")
	deputy(t, "", "serve", "--colour", "x").fails("--colour")
}

func TestAFlagWinsOverItsVariableAndThatOverTheFile(t *testing.T) {
	provider := modeltest.New(t, script.New(t, script.Think("", "Go"), script.Think("", "Go"), script.Think("", "Go")))
	config := write(t, filepath.Join(t.TempDir(), "deputy.yaml"), "model: {name: vllm/file, base_url: "+provider.URL+"}")
	deputy(t, "", "plan", "--config", config, "x").prints()
	t.Setenv("DEPUTY_MODEL", "vllm/variable")
	deputy(t, "", "plan", "--config", config, "x").prints()
	deputy(t, "", "plan", "--config", config, "--model", "vllm/flag", "x").prints()
	for i, name := range []string{"file", "variable", "flag"} {
		want.In(t, provider.Bodies()[i], `"model":"`+name+`"`)
	}
}

func TestAMissingOrUnreachableModelGivesTheFix(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "dummy")
	deputy(t, "", "plan", "x").fails("--model", "--local")
	closed, err := net.Listen("tcp", "127.0.0.1:0")
	want.NoError(t, err)
	closed.Close()
	deputy(t, "", "plan", "--model", "vllm/x", "--base-url", "http://"+closed.Addr().String()+"/v1", "x").fails(closed.Addr().String())
}

func TestAPlanFromChatIsReviewedAndBackedUp(t *testing.T) {
	callPlan := script.Call("plan", `{"task":"Plan the move."}`)
	model := useModel(t, callPlan, script.Think("", "1. Export\n2. Import"), callPlan, script.Think("", "1. Export\n2. Check"))
	deputy(t, "We have 63 seats. Plan it.\n\nAdd a check.\n", "chat").prints("2. Import\n", "2. Check\n")
	want.In(t, model.Requests()[3].Messages[0].Text, "63 seats")

	id := strings.Fields(strings.Split(deputy(t, "", "plans", "list").prints("Plan the move"), "\n")[1])[0]
	deputy(t, "", "plans", "diff", id).prints("-2. Import", "+2. Check")
	deputy(t, "", "plans", "approve", id, "1").fails("version 2")
	deputy(t, "", "plans", "reject", id, "2", "--reason", "too thin", "--json").prints(`"rejectionReason": "too thin"`)
	deputy(t, "", "plans", "restore", id, "1").prints("as version 3")
	deputy(t, "", "plans", "approve", id, "3").prints("approved")
	deputy(t, "", "backup", "plans.backup").prints()
	deputy(t, "", "backup", "plans.backup").fails("exists")
	deputy(t, "", "plans", "delete", id).prints()
	deputy(t, "", "plans", "show", id).fails("deputy plans list")

	t.Setenv("DEPUTY_DATA", t.TempDir())
	deputy(t, "", "backup", "nothing.backup").fails("--data")
	deputy(t, "", "restore", "plans.backup").prints()
	deputy(t, "", "plans", "show", id).prints("(v3, approved)", "2. Import")
}

func TestHelpAndVersion(t *testing.T) {
	deputy(t, "").prints("serve", "plans approve", "mcp")
	deputy(t, "", "plan", "--help").prints("--history-tokens", "DEPUTY_MODEL")
	deputy(t, "", "--version").prints("deputy ")
}

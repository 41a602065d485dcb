package models_test

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/models/modeltest"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/runtime/runtimetest"
)

const (
	imageNote = "An image is attached, which you cannot see"
	withFiles = `[{"role":"user","name":"ann","content":[{"type":"text","text":"See these."},
		{"type":"image_url","image_url":{"url":"data:image/png;base64,SU1H"}},
		{"type":"file","file":{"filename":"bill.pdf","file_data":"UERG"}},
		{"type":"file","file":{"filename":"list.csv","file_data":"data:text/csv;base64,c2VhdHMsMTIw"}},
		{"type":"file","file":{"filename":"old.zip","file_data":"data:application/zip;base64,UEsAAA=="}},
		{"type":"file","file":{"file_id":"file-abc"}},
		{"type":"input_audio","input_audio":{"format":"wav","data":"V0FW"}},
		{"type":"video_url","video_url":{"url":"https://example.com/a.mp4"}}]},
		{"role":"assistant","name":"bot","content":"Seen."},{"role":"user","name":"ann","content":"I pay."},{"role":"user","name":"bob","content":"I do not."}]`
)

func converse(t *testing.T, model runtime.Model, history ...runtime.Message) {
	t.Helper()
	agent, err := runtime.New(runtime.Config{Name: "bot", Model: model})
	want.NoError(t, err)
	result, err := agent.Run(t.Context(), history...)
	want.NoError(t, err)
	want.Equal(t, "reply", result.Text, "Yes.")
}

func yes(wire string) http.HandlerFunc {
	return stream(phrasebook[wire].say("Yes.") + phrasebook[wire].done)
}

func TestEachFormatPassesOnWhatItTakesAndNotesTheRest(t *testing.T) {
	read, err := runtime.ParseHistory([]byte(withFiles))
	want.NoError(t, err)
	stored, err := json.Marshal(read)
	want.NoError(t, err)
	history, err := runtime.ParseHistory(stored)
	want.NoError(t, err)
	const noAudio = `\"audio.wav\" is attached, which you cannot open`
	for wire, parts := range map[string][]string{
		"chat":      {`{"type":"file","file":{"filename":"bill.pdf","file_data":"data:application/pdf;base64,UERG"}}`, `{"type":"input_audio","input_audio":{"data":"V0FW","format":"wav"}}`},
		"responses": {`{"type":"input_file","filename":"bill.pdf","file_data":"data:application/pdf;base64,UERG"}`, noAudio},
		"messages":  {`{"type":"document","title":"bill.pdf","source":{"type":"base64","media_type":"application/pdf","data":"UERG"}}`, noAudio},
	} {
		server := serve(t, wire, yes(wire))
		converse(t, open(t, server.config), history...)
		want.In(t, server.sent()[0], append(parts, "SU1H", "seats,120", `\"old.zip\" is attached, which`, `\"file-abc\" is attached, which`, "video_url",
			`[ann] I pay.\n\n[bob] I do not.`, `"Seen."`)...)
		want.NotIn(t, server.sent()[0], "UEsAAA", "file_id")

		server.config.Profile.Images, server.config.Profile.Files = new(false), new(false)
		converse(t, open(t, server.config), history...)
		want.In(t, server.sent()[1], imageNote, `\"bill.pdf\" is attached, which`, "seats,120")
		want.NotIn(t, server.sent()[1], "SU1H", "UERG", "V0FW")
	}
}

func TestSeveralAssistantsAreToldApartAndANameStaysOneLine(t *testing.T) {
	model := runtimetest.New(t, runtimetest.Say("Yes."))
	converse(t, model, runtime.User("Hi"), runtime.Message{Role: runtime.RoleAssistant, Name: "sales", Text: "Buy."},
		runtime.Message{Role: runtime.RoleAssistant, Name: "legal", Text: "Wait."}, runtime.Message{Role: runtime.RoleUser, Name: "a\n\nb", Text: "Well?"})
	messages := model.Requests()[0].Messages
	want.In(t, messages[1].Text+messages[2].Text, "[sales] Buy.\n\n[legal] Wait.[a b] Well?")
}

func TestAToolsImageReachesTheModel(t *testing.T) {
	shot := runtime.ToolResult("a", "A screenshot.")
	shot.Images = []runtime.Image{runtime.ImageData("image/png", []byte("IMG"))}
	calls := runtime.Assistant("", runtime.ToolCall{ID: "a", Name: "f", Arguments: "{}"}, runtime.ToolCall{ID: "b", Name: "f", Arguments: "{}"})
	round := []runtime.Message{runtime.User("Look."), calls, shot, runtime.ToolResult("b", "Nothing.")}
	request := &runtime.Request{Messages: round, Tools: []runtime.ToolSpec{{Name: "f", Parameters: []byte(citySchema)}}}
	for wire, form := range map[string]string{
		"responses": `"output":[{"type":"input_text","text":"A screenshot."},{"type":"input_image"`,
		"messages":  `"content":[{"type":"text","text":"A screenshot."},{"type":"image"`,
	} {
		server := serve(t, wire, yes(wire))
		_, err := call(t, open(t, server.config), request)
		want.NoError(t, err)
		want.In(t, server.sent()[0], form)
	}

	// Chat Completions has only text in a result. The strict server checks the order of what comes instead.
	for _, later := range [][]runtime.Message{nil, {runtime.User("Well?")}, {runtime.Assistant("Hm."), runtime.User("Well?")}} {
		scripted := runtimetest.New(t, runtimetest.Say("Yes."), runtimetest.Say("Yes."))
		model := open(t, modeltest.New(t, scripted).Config())
		request.Messages = slices.Concat(round, later)
		_, err := call(t, model, request)
		want.NoError(t, err)
		want.Equal(t, "images after the results", len(scripted.Requests()[0].Messages[4].Images), 1)
		converse(t, model, request.Messages...) // which has no such tool, and reads the round as text
		want.Equal(t, "images after the quoted result", len(scripted.Requests()[1].Messages[2].Images), 1)
	}
}

func TestARefusedAttachmentBecomesANoteAndSparesTheOthers(t *testing.T) {
	good, bad := runtime.Image{URL: "https://example.com/good.png"}, runtime.Image{URL: "https://example.com/bad.png"}
	pdf := runtime.User("And this.", good)
	pdf.Files = []runtime.File{{Name: "bad.pdf", URL: "https://example.com/bad.pdf"}}
	for name, c := range map[string]struct {
		first, second runtime.Message
		status        int
		refusal       string
	}{
		"a dead link earlier":   {runtime.User("", bad), runtime.User("", good), 400, "Timeout while downloading"},
		"a dead link now":       {runtime.User("", good), runtime.User("", bad), 400, "Unable to download the file"},
		"no files":              {runtime.User("Hi"), pdf, 422, "Input should be a valid string"},
		"too long a file":       {runtime.User("Hi"), pdf, 400, "prompt is too long"},
		"too large an image":    {runtime.User("", bad), runtime.User("", good), 413, "request_too_large"},
		"a filtered image":      {runtime.User("", bad), runtime.User("", good), 400, "content_policy_violation"},
		"a server's own words":  {runtime.User("", bad), runtime.User("", good), 500, "image input is not supported"},
		"a gateway's own words": {runtime.User("", bad), runtime.User("", good), 404, "No endpoints found that support image input"},
	} {
		for _, wire := range wires {
			t.Run(name+"/"+wire, func(t *testing.T) {
				server := serve(t, wire, func(w http.ResponseWriter, r *http.Request) {
					if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), "/bad.") {
						fail(c.status, "", c.refusal)(w, r)
					} else {
						yes(wire)(w, r)
					}
				})
				model, history := open(t, server.config), []runtime.Message{c.first, runtime.Assistant("Seen."), c.second}
				converse(t, model, history...)
				before := len(server.sent())
				converse(t, model, append(history, runtime.Assistant("Yes."), runtime.User("And now?"))...)
				want.Equal(t, "requests of the next turn", len(server.sent()), before+1)
				want.In(t, server.sent()[before], "good.png", "is attached, which you cannot")
			})
		}
	}
}

func TestAModelThatTakesNoImagesStillAnswers(t *testing.T) {
	server := serve(t, "chat", refusing("chat", "image_url", "unknown variant `image_url`, expected `text`"))
	converse(t, open(t, server.config), runtime.User("", runtime.Image{URL: "https://example.com/1.png"}),
		runtime.Assistant("Seen."), runtime.User("And?", runtime.Image{URL: "https://example.com/2.png"}))
	want.Equal(t, "notes", strings.Count(server.sent()[len(server.sent())-1], imageNote), 2)
}

func TestARefusalOfSomethingElseCostsNoImage(t *testing.T) {
	server := serve(t, "chat", fail(400, "", "no"), fail(400, "", "no"), yes("chat"))
	model, request := open(t, server.config), &runtime.Request{Messages: []runtime.Message{runtime.User("Hi", runtime.Image{URL: "https://example.com/1.png"})}}
	_, err := call(t, model, request)
	want.Error(t, err, runtime.ErrRejected)
	_, err = call(t, model, request)
	want.NoError(t, err)
	want.In(t, server.sent()[2], "1.png")
}

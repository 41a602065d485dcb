package models_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

func TestAnImageThatWentWithARefusedOneIsSeenWhenItIsSentAgain(t *testing.T) {
	good, bad := runtime.Image{URL: "https://example.com/good.png"}, runtime.Image{URL: "https://example.com/bad.png"}
	server := serve(t, "chat", refusing("chat", "/bad.", "Unable to download the file"))
	model, both := open(t, server.config), runtime.User("Look.", good, bad)
	converse(t, model, both)
	for _, history := range [][]runtime.Message{{runtime.User("Mine.", good)}, {both, runtime.Assistant("I see none."), runtime.User("Again.", good)}} {
		before := len(server.sent())
		converse(t, model, history...)
		want.Equal(t, "requests", len(server.sent()), before+1)
		want.In(t, server.sent()[before], "good.png")
	}
}

func TestAFileThatOverflowsOneConversationReachesAnother(t *testing.T) {
	server := serve(t, "chat", func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), "UERG") && strings.Contains(string(body), "of ann") {
			fail(400, "", "prompt is too long")(w, r)
		} else {
			yes("chat")(w, r)
		}
	})
	model := open(t, server.config)
	for _, user := range []string{"ann", "bob"} {
		message := runtime.User("The question of " + user)
		message.Files = []runtime.File{runtime.FileData("terms.pdf", "application/pdf", []byte("PDF"))}
		_, err := model.Generate(journal.WithScope(t.Context(), journal.Scope{User: user}), &runtime.Request{Messages: []runtime.Message{message}}, func(string) {})
		want.NoError(t, err)
	}
	want.In(t, server.sent()[2], "of bob", "UERG")
}

func TestAnErrorThatQuotesOneUsersLinkChangesNothingForOthers(t *testing.T) {
	for _, name := range []string{"schema", "temperature-support"} {
		link := "https://example.com/" + name + ".png"
		server := serve(t, "chat", refusing("chat", link, "Error while downloading "+link))
		model := open(t, server.config)
		for _, message := range []runtime.Message{runtime.User("Hi"), runtime.User("Look.", runtime.Image{URL: link}), runtime.User("Hi")} {
			request := &runtime.Request{Messages: []runtime.Message{message}, Tools: []runtime.ToolSpec{{Name: "f", Parameters: []byte(property(`{"type":"string","maxLength":9}`))}}}
			request.Temperature = new(0.5)
			_, err := call(t, model, request)
			want.NoError(t, err)
		}
		want.Equal(t, "the request afterwards", server.sent()[len(server.sent())-1], server.sent()[0])
	}
}

// Supportbot is a shop's own Go service with Deputy inside: its policy, its
// order tools, its sessions and a small chat page.
//
//	go run ./examples/supportbot -model ollama/qwen3
//
// Staff reach its conversations through "deputy serve --data data", with no model, so that only the shop answers.
package main

import (
	"context"
	"crypto/rand"
	"embed"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/memory"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/server"
	"github.com/deputy/deputy/service"
)

var (
	//go:embed policy.md
	policy string
	//go:embed index.html chat.js
	page embed.FS
)

func main() {
	config := service.Config{
		Root:    service.RootConfig{Instructions: "You support the customers of Acme Outdoor. Be brief and kind."},
		Support: service.SupportConfig{HandOff: true},
		Memory:  true,
		Go: service.Extensions{
			Contexts: []contexts.Context{{Name: "policy", Text: policy, Priority: 90, Required: true}},
			Tools:    new(orders).tools(),
		},
	}
	address := flag.String("listen", "127.0.0.1:7881", "where the shop is served")
	flag.StringVar(&config.Model.Name, "model", "ollama/qwen3", "provider and model")
	flag.StringVar(&config.Model.BaseURL, "base-url", "", "the model's base URL, if not the provider's usual one")
	flag.StringVar(&config.Data, "data", "data", "where conversations are stored")
	flag.Parse()
	if err := run(*address, config); err != nil {
		log.Fatal(err)
	}
}

func run(address string, config service.Config) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	bot, err := service.Open(ctx, config)
	if err != nil {
		return err
	}
	defer bot.Close()
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "Chat on http://%s\n", listener.Addr())
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return bot.Work(ctx) })
	group.Go(func() error { return server.Serve(ctx, listener, routes(bot)) })
	return group.Wait()
}

func routes(bot *service.Service) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(page))
	mux.HandleFunc("POST /messages", func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, 1<<20)
		post := memory.Post{Text: r.FormValue("text"), Key: r.FormValue("key")}
		if _, err := bot.Post(session(w, r), post); err != nil {
			fail(w, err)
		}
	})
	mux.HandleFunc("GET /messages", func(w http.ResponseWriter, r *http.Request) {
		conversation, err := bot.Conversation(session(w, r))
		if err != nil && !errors.Is(err, journal.ErrNotFound) {
			fail(w, err)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.MarshalWrite(w, visible(conversation)) // a browser that has gone needs no answer
	})
	mux.HandleFunc("DELETE /messages", func(w http.ResponseWriter, r *http.Request) {
		if err := bot.Erase(session(w, r)); err != nil && !errors.Is(err, journal.ErrNotFound) {
			fail(w, err)
		}
	})
	return http.NewCrossOriginProtection().Handler(mux)
}

// session makes each browser a customer. A real shop uses its own sign-in here.
func session(w http.ResponseWriter, r *http.Request) context.Context {
	cookie, err := r.Cookie("session")
	if err != nil {
		cookie = &http.Cookie{Name: "session", Value: rand.Text(), HttpOnly: true, SameSite: http.SameSiteStrictMode}
		http.SetCookie(w, cookie)
	}
	customer := journal.Hash(cookie.Value) // staff see the id, so it must not be the secret
	return journal.WithScope(r.Context(), journal.Scope{User: customer, Conversation: "web-" + customer})
}

type line struct {
	From string `json:"from"`
	Text string `json:"text"`
}

// visible leaves out the tool rounds, which are not for the customer.
func visible(conversation memory.Conversation) (lines []line) {
	for _, entry := range conversation.Entries {
		if entry.Staff != "" {
			lines = append(lines, line{"staff", entry.Text})
		} else if entry.Role != runtime.RoleTool && entry.Text != "" {
			lines = append(lines, line{string(entry.Role), entry.Text})
		}
	}
	return lines
}

func fail(w http.ResponseWriter, err error) {
	status, _ := service.Classify(err)
	http.Error(w, err.Error(), status)
}

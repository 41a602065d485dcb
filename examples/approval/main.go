// Approval puts a live plan with Approve and Reject on an app's own page. The
// app's backend holds Deputy's key, and lets the browser reach only that one plan.
//
//	export DEPUTY_API_KEY=choose-a-secret
//	deputy serve &
//	go run ./examples/approval
package main

import (
	_ "embed"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/deputy/deputy/plans"
)

//go:embed page.html
var page []byte

func main() {
	address := flag.String("listen", "127.0.0.1:7880", "where this app is served")
	base := flag.String("deputy", "http://127.0.0.1:7878", "where Deputy is served")
	flag.Parse()
	deputy, err := url.Parse(*base + "/")
	if err != nil {
		log.Fatal(err)
	}
	// A real app names the reviewer who is signed in, and checks that they may decide.
	credentials := http.Header{"Authorization": {"Bearer " + os.Getenv("DEPUTY_API_KEY")}, "X-User-Id": {"reviewer"}}
	plan, err := createPlan(deputy, credentials)
	if err != nil {
		log.Fatal(err)
	}

	forwardTo := func(folder string) http.Handler {
		return &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL, r.Out.Host = deputy.JoinPath("/", folder, path.Base(r.In.URL.Path)), ""
			r.Out.Header = credentials.Clone()
			r.Out.Header.Set("Last-Event-ID", r.In.Header.Get("Last-Event-ID"))
		}}
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(page) })
	mux.Handle("GET /deputy-plan.js", forwardTo("/"))
	for _, route := range []string{"GET /plan/watch", "POST /plan/approve", "POST /plan/reject"} {
		mux.Handle(route, forwardTo("/api/plans/"+plan.ID))
	}
	mux.Handle("PATCH /plan/steps/{step}", forwardTo("/api/plans/"+plan.ID+"/steps"))
	listener, err := net.Listen("tcp", *address)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Fprintf(os.Stderr, "Review plan %s on http://%s\n", plan.ID, listener.Addr())
	log.Fatal(http.Serve(listener, http.NewCrossOriginProtection().Handler(mux)))
}

func createPlan(deputy *url.URL, credentials http.Header) (plan plans.Plan, err error) {
	const draft = `{"title": "Move to the Team plan", "metadata": {"approval": "pending"},
		"content": "1. Set up SSO in staging.\n2. Get sign-off from security.\n3. Move all 40 users."}`
	request, err := http.NewRequest(http.MethodPost, deputy.JoinPath("api/plans").String(), strings.NewReader(draft))
	if err != nil {
		return plan, err
	}
	request.Header = credentials.Clone()
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return plan, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusCreated {
		return plan, fmt.Errorf("create the plan: %s: is DEPUTY_API_KEY the server's key?", response.Status)
	}
	err = json.UnmarshalRead(response.Body, &plan)
	return plan, err
}

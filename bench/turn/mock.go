package main

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// How the mock sends a reply.
const (
	burst    = "burst"    // in one write
	trickle  = "trickle"  // with 1 ms between chunks
	lifelike = "lifelike" // 400 ms to the first token and then 50 a second, at a tenth of that time
	held     = "held"     // the planner's reply waits for a release
)

const (
	taskText    = "Plan the migration for the customer with every one of the constraints that they have stated so far."
	plannerMark = "You write plans."
	firstMark   = "OLDEST-MESSAGE"
	lastMark    = "NEWEST-MESSAGE"
)

func words(word string, n int) []string {
	return strings.SplitAfter(strings.Repeat(word+" ", n-1)+"end.", " ")
}

// script is the chunks of a turn's three replies.
type script struct{ call, plan, answer []string }

func scriptFor(pace string) (s script, plan, answer string) {
	arguments, thought, steps, reply := 5, 75, 225, words("done", 30)
	if pace == lifelike {
		arguments, thought, steps, reply = 20, 100, 300, words("step", 300)
	}
	whole := `{"task":"` + taskText + `"}`
	for i := range arguments {
		s.call = append(s.call, whole[i*len(whole)/arguments:(i+1)*len(whole)/arguments])
	}
	reasoning, planned := slices.Repeat([]string{"ponder "}, thought), words("step", steps)
	plan = strings.Join(planned, "")
	reasoning[0], planned[0] = `{"reasoning":"`+reasoning[0], `","final_answer":"`+planned[0]
	planned[steps-1] += `"}`
	s.plan, s.answer = slices.Concat(reasoning, planned), reply
	return s, plan, strings.Join(reply, "")
}

func frames(chunks []string, isCall bool) (out [][]byte) {
	const head = `data: {"id":"chatcmpl-0123456789","object":"chat.completion.chunk","created":1800000000,"model":"mock",`
	const form = head + `"choices":[{"index":0,"delta":{%s},"finish_reason":%s}]}` + "\n\n"
	finish := `"stop"`
	for i, chunk := range chunks {
		delta := `"content":` + strconv.Quote(chunk)
		if isCall {
			finish, delta = `"tool_calls"`, `"tool_calls":[{"index":0,"function":{"arguments":`+strconv.Quote(chunk)+`}}]`
		}
		if i == 0 {
			delta = `"role":"assistant",` + strings.Replace(delta, `"function":{`, `"id":"call_1","type":"function","function":{"name":"plan",`, 1)
		}
		out = append(out, fmt.Appendf(nil, form, delta, "null"))
	}
	last := &out[len(out)-1]
	*last = fmt.Appendf(*last, form+head+`"choices":[],"usage":{"prompt_tokens":100,"completion_tokens":50,"total_tokens":150}}`+"\n\ndata: [DONE]\n\n", "", finish)
	return out
}

// gate holds replies back, so that turns can be measured while they wait.
type gate struct {
	mu      sync.Mutex
	changed sync.Cond
	waiting int
	opened  int
}

func (g *gate) wait() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.waiting++
	g.changed.Broadcast()
	for round := g.opened; g.opened == round; {
		g.changed.Wait()
	}
}

func serveMock() error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	g, mux := &gate{}, http.NewServeMux()
	g.changed.L = &g.mu
	for _, pace := range []string{burst, trickle, lifelike, held} {
		mux.Handle("POST /"+pace+"/v1/chat/completions", model(pace, g))
	}
	mux.HandleFunc("POST /await/{count}", func(_ http.ResponseWriter, r *http.Request) {
		count, _ := strconv.Atoi(r.PathValue("count"))
		g.mu.Lock()
		defer g.mu.Unlock()
		for g.waiting < count {
			g.changed.Wait()
		}
	})
	mux.HandleFunc("POST /release", func(http.ResponseWriter, *http.Request) {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.waiting, g.opened = 0, g.opened+1
		g.changed.Broadcast()
	})
	fmt.Printf("http://%s\n", listener.Addr())
	go http.Serve(listener, mux) //nolint:errcheck // a failure shows in the contestants
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

// model refuses a call that lacks what a correct turn would have sent.
func model(pace string, g *gate) http.HandlerFunc {
	s, plan, _ := scriptFor(pace)
	call, planned, answer := frames(s.call, true), frames(s.plan, false), frames(s.answer, false)
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		has := func(text string) bool { return bytes.Contains(body, []byte(text)) }
		reply, complete, isPlanner := call, has(firstMark) && has(lastMark), has(plannerMark)
		if isPlanner {
			reply, complete = planned, complete && has(taskText)
		} else if has(`"tool_call_id"`) {
			reply, complete = answer, complete && has(plan) && !has("ponder")
		}
		if !complete {
			http.Error(w, `{"error":{"message":"the request lacks the history, the task or the clean plan"}}`, http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		control := http.NewResponseController(w)
		if pace == held && isPlanner {
			_ = control.Flush()
			g.wait()
		}
		next, interval := time.Now(), time.Millisecond
		switch pace {
		case burst, held:
			reply = [][]byte{bytes.Join(reply, nil)}
		case lifelike:
			next, interval = next.Add(40*time.Millisecond), 2*time.Millisecond
		}
		for i, frame := range reply {
			time.Sleep(time.Until(next))
			next = next.Add(interval)
			if _, err := w.Write(frame); err != nil || i < len(reply)-1 && control.Flush() != nil {
				return
			}
		}
	}
}

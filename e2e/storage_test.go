//go:build e2e

package e2e

import (
	"context"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/memory"
	"github.com/deputy/deputy/models/modeltest"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/service"
)

var storageSeeds = flag.Int("storage-seeds", 2, "how many random sequences TestE2EStorageFollowsItsModel runs")

// Each write has a word of its own, by which it is found in replies and in files.
var wordPattern = regexp.MustCompile(`WORD-\d+-X`)

// parrot plans the newest word when it is asked to, and otherwise says nothing of note.
type parrot struct{}

func (parrot) Info(context.Context) runtime.ModelInfo { return runtime.ModelInfo{} }

func (parrot) Generate(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
	step, last := script.Say("Noted."), request.Messages[len(request.Messages)-1]
	if request.Format != nil {
		_, task, _ := strings.Cut(last.Text, "Write down ")
		step = script.Think("", "1. "+wordPattern.FindString(task))
	} else if last.Role == runtime.RoleUser && strings.HasPrefix(last.Text, "Plan ") {
		step = script.Call("plan", `{"task":"Make it so, in one line and no more than that, as the user has asked for it. Write down `+wordPattern.FindString(last.Text)+`"}`)
	}
	return step(ctx, request, stream)
}

// thing is a conversation's messages, or a plan. Its owner's plan with no conversation has a name.
type thing struct {
	owner  journal.Scope
	isPlan bool
}

type thingState struct {
	words    []string // one for each message or version
	approval string
	recent   bool // changed since the mark
}

// storeModel is what the store should hold.
type storeModel map[thing]thingState

func (m storeModel) String() string {
	var lines []string
	for t, s := range m {
		if t.isPlan {
			s.words = s.words[len(s.words)-1:]
		}
		lines = append(lines, fmt.Sprintln(t, s.words, s.approval))
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}

func (m storeModel) write(t thing, word string) {
	s := m[t]
	if s.approval != "" {
		s.approval = plans.Pending
	}
	m[t] = thingState{append(slices.Clip(s.words), word), s.approval, true}
}

func (m storeModel) erase(scope journal.Scope) {
	for t := range maps.Clone(m) {
		if t.owner.Tenant == scope.Tenant && t.owner.User == scope.User && (scope.Conversation == "" || t.owner.Conversation == scope.Conversation) {
			guest := journal.Scope{Tenant: scope.Tenant, Conversation: t.owner.Conversation}
			maps.DeleteFunc(m, func(other thing, _ thingState) bool { return other == t || other.owner == guest })
		}
	}
}

func (m storeModel) expire() {
	spared := map[journal.Scope]bool{}
	for t, s := range m {
		if s.recent || s.approval == plans.Pending {
			spared[t.owner] = true
		}
		if s.recent {
			spared[journal.Scope{Tenant: t.owner.Tenant, User: t.owner.User}] = true
		}
	}
	maps.DeleteFunc(m, func(t thing, _ thingState) bool { return !spared[t.owner] })
}

// storeRun drives the binary and the model side by side.
type storeRun struct {
	*testing.T
	random      *rand.Rand
	config, dir string
	server      *process
	model       storeModel
	words       int
	mark        time.Time
	listed      map[thing]plans.Plan
}

func TestE2EStorageFollowsItsModel(t *testing.T) {
	config := filepath.Join(t.TempDir(), "deputy.yaml")
	want.NoError(t, os.WriteFile(config, fmt.Appendf(nil, `
model: {name: vllm/test, base_url: %q}
support: {lease: 500ms}
keys:
  - {key_env: KEY_1, tenant: acme, role: app}
  - {key_env: KEY_2, tenant: acme, role: operator}
  - {key_env: KEY_3, tenant: globex, role: app}
  - {key_env: KEY_4, tenant: globex, role: operator}
`, modeltest.New(t, parrot{}).URL), 0o600))
	for i, key := range []string{"acme-app", "acme-operator", "globex-app", "globex-operator"} {
		t.Setenv(fmt.Sprint("KEY_", i+1), key+"-for-this-test")
	}
	for seed := range uint64(*storageSeeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := &storeRun{T: t, random: rand.New(rand.NewPCG(seed, 13)), config: config, dir: t.TempDir(), model: storeModel{}}
			r.server = r.serve(r.dir)
			steps := []struct {
				name   string
				weight int
				take   func()
			}{
				{"post", 10, r.post}, {"plan", 6, r.plan}, {"edit", 5, r.edit}, {"approve", 3, r.approve}, {"erase", 3, r.erase},
				{"erase a plan", 1, r.erasePlan}, {"retention", 2, r.retain}, {"backup and restore", 2, r.backUp}, {"kill", 2, r.kill},
			}
			var deck []int
			for i, step := range steps {
				deck = append(deck, slices.Repeat([]int{i}, 3*step.weight)...)
			}
			r.random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
			for n, i := range deck {
				steps[i].take()
				if got := r.observe(r.server); got != r.model.String() {
					t.Fatalf("after step %d, %s, the store has\n%swant\n%s", n, steps[i].name, got, r.model)
				}
				r.checkFiles()
			}
		})
	}
}

func (r *storeRun) serve(dir string) *process { return serve(r.T, "--config", r.config, "--data", dir) }

func pick[T any](r *storeRun, from ...T) T { return from[r.random.IntN(len(from))] }

var tenants, users, conversations = []string{"acme", "globex"}, []string{"ann", "bob", ""}, []string{"c1", "c2"}

func (r *storeRun) someone() journal.Scope {
	return journal.Scope{Tenant: pick(r, tenants...), User: pick(r, users...), Conversation: pick(r, conversations...)}
}

func asApp(s journal.Scope) []string {
	return []string{"Authorization", "Bearer " + s.Tenant + "-app-for-this-test", "X-User-Id", s.User, "Content-Type", "application/json"}
}

func asOperator(tenant string) []string {
	return []string{"Authorization", "Bearer " + tenant + "-operator-for-this-test", "Content-Type", "application/json"}
}

func (r *storeRun) word() string {
	r.words++
	return fmt.Sprintf("WORD-%d-X", r.words)
}

func (r *storeRun) say(owner journal.Scope, verb string) (word string) {
	word = r.word()
	r.server.do("POST /api/conversations/"+owner.Conversation+"/messages", `{"content":"`+verb+word+`"}`, asApp(owner)...)
	r.model.write(thing{owner, false}, word)
	return word
}

func (r *storeRun) post() { r.say(r.someone(), "Hear ") }

func (r *storeRun) plan() {
	owner := r.someone()
	named := thing{journal.Scope{Tenant: owner.Tenant, User: owner.User}, true}
	if owner.User == "" || r.model[named].words != nil || pick(r, true, false) {
		r.model.write(thing{owner, true}, r.say(owner, "Plan "))
		return
	}
	word := r.word()
	r.server.do("POST /api/plans", `{"name":"notes","content":"`+word+`"}`, asApp(owner)...)
	r.model.write(named, word)
}

func (r *storeRun) withPlan(use func(t thing, path string)) {
	if all := slices.SortedFunc(maps.Keys(r.listed), func(a, b thing) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) }); len(all) > 0 {
		t := pick(r, all...)
		use(t, "/api/plans/"+r.listed[t].ID)
	}
}

func (r *storeRun) edit() {
	r.withPlan(func(t thing, path string) {
		word := r.word()
		r.server.do("PATCH "+path, `{"content":"`+word+strings.Repeat(" and so on", pick(r, 0, 1000))+`"}`, asOperator(t.owner.Tenant)...)
		r.server.do("PATCH "+path, fmt.Sprintf(`{"metadata":{"edit":%d}}`, r.words), asOperator(t.owner.Tenant)...)
		r.model.write(t, word)
	})
}

func (r *storeRun) approve() {
	r.withPlan(func(t thing, path string) {
		if s := r.model[t]; s.approval != plans.Approved {
			r.server.do("POST "+path+"/approve", fmt.Sprintf(`{"version":%d}`, len(s.words)), asOperator(t.owner.Tenant)...)
			r.model[t] = thingState{s.words, plans.Approved, true}
		}
	})
}

func (r *storeRun) erasePlan() {
	r.withPlan(func(t thing, path string) {
		r.server.do("DELETE "+path+"?erase=true", "", asOperator(t.owner.Tenant)...)
		delete(r.model, t)
	})
}

// erasure returns a request to erase someone, and what the store should hold after it.
func (r *storeRun) erasure() (send func() error, after storeModel) {
	scope, server := r.someone(), r.server
	route := "DELETE /api/conversations/" + scope.Conversation
	if scope.User != "" && pick(r, true, false, false) {
		route, scope.Conversation = "DELETE /api/users/"+scope.User, ""
	}
	after = maps.Clone(r.model)
	after.erase(scope)
	return func() error {
		_, err := server.try(route, "", asApp(scope)...)
		if text := fmt.Sprint(err); strings.Contains(text, "nothing was erased") || scope.User == "" && strings.Contains(text, "is left") {
			return nil
		}
		return err
	}, after
}

func (r *storeRun) erase() {
	send, after := r.erasure()
	want.NoError(r, send())
	r.model = after
}

// settleOn takes the state after an erasure that may not have happened. It must have happened whole, or not at all.
func (r *storeRun) settleOn(after storeModel, server *process) {
	if r.observe(server) == after.String() {
		r.model = after
	}
}

func (r *storeRun) kill() {
	r.awaitWorkers()
	send, after := r.erasure()
	var request sync.WaitGroup
	var failure error
	request.Go(func() { failure = send() })
	time.Sleep(time.Duration(r.random.IntN(30)) * time.Millisecond) // somewhere in the erasure, or near it
	r.server.kill()
	request.Wait()
	r.server = r.serve(r.dir)
	if r.settleOn(after, r.server); failure == nil {
		r.model = after
	}
}

func (r *storeRun) backUp() {
	if len(r.model) == 0 {
		return
	}
	r.awaitWorkers()
	file, dir := filepath.Join(r.TempDir(), "backup"), r.TempDir()
	send, after := r.erasure()
	if len(after) == 0 {
		return // a store with nothing in it has no backup
	}
	var request sync.WaitGroup
	delay := time.Duration(r.random.IntN(100)) * time.Millisecond
	request.Go(func() {
		time.Sleep(delay) // somewhere in the backup, or near it
		want.Equal(r, "the erasure's error", send(), nil)
	})
	output(r, deputy(r, "backup", "--data", r.dir, file))
	request.Wait()
	output(r, deputy(r, "restore", "--data", dir, file))
	restored := r.serve(dir)
	r.settleOn(after, restored)
	want.Equal(r, "the restored store", r.observe(restored), r.model.String())
	if pick(r, true, false) {
		r.server, restored, r.dir = restored, r.server, dir
	} else {
		r.model = after
	}
	restored.kill()
}

// retain erases what has been idle since the last time, from another process.
func (r *storeRun) retain() {
	r.awaitWorkers()
	r.server.stop(os.Interrupt) // so that its traces are all stored
	r.server = r.serve(r.dir)
	if !r.mark.IsZero() {
		r.withService(func(svc *service.Service) { want.NoError(r, svc.Expire(r.Context(), r.mark)) })
		r.model.expire()
	}
	r.mark = time.Now()
	for t, s := range r.model {
		s.recent = false
		r.model[t] = s
	}
}

func (r *storeRun) withService(use func(*service.Service)) {
	svc, err := service.Open(r.Context(), service.Config{Data: r.dir})
	want.NoError(r, err)
	defer svc.Close()
	use(svc)
}

// awaitWorkers waits for the records that follow a reply, which would count as activity if they came later.
func (r *storeRun) awaitWorkers() {
	r.withService(func(svc *service.Service) {
		heads := map[journal.Key]journal.Record{}
		for record, err := range svc.Bus().Read(r.Context(), journal.Key{Stream: memory.ConversationStream}, 0) {
			want.NoError(r, err)
			heads[record.Key] = record
		}
		for key, head := range heads {
			if !head.Parks() {
				svc.Bus().Follow(r.Context(), key, head.Seq)(func(next journal.Record, err error) bool { return err == nil && !next.Parks() })
			}
		}
	})
}

// observe returns what a server serves, in the words of [storeModel.String].
func (r *storeRun) observe(server *process) string {
	seen := storeModel{}
	r.listed = map[thing]plans.Plan{}
	for _, tenant := range tenants {
		var page plans.Page
		want.NoError(r, json.Unmarshal([]byte(server.do("GET /api/plans", "", asOperator(tenant)...)), &page))
		for _, plan := range page.Plans {
			t := thing{journal.Scope{Tenant: tenant, User: plan.User, Conversation: plan.Conversation}, true}
			r.listed[t], seen[t] = plan, thingState{words: []string{wordPattern.FindString(plan.Content)}, approval: plan.Metadata.Text(plans.ApprovalKey)}
		}
		var list memory.Page
		want.NoError(r, json.Unmarshal([]byte(server.do("GET /api/conversations", "", asOperator(tenant)...)), &list))
		for _, user := range users {
			for _, id := range conversations {
				owner := journal.Scope{Tenant: tenant, User: user, Conversation: id}
				text, err := server.try("GET /api/conversations/"+id+"/messages", "", asApp(owner)...)
				listed := slices.ContainsFunc(list.Conversations, func(c memory.Summary) bool { return c.ID == id && c.User == user })
				if want.Equal(r, fmt.Sprint(owner, " is listed"), listed, err == nil); err == nil {
					seen[thing{owner, false}] = thingState{words: r.userWords(text)}
				}
			}
		}
	}
	return seen.String()
}

// userWords leaves out the replies, which can quote earlier words.
func (r *storeRun) userWords(transcript string) (words []string) {
	var page struct {
		Messages []runtime.Message `json:"messages"`
	}
	want.NoError(r, json.Unmarshal([]byte(transcript), &page))
	for _, turn := range runtime.UserTurns(page.Messages) {
		words = append(words, wordPattern.FindString(turn))
	}
	return words
}

// checkFiles allows for an erasure that a restarted server has yet to finish.
func (r *storeRun) checkFiles() {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		left := map[string]string{}
		_ = filepath.WalkDir(r.dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				content, _ := os.ReadFile(path) // the server may have removed it
				for _, word := range wordPattern.FindAll(content, -1) {
					left[string(word)] = path
				}
			}
			return nil
		})
		for _, s := range r.model {
			for _, word := range s.words {
				delete(left, word)
			}
		}
		if len(left) == 0 {
			return
		} else if time.Now().After(deadline) {
			r.Fatalf("erased words are still on the disk: %v", left)
		}
	}
}

//go:build e2e

package embedded_test

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/deputy/deputy/bus/embedded"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
)

const childDir = "DEPUTY_TEST_CHILD_DIR"

// TestMain turns the test binary into a writer and worker when it is started as a child.
func TestMain(m *testing.M) {
	dir := os.Getenv(childDir)
	if dir == "" {
		os.Exit(m.Run())
	}
	ctx := context.Background()
	b := must(embedded.Open(ctx, embedded.Config{Dir: dir}))
	go func() {
		must(0, journal.Worker{Queue: b, Stream: "jobs", Handle: runJob, Lease: 300 * time.Millisecond, Concurrency: 8}.Run(ctx))
	}()
	for w := range 4 {
		go func() {
			for {
				word := rand.Text()
				if _, err := save(ctx, b, fmt.Sprint(w%2), word); err != nil {
					fmt.Println("failed:", err)
				} else {
					fmt.Println(word)
				}
			}
		}()
	}
	_, _ = io.Copy(io.Discard, os.Stdin) // so that it ends with its parent
}

const jobSteps = 6

func runJob(ctx context.Context, claim *journal.Claim) error {
	for step := len(claim.Records()); step <= jobSteps; step++ {
		if _, err := claim.Append(ctx, journal.Record{Kind: fmt.Sprint("step ", step)}); err != nil {
			return err
		}
	}
	return nil
}

// child is a writing process, and what it has reported.
type child struct {
	cmd    *exec.Cmd
	reader sync.WaitGroup
	wrote  chan struct{}
	lines  []string
}

func startChild(t *testing.T, dir string) *child {
	c := &child{cmd: exec.Command(os.Args[0]), wrote: make(chan struct{})}
	c.cmd.Env, c.cmd.Stderr = append(os.Environ(), childDir+"="+dir), os.Stderr
	must(c.cmd.StdinPipe())
	output := must(c.cmd.StdoutPipe())
	if err := c.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	c.reader.Go(func() {
		for lines := bufio.NewScanner(output); lines.Scan(); {
			c.lines = append(c.lines, lines.Text())
			select {
			case c.wrote <- struct{}{}:
			default:
			}
		}
	})
	t.Cleanup(func() { c.kill() })
	return c
}

func (c *child) awaitWrites(t *testing.T, n int) {
	for range n {
		select {
		case <-c.wrote:
		case <-time.After(30 * time.Second):
			t.Fatal("a process has stopped writing")
		}
	}
}

func (c *child) kill() []string {
	_ = c.cmd.Process.Kill()
	c.reader.Wait()
	_ = c.cmd.Wait()
	return c.lines
}

func checkStored(t *testing.T, dir string, acknowledged []string) {
	events, versions := map[string]int{}, map[string]int{}
	for record, err := range open(t, embedded.Config{Dir: dir}).Read(t.Context(), journal.Key{Stream: plans.Stream}, 0) {
		var plan plans.Plan
		if err := must(record, err).Decode(&plan); err != nil {
			t.Fatal(err)
		}
		events[plan.Content]++
		if versions[plan.ID]++; plan.Version != versions[plan.ID] {
			t.Fatalf("version %d is stored in place of %d", plan.Version, versions[plan.ID])
		}
	}
	for _, word := range acknowledged {
		if strings.HasPrefix(word, "failed:") {
			t.Error(word)
		} else if events[word] != 1 {
			t.Errorf("an acknowledged write has %d events", events[word])
		}
	}
	t.Logf("%d writes acknowledged, %d stored", len(acknowledged), len(events))
}

func TestE2EAcknowledgedWritesSurviveKills(t *testing.T) {
	dir, random := t.TempDir(), mathrand.New(mathrand.NewPCG(1, 2))
	var acknowledged []string
	for range 30 {
		owner := startChild(t, dir)
		owner.awaitWrites(t, 1+random.IntN(100))
		acknowledged = append(acknowledged, owner.kill()...)
	}
	checkStored(t, dir, acknowledged)
}

func TestE2EOthersCarryOnWhenTheOwnerIsKilled(t *testing.T) {
	dir := t.TempDir()
	var acknowledged []string
	join := func() *child {
		c := startChild(t, dir)
		c.awaitWrites(t, 5)
		return c
	}
	for range 10 {
		owner, first, second := join(), join(), join()
		acknowledged = append(acknowledged, owner.kill()...)
		first.awaitWrites(t, 20)
		second.awaitWrites(t, 20)
		acknowledged = append(acknowledged, first.kill()...)
		second.awaitWrites(t, 20)
		acknowledged = append(acknowledged, second.kill()...)
	}
	checkStored(t, dir, acknowledged)
}

func TestE2EKilledWorkersStoreEachStepOnce(t *testing.T) {
	const jobs = 1000
	dir := t.TempDir()
	b := open(t, embedded.Config{Dir: dir})
	for i := range jobs {
		must(b.Append(t.Context(), journal.Record{}, journal.Record{Key: journal.Scope{}.Key("jobs", fmt.Sprint(i)), Kind: "step 0", Wake: true}))
	}
	b.Close()
	for range 10 {
		pair := []*child{startChild(t, dir), startChild(t, dir)}
		for _, c := range pair {
			c.awaitWrites(t, 5)
			c.kill()
		}
	}
	b = open(t, embedded.Config{Dir: dir})
	startChild(t, dir)

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	steps, parked, claims := map[journal.Key]int{}, 0, 0
	for record, err := range b.Follow(ctx, journal.Key{Stream: "jobs"}, 0) {
		switch key := record.Key; {
		case err != nil:
			t.Fatalf("%d jobs finished: %v", parked, err)
		case record.Kind == "work:claimed":
			claims++
		case record.Kind == "work:parked" && steps[key] == jobSteps+1:
			parked++
		case record.Kind == fmt.Sprint("step ", steps[key]):
			steps[key]++
		case record.Kind != "work:returned":
			t.Fatalf("%s follows %d steps", record.Kind, steps[key])
		}
		if parked == jobs {
			break
		}
	}
	if t.Logf("%d takeovers", claims-jobs); claims == jobs {
		t.Fatal("no job was interrupted")
	}
}

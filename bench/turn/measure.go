package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
)

type job struct {
	Pace            string
	Messages, Turns int
	// Direct ends the turn with the plan: "show" for Deputy, "return directly" for a peer.
	Direct bool
}

type figures struct {
	FirstWordMillis, WholeMillis, CPUMicros, Allocations, WaitingKiB float64
}

// setup is what a contestant is built from. Its history has users at the even places, and ends with one.
type setup struct {
	baseURL, pace string
	history       []string
	direct        bool
}

// turn answers the history once, giving show the text that the user sees.
type turn func(ctx context.Context, show func(string)) error

var contestants = map[string]func(setup) (turn, error){
	"deputy": newDeputy, "eino": newEino, "fantasy": newFantasy, "langchaingo": newLangchaingo, "openai-go": newOpenAI, floor: newFloor,
}

func history(messages int) []string {
	texts := make([]string, messages+1)
	for i := range texts {
		texts[i] = fmt.Sprintf("%04d %.195s", i, strings.Repeat(`We move 40 users to the "Team" plan next month, with sign-off. `, 4))
	}
	texts[0], texts[messages] = firstMark+texts[0], lastMark+texts[messages]
	return texts
}

func measureAndPrint(name, url, encoded string) error {
	var j job
	if err := json.Unmarshal([]byte(encoded), &j); err != nil {
		return err
	}
	run, err := contestants[name](setup{baseURL: url + "/" + j.Pace + "/v1", pace: j.Pace, history: history(j.Messages), direct: j.Direct})
	if err != nil {
		return err
	}
	_, plan, expected := scriptFor(j.Pace)
	if j.Direct {
		expected = plan
	}
	checked := func() (firstWord time.Duration) {
		start, rest := time.Now(), expected
		err := run(context.Background(), func(text string) {
			var follows bool
			if rest, follows = strings.CutPrefix(rest, text); !follows {
				log.Fatalf("%s showed %.80q", name, text)
			} else if firstWord == 0 && text != "" {
				firstWord = time.Since(start)
			}
		})
		if err != nil || rest != "" {
			log.Fatalf("%s left %d bytes of its answer out: %v", name, len(rest), err)
		}
		return firstWord
	}
	if j.Pace == held {
		return json.MarshalWrite(os.Stdout, measureWaiting(j, url, checked))
	}
	if path := os.Getenv("CPUPROFILE"); path != "" {
		profile, err := os.Create(path)
		if err != nil {
			return err
		}
		if err := pprof.StartCPUProfile(profile); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	return json.MarshalWrite(os.Stdout, measureTurns(j, checked))
}

func measureTurns(j job, checked func() time.Duration) figures {
	// The ballast stands for an application's own heap. Without one, every contestant mostly measures the collector.
	ballast := make([]byte, 64<<20)
	defer runtime.KeepAlive(ballast)
	for range (j.Turns + 2) / 4 {
		checked()
	}
	var before, after runtime.MemStats
	var firstWord time.Duration
	runtime.ReadMemStats(&before)
	start, cpu := time.Now(), cpuTime()
	for range j.Turns {
		firstWord += checked()
	}
	whole, cpu := time.Since(start), cpuTime()-cpu
	runtime.ReadMemStats(&after)
	turns := float64(j.Turns)
	return figures{
		FirstWordMillis: firstWord.Seconds() * 1e3 / turns, WholeMillis: whole.Seconds() * 1e3 / turns,
		CPUMicros: cpu.Seconds() * 1e6 / turns, Allocations: float64(after.Mallocs-before.Mallocs) / turns,
	}
}

func measureWaiting(j job, url string, checked func() time.Duration) figures {
	tell := func(path string) {
		response, err := http.Post(url+path, "", nil)
		if err != nil {
			log.Fatal(err)
		}
		response.Body.Close()
	}
	before := memoryInUse()
	var turns sync.WaitGroup
	for range j.Turns {
		turns.Go(func() { checked() })
	}
	tell(fmt.Sprint("/await/", j.Turns))
	time.Sleep(200 * time.Millisecond) // for the last headers to be read
	waiting := memoryInUse() - before
	tell("/release")
	turns.Wait()
	return figures{WaitingKiB: waiting / 1024 / float64(j.Turns)}
}

// memoryInUse is the live heap and the stacks. The second collection empties sync.Pools.
func memoryInUse() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc + stats.StackInuse)
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		log.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

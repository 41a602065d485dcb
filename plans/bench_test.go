package plans_test

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/deputy/deputy/bus"
	"github.com/deputy/deputy/bus/embedded"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
)

var body = strings.Repeat("1. Export the accounts, and check that the totals agree.\n", 36) // 2 KB

// fill writes plans through a server that does not fsync, which would take minutes.
func fill(b *testing.B, dir string, count int) (ids []string) {
	srv := must(server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, JetStream: true, StoreDir: dir}))
	srv.Start()
	defer srv.WaitForShutdown()
	defer srv.Shutdown()
	srv.ReadyForConnections(time.Minute)
	log := must(bus.Connect(b.Context(), bus.Config{URL: srv.ClientURL()}))
	defer log.Close()
	store := plans.NewStore(log)
	for i := range count {
		ctx := journal.WithScope(b.Context(), journal.Scope{User: fmt.Sprint(i % 1000)})
		metadata := plans.Metadata{"team": plans.Text(fmt.Sprint(i % 97))}
		ids = append(ids, must(store.Create(ctx, plans.Draft{Title: "Rollout", Content: body, Metadata: metadata})).ID)
	}
	return ids
}

func median(b *testing.B, name string, operation func()) {
	b.Run(name, func(b *testing.B) {
		var times []time.Duration
		for b.Loop() {
			start := time.Now()
			operation()
			times = append(times, time.Since(start))
		}
		slices.Sort(times)
		b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
		b.ReportMetric(times[len(times)*99/100].Seconds()*1000, "p99-ms")
	})
}

func BenchmarkStore(b *testing.B) {
	for _, count := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			config := embedded.Config{Dir: b.TempDir()}
			ids := fill(b, config.Dir, count)
			ctx := journal.WithScope(b.Context(), journal.Scope{Operator: true})
			var log *bus.Bus
			var store *plans.Store

			// A restart lasts until a page is listed. One that the newest records cannot fill builds the index.
			restart := func(query plans.Query) func(*testing.B) {
				return func(b *testing.B) {
					for b.Loop() {
						if log != nil {
							b.StopTimer()
							log.Close()
							b.StartTimer()
						}
						log = must(embedded.Open(ctx, config))
						store = plans.NewStore(log)
						must(store.List(ctx, query))
					}
					runtime.GC()
					var memory runtime.MemStats
					runtime.ReadMemStats(&memory)
					b.ReportMetric(float64(memory.HeapAlloc)/1e6, "heap-MB")
				}
			}
			b.Run("restart", restart(plans.Query{}))
			b.Run("restart and index", restart(plans.Query{Metadata: map[string]string{"team": "7"}}))
			defer log.Close()

			cursor := ""
			median(b, "get", func() { must(store.Get(ctx, ids[rand.N(count)])) })
			median(b, "list", func() { cursor = must(store.List(ctx, plans.Query{Cursor: cursor})).Next })
			median(b, "filter", func() {
				must(store.List(ctx, plans.Query{Metadata: map[string]string{"team": fmt.Sprint(rand.N(97))}}))
			})
			median(b, "update", func() { must(store.Update(ctx, ids[rand.N(count)], meta("n", fmt.Sprint(rand.Int())))) })
			next, stop := iter.Pull2(store.Changes(ctx, must(store.List(ctx, plans.Query{})).Seq))
			defer stop()
			median(b, "update and see the change", func() {
				must(store.Update(ctx, ids[rand.N(count)], meta("n", fmt.Sprint(rand.Int()))))
				change, err, _ := next()
				must(change, err)
			})
			median(b, "erase", func() {
				ctx := journal.WithScope(ctx, journal.Scope{User: "leaving"})
				must(store.Create(ctx, plans.Draft{Title: "Rollout", Content: body}))
				must(0, log.Erase(ctx, journal.ScopeOf(ctx).Owned("")))
			})
		})
	}
}

//go:build e2e

package bus_test

import (
	"bytes"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/deputy/deputy/bus"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/journal/journaltest"
)

func startCluster(t *testing.T) (servers []*server.Server, urls string) {
	var ports []int
	var routes, clients []string
	for range 3 {
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		ports, routes = append(ports, listener.Addr().(*net.TCPAddr).Port), append(routes, "nats://"+listener.Addr().String())
		listener.Close()
	}
	for i, port := range ports {
		srv := startServer(t, &server.Options{
			ServerName: fmt.Sprint("node", i), JetStream: true, SyncAlways: true,
			Cluster: server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: port},
			Routes:  server.RoutesFromStr(strings.Join(routes, ",")),
		})
		servers, clients = append(servers, srv), append(clients, srv.ClientURL())
	}
	formed := func(srv *server.Server) bool { return len(srv.JetStreamClusterPeers()) == 3 }
	for deadline := time.Now().Add(time.Minute); !slices.ContainsFunc(servers, formed); <-time.After(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the cluster did not form")
		}
	}
	return servers, strings.Join(clients, ",")
}

func TestE2EClusterConforms(t *testing.T) {
	_, urls := startCluster(t)
	journaltest.Run(t, func(t *testing.T) journal.Queue {
		return connect(t, bus.Config{URL: urls, Namespace: journal.Hash(t.Name())})
	})
}

func TestE2EClusterLosesNothingWithItsLeader(t *testing.T) {
	servers, urls := startCluster(t)
	b := connect(t, bus.Config{URL: urls})
	must(add(t.Context(), b, "first"))
	info := must(must(jetstream.New(b.Conn())).Stream(t.Context(), "deputy_things")).CachedInfo()
	if info.Config.Replicas != 3 {
		t.Fatalf("%d replicas", info.Config.Replicas)
	}
	var writers sync.WaitGroup
	for w := range 4 {
		writers.Go(func() {
			for i := range 50 {
				if w == 0 && i == 10 {
					servers[slices.IndexFunc(servers, func(s *server.Server) bool { return s.Name() == info.Cluster.Leader })].Shutdown()
				}
				if _, err := add(t.Context(), b, fmt.Sprint(w, "-", i)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	records, kinds := must(journal.Collect(b.Read(t.Context(), key, 0))), map[string]bool{}
	for i, record := range records {
		if kinds[record.Kind] || record.Position != i+1 {
			t.Errorf("record %d is %+v", i+1, record)
		}
		kinds[record.Kind] = true
	}
	if len(records) != 201 {
		t.Fatalf("%d records", len(records))
	}
}

func TestE2EABurstOfWritesOutlastsASlowDisk(t *testing.T) {
	b := connect(t, proxy(t, external(t).URL, func(line []byte) []byte {
		if bytes.HasPrefix(line, []byte(`{"stream":`)) {
			<-time.After(8 * time.Millisecond) // as if each write were synced, so that the burst takes 16 seconds
		}
		return line
	}))
	failures := make(chan error)
	for i := range 2000 {
		go func() {
			_, err := b.Append(t.Context(), journal.Record{}, journal.Record{Key: journal.Scope{}.Key("things", fmt.Sprint(i)), Kind: "made"})
			failures <- err
		}()
	}
	var failed []error
	for range 2000 {
		if err := <-failures; err != nil {
			failed = append(failed, err)
		}
	}
	if len(failed) > 0 {
		t.Fatalf("%d writes failed, the first with: %v", len(failed), failed[0])
	}
}

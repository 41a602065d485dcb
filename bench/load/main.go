// Load drives the deputy binary on loopback, against a mock model in another process.
// The embedded store, traces, span export and metrics are all on.
//
//	load [flags] crowd     many streamed plan turns at once
//	load [flags] history   CPU for a turn, by the length of its history
//	load [flags] faces     REST, MCP, the commands and the dashboard, on a small and a large store
//	load [flags] soak      mixed work at a steady rate, with memory and goroutines over time
//	load [flags] erasure   what erasing one conversation writes, and what retention does; Linux only
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"time"
)

var (
	binary    = flag.String("deputy", "../bin/deputy", "the binary to drive")
	turns     = flag.Int("turns", 2000, "crowd: the number of turns")
	rate      = flag.Int("rate", 20, "soak: requests a second")
	duration  = flag.Duration("duration", 10*time.Minute, "soak: how long")
	retention = flag.Duration("retention", 0, "soak: the server's retention, if any")
	factor    = flag.Int("factor", 1, "erasure: multiplies the size of the stores")
)

func main() {
	flag.Parse()
	if err := run(flag.Arg(0)); err != nil {
		fmt.Fprintln(os.Stderr, "load:", err)
		os.Exit(1)
	}
}

func run(name string) error {
	if name == "mock" {
		return serveMock(flag.Arg(1))
	}
	measure := map[string]func(context.Context) error{"crowd": crowd, "history": history, "faces": faces, "soak": soak, "erasure": erasure}[name]
	if measure == nil || flag.NArg() != 1 || *turns < 1 || *rate < 1 || *factor < 1 || *duration <= 0 {
		return errors.New("give any flags, all positive, and then crowd, history, faces, soak or erasure")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, *duration+5*time.Minute)
	defer cancel()
	return measure(ctx)
}

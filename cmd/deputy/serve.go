package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/deputy/deputy/devtools"
	"github.com/deputy/deputy/server"
	"github.com/deputy/deputy/service"
)

type serveCommand struct {
	flags
	Listen     string `env:"DEPUTY_LISTEN" placeholder:"127.0.0.1:7878" help:"Address to serve on. Beyond loopback it needs keys."`
	NATSListen string `env:"DEPUTY_NATS_LISTEN" name:"nats-listen" placeholder:"ADDR" help:"Open the embedded bus to NATS clients that give the token in DEPUTY_NATS_TOKEN."`
}

func (c *serveCommand) Run(ctx context.Context, term console) error {
	config, err := c.config(term)
	if err != nil {
		return err
	}
	config.NATS.Listen, config.NATS.Token = c.NATSListen, os.Getenv("DEPUTY_NATS_TOKEN")
	if c.NATSListen != "" && config.NATS.Token == "" {
		return errors.New("--nats-listen needs credentials: set DEPUTY_NATS_TOKEN to a secret of your choice")
	}
	listener, err := listen(cmp.Or(c.Listen, config.Listen, "127.0.0.1:7878"), config)
	if err != nil {
		return err
	}
	defer listener.Close()
	tools, err := newTooling(ctx, &config)
	if err != nil {
		return err
	}
	defer tools.close()
	return c.withService(ctx, term, config, func(svc *service.Service) error {
		handler := devtools.Traceparent(server.New(svc, tools.handlers(ctx, svc)))
		if svc.Planner() == nil {
			fmt.Fprintf(term.err, "Only plans are served, because %v.\n", service.ErrNoModel)
		}
		fmt.Fprintf(term.err, "Deputy is serving on http://%s\n", listener.Addr())
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error { return svc.Work(ctx) })
		group.Go(func() error { return server.Serve(ctx, listener, handler) })
		return group.Wait()
	})
}

func listen(address string, config service.Config) (net.Listener, error) {
	if len(config.Keys) == 0 && !service.IsLoopback(address) {
		return nil, fmt.Errorf("listening on %s would let anyone in: set DEPUTY_API_KEY or configure keys, or use a loopback address", address)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w: choose another address with --listen HOST:PORT", err)
	}
	return listener, nil
}

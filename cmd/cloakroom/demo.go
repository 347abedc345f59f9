package main

import (
	"context"
	"errors"
	"io"
	"net/url"
	"sync"

	"github.com/cloakroom-mq/cloakroom/broker"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/demo"
)

type demoCommands struct {
	Demo demoCommand `cmd:"" help:"Run a throwaway broker with sample traffic, to look at in the console."`
}

type demoCommand struct {
	Listen string `placeholder:"HOST:PORT" help:"The one port. The default is 127.0.0.1:5672, or a free port if that is taken."`
}

func (c *demoCommand) Run(ctx context.Context, env *cli.Env) (err error) {
	config := broker.Config{InMemory: true, Listen: c.Listen}
	if c.Listen == "" {
		config.Listener, err = demo.Listen("127.0.0.1:5672")
		if err != nil {
			return err
		}
	}
	b, err := broker.Open(config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.Err(), b.Close()) }()

	shop, err := demo.Open(ctx, b.URL())
	if err != nil {
		return err
	}
	defer shop.Close()
	local, err := url.Parse(b.URL())
	if err != nil {
		return err
	}
	if _, err := io.WriteString(env.Stdout, demo.Tour(local.Host)); err != nil {
		return err
	}

	ctx, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { shop.Run(ctx, func(err error) { env.Warn("%v", err) }) })
	select {
	case <-ctx.Done():
	case <-b.Done():
	}
	stop()
	running.Wait()
	return nil
}

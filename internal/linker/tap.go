package linker

import (
	"context"
	"log/slog"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/ferry"
	"github.com/cloakroom-mq/cloakroom/internal/link"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

const (
	// rebindInterval is how often all bindings are made again. They vanish unannounced with their exchange.
	rebindInterval = 30 * time.Second
	// A link that is gone tries so often, and this far apart, to delete its queue.
	clearUpTries, clearUpPause = 6, 5 * time.Second
)

type binding struct {
	key       string
	arguments field.Table
}

type bindingIdentity struct{ key, arguments string }

type bindings map[bindingIdentity]binding

func (b binding) identity() bindingIdentity { return bindingIdentity{b.key, b.arguments.Canonical()} }

// A tap is how a link draws on an exchange: a durable queue at the source, in which messages wait while the link is down.
//
//	exchange ─ the wanted bindings ─▶ "QUEUE A", a fanout ─▶ queue
//
// AMQP cannot list bindings, so those of an earlier run can go only with the exchange that they lead to. A second one,
// "QUEUE B", stands in for it meanwhile.
type tap struct {
	queue     string
	arguments field.Table
	exchange  string
	// declaration, unless it is nil, makes the exchange if it is missing.
	declaration *wire.ExchangeDeclare
	wanted      func() (bindings, error)
	// changed is signalled when wanted may have another answer.
	changed <-chan struct{}

	bound bindings
}

func (t *tap) open(ctx context.Context, c ferry.Conn) (err error) {
	passive := &wire.ExchangeDeclare{Exchange: t.exchange, Passive: true}
	if t.declaration != nil {
		err = ferry.Ensure[*wire.ExchangeDeclareOk](ctx, c, passive, t.declaration)
	} else {
		_, err = link.Call[*wire.ExchangeDeclareOk](ctx, c.Conn, passive)
	}
	if err == nil {
		err = ensureQueue(ctx, c, t.queue, t.arguments)
	}
	if err == nil {
		t.bound, err = t.wanted()
	}
	if err == nil {
		err = t.replace(ctx, c, t.queue+" A", t.queue+" B")
	}
	if err == nil {
		err = t.replace(ctx, c, t.queue+" B", t.queue+" A")
	}
	return err
}

// replace deletes one fanout once the other has all the bindings. A refusal closes the channel, so that nothing after it is carried out.
func (t *tap) replace(ctx context.Context, c ferry.Conn, old, next string) error {
	c.Send(&wire.ExchangeDeclare{Exchange: next, Type: "fanout", Durable: true, AutoDelete: true, Internal: true, NoWait: true})
	c.Send(&wire.QueueBind{Queue: t.queue, Exchange: next, NoWait: true})
	for _, b := range t.bound {
		t.bind(c, next, b)
	}
	_, err := link.Call[*wire.ExchangeDeleteOk](ctx, c.Conn, &wire.ExchangeDelete{Exchange: old})
	return err
}

func (t *tap) bind(c ferry.Conn, fanout string, b binding) {
	c.Send(&wire.ExchangeBind{Destination: fanout, Source: t.exchange, RoutingKey: b.key, Arguments: b.arguments, NoWait: true})
}

// keepUp follows the wanted bindings until ctx ends. A refusal reaches the pump, which reads the connection.
func (t *tap) keepUp(ctx context.Context, c ferry.Conn) {
	ticker := time.NewTicker(rebindInterval)
	defer ticker.Stop()
	for {
		all := false
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			all = true
		case <-t.changed:
		}
		began := time.Now()
		wanted, err := t.wanted()
		if err != nil { // the term is over
			return
		}
		t.rebind(c, wanted, all)
		wakeup.Sleep(ctx, 10*time.Since(began))
	}
}

func (t *tap) rebind(c ferry.Conn, wanted bindings, all bool) {
	fanout := t.queue + " A"
	for id, b := range wanted {
		if _, has := t.bound[id]; all || !has {
			t.bind(c, fanout, b)
		}
	}
	for id, b := range t.bound {
		if _, stays := wanted[id]; !stays {
			c.Send(&wire.ExchangeUnbind{Destination: fanout, Source: t.exchange, RoutingKey: b.key, Arguments: b.arguments, NoWait: true})
		}
	}
	t.bound = wanted
}

// clearUp deletes the queue of a link that is gone, or else it would fill for ever. Its fanout goes with it. A link that
// was paused leaves it, since it may be a restored copy, whose original still uses that queue.
func (k *Linker) clearUp(ctx context.Context, r *run, logger *slog.Logger) {
	queue, own := r.sourceQueue()
	if !own || r.paused || r.source.KeepQueue {
		return
	}
	from := end{linker: k, plan: r.plan, uris: r.sourceURIs(), prepare: func(ctx context.Context, c ferry.Conn) error {
		_, err := link.Call[*wire.QueueDeleteOk](ctx, c.Conn, &wire.QueueDelete{Queue: queue})
		return err
	}}
	for try := 1; ; try++ {
		conn, err := from.dial(ctx)
		if err == nil {
			_ = conn.Close() // the queue is gone
			return
		}
		if try == clearUpTries || !wakeup.Sleep(ctx, clearUpPause) {
			logger.Warn("a link is gone, and its queue at the source could not be deleted: delete it there", "queue", queue, "error", err)
			return
		}
	}
}

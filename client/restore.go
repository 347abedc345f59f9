package client

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/cloakroom-mq/cloakroom/internal/link"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
)

// topology is what a client has declared and not deleted.
type topology struct {
	mu    sync.Mutex
	plans map[identity]plan
}

func (t *topology) remember(p plan) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.plans == nil {
		t.plans = map[identity]plan{}
	}
	t.plans[p.identity] = p
}

// forget drops a declaration, and the bindings that go with it.
func (t *topology) forget(gone identity) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.plans, gone)
	if gone.binding {
		return
	}
	maps.DeleteFunc(t.plans, func(id identity, _ plan) bool {
		if gone.queue != "" {
			return id.queue == gone.queue
		}
		return id.exchange == gone.exchange || id.source == gone.exchange
	})
}

// all returns the plans with the bindings last.
func (t *topology) all() []plan {
	t.mu.Lock()
	defer t.mu.Unlock()
	var things, bindings []plan
	for id, p := range t.plans {
		if id.binding {
			bindings = append(bindings, p)
		} else {
			things = append(things, p)
		}
	}
	return slices.Concat(things, bindings)
}

// current returns the plan for an identity as it is now.
func (t *topology) current(id identity) (plan, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p, ok := t.plans[id]
	return p, ok
}

// revise stores or drops p, unless it has been deleted or declared anew meanwhile.
func (t *topology) revise(p plan, keep bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.plans[p.identity].create != p.create:
	case keep:
		t.plans[p.identity] = p
	default:
		delete(t.plans, p.identity)
	}
}

// inquire returns the zero answer if the broker cannot be asked, so there everything counts as lost.
func (p *plan) inquire(ctx context.Context, conn *link.Conn) (*wire.Inquired, error) {
	if !conn.Extended2 {
		return new(wire.Inquired), nil
	}
	question := &wire.Inquire{Name: cmp.Or(p.queue, p.exchange), IsExchange: p.queue == "", Source: p.source, Key: p.key}
	switch bind := p.create.(type) {
	case *wire.QueueBind:
		question.Arguments = bind.Arguments
	case *wire.ExchangeBind:
		question.Arguments = bind.Arguments
	}
	return link.Call[*wire.Inquired](ctx, conn, question)
}

// restore declares again what the broker has lost. A refusal is only logged: an operator has changed the
// thing, and that must not stop the sends and the consumers.
func (c *Client) restore(ctx context.Context) error {
	for _, p := range c.topology.all() {
		err := c.administer(ctx, func(ctx context.Context, conn *link.Conn) error { return c.restoreOne(ctx, conn, p.identity) })
		if link.Final(err) {
			c.broker.Logger.Warn("cloakroom: could not declare again", "what", p.String(), "error", err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) restoreOne(ctx context.Context, conn *link.Conn, id identity) error {
	p, ok := c.topology.current(id)
	if !ok {
		return nil
	}
	known, err := p.inquire(ctx, conn)
	if err != nil {
		return err
	}
	if !known.Exists && known.Deletion > p.deletion {
		c.broker.Logger.Warn("cloakroom: not declaring again what someone has deleted", "what", p.String())
		c.topology.revise(p, false)
		return nil
	}
	p.deletion = max(p.deletion, known.Deletion)
	c.topology.revise(p, true)
	if !known.Exists {
		_, err = link.Call[wire.Method](ctx, conn, p.create)
	}
	return err
}

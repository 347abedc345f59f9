package broker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// ErrResumed is returned by a [Broker.Drain] that was still waiting when the node was resumed.
var ErrResumed = errors.New("the node was resumed before it had drained")

// Drain prepares the node to be stopped without disturbing anyone. It hands over the leadership if
// another voter can take it, refuses new AMQP connections, and gives its consumers nothing new. The
// connections that it has stay open, and may publish and settle as before. While they hold a message, they
// still get what comes to their own temporary queues, since a handler may be waiting for a reply there.
//
// Drain returns nil once those hold no message. It fails when ctx ends, when the broker stops, or with
// [ErrResumed]. The node stays draining until [Broker.Resume] or [Broker.Close], whatever Drain returns.
func (b *Broker) Drain(ctx context.Context) error {
	b.node.BeginDrain(ctx)
	return b.node.awaitDrained(ctx)
}

// Resume undoes [Broker.Drain]. It does nothing to a node that is not draining.
func (b *Broker) Resume() { b.node.Resume() }

// BeginDrain waits only for the hand-over.
func (n *node) BeginDrain(ctx context.Context) {
	n.setDraining(true)
	n.member.HandOver(ctx)
}

// Resume ends a drain.
func (n *node) Resume() { n.setDraining(false) }

func (n *node) setDraining(draining bool) {
	n.drainMu.Lock()
	defer n.drainMu.Unlock()
	n.member.SetDraining(draining)
	n.host.Drain(draining)
}

// DrainProgress returns how far a drain has got.
func (n *node) DrainProgress() view.Drain {
	progress := view.Drain{Draining: n.host.Draining(), Leader: n.Admin() != nil}
	if held, known := n.host.Held(); known && progress.Draining {
		progress.Held, progress.Drained = &held, held == 0
	}
	return progress
}

func (n *node) awaitDrained(ctx context.Context) error {
	for n.ctx.Err() == nil {
		progress := n.DrainProgress()
		switch {
		case progress.Drained:
			return nil
		case !progress.Draining:
			return ErrResumed
		case ctx.Err() != nil && progress.Held == nil:
			return fmt.Errorf("no leader has said what the node's consumers hold: %w", context.Cause(ctx))
		case ctx.Err() != nil:
			return fmt.Errorf("the node's consumers have yet to settle %d of their messages: %w", *progress.Held, context.Cause(ctx))
		}
		select {
		case <-time.After(poll):
		case <-ctx.Done():
		}
	}
	return context.Cause(n.ctx)
}

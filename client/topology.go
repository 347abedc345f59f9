package client

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/link"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
)

// A Declaration is a [Queue], an [Exchange] or a [Binding].
type Declaration interface {
	plan() (plan, error)
}

// A plan is a declaration in the protocol's terms.
type plan struct {
	identity
	create, remove wire.Method
	misspelt       error // refuses only the creation
	// deletion is the latest one that the broker knew of when the thing was last seen there.
	deletion uint64
}

// An identity is what makes two declarations the same thing. Only a binding has more than a name.
type identity struct {
	queue, exchange        string
	source, key, arguments string
	binding                bool
}

func (id identity) String() string {
	target := fmt.Sprintf("queue %q", id.queue)
	if id.queue == "" {
		target = fmt.Sprintf("exchange %q", id.exchange)
	}
	if id.binding {
		return fmt.Sprintf("the binding of %s to exchange %q", target, id.source)
	}
	return target
}

// A Queue holds messages until they are consumed. Every queue is durable. A field that is zero is left to
// the broker's policies and defaults.
type Queue struct {
	Name string
	Type QueueType
	// AutoDelete removes the queue, and its messages, when its last consumer goes.
	AutoDelete bool
	// Expires removes the queue once it has been unused for this long.
	Expires time.Duration

	// MessageTTL is how long a message may wait once it is due.
	MessageTTL time.Duration
	// MaxLength and MaxLengthBytes bound what is ready, and Overflow says what happens then.
	MaxLength, MaxLengthBytes int64
	Overflow                  Overflow
	// MaxAge is how long a stream keeps a message.
	MaxAge time.Duration
	// MaxPriority is the priority that higher ones count as.
	MaxPriority uint8
	// DedupWindow is how long a message's ID makes later ones with that ID duplicates.
	DedupWindow time.Duration

	// GroupBy lets only one message with each key be out at a time, in order. It is "routing-key", "correlation-id" or "header:NAME".
	GroupBy string
	// SingleActiveConsumer gives messages to only one consumer at a time.
	SingleActiveConsumer bool
	// ConsumerTimeout is how long the broker lets a consumer hold a message.
	ConsumerTimeout time.Duration
	// MaxAttempts and RetryDelays are as in [Consumer], and win over those.
	MaxAttempts int
	RetryDelays []time.Duration
	// DeadLetter gets what has expired, is pushed out or has no attempt left. With an exchange and no
	// key, a message keeps its own.
	DeadLetter Address

	// Journal keeps a copy of each consumed message; see [Client.Journal].
	Journal bool
	// JournalMaxAge, JournalMaxBytes and JournalMaxBlobBytes bound the journal's entries and their blobs.
	JournalMaxAge                        time.Duration
	JournalMaxBytes, JournalMaxBlobBytes int64

	// Arguments holds AMQP arguments by name: a limit of 0, which a field cannot say, or another broker's
	// setting. A [time.Duration] becomes milliseconds.
	Arguments map[string]any
}

func (q Queue) plan() (plan, error) {
	if q.Name == "" {
		return plan{}, invalid("a Queue needs a Name")
	}
	arguments, err := encodeArguments(q.Arguments, q.settings())
	return plan{
		identity: identity{queue: q.Name},
		create:   &wire.QueueDeclare{Queue: q.Name, Durable: true, AutoDelete: q.AutoDelete, Arguments: arguments},
		remove:   &wire.QueueDelete{Queue: q.Name},
		misspelt: checkSpelling(q.Arguments, q.settings()),
	}, cmp.Or(err, checkNames("queue", q.Name))
}

// An ExchangeKind is a way of routing.
type ExchangeKind string

// The kinds of exchanges.
const (
	Direct  ExchangeKind = "direct"  // to the bindings with the message's key
	Fanout  ExchangeKind = "fanout"  // to all bindings
	Topic   ExchangeKind = "topic"   // to the bindings whose pattern, with * and #, matches the key
	Headers ExchangeKind = "headers" // to the bindings whose arguments match the headers
	// ConsistentHash routes to one binding, by a hash of the key. A binding's key is its weight, such as "1".
	ConsistentHash ExchangeKind = "x-consistent-hash"
)

// An Exchange routes messages along its bindings. Every exchange is durable.
type Exchange struct {
	Name string
	// Kind is Direct by default.
	Kind ExchangeKind
	// Alternate names the exchange that gets what this one cannot bring to any queue.
	Alternate string
	// Internal lets only other exchanges send to this one.
	Internal bool
	// AutoDelete removes the exchange when its last binding goes.
	AutoDelete bool
	Arguments  map[string]any
}

func (e Exchange) plan() (plan, error) {
	if e.Name == "" {
		return plan{}, invalid("an Exchange needs a Name")
	}
	arguments, err := encodeArguments(e.Arguments, e.settings())
	return plan{
		identity: identity{exchange: e.Name},
		create: &wire.ExchangeDeclare{
			Exchange: e.Name, Type: string(cmp.Or(e.Kind, Direct)),
			Durable: true, Internal: e.Internal, AutoDelete: e.AutoDelete, Arguments: arguments,
		},
		remove:   &wire.ExchangeDelete{Exchange: e.Name},
		misspelt: checkSpelling(e.Arguments, e.settings()),
	}, cmp.Or(err, checkNames("exchange", e.Name))
}

// A Binding leads from an exchange to a queue, or to another exchange.
type Binding struct {
	Exchange string
	Key      string
	// Exactly one of Queue and ToExchange is set.
	Queue, ToExchange string
	Arguments         map[string]any
}

func (b Binding) plan() (plan, error) {
	if (b.Queue == "") == (b.ToExchange == "") {
		return plan{}, invalid("a Binding needs either a Queue or a ToExchange")
	}
	arguments, err := appendMap(nil, b.Arguments, 1)
	p := plan{
		identity: identity{b.Queue, b.ToExchange, b.Exchange, b.Key, arguments.Canonical(), true},
		create:   &wire.QueueBind{Queue: b.Queue, Exchange: b.Exchange, RoutingKey: b.Key, Arguments: arguments},
		remove:   &wire.QueueUnbind{Queue: b.Queue, Exchange: b.Exchange, RoutingKey: b.Key, Arguments: arguments},
	}
	if b.Queue == "" {
		p.create = &wire.ExchangeBind{Destination: b.ToExchange, Source: b.Exchange, RoutingKey: b.Key, Arguments: arguments}
		p.remove = &wire.ExchangeUnbind{Destination: b.ToExchange, Source: b.Exchange, RoutingKey: b.Key, Arguments: arguments}
	}
	return p, cmp.Or(err, checkNames("name or key", b.Exchange, b.Key, b.Queue, b.ToExchange))
}

// Declare creates each thing that is missing, in order. One that exists with other settings is an
// [ErrInvalid], and so is an unknown argument that is close to a known one. After it has reconnected,
// the client declares again those that the broker has lost, and not those that someone has deleted.
func (c *Client) Declare(ctx context.Context, declarations ...Declaration) error {
	return failed("declare", c.declare(ctx, declarations...))
}

func (c *Client) declare(ctx context.Context, declarations ...Declaration) error {
	return c.eachPlan(ctx, declarations, func(ctx context.Context, conn *link.Conn, p plan) error {
		if p.misspelt != nil {
			return link.GiveUp(p.misspelt)
		}
		known, err := p.inquire(ctx, conn)
		if err != nil {
			return err
		}
		p.deletion = known.Deletion
		_, err = link.Call[wire.Method](ctx, conn, p.create)
		if err == nil {
			c.topology.remember(p)
		}
		return err
	})
}

// Delete removes each thing, a queue with its messages. Only a queue's or an exchange's Name matters.
// What is missing already is no error.
func (c *Client) Delete(ctx context.Context, declarations ...Declaration) error {
	return failed("delete", c.eachPlan(ctx, declarations, func(ctx context.Context, conn *link.Conn, p plan) error {
		c.topology.forget(p.identity) // first, or a consumer of the queue would bring it back
		_, err := link.Call[wire.Method](ctx, conn, p.remove)
		return err
	}))
}

func (c *Client) eachPlan(ctx context.Context, declarations []Declaration, do func(context.Context, *link.Conn, plan) error) error {
	plans := make([]plan, len(declarations))
	for i, declaration := range declarations {
		if declaration == nil {
			return invalid("a declaration is nil")
		}
		var err error
		plans[i], err = declaration.plan()
		if err != nil {
			return err
		}
	}
	return c.administer(ctx, func(ctx context.Context, conn *link.Conn) error {
		for ; len(plans) > 0; plans = plans[1:] {
			if err := do(ctx, conn, plans[0]); err != nil {
				return fmt.Errorf("%v: %w", plans[0].identity, err)
			}
		}
		return nil
	})
}

package ferry

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/link"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

const (
	// MaxRefused is how many refused messages a pump holds before they do block the rest.
	MaxRefused = 10_000
	// demandPoll is how often an idle pump asks whether its messages are wanted.
	demandPoll = 100 * time.Millisecond
)

var errToRenew = errors.New("a refused message is to be renewed")

// A consumer is a pump's subscription, and settles its deliveries. It is safe for concurrent use.
type consumer struct {
	pump      *Pump
	conn      Conn
	prefetch  int
	arguments field.Table
	progress  chan struct{}

	mu     sync.Mutex
	taking bool
	serial int // in the tag of the latest subscription
	// held counts the refused messages that it has, and heldBefore those of them that earlier subscriptions got.
	held, heldBefore int
	ackedTo          uint64 // every delivery up to this tag is acknowledged
	last             uint64 // the tag that was answered last
	// reading is nil unless the source is a stream of another broker.
	reading *reading
	// toRenew has the refusals that wait for the pump's goroutine, which interrupt fetches.
	toRenew   []Answer
	interrupt context.CancelCauseFunc
}

func newConsumer(p *Pump, conn Conn, limit int64) *consumer {
	c := &consumer{pump: p, conn: conn, prefetch: int(min(int64(p.Prefetch), MaxPrefetch, limit)), arguments: p.Arguments, progress: make(chan struct{}, 1)}
	if conn.Links {
		c.arguments = c.arguments.With("x-link", field.String(p.Name))
		if _, named := c.arguments.Get("x-cursor"); !named { // so that a stream goes on where it was
			c.arguments = c.arguments.With("x-cursor", field.String(p.Name))
		}
	}
	return c
}

// start returns once the source has agreed. Deliveries follow that.
func (c *consumer) start(ctx context.Context) error {
	switch {
	case c.pump.Wanted != nil:
		_, err := link.Call[*wire.BasicQosOk](ctx, c.conn.Conn, &wire.BasicQos{PrefetchCount: uint16(c.prefetch)})
		return err
	case c.pump.Bookmark != nil && !c.conn.Extended:
		return c.startElsewhere(ctx)
	}
	return c.subscribeFirst(ctx)
}

func (c *consumer) subscribeFirst(ctx context.Context) error {
	c.conn.Send(&wire.BasicQos{PrefetchCount: uint16(c.prefetch)})
	c.subscribe()
	_, err := link.Call[*wire.BasicConsumeOk](ctx, c.conn.Conn, nil)
	return err
}

func (c *consumer) tag() string { return "link-" + strconv.Itoa(c.serial) }

func (c *consumer) subscribe() {
	c.serial++
	c.taking, c.heldBefore = true, c.held
	if r := c.reading; r != nil && r.latest.tag != 0 {
		c.arguments = c.arguments.With(message.HeaderStreamOffset, field.Int64(r.latest.offset+1))
	}
	c.conn.Send(&wire.BasicConsume{Queue: c.pump.Queue, ConsumerTag: c.tag(), Arguments: c.arguments})
}

func (c *consumer) followDemand(ctx context.Context) {
	ticker := time.NewTicker(demandPoll)
	defer ticker.Stop()
	for taking := false; ; {
		wanted := c.pump.Wanted(taking)
		c.mu.Lock()
		if wanted && !taking {
			c.subscribe()
		} else if taking && !wanted {
			c.conn.Send(&wire.BasicCancel{ConsumerTag: c.tag()})
		}
		c.taking, taking = wanted, wanted
		c.mu.Unlock()
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-c.progress:
		}
	}
}

// settle acknowledges what is stored, and holds on to what is refused.
func (c *consumer) settle(answers []Answer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last = answers[len(answers)-1].Tag
	answers = c.setAside(answers)
	before := c.ackedTo
	for _, a := range answers {
		switch {
		case a.Refusal != nil:
			c.held++
		case a.Tag == c.ackedTo+1:
			c.ackedTo++
		default:
			c.conn.Send(&wire.BasicAck{DeliveryTag: a.Tag})
		}
	}
	if c.ackedTo > before {
		c.conn.Send(&wire.BasicAck{DeliveryTag: c.ackedTo, Multiple: true})
	}
	if c.reading != nil {
		c.reading.advance(c.ackedTo)
	}
	// What it holds uses up the prefetch, which is counted for each subscription. The new one
	// comes first, so that an auto-delete queue is never without one.
	if c.taking && 2*(c.held-c.heldBefore) >= c.prefetch && c.held < MaxRefused {
		old := c.tag()
		c.subscribe()
		c.conn.Send(&wire.BasicCancel{ConsumerTag: old})
	}
	c.pump.Gauge.count(answers)
	wakeup.Signal(c.progress)
}

// setAside returns the answers but the refusals of messages that are to be renewed.
func (c *consumer) setAside(answers []Answer) (rest []Answer) {
	isToRenew := func(a Answer) bool { return a.Refusal != nil && a.message != nil && a.message.asDelivered != nil }
	if !slices.ContainsFunc(answers, isToRenew) {
		return answers
	}
	for _, a := range answers {
		if isToRenew(a) {
			c.toRenew = append(c.toRenew, a)
		} else {
			rest = append(rest, a)
		}
	}
	c.interrupt(errToRenew)
	return rest
}

// takeToRenew hands those over. interrupt is called once there are more.
func (c *consumer) takeToRenew(interrupt context.CancelCauseFunc) (refusals []Answer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	refusals, c.toRenew, c.interrupt = c.toRenew, nil, interrupt
	return refusals
}

// hasSettled is for a message that has gone alone, and so would be the last.
func (c *consumer) hasSettled(tag uint64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.last == tag
}

package client

import (
	"context"
	"fmt"
	"math"
	"sync"
	"time"
)

// An Item is one message of a batch.
type Item[T any] struct {
	*Message
	// Value is the decoded body.
	Value T
	// Err is for the handler to set. It fails this message alone, as a [Handler]'s error would, and drops
	// its Forward and its Reply.
	Err error
}

// HandleBatch gives handle up to size messages at once, in the queue's order. A batch that is not full
// starts when its first message has waited for wait. It must be the consumer's only route, and goes with
// no [Middleware]. Concurrency and Timeout then count batches.
//
// If handle returns nil, each message without an Err is acknowledged. An error fails them all. A message
// that has failed before comes in a batch of its own, so that a bad one gets no other parked. One of
// another type, or that does not decode, is parked and left out. For []byte or [Data], any type will do.
//
// What handle sends is dropped if no message is acknowledged. Otherwise it commits with all the acks,
// or none of that does.
func HandleBatch[T any](size int, wait time.Duration, handle func(ctx context.Context, batch []*Item[T]) error) Route {
	route := routeFor[T]()
	if size < 1 || size > math.MaxUint16 || wait < 0 {
		route.err = invalid("a batch needs a size from 1 to %d, and a wait that is not negative", math.MaxUint16)
	}
	if handle == nil {
		return route
	}
	route.batching = &batching{size: size, wait: wait, handle: func(ctx context.Context, messages []held) (verdict, []verdict) {
		items := make([]Item[T], len(messages))
		var batch []*Item[T]
		for i, h := range messages {
			items[i] = itemOf[T](ctx, h.message, route.name)
			if items[i].Err == nil {
				batch = append(batch, &items[i])
			}
		}
		var whole verdict
		if len(batch) > 0 {
			whole = judge(handle(ctx, batch))
		}
		each := make([]verdict, len(items))
		for i := range items {
			each[i] = judge(items[i].Err)
		}
		return whole, each
	}}
	return route
}

func itemOf[T any](ctx context.Context, m *Message, typeName string) Item[T] {
	item := Item[T]{Message: m}
	if typeName != "" && m.Type != "" && m.Type != typeName {
		item.Err = Permanent(fmt.Errorf("no handler for the message type %q", m.Type))
	} else {
		item.Value, item.Err = decodeRouted[T](ctx, m)
	}
	return item
}

type batching struct {
	size   int
	wait   time.Duration
	handle func(ctx context.Context, messages []held) (whole verdict, each []verdict)
}

// A gatherer lets one worker at a time fill its batch, or several would each get a part of one.
type gatherer struct {
	mu      sync.Mutex
	carried []held // a retry that ended the batch before, and is the next
}

// gather returns the next batch, or none once the subscriber is over.
func (s *subscriber) gather() (batch []held) {
	g := &s.gatherer
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.carried != nil {
		batch, g.carried = g.carried, nil
		return batch
	}
	for ctx := s.taking; len(batch) < s.batching.size; {
		h, ok := s.receive(ctx, new(Message))
		switch {
		case !ok:
			return batch
		case len(h.message.Failures) > 0 && len(batch) > 0:
			g.carried = []held{h}
			return batch
		case len(h.message.Failures) > 0:
			return []held{h}
		case len(batch) == 0:
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, s.batching.wait)
			defer cancel()
		}
		batch = append(batch, h)
	}
	return batch
}

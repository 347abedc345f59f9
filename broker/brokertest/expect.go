package brokertest

import (
	"context"
	"errors"
	"fmt"

	"github.com/cloakroom-mq/cloakroom/client"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
)

var errNoLeader = errors.New("no broker is serving")

// Receive waits for a message in the queue, which need not exist yet, and consumes it. Its body is read
// into memory. Its attachments last for the broker's extra TTL, a minute by default.
func (k *kit) Receive(queue string) *client.Message {
	k.t.Helper()
	if k.own == nil {
		k.own = k.Client()
	}
	var got *client.Message
	k.await(fmt.Sprintf("receive from %q", queue), func(ctx context.Context) error {
		return k.own.Receive(ctx, queue, func(m *client.Message) error {
			body, err := m.Body.Bytes(ctx)
			got, m.Body = m, client.Bytes(body)
			return err
		})
	})
	return got
}

// A Source is a [Broker] or a [Cluster].
type Source interface{ source() *kit }

func (k *kit) source() *kit { return k }

// Expect receives a message as [Broker.Receive] does, and returns its body. The test fails unless that
// was sent as a T, or has no type and decodes as one.
func Expect[T any](from Source, queue string) T {
	k := from.source()
	k.t.Helper()
	m := k.Receive(queue)
	var body T
	if want := client.TypeName[T](); m.Type != want && m.Type != "" {
		k.t.Fatalf("brokertest: the next message in %q has the type %q, not %q", queue, m.Type, want)
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := m.Decode(ctx, &body); err != nil {
		k.t.Fatalf("brokertest: the next message in %q: %v", queue, err)
	}
	return body
}

// ExpectNone fails the test if a message is ready in the queue, or held by a consumer. It does not wait
// for messages to come, and deferred ones do not count. A queue that does not exist passes only if it
// is an error queue, since those are made on demand.
func (k *kit) ExpectNone(queue string) {
	k.t.Helper()
	var depth leader.Depth
	k.await(fmt.Sprintf("look at queue %q", queue), func(context.Context) (err error) {
		depth, err = k.depth(queue)
		return err
	})
	if err := idle(depth); err != nil {
		k.t.Errorf("brokertest: want no message in queue %q, but %v", queue, err)
	}
}

// WaitIdle waits until the queue's consumers have settled every message that is due, and that is
// committed with all that their handlers sent. Messages that are deferred, or wait for a retry, stay.
func (k *kit) WaitIdle(queue string) {
	k.t.Helper()
	k.await(fmt.Sprintf("wait for queue %q to be idle", queue), func(context.Context) error {
		depth, err := k.depth(queue)
		if err != nil {
			return err
		}
		return idle(depth)
	})
}

func (k *kit) depth(queue string) (leader.Depth, error) {
	e := k.leader()
	if e == nil {
		return leader.Depth{}, errNoLeader
	}
	if err := e.CatchUp(); err != nil {
		return leader.Depth{}, err
	}
	return e.Depth("/", queue), nil
}

func idle(depth leader.Depth) error {
	switch {
	case !depth.Exists:
		return errors.New("it does not exist")
	case depth.Ready+depth.Held > 0:
		return fmt.Errorf("%d are ready and %d unacknowledged", depth.Ready, depth.Held)
	}
	return nil
}

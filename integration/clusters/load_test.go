//go:build unix

package clusters

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/client"
)

// The load has two lanes. In each, publishers feed a journalled queue, and one handler answers every
// message with a receipt that commits with its ack. The plain lane uses amqp091-go and transactions.
// The native lane uses the Go client, which must hide every fault.
const (
	plainLane  = "plain"
	nativeLane = "native"

	publishWindow = 4
	publishPause  = 40 * time.Millisecond
)

func receiptsOf(lane string) string { return lane + ".receipts" }

type load struct {
	fleet                        *fleet
	lanes                        map[string]*history
	native                       *client.Client
	stopPublishing, stopHandling context.CancelFunc
	publishers, handlers         sync.WaitGroup
}

func startLoad(f *fleet) *load {
	l := &load{fleet: f, lanes: map[string]*history{plainLane: newHistory(), nativeLane: newHistory()}}
	eventually(f.t, "the Go client to connect", func() bool {
		l.native, _ = client.Dialer{Logger: slog.New(slog.DiscardHandler)}.Dial(f.t.Context(), f.allURLs...)
		return l.native != nil
	})
	for lane := range l.lanes {
		// With one active consumer, a lost connection's messages come back before any later one goes out.
		arguments := map[string]any{"x-single-active-consumer": true, "x-journal-max-blob-bytes": 64 << 20}
		check(f.t, l.native.Declare(f.t.Context(), client.Queue{Name: lane, Journal: true, Arguments: arguments}, client.Queue{Name: receiptsOf(lane)}))
	}
	var publishing, handling context.Context
	publishing, l.stopPublishing = context.WithCancel(f.t.Context())
	handling, l.stopHandling = context.WithCancel(f.t.Context())
	for i := range 2 {
		l.publishers.Go(func() { l.publishPlain(publishing, fmt.Sprint(plainLane, i)) })
		l.publishers.Go(func() { l.publishNative(publishing, fmt.Sprint(nativeLane, i)) })
	}
	l.handlers.Go(func() { l.keepConnected(handling, l.handlePlain) })
	l.handlers.Go(func() { l.handleNative(handling) })
	f.t.Cleanup(func() {
		_ = l.native.Close()
		l.publishers.Wait()
		l.handlers.Wait()
	})
	return l
}

// awaitProgress waits until each lane has had more confirms.
func (l *load) awaitProgress() {
	l.fleet.t.Helper()
	for lane, h := range l.lanes {
		target := h.progress() + 2*publishWindow + 1
		eventually(l.fleet.t, "confirms in the "+lane+" lane", func() bool { return h.progress() >= target })
	}
}

func rest(ctx context.Context, pause time.Duration) bool {
	select {
	case <-time.After(pause):
		return true
	case <-ctx.Done():
		return false
	}
}

// keepConnected gives use a channel on any node, and another whenever it returns.
func (l *load) keepConnected(ctx context.Context, use func(*amqp.Channel)) {
	for urls := l.fleet.allURLs; rest(ctx, 10*time.Millisecond); {
		conn, err := amqp.DialConfig(urls[rand.IntN(len(urls))], amqp.Config{Dial: amqp.DefaultDial(5 * time.Second)})
		if err != nil {
			continue
		}
		hangUp := func() { _ = conn.CloseDeadline(time.Now().Add(time.Second)) }
		stop := context.AfterFunc(ctx, hangUp)
		if ch, err := conn.Channel(); err == nil {
			use(ch)
		}
		stop()
		hangUp()
	}
}

func (l *load) publishPlain(ctx context.Context, name string) {
	h, number := l.lanes[plainLane], 0
	l.keepConnected(ctx, func(ch *amqp.Channel) {
		for err := ch.Confirm(false); err == nil && rest(ctx, publishPause); {
			pending := map[string]*amqp.DeferredConfirmation{}
			for len(pending) < publishWindow && err == nil {
				number++
				id := h.send(name, number)
				pending[id], err = ch.PublishWithDeferredConfirm("", plainLane, false, false, amqp.Publishing{MessageId: id, Body: bodyOf(id)})
			}
			for id, confirmation := range pending {
				if confirmation != nil && confirmation.Wait() {
					h.confirm(id)
				}
			}
		}
	})
}

func (l *load) handlePlain(ch *amqp.Channel) {
	if ch.Qos(32, 0, false) != nil || ch.Tx() != nil {
		return
	}
	deliveries, err := ch.Consume(plainLane, "", false, false, false, false, nil)
	if err != nil {
		return
	}
	for d := range deliveries {
		l.lanes[plainLane].see(d.MessageId, d.Body)
		if ch.Publish("", receiptsOf(plainLane), false, false, amqp.Publishing{Body: []byte(d.MessageId)}) != nil || d.Ack(false) != nil || ch.TxCommit() != nil {
			return
		}
	}
}

func (l *load) publishNative(ctx context.Context, name string) {
	h, number := l.lanes[nativeLane], 0
	for whole := l.fleet.t.Context(); rest(ctx, publishPause); {
		pending := map[string]client.Confirm{}
		for range publishWindow {
			number++
			id := h.send(name, number)
			confirm, err := l.native.SendAsync(whole, client.ToQueue(nativeLane), bodyOf(id), client.WithID(id))
			if err != nil {
				h.fault("noticed: sending %s: %v", id, err)
				continue
			}
			pending[id] = confirm
		}
		for id, confirm := range pending {
			if err := confirm.Wait(whole); err != nil {
				h.fault("noticed: the confirm of %s: %v", id, err)
			} else {
				h.confirm(id)
			}
		}
	}
}

func (l *load) handleNative(ctx context.Context) {
	h := l.lanes[nativeLane]
	consumer := client.Consumer{Queue: nativeLane, Prefetch: 32, MaxAttempts: -1, RetryDelays: []time.Duration{time.Millisecond}}
	err := l.native.Consume(ctx, consumer, client.HandleAny(func(ctx context.Context, m *client.Message) error {
		if len(m.Failures) > 0 {
			h.fault("noticed: %s has failed attempts: %v", m.ID, m.Failures)
		}
		body, err := m.Body.Bytes(ctx)
		if err != nil {
			return err
		}
		h.see(m.ID, body)
		return l.native.Send(ctx, client.ToQueue(receiptsOf(nativeLane)), []byte(m.ID))
	}))
	if err != nil {
		h.fault("noticed: consuming: %v", err)
	}
}

// drain stops publishing, and then handling once the queues are empty. A busy machine can leave a long
// backlog, so it waits for as long as they shrink. Messages that still wait must not be judged as lost.
func (l *load) drain() {
	l.stopPublishing()
	l.publishers.Wait()
	for lane := range l.lanes {
		began, backlog := time.Now(), l.awaitFewer(lane, math.MaxInt)
		for left := backlog; left > 0; {
			left = l.awaitFewer(lane, left)
		}
		l.fleet.t.Logf("%s lane: the last %d messages drained in %s", lane, backlog, time.Since(began).Round(time.Second))
	}
	l.stopHandling()
	l.handlers.Wait()
}

// awaitFewer returns the length of a queue once it is under limit.
func (l *load) awaitFewer(name string, limit int) (length int) {
	eventually(l.fleet.t, fmt.Sprintf("the queue %s to fall under %d messages", name, limit), func() bool {
		queue, err := get[struct{ Messages int }](l.fleet.nodes[0], "/api/queues/%2F/"+name)
		length = queue.Messages
		return err == nil && length < limit
	})
	return length
}

// violations reads the receipts and the journals, and judges both lanes.
func (l *load) violations() (found []string) {
	for lane, h := range l.lanes {
		l.readAll(receiptsOf(lane), func() { h.receipts = nil }, func(d amqp.Delivery) { h.receipts = append(h.receipts, string(d.Body)) })
		l.readAll(lane+";journal", func() { h.journal = nil }, func(d amqp.Delivery) {
			if h.journal = append(h.journal, d.MessageId); d.Headers["x-body-dropped"] == nil {
				h.see(d.MessageId, d.Body)
			}
		})
		l.fleet.t.Logf("%s lane: %d sent, %d confirmed, %d receipts, %d journal entries", lane, len(h.sent), h.confirmed, len(h.receipts), len(h.journal))
		if parked, _ := get[struct{ Messages int }](l.fleet.nodes[0], "/api/queues/%2F/"+lane+".error"); parked.Messages > 0 {
			found = append(found, fmt.Sprintf("parked: %d messages of the %s lane", parked.Messages, lane))
		}
		found = append(found, h.violations()...)
	}
	return found
}

// readAll visits a queue's messages and acknowledges none, so that it can start again after an election.
func (l *load) readAll(name string, restart func(), visit func(amqp.Delivery)) {
	ctx, done := context.WithTimeout(l.fleet.t.Context(), patience)
	defer done()
	l.keepConnected(ctx, func(ch *amqp.Channel) {
		restart()
		queue, err := ch.QueueDeclarePassive(name, true, false, false, false, nil)
		if err != nil {
			return
		}
		deliveries, err := ch.Consume(name, "", false, false, false, false, nil)
		if err != nil {
			return
		}
		for range queue.Messages {
			d, ok := <-deliveries
			if !ok {
				return
			}
			visit(d)
		}
		done()
	})
}

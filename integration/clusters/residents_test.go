//go:build unix && planted

package clusters

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// A resident is a stock client that never reconnects. It does all that a client can, each thing on
// channels of its own, and must notice nothing for as long as its node is up.
type resident struct {
	name   string
	town   *town
	conn   *amqp.Connection
	doomed atomic.Bool // its node is about to end, or the test is
	rounds map[string]*atomic.Int64
	ctx    context.Context //nolint:containedctx // it is the resident's lifetime
	leave  context.CancelFunc
	tasks  sync.WaitGroup
}

// An errand sets itself up, and returns one round of its work.
type errand func(*resident) (round func(number int) error, err error)

var errands = map[string]errand{
	"publish to all": (*resident).publishShared, "work for all": (*resident).workShared, "stand by": (*resident).standBy,
	"keep order": (*resident).keepOrder, "transact": (*resident).transact, "be returned": (*resident).beReturned,
	"call": (*resident).call, "declare": (*resident).declare, "fetch": (*resident).fetch,
}

func (w *town) settle(n *node) *resident {
	w.settled++
	r := &resident{name: fmt.Sprint("r", w.settled), town: w, rounds: map[string]*atomic.Int64{}}
	r.ctx, r.leave = context.WithCancel(context.Background())
	eventually(w.t, "a connection", func() bool { r.conn, _ = amqp.Dial(n.url()); return r.conn != nil })
	closed := r.conn.NotifyClose(make(chan *amqp.Error, 1))
	r.tasks.Go(func() {
		if err := <-closed; err != nil {
			r.notice("the connection", err)
		}
	})
	for name, errand := range errands {
		round, err := errand(r)
		check(w.t, err)
		done := new(atomic.Int64)
		r.rounds[name] = done
		r.tasks.Go(func() {
			for err == nil && rest(r.ctx, 15*time.Millisecond) {
				err = round(int(done.Load()) + 1)
				done.Add(1)
			}
			r.notice(name, err)
		})
	}
	return r
}

func (r *resident) notice(what string, err error) {
	if err != nil && !r.doomed.Load() {
		r.town.fault("noticed: %s, %s: %v", r.name, what, err)
	}
}

func (r *resident) moveOut() {
	r.doomed.Store(true)
	r.leave()
	_ = r.conn.CloseDeadline(time.Now().Add(10 * time.Second))
	r.tasks.Wait()
}

var errCancelled = errors.New("the consumer has ended")

// expect takes the next delivery, which must be the first of this message.
func expect(deliveries <-chan amqp.Delivery, id string, body []byte) (amqp.Delivery, error) {
	d, ok := <-deliveries
	if !ok {
		return d, errCancelled
	}
	return d, judge(d, id, body)
}

func judge(d amqp.Delivery, id string, body []byte) error {
	if d.MessageId != id || d.Redelivered || !bytes.Equal(d.Body, body) {
		return fmt.Errorf("awaited %s, and got %s with %d bytes, redelivered: %t", id, d.MessageId, len(d.Body), d.Redelivered)
	}
	return nil
}

// own returns a channel, and an exclusive queue with a consumer on it.
func (r *resident) own(name string, noAck bool, arguments amqp.Table) (ch *amqp.Channel, queue string, deliveries <-chan amqp.Delivery, err error) {
	queue = r.name + "." + name
	if ch, err = r.conn.Channel(); err != nil {
		return nil, "", nil, err
	}
	if _, err = ch.QueueDeclare(queue, false, true, true, false, arguments); err != nil {
		return nil, "", nil, err
	}
	deliveries, err = ch.Consume(queue, "", noAck, false, false, false, nil)
	return ch, queue, deliveries, err
}

func (r *resident) confirming() (*amqp.Channel, error) {
	ch, err := r.conn.Channel()
	if err != nil {
		return nil, err
	}
	return ch, ch.Confirm(false)
}

// publishAll has all the messages in flight together.
func publishAll(ch *amqp.Channel, queue string, body func(id string) []byte, ids ...string) error {
	var pending []*amqp.DeferredConfirmation
	for _, id := range ids {
		confirmation, err := ch.PublishWithDeferredConfirm("", queue, true, false, amqp.Publishing{MessageId: id, Body: body(id)})
		if err != nil {
			return err
		}
		pending = append(pending, confirmation)
	}
	for i, confirmation := range pending {
		if !confirmation.Wait() {
			return fmt.Errorf("%s was not confirmed", ids[i])
		}
	}
	return nil
}

func smallBody(id string) []byte { return []byte(id) }

func (r *resident) ids(kind string, round, count int) (ids []string) {
	for i := range count {
		ids = append(ids, fmt.Sprintf("%s.%s-%d-%d", r.name, kind, round, i))
	}
	return ids
}

func (r *resident) publishShared() (func(int) error, error) {
	ch, err := r.confirming()
	return func(round int) error {
		for _, queue := range []string{sharedQueue, singleQueue} {
			ids := r.ids(queue, round, 1)
			r.town.send(ids[0])
			if err := publishAll(ch, queue, bodyOf, ids...); err != nil {
				return err
			}
			r.town.confirm(ids[0])
		}
		return nil
	}, err
}

func (r *resident) workShared() (func(int) error, error) { return r.work(sharedQueue) }
func (r *resident) standBy() (func(int) error, error)    { return r.work(singleQueue) }

// work holds some of its messages for longer than an election takes.
func (r *resident) work(queue string) (func(int) error, error) {
	const prefetch = 30
	ch, err := r.conn.Channel()
	if err != nil {
		return nil, err
	}
	if err := ch.Qos(prefetch, 0, false); err != nil {
		return nil, err
	}
	deliveries, err := ch.Consume(queue, "", false, false, false, false, nil)
	var held atomic.Int64
	return func(int) error {
		for {
			var d amqp.Delivery
			var ok bool
			select {
			case d, ok = <-deliveries:
			case <-time.After(time.Millisecond):
				return nil
			}
			if !ok {
				return errCancelled
			}
			if held.Add(1) > prefetch {
				return fmt.Errorf("it holds more than its prefetch of %d", prefetch)
			}
			r.town.receive(r, queue, d)
			hold := time.Duration(rand.IntN(50)/49*rand.IntN(4000)) * time.Millisecond
			r.tasks.Go(func() {
				if rest(r.ctx, hold) {
					held.Add(-1)
					r.notice("an ack", d.Ack(false))
				}
			})
		}
	}, err
}

// keepOrder also has a spy read the queue's journal.
func (r *resident) keepOrder() (func(int) error, error) {
	ch, queue, deliveries, err := r.own("ordered", false, amqp.Table{"x-journal": true})
	if err != nil {
		return nil, err
	}
	entries, err := ch.Consume(queue+";journal", "", true, false, false, false, nil)
	return func(round int) error {
		ids := r.ids("ordered", round, 5)
		err := publishAll(ch, queue, smallBody, ids...)
		for _, from := range []<-chan amqp.Delivery{deliveries, entries} {
			for i := 0; i < len(ids) && err == nil; i++ {
				var d amqp.Delivery
				if d, err = expect(from, ids[i], smallBody(ids[i])); err == nil && from == deliveries {
					err = d.Ack(false)
				}
			}
		}
		return err
	}, errors.Join(err, ch.Confirm(false))
}

// transact commits the acks of one round with the publishes of the next.
func (r *resident) transact() (func(int) error, error) {
	ch, queue, deliveries, err := r.own("transacted", false, nil)
	if err != nil {
		return nil, err
	}
	return func(round int) (err error) {
		ids := r.ids("transacted", round, 2)
		for _, id := range ids {
			err = errors.Join(err, ch.Publish("", queue, false, false, amqp.Publishing{MessageId: id, Body: bodyOf(id)}))
		}
		err = errors.Join(err, ch.TxCommit())
		for i := 0; i < len(ids) && err == nil; i++ {
			var d amqp.Delivery
			if d, err = expect(deliveries, ids[i], bodyOf(ids[i])); err == nil {
				err = d.Ack(false)
			}
		}
		return err
	}, ch.Tx()
}

func (r *resident) beReturned() (func(int) error, error) {
	ch, err := r.confirming()
	if err != nil {
		return nil, err
	}
	returns := ch.NotifyReturn(make(chan amqp.Return, 16))
	return func(round int) error {
		ids := r.ids("stray", round, 2)
		if err := publishAll(ch, "nowhere", bodyOf, ids...); err != nil {
			return err
		}
		if len(returns) != len(ids) {
			return fmt.Errorf("%d returns came before the confirms of %q", len(returns), ids)
		}
		for _, id := range ids {
			if back := <-returns; back.MessageId != id || !bytes.Equal(back.Body, bodyOf(id)) {
				return fmt.Errorf("awaited the return of %s, and got that of %s", id, back.MessageId)
			}
		}
		return nil
	}, nil
}

// call answers itself, with a direct reply.
func (r *resident) call() (func(int) error, error) {
	const direct = "amq.rabbitmq.reply-to"
	server, queue, requests, err := r.own("calls", true, nil)
	if err != nil {
		return nil, err
	}
	caller, err := r.conn.Channel()
	if err != nil {
		return nil, err
	}
	replies, err := caller.Consume(direct, "", true, false, false, false, nil)
	return func(round int) error {
		id := r.ids("call", round, 1)[0]
		if err := caller.Publish("", queue, false, false, amqp.Publishing{MessageId: id, ReplyTo: direct}); err != nil {
			return err
		}
		request, err := expect(requests, id, nil)
		if err == nil {
			err = server.Publish("", request.ReplyTo, false, false, amqp.Publishing{MessageId: id})
		}
		if err == nil {
			_, err = expect(replies, id, nil)
		}
		return err
	}, err
}

func (r *resident) declare() (func(int) error, error) {
	return func(int) error {
		ch, err := r.conn.Channel()
		if err != nil {
			return err
		}
		q, err := ch.QueueDeclare("", false, true, true, false, nil)
		if err != nil {
			return err
		}
		err = ch.QueueBind(q.Name, q.Name, "amq.direct", false, nil)
		_, consumeErr := ch.Consume(q.Name, "", false, false, false, false, nil)
		return errors.Join(err, consumeErr, ch.Close())
	}, nil
}

func (r *resident) fetch() (func(int) error, error) {
	ch, err := r.confirming()
	if err != nil {
		return nil, err
	}
	q, err := ch.QueueDeclare(r.name+".fetched", false, false, true, false, nil)
	return func(round int) error {
		id := r.ids("fetched", round, 1)[0]
		if err := publishAll(ch, q.Name, bodyOf, id); err != nil {
			return err
		}
		d, _, err := ch.Get(q.Name, false)
		if err != nil {
			return err
		}
		return errors.Join(judge(d, id, bodyOf(id)), d.Ack(false))
	}, err
}

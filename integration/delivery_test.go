package integration

import (
	"bytes"
	"cmp"
	"context"
	"math"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/internal/wire"
)

func TestAMQPPropertiesAndFieldTypesPassUnchanged(t *testing.T) {
	c := connect(t)
	queue, when := c.queue("q", nil), time.Unix(1_700_000_000, 0)
	for _, body := range []string{"", "small", strings.Repeat("large", 100_000)} {
		sent := amqp.Publishing{
			ContentType: "text/plain", ContentEncoding: "identity", DeliveryMode: 2, Priority: 3,
			CorrelationId: "c", ReplyTo: "r", Expiration: "3600000", MessageId: "m", Timestamp: when,
			Type: "t", UserId: "guest", AppId: "a", Body: []byte(body),
			Headers: amqp.Table{
				"bool": true, "int8": int8(-8), "uint8": uint8(200), "int16": int16(-16), "uint16": uint16(65535),
				"int32": int32(-32), "uint32": uint32(math.MaxUint32), "int64": int64(math.MinInt64),
				"float32": float32(1.5), "float64": math.Pi, "decimal": amqp.Decimal{Scale: 2, Value: 12345},
				"string": "тек\x00ст", "bytes": []byte{0, 255}, "time": when, "void": nil,
				"array": []any{int32(1), "two", []any{false}}, "table": amqp.Table{"inner": amqp.Table{}},
				"x-received-id": "parent", "x-qualified-type": "example.com/shop.Order", "x-sent-at": int64(1),
			},
		}
		c.publish("", queue, sent)
		d := c.take(queue)
		equal(t, "the body is intact", string(d.Body) == body, true)
		sent.Body = nil
		equal(t, "properties", amqp.Publishing{
			ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, DeliveryMode: d.DeliveryMode,
			Priority: d.Priority, CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo, Expiration: d.Expiration,
			MessageId: d.MessageId, Timestamp: d.Timestamp, Type: d.Type, UserId: d.UserId, AppId: d.AppId,
			Headers: d.Headers,
		}, sent)
	}
}

func TestAMQPEveryWayOfRequeueingKeepsTheOrder(t *testing.T) {
	c := connect(t)
	for name, giveBack := range map[string]func(*amqpClient){
		"nack":       func(c *amqpClient) { check(c.t, c.Nack(3, true, true)) },
		"nack all":   func(c *amqpClient) { check(c.t, c.Nack(0, true, true)) },
		"recover":    func(c *amqpClient) { check(c.t, c.Recover(true)) }, //nolint:staticcheck // old clients still send it
		"channel":    func(c *amqpClient) { check(c.t, c.Close()) },
		"connection": func(c *amqpClient) { check(c.t, c.conn.Close()) },
		"reject": func(c *amqpClient) {
			for _, tag := range []uint64{2, 3, 1} {
				check(c.t, c.Reject(tag, true))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := c.in(t)
			queue, holder := c.queue(name, nil), c.another()
			c.send(queue, "1", "2", "3", "4")
			for range 3 {
				holder.get(queue)
			}
			giveBack(holder)
			c.awaitReady(queue, 4)
			for _, body := range []string{"1", "2", "3", "4"} {
				d := c.take(queue)
				equal(t, "body", string(d.Body), body)
				equal(t, "redelivered "+body, d.Redelivered, body != "4")
			}
		})
	}
}

func TestAMQPSettling(t *testing.T) {
	c := connect(t)
	queue, holder := c.queue("q", nil), c.channel()
	c.send(queue, "1", "2", "3", "4", "5")
	receive(t, holder.consume(queue, nil), "1", "2", "3", "4", "5")
	check(t, holder.Cancel(queue, false))
	check(t, holder.Ack(2, true))
	check(t, holder.Reject(4, false))
	check(t, holder.Ack(1, false))
	requireCode(t, await(t, "the refusal of a second ack", holder.closed), 406)
	c.awaitReady(queue, 2)
	c.expect(queue, "3", "5")
}

func TestAMQPPrefetchLimitsEachConsumer(t *testing.T) {
	c := connect(t)
	a, b := c.queue("a", nil), c.queue("b", nil)
	c.send(a, "1", "2", "3", "4")
	c.send(b, "1", "2", "3", "4")
	check(t, c.Qos(2, 0, false))
	fromA, fromB := c.consume(a, nil), c.consume(b, nil)
	last := receive(t, fromA, "1", "2")
	receive(t, fromB, "1", "2")
	equal(t, "ready", []int{c.ready(a), c.ready(b)}, []int{2, 2})
	check(t, last.Ack(false))
	receive(t, fromA, "3")
	equal(t, "ready", []int{c.ready(a), c.ready(b)}, []int{1, 2})
}

func TestAMQPGlobalPrefetchLimitsTheChannel(t *testing.T) {
	c := connect(t)
	a, b := c.queue("a", nil), c.queue("b", nil)
	c.send(a, "1", "2")
	c.send(b, "3", "4")
	check(t, c.Qos(3, 0, true))
	first := receive(t, c.consume(a, nil), "1", "2")
	fromB := c.consume(b, nil)
	receive(t, fromB, "3")
	equal(t, "ready", c.ready(b), 1)
	check(t, first.Ack(false))
	receive(t, fromB, "4")
}

func TestRaisingThePrefetchReachesALiveConsumer(t *testing.T) {
	c := connect(t)
	queue := c.queue("q", nil)
	c.send(queue, "1", "2", "3")
	check(t, c.Qos(1, 0, false))
	deliveries := c.consume(queue, nil)
	receive(t, deliveries, "1")
	check(t, c.Qos(2, 0, false))
	receive(t, deliveries, "2")
	equal(t, "ready", c.ready(queue), 1)
}

func TestAPrefetchForANewConsumerLeavesTheOthersAlone(t *testing.T) {
	c := connect(t)
	a := c.queue("a", nil)
	c.send(a, "1", "2", "3", "4")
	check(t, c.Qos(1, 0, false))
	fromA := c.consume(a, nil)
	first := receive(t, fromA, "1")
	check(t, c.Qos(50, 0, false))
	check(t, first.Ack(false))
	b := c.queue("b", nil)
	fromB := c.consume(b, nil)
	c.send(b, "5", "6")
	receive(t, fromB, "5", "6")

	// A raise that comes later, on another channel, shows when the wait is over.
	witness, timer := c.channel(), c.queue("timer", nil)
	c.send(timer, "1", "2")
	check(t, witness.Qos(1, 0, false))
	ticks := witness.consume(timer, nil)
	check(t, witness.Qos(2, 0, false))
	receive(t, ticks, "1", "2")
	equal(t, "ready", c.ready(a), 2)
}

func TestAReturnIsFollowedDirectlyByItsOwnConfirm(t *testing.T) {
	c := connect(t)
	queue, r := c.queue("q", nil), openRaw(t, sharedURL(t))
	r.write(method(1, &wire.ConfirmSelect{}))
	r.expect(wire.IDConfirmSelectOk)
	const count = 40
	lost := func(number uint64) bool { return number%4 == 3 || number%10 == 0 }
	var frames []byte
	for number := uint64(1); number <= count; number++ {
		publish, body := &wire.BasicPublish{RoutingKey: queue, Mandatory: true}, bytes.Repeat([]byte{byte(number)}, 1+int(number%7/6)*100_000)
		if lost(number) {
			publish.RoutingKey = c.name("nowhere")
		}
		frames = wire.AppendHeader(publish.Append(frames, 1), 1, uint64(len(body)), []byte{0, 0})
		frames = wire.AppendBody(frames, 1, body, rawFrameMax)
	}
	r.write(frames)
	for confirmed, returned := uint64(0), uint64(0); confirmed < count; {
		var ack wire.BasicAck
		switch kind, payload := r.next(); {
		case kind == wire.FrameBody:
			returned = uint64(payload[0])
		case kind == wire.FrameMethod && wire.MethodID(payload) == wire.IDBasicAck:
			check(t, ack.Parse(payload))
			if returned != 0 {
				equal(t, "the confirm after a return", ack, wire.BasicAck{DeliveryTag: returned})
			}
			for confirmed < ack.DeliveryTag {
				confirmed++
				equal(t, "was returned", confirmed == returned, lost(confirmed))
			}
			returned = 0
		}
	}
}

func TestAMQPConsumersTakeTurns(t *testing.T) {
	c := connect(t)
	queue := c.queue("q", nil)
	a, b := c.channel().consume(queue, nil), c.channel().consume(queue, nil)
	c.send(queue, "1", "2", "3", "4")
	if string(await(t, "a delivery", a).Body) == "1" {
		receive(t, a, "3")
		receive(t, b, "2", "4")
	} else {
		receive(t, a, "4")
		receive(t, b, "1", "3")
	}
}

func TestAMQPDeletingAQueueCancelsItsConsumers(t *testing.T) {
	c := connect(t)
	queue := c.queue("q", nil)
	cancelled := c.NotifyCancel(make(chan string, 1))
	c.send(queue, "held")
	held := receive(t, c.consume(queue, nil), "held")
	check(t, second(c.another().QueueDelete(queue, false, false, false)))
	equal(t, "tag", await(t, "basic.cancel", cancelled), queue)
	check(t, held.Ack(false))
	c.expect(c.queue("q", nil))
}

func TestAMQPPipelinedPublishesKeepTheirOrder(t *testing.T) {
	c := connect(t)
	const n = 3000
	queue := c.queue("q", nil)
	confirms := c.NotifyPublish(make(chan amqp.Confirmation, n))
	deliveries, err := c.another().Consume(queue, "", true, false, false, false, nil)
	check(t, err)
	// The sizes lie on both sides of the inline threshold and of a frame.
	sizes := []int{0, 10, 4080, 4090, 4096, 5000, 10, 10, 10, 10, 10}
	body := func(i int) string {
		if i%500 == 7 {
			return strconv.Itoa(i) + strings.Repeat("y", 1<<20)
		}
		return strconv.Itoa(i) + strings.Repeat("x", sizes[i%len(sizes)])
	}
	for i := range n {
		check(t, c.Publish("", queue, false, false, text(body(i))))
	}
	for i := range n {
		equal(t, "confirm", await(t, "a confirm", confirms), amqp.Confirmation{DeliveryTag: uint64(i + 1), Ack: true})
		receive(t, deliveries, body(i))
	}
}

func TestAMQPTransactions(t *testing.T) {
	c := connect(t)
	in, a, b := c.queue("in", nil), c.queue("a", nil), c.queue("b", nil)
	large := strings.Repeat("large", 100_000)
	c.send(in, "job")
	tx := c.plainChannel()
	check(t, tx.Tx())
	job := tx.get(in)
	work := func(body string) {
		check(t, tx.Publish("", a, false, false, text(body)))
		check(t, tx.Publish("", b, false, false, text(body+large)))
		check(t, job.Ack(false))
	}
	work("abandoned")
	check(t, tx.TxRollback())
	work("kept")
	equal(t, "ready before the commit", tx.ready(a)+tx.ready(b), 0)
	check(t, tx.TxCommit())
	check(t, tx.Publish("", a, false, false, text("never committed")))
	check(t, tx.Close())
	c.expect(a, "kept")
	c.expect(b, "kept"+large)
	c.expect(in)
}

func TestAMQPAnUncommittedAckIsUndone(t *testing.T) {
	c := connect(t)
	queue, tx := c.queue("q", nil), c.plainChannel()
	c.send(queue, "job")
	check(t, tx.Tx())
	check(t, tx.get(queue).Ack(false))
	check(t, tx.Publish("", c.name("missing"), true, false, text("unroutable")))
	check(t, tx.TxRollback())
	check(t, tx.Publish("", c.name("missing"), true, false, text("returned at the commit")))
	check(t, tx.TxCommit())
	equal(t, "return", string(await(t, "a return", tx.returns).Body), "returned at the commit")
	check(t, tx.Close())
	c.expect(queue, "job")
}

func TestAMQPDirectReplyTo(t *testing.T) {
	const replyTo = "amq.rabbitmq.reply-to"
	c := connect(t)
	queue, server := c.queue("rpc", nil), c.another()
	c.refuses(406, func(c *amqpClient) error {
		return c.Publish("", queue, false, false, amqp.Publishing{ReplyTo: replyTo})
	})
	c.refuses(406, func(c *amqpClient) error { return second(c.Consume(replyTo, "", false, false, false, false, nil)) })
	replies, err := c.Consume(replyTo, "", true, false, false, false, nil)
	check(t, err)
	for _, answer := range []string{"small", strings.Repeat("large", 100_000)} {
		c.publish("", queue, amqp.Publishing{ReplyTo: replyTo, CorrelationId: "7"})
		request := server.take(queue)
		if !strings.HasPrefix(request.ReplyTo, replyTo+".") {
			t.Fatalf("reply-to is %q", request.ReplyTo)
		}
		server.ready(request.ReplyTo)
		server.publish("", request.ReplyTo, amqp.Publishing{Body: []byte(answer), CorrelationId: request.CorrelationId})
		equal(t, "correlation id", receive(t, replies, answer).CorrelationId, "7")
	}
}

func TestAMQPARequestOutlivesTheChannelThatAwaitedItsReply(t *testing.T) {
	const replyTo, replyToFlag = "amq.rabbitmq.reply-to", 0x02
	c := connect(t)
	queue, r := c.queue("rpc", nil), openRaw(t, sharedURL(t))
	request := func(body string) []byte {
		properties := append([]byte{replyToFlag, 0, byte(len(replyTo))}, replyTo...)
		header := wire.AppendHeader(method(1, &wire.BasicPublish{RoutingKey: queue}), 1, uint64(len(body)), properties)
		return append(header, frame(wire.FrameBody, 1, body)...)
	}
	// The close comes while the first body is on its way into a pack, and the second waits behind it.
	large := strings.Repeat("x", 5000)
	r.write(method(1, &wire.BasicConsume{Queue: replyTo, NoAck: true, NoWait: true}),
		request(large), request("small"), method(1, &wire.ChannelClose{Code: 200}))
	r.expect(wire.IDChannelCloseOk)
	c.expect(queue, large, "small")
}

func TestAMQPAnAckBehindARefusedPublishDoesNotCount(t *testing.T) {
	c := connect(t)
	// The refusal waits behind the first publish: for its commit, or for its pack.
	for _, size := range []int{1, 5000} {
		from, to := c.queue("from"+strconv.Itoa(size), nil), c.queue("to"+strconv.Itoa(size), nil)
		c.send(from, "m")
		r := openRaw(t, sharedURL(t))
		r.hold(from)
		r.next() // the header
		r.next() // the body
		r.write(
			announce(to, uint64(size)), frame(wire.FrameBody, 1, strings.Repeat("x", size)),
			wire.AppendHeader(method(1, &wire.BasicPublish{Exchange: c.name("missing")}), 1, 0, []byte{0, 0}),
			method(1, &wire.BasicAck{DeliveryTag: 1}))
		r.expectClose(wire.IDChannelClose, 404)
		c.expect(from, "m")
	}
}

func TestAMQPABusyNoAckConsumerIsStillAnswered(t *testing.T) {
	c := connect(t)
	queue := c.queue("q", amqp.Table{"x-max-length": 100})
	deliveries, err := c.Consume(queue, "busy", true, false, false, false, nil)
	check(t, err)
	publisher, m := c.another().plainChannel(), text(strings.Repeat("x", 1000))
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() {
		for ctx.Err() == nil {
			if publisher.Publish("", queue, false, false, m) != nil {
				return
			}
		}
	})
	await(t, "a delivery", deliveries)
	answered := make(chan error, 1)
	running.Go(func() { answered <- cmp.Or(c.Qos(0, 0, false), c.Cancel("busy", false)) })
	check(t, await(t, "qos-ok and cancel-ok", answered))
}

package integration

import (
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// A narrowConn fails its test on a frame over its frame_max.
type narrowConn struct {
	*rawConn
	frameMax int
}

func openNarrow(t *testing.T, frameMax int) narrowConn {
	r := dialRaw(t, sharedURL(t))
	r.login("PLAIN", "\x00guest\x00guest")
	r.open(wire.ConnectionTuneOk{ChannelMax: 10, FrameMax: uint32(frameMax)})
	return narrowConn{r, frameMax}
}

func (n narrowConn) consume(queue string, arguments field.Table) {
	n.write(method(1, &wire.BasicConsume{Queue: queue, Arguments: arguments}))
	n.expect(wire.IDBasicConsumeOk)
}

func (n narrowConn) receive() (headers field.Table, body string) {
	n.t.Helper()
	n.expect(wire.IDBasicDeliver)
	_, payload := n.next()
	if size := len(payload) + wire.FrameOverhead; size > n.frameMax {
		n.t.Fatalf("a frame of %d bytes is over the frame_max of %d", size, n.frameMax)
	}
	size, raw, err := wire.ParseHeader(payload)
	check(n.t, err)
	var properties message.Properties
	check(n.t, properties.Parse(raw))
	for uint64(len(body)) < size {
		_, part := n.next()
		body += string(part)
	}
	return properties.Headers, body
}

// filling returns a message whose header frame has exactly this size.
func filling(body string, frameBytes int) amqp.Publishing {
	const around = wire.FrameOverhead + wire.HeaderPrefixSize + 2 + 4 + len("\x04mineS1234")
	return headed(body, amqp.Table{"mine": strings.Repeat("h", frameBytes-around)})
}

func has(headers field.Table, name string) bool {
	_, ok := headers.Get(name)
	return ok
}

func TestWhatTheBrokerAddsFitsTheConsumersFrames(t *testing.T) {
	for _, frameMax := range []int{wire.MinFrameMax, wire.DefaultFrameMax} {
		t.Run(strconv.Itoa(frameMax), func(t *testing.T) {
			c := connect(t)
			dead := c.queue("dead", amqp.Table{"x-journal": true})
			arguments := deadLetterTo(dead)
			arguments["x-delivery-limit"] = 30
			queue := c.queue("q", arguments)
			spares := []int{0, 72, 1000}
			for _, spare := range spares {
				c.publish("", queue, filling(strings.Repeat("b", 100_000), frameMax-spare))
				c.fail(queue, 31)
			}
			consumer := openNarrow(t, frameMax)
			consumer.consume(dead, field.Table(nil).Append("x-claim-above", field.Int64(0)))
			for _, spare := range spares {
				headers, body := consumer.receive()
				equal(t, "has its own header", has(headers, "mine"), true)
				equal(t, "has a claim or its body", has(headers, "x-claim"), body == "")
				equal(t, "has a history", has(headers, "x-death") && has(headers, "x-failures"), spare == 1000)
			}
			consumer.write(method(1, &wire.BasicAck{Multiple: true}))
			spy := openNarrow(t, frameMax)
			spy.consume(dead+";journal", nil)
			for _, spare := range spares {
				headers, _ := spy.receive()
				equal(t, "has its own header and a lookup id", []bool{has(headers, "mine"), has(headers, "x-lookup-id")}, []bool{true, spare > 0})
			}
		})
	}
}

func TestHeadersThatDoNotFitOneConsumerHurtNoOne(t *testing.T) {
	c := connect(t)
	queue := c.queue("q", amqp.Table{"x-journal": true})
	wide := filling("wide", wire.MinFrameMax+1)

	c.publish("", queue, wide)
	getter := openNarrow(t, wire.MinFrameMax)
	getter.write(method(1, &wire.BasicGet{Queue: queue}))
	getter.expectClose(wire.IDChannelClose, 406)

	deliveries := c.consume(queue, nil)
	check(t, receive(t, deliveries, "wide").Ack(false))
	narrow := openNarrow(t, wire.MinFrameMax)
	narrow.consume(queue, field.Table(nil).Append("x-priority", field.Int64(9)))
	c.publish("", queue, wide)
	check(t, receive(t, deliveries, "wide").Ack(false))

	check(t, c.Cancel(queue, false))
	c.publish("", queue, wide)
	c.send(queue, "behind")
	_, body := narrow.receive()
	equal(t, "body", body, "behind")
	c.awaitQueue(queue + ".error")
	parked := c.take(queue + ".error")
	equal(t, "its header", parked.Headers["mine"], wide.Headers["mine"])
	equal(t, "the reason", strings.Contains(list[string](t, parked.Headers, "x-failures")[0], "frame_max of 4097"), true)

	spy := openNarrow(t, wire.MinFrameMax)
	spy.consume(queue+";journal", nil)
	headers, _ := spy.receive()
	equal(t, "marks", []bool{has(headers, "x-headers-dropped"), has(headers, "x-lookup-id")}, []bool{true, true})

	c.refuses(406, func(c *amqpClient) error {
		return c.Publish("", queue, false, false, filling("", wire.DefaultFrameMax+1))
	}, "headers")
}

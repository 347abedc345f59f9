package integration

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/reply"
)

// A process is the connections of one consumer, which die together and with no goodbye.
type process struct {
	t          *testing.T
	sockets    []net.Conn
	deliveries chan amqp.Delivery
}

func startProcess(t *testing.T) *process {
	p := &process{t: t, deliveries: make(chan amqp.Delivery, 1000)}
	t.Cleanup(p.kill)
	return p
}

func (p *process) connect() *amqpClient {
	conn, err := amqp.DialConfig(sharedURL(p.t), amqp.Config{Dial: func(network, address string) (net.Conn, error) {
		socket, err := net.Dial(network, address)
		if err == nil {
			p.sockets = append(p.sockets, socket)
		}
		return socket, err
	}})
	check(p.t, err)
	return (&amqpClient{t: p.t, conn: conn}).plainChannel()
}

func (p *process) consume(prefetch int, queues ...string) {
	c := p.connect()
	check(p.t, c.Qos(prefetch, 0, false))
	for _, queue := range queues {
		from := c.consume(queue, nil)
		go func() {
			for d := range from {
				p.deliveries <- d
			}
		}()
	}
}

func (p *process) kill() {
	for _, socket := range p.sockets {
		_ = socket.Close()
	}
}

func TestOnlyTheMessageThatKillsItsConsumerIsParked(t *testing.T) {
	for name, s := range map[string]struct {
		arguments                     amqp.Table
		connections, queues, prefetch int
		deaths                        int
	}{
		"a limit of 2":           {amqp.Table{"x-delivery-limit": 2}, 1, 1, 8, 3},
		"no retry":               {amqp.Table{"x-delivery-limit": 0}, 1, 1, 0, 2},
		"retry delays":           {amqp.Table{"x-delivery-limit": 3, "x-retry-delays": "30ms"}, 1, 1, 8, 4},
		"two queues":             {amqp.Table{"x-delivery-limit": 1}, 1, 2, 4, 2},
		"a connection for each":  {amqp.Table{"x-delivery-limit": 0}, 8, 1, 1, 2},
		"single active consumer": {amqp.Table{"x-delivery-limit": 1, "x-single-active-consumer": true}, 2, 1, 8, 2},
	} {
		t.Run(name, func(t *testing.T) {
			c := connect(t)
			var queues []string
			for i := range s.queues {
				queues = append(queues, c.queue(strconv.Itoa(i), s.arguments))
			}
			bodies := []string{"1", "2", "poison", "3", "4", "5", "6", "7"}
			for i, body := range bodies {
				c.send(queues[i%s.queues], body)
			}
			start := func() *process {
				p := startProcess(t)
				for range s.connections {
					p.consume(s.prefetch, queues...)
				}
				return p
			}
			restart := func(p *process) *process {
				p.kill()
				for _, queue := range queues {
					eventually(t, "the consumers' end", func() bool {
						q, err := c.QueueDeclarePassive(queue, true, false, false, false, nil)
						return err == nil && q.Consumers == 0
					})
				}
				return start()
			}
			p := start()
			for range bodies {
				await(t, "a first delivery", p.deliveries)
			}
			p = restart(p)
			for deaths, done := 1, 0; deaths < s.deaths || done < len(bodies)-1; {
				d := await(t, "a suspect", p.deliveries)
				if string(d.Body) == "poison" {
					deaths++
					p = restart(p)
					continue
				}
				equal(t, "failures of "+string(d.Body), len(list[string](t, d.Headers, "x-failures")), 1)
				check(t, d.Ack(false))
				done++
			}
			c.awaitQueue(queues[0] + ".error")
			parked := c.take(queues[0] + ".error")
			equal(t, "parked", string(parked.Body), "poison")
			equal(t, "its failures", len(list[string](t, parked.Headers, "x-failures")), s.deaths)
			c.expect(queues[0] + ".error")
		})
	}
}

func TestAConnectionThatTriesASuspectGetsNothingElse(t *testing.T) {
	c := connect(t)
	queue, other := c.queue("q", amqp.Table{"x-queue-type": "quorum"}), c.queue("other", nil)
	c.send(queue, "1", "2")
	p := startProcess(t)
	p.consume(0, queue)
	receive(t, p.deliveries, "1", "2")
	p.kill()
	c.awaitReady(queue, 2)
	c.send(queue, "3")

	c = c.another()
	c.send(other, "held before")
	fromOther := c.consume(other, nil)
	before := receive(t, fromOther, "held before")
	deliveries := c.consume(queue, nil)
	c.send(other, "later")
	equal(t, "ready while it holds another", []int{c.ready(queue), c.ready(other)}, []int{3, 1})
	check(t, before.Ack(false))
	first := receive(t, deliveries, "1")
	equal(t, "ready during a trial", []int{c.ready(queue), c.ready(other)}, []int{2, 1})
	check(t, first.Ack(false))
	check(t, receive(t, deliveries, "2").Ack(false))
	receive(t, deliveries, "3")
	receive(t, fromOther, "later")
}

func TestAClientThatPollsHasOnlyTheGuiltyMessageParked(t *testing.T) {
	c := connect(t)
	queue := c.queue("q", amqp.Table{"x-delivery-limit": 1})
	c.send(queue, "1", "poison", "2")
	for range 2 {
		p := startProcess(t)
		poller := p.connect()
		for range 3 {
			poller.get(queue)
		}
		p.kill()
		c.awaitReady(queue, 3)
	}
	p := startProcess(t)
	poller := p.connect()
	first := poller.get(queue)
	_, found, err := poller.Get(queue, false)
	check(t, err)
	equal(t, "found a second suspect", found, false)
	check(t, first.Ack(false))
	equal(t, "next", string(poller.get(queue).Body), "poison")
	p.kill()
	c.awaitQueue(queue + ".error")
	c.expect(queue+".error", "poison")
	c.expect(queue, "2")
}

func TestATimeoutIsAFailedAttemptAtOneMessageOnly(t *testing.T) {
	c := connect(t)
	queue := c.queue("q", amqp.Table{"x-consumer-timeout": shortMillis, "x-delivery-limit": 1})
	c.send(queue, "hung", "behind", "further behind")
	for range 2 {
		slow := c.channel()
		slow.consume(queue, nil)
		requireCode(t, await(t, "the timeout", slow.closed), 406, "time")
	}
	c.awaitQueue(queue + ".error")
	parked := c.take(queue + ".error")
	equal(t, "parked", string(parked.Body), "hung")
	failures := list[string](t, parked.Headers, "x-failures")
	equal(t, "failures name the timeout", len(failures) == 2 && strings.Contains(failures[1], "x-consumer-timeout"), true)
	for range 2 {
		equal(t, "failures of another", c.take(queue).Headers["x-failures"], nil)
	}
}

// refuseBody consumes until it is told of a body of this size, and then leaves as the Java client does, or else as that of .NET.
func refuseBody(c *amqpClient, queue string, size int, withClose bool) {
	r := openRaw(c.t, sharedURL(c.t))
	r.write(method(1, &wire.BasicConsume{Queue: queue, NoWait: true}))
	for {
		kind, payload := r.next()
		if announced, _, _ := wire.ParseHeader(payload); kind == wire.FrameHeader && announced == uint64(size) {
			break
		}
	}
	if withClose {
		r.write(method(0, &wire.ConnectionClose{Code: reply.FrameError}))
	} else {
		check(c.t, r.Close())
	}
	eventually(c.t, "the consumer's end", func() bool {
		q, err := c.QueueDeclarePassive(queue, true, false, false, false, nil)
		return err == nil && q.Consumers == 0
	})
	_ = r.Close()
}

func TestABodyThatCostsFiveConnectionsInARowIsParked(t *testing.T) {
	// The smaller one is more than sockets hold, as if a client had lowered its limit.
	for _, size := range []int{64 << 20, 24 << 20} {
		t.Run(strconv.Itoa(size), func(t *testing.T) {
			c := connect(t)
			queue := c.queue("q", nil)
			c.publish("", queue, amqp.Publishing{Body: make([]byte, size)})
			c.send(queue, "behind")
			for i := range 4 {
				refuseBody(c, queue, size, i%2 == 0)
			}
			c.awaitReady(queue, 2)
			check(t, c.get(queue).Reject(true)) // which ends the row
			for i := range 5 {
				c.awaitReady(queue, 2)
				refuseBody(c, queue, size, i%2 == 0)
			}
			c.awaitQueue(queue + ".error")
			parked := c.take(queue + ".error")
			equal(t, "size", len(parked.Body), size)
			failures := list[string](t, parked.Headers, "x-failures")
			for _, word := range []string{fmt.Sprint(size, " bytes"), "maxInboundMessageBodySize"} {
				equal(t, "the reason has "+word, slices.ContainsFunc(failures, func(f string) bool { return strings.Contains(f, word) }), true)
			}
			equal(t, "failures of the one behind", c.take(queue).Headers["x-failures"], nil)
		})
	}
}

package integration

import (
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// These tests use two kinds of time: short waits, of which they check only that
// they did not end early, and an hour, which never ends.
const (
	hourMillis  = 3_600_000
	shortMillis = 300
	shortWait   = shortMillis * time.Millisecond
)

func millisFromNow(d time.Duration) int64 { return time.Now().Add(d).UnixMilli() }

func notBefore(t *testing.T, millis int64) {
	t.Helper()
	if early := millis - time.Now().UnixMilli(); early > 0 {
		t.Errorf("it happened %d ms early", early)
	}
}

// mortal declares a queue whose dead letters go to a queue of their own.
func (c *amqpClient) mortal(short string, args amqp.Table) (queue, dead string) {
	c.t.Helper()
	dlx, dead := c.sink(short + ".dead")
	all := amqp.Table{"x-dead-letter-exchange": dlx}
	for name, value := range args {
		all[name] = value
	}
	return c.queue(short, all), dead
}

func TestDeferralInEveryFormOfNumber(t *testing.T) {
	c := connect(t)
	queue := c.queue("q", nil)
	deliveries := c.consume(queue, nil)
	c.publish("", queue, headed("never", amqp.Table{"x-ignore-until": millisFromNow(time.Hour)}))
	c.publish("", queue, headed("past", amqp.Table{"x-ignore-until": int32(1)}))
	receive(t, deliveries, "past")
	due := millisFromNow(shortWait)
	c.publish("", queue, headed("integer", amqp.Table{"x-ignore-until": due}))
	c.publish("", queue, headed("float", amqp.Table{"x-ignore-until": float64(due)}))
	c.publish("", queue, headed("string", amqp.Table{"x-ignore-until": strconv.FormatInt(due, 10)}))
	receive(t, deliveries, "integer")
	notBefore(t, due)
	receive(t, deliveries, "float", "string")
}

func TestDeferredMessagesAreNotReadyButAreThere(t *testing.T) {
	c := connect(t)
	queue := c.queue("q", nil)
	c.publish("", queue, headed("m", amqp.Table{"x-ignore-until": millisFromNow(time.Hour)}))
	equal(t, "ready", c.ready(queue), 0)
	deleteIfEmpty := func(c *amqpClient) error { return second(c.QueueDelete(queue, false, true, false)) }
	c.refuses(406, deleteIfEmpty)
	c.refuses(406, func(c *amqpClient) error { return second(c.QueueDelete(queue, true, false, false)) })
	purged, err := c.QueuePurge(queue, false)
	check(t, err)
	equal(t, "purged", purged, 1)
	check(t, deleteIfEmpty(c))
}

func TestDelayedMessageExchange(t *testing.T) {
	c := connect(t)
	delayed := c.exchange("delayed", "x-delayed-message", amqp.Table{"x-delayed-type": "topic"})
	inner, queue := c.sink("inner")
	check(t, c.ExchangeBind(inner, "a.*", delayed, false, nil))
	c.returned(delayed, "b", headed("unroutable at once", amqp.Table{"x-delay": hourMillis}))
	c.publish(delayed, "a.b", headed("never", amqp.Table{"x-delay": hourMillis}))
	c.publish(delayed, "a.b", text("now"))
	c.publish(inner, "", headed("not through it", amqp.Table{"x-delay": hourMillis}))
	due := millisFromNow(shortWait)
	c.publish(delayed, "a.b", headed("later", amqp.Table{"x-delay": shortMillis}))
	c.expect(queue, "now", "not through it", "later")
	notBefore(t, due)
	c.refuses(406, func(c *amqpClient) error {
		return c.ExchangeDeclare(c.name("untyped"), "x-delayed-message", true, false, false, false, nil)
	}, "x-delayed-type")
	c.refuses(406, func(c *amqpClient) error {
		return c.Publish(delayed, "a.b", false, false, headed("m", amqp.Table{"x-delay": "soon"}))
	}, "x-delay")
}

func TestADelayedExchangeDefersWhenItIsBoundBehindAnother(t *testing.T) {
	c := connect(t)
	outer := c.exchange("outer", "fanout", nil)
	delayed := c.exchange("delayed", "x-delayed-message", amqp.Table{"x-delayed-type": "fanout"})
	check(t, c.ExchangeBind(delayed, "", outer, false, nil))
	queue := c.boundQueue("q", delayed, "")
	c.publish(outer, "", headed("never", amqp.Table{"x-delay": hourMillis}))
	c.publish(outer, "", text("now"))
	c.expect(queue, "now")
}

func TestAShortTTLBehindALongOneExpires(t *testing.T) {
	c := connect(t)
	queue, dead := c.mortal("q", nil)
	endOfTime := time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC).UnixMilli()
	c.publish("", queue, headed("year 9999", amqp.Table{"x-expires-at": endOfTime}))
	c.publish("", queue, amqp.Publishing{Body: []byte("hour"), Expiration: strconv.Itoa(hourMillis)})
	c.publish("", queue, headed("already", amqp.Table{"x-expires-at": 1}))
	c.expect(dead, "already")
	due := millisFromNow(shortWait)
	c.publish("", queue, headed("absolute", amqp.Table{"x-expires-at": due}))
	d := c.take(dead)
	notBefore(t, due)
	equal(t, "the expiry header", d.Headers["x-expires-at"], nil)
	c.publish("", queue, amqp.Publishing{Body: []byte("relative"), Expiration: "50"})
	c.expect(dead, "relative")
	c.expect(queue, "year 9999", "hour")
}

func TestARelativeTTLStartsWhenTheMessageIsDue(t *testing.T) {
	c := connect(t)
	queue, dead := c.mortal("q", nil)
	due := millisFromNow(shortWait)
	c.publish("", queue, amqp.Publishing{Expiration: strconv.Itoa(shortMillis), Headers: amqp.Table{"x-ignore-until": due}})
	d := c.take(dead)
	notBefore(t, due+shortMillis)
	equal(t, "the deferral header", d.Headers["x-ignore-until"], nil)
}

func TestAMQPTheShorterTTLWins(t *testing.T) {
	c := connect(t)
	queue, dead := c.mortal("q", amqp.Table{"x-message-ttl": shortMillis})
	due := millisFromNow(shortWait)
	c.publish("", queue, amqp.Publishing{Body: []byte("m"), Expiration: strconv.Itoa(hourMillis)})
	c.expect(dead, "m")
	notBefore(t, due)
	c.expect(queue)
}

func TestAMQPAZeroTTLNeedsAWaitingConsumer(t *testing.T) {
	c := connect(t)
	queue, dead := c.mortal("q", amqp.Table{"x-message-ttl": 0})
	c.send(queue, "nobody waits")
	c.expect(dead, "nobody waits")
	deliveries := c.consume(queue, nil)
	c.send(queue, "taken at once")
	held := receive(t, deliveries, "taken at once")
	check(t, c.Cancel(queue, false))
	c.expect(dead)
	check(t, held.Reject(true))
	c.expect(dead, "taken at once")
}

func TestAMQPAnUnusedQueueExpires(t *testing.T) {
	c := connect(t)
	used := c.name("used")
	// Without a wait between them, the consumer is there before the queue can expire.
	check(t, second(c.QueueDeclare(used, true, false, false, true, amqp.Table{"x-expires": 2000})))
	deliveries := c.consume(used, nil)
	due := millisFromNow(2100 * time.Millisecond)
	c.awaitGone(c.queue("unused", amqp.Table{"x-expires": 2100}))
	notBefore(t, due)
	c.send(used, "still there")
	receive(t, deliveries, "still there")
}

func TestADeferredMessageKeepsItsQueueFromExpiring(t *testing.T) {
	c := connect(t)
	queue := c.name("q")
	check(t, second(c.QueueDeclare(queue, true, false, false, true, amqp.Table{"x-expires": 2000})))
	c.publish("", queue, headed("m", amqp.Table{"x-ignore-until": millisFromNow(time.Hour)}))
	c.awaitGone(c.queue("witness", amqp.Table{"x-expires": 2500}))
	purged, err := c.QueuePurge(queue, false)
	check(t, err)
	equal(t, "purged", purged, 1)
}

func TestMalformedHeadersAreNamed(t *testing.T) {
	c := connect(t)
	queue := c.queue("q", amqp.Table{"x-journal": true})
	for _, headers := range []amqp.Table{
		{"x-ignore-until": "tomorrow"}, {"x-expires-at": true},
		{"x-journal": "perhaps"}, {"x-app-specific": -1}, {"x-app-specific": int64(1) << 32},
		{"x-claim": 7}, {"x-attachments": "not an array"},
	} {
		for name := range headers {
			t.Run(name, func(t *testing.T) {
				c.in(t).refuses(406, func(c *amqpClient) error { return c.Publish("", queue, false, false, headed("", headers)) }, name)
			})
		}
	}
	c.expect(queue)
}

func TestAHeaderIsCheckedOnlyWhereItHasAMeaning(t *testing.T) {
	c := connect(t)
	queue := c.queue("q", amqp.Table{"x-delivery-limit": 1})
	own := amqp.Table{
		"x-delay": "soon", "x-app-specific": "billing", "x-sent-at": "noon", "x-failures": int32(3), "x-received-id": int32(7),
		"x-lookup-id": "abc", "x-consumed-by": true, "x-ignore-until": 1.5,
	}
	c.publish("", queue, headed("m", own))
	d := c.get(queue)
	equal(t, "headers", d.Headers, own)
	check(t, d.Reject(true))
	equal(t, "failures", len(list[string](t, c.take(queue).Headers, "x-failures")), 1)

	delayed := c.exchange("delayed", "x-delayed-message", amqp.Table{"x-delayed-type": "fanout"})
	check(t, c.QueueBind(queue, "", delayed, false, nil))
	due := millisFromNow(300 * time.Millisecond)
	c.publish(delayed, "", headed("m", amqp.Table{"x-delay": 300.5}))
	c.take(queue)
	notBefore(t, due)
	c.refuses(406, func(c *amqpClient) error {
		return c.Publish(delayed, "", false, false, headed("", amqp.Table{"x-delay": "soon"}))
	}, "x-delay")
}

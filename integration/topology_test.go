package integration

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func second[T any](_ T, err error) error { return err }

func TestAMQPReplyCodes(t *testing.T) {
	c := connect(t)
	queue, exchange := c.queue("q", amqp.Table{"x-max-length": 10}), c.exchange("x", "direct", nil)
	missing, internal, busy := c.name("missing"), c.name("internal"), c.queue("busy", nil)
	check(t, c.ExchangeDeclare(internal, "fanout", true, false, true, false, nil))
	check(t, c.QueueBind(queue, "k", exchange, false, nil))
	c.send(queue, "m")
	_, err := c.Consume(busy, "", false, true, false, false, nil)
	check(t, err)
	private, err := c.QueueDeclare("", false, false, true, false, nil)
	check(t, err)

	declare := func(name string, durable, autoDelete bool, args amqp.Table) func(*amqpClient) error {
		return func(c *amqpClient) error {
			return second(c.QueueDeclare(name, durable, autoDelete, false, false, args))
		}
	}
	declareExchange := func(name, kind string, durable bool, args amqp.Table) func(*amqpClient) error {
		return func(c *amqpClient) error { return c.ExchangeDeclare(name, kind, durable, false, false, false, args) }
	}
	bind := func(queue, exchange string) func(*amqpClient) error {
		return func(c *amqpClient) error { return c.QueueBind(queue, "k", exchange, false, nil) }
	}
	consume := func(queue string) func(*amqpClient) error {
		return func(c *amqpClient) error { return second(c.Consume(queue, "tag", false, false, false, false, nil)) }
	}
	publish := func(exchange string, m amqp.Publishing) func(*amqpClient) error {
		return func(c *amqpClient) error { return c.Publish(exchange, queue, false, false, m) }
	}
	for name, r := range map[string]struct {
		code   int
		action func(*amqpClient) error
	}{
		"a queue with another durability":    {406, declare(queue, false, false, amqp.Table{"x-max-length": 10})},
		"a queue with another auto-delete":   {406, declare(queue, true, true, amqp.Table{"x-max-length": 10})},
		"a queue with another limit":         {406, declare(queue, true, false, amqp.Table{"x-max-length": 11})},
		"a queue without its limit":          {406, declare(queue, true, false, nil)},
		"a reserved queue name":              {403, declare("amq.mine", true, false, nil)},
		"another's exclusive queue":          {405, declare(c.name("own"), false, false, nil)},
		"an exchange of another type":        {406, declareExchange(exchange, "topic", true, nil)},
		"an exchange of another durability":  {406, declareExchange(exchange, "direct", false, nil)},
		"an exchange with another alternate": {406, declareExchange(exchange, "direct", true, amqp.Table{"alternate-exchange": "x"})},
		"an internal exchange as public":     {406, declareExchange(internal, "fanout", true, nil)},
		"an unknown exchange type":           {406, declareExchange(missing, "sideways", true, nil)},
		"a reserved exchange name":           {403, declareExchange("amq.mine", "direct", true, nil)},
		"declaring the default exchange":     {403, declareExchange("", "direct", true, nil)},
		"binding a missing queue":            {404, bind(missing, exchange)},
		"binding to a missing exchange":      {404, bind(queue, missing)},
		"binding to the default exchange":    {403, bind(queue, "")},
		"binding an exclusive queue":         {405, bind(private.Name, exchange)},
		"consuming a missing queue":          {404, consume(missing)},
		"consuming an exclusive queue":       {405, consume(private.Name)},
		"joining an exclusive consumer":      {403, consume(busy)},
		"publishing to a missing exchange":   {404, publish(missing, text("m"))},
		"publishing to an internal exchange": {403, publish(internal, text("m"))},
		"another user's id":                  {406, publish("", amqp.Publishing{UserId: "admin"})},
		"an expiration that is no number":    {406, publish("", amqp.Publishing{Expiration: "soon"})},
		"a negative expiration":              {406, publish("", amqp.Publishing{Expiration: "-1"})},
		"a CC that is no array":              {406, publish("", headed("m", amqp.Table{"CC": "q"}))},
		"a recover with no requeue":          {540, func(c *amqpClient) error { return c.Recover(false) }}, //nolint:staticcheck // old clients still send it
		"an immediate publish":               {540, func(c *amqpClient) error { return c.Publish("", queue, false, true, text("m")) }},
		"an unknown ack":                     {406, func(c *amqpClient) error { return c.Ack(7, false) }},
		"an unknown reject":                  {406, func(c *amqpClient) error { return c.Reject(7, true) }},
		"a commit outside a transaction":     {406, func(c *amqpClient) error { return c.TxCommit() }},
		"a rollback outside a transaction":   {406, func(c *amqpClient) error { return c.TxRollback() }},
		"confirms in a transaction":          {406, func(c *amqpClient) error { check(c.t, c.Tx()); return c.Confirm(false) }},
		"a transaction with confirms":        {406, func(c *amqpClient) error { check(c.t, c.Confirm(false)); return c.Tx() }},
		"a consumer tag used twice":          {530, func(c *amqpClient) error { q := c.queue("twice", nil); check(c.t, consume(q)(c)); return consume(q)(c) }},
		"purging a missing queue":            {404, func(c *amqpClient) error { return second(c.QueuePurge(missing, false)) }},
		"purging an exclusive queue":         {405, func(c *amqpClient) error { return second(c.QueuePurge(private.Name, false)) }},
		"deleting an exclusive queue":        {405, func(c *amqpClient) error { return second(c.QueueDelete(private.Name, false, false, false)) }},
		"deleting a full queue if empty":     {406, func(c *amqpClient) error { return second(c.QueueDelete(queue, false, true, false)) }},
		"deleting a busy queue if unused":    {406, func(c *amqpClient) error { return second(c.QueueDelete(busy, true, false, false)) }},
		"deleting a bound exchange":          {406, func(c *amqpClient) error { return c.ExchangeDelete(exchange, true, false) }},
		"deleting a built-in exchange":       {403, func(c *amqpClient) error { return c.ExchangeDelete("amq.topic", false, false) }},
		"binding a missing exchange":         {404, func(c *amqpClient) error { return c.ExchangeBind(missing, "", exchange, false, nil) }},
		"an unknown x-match": {406, func(c *amqpClient) error {
			return c.QueueBind(queue, "", "amq.headers", false, amqp.Table{"x-match": "most"})
		}},
		"a passive missing queue": {404, func(c *amqpClient) error {
			return second(c.QueueDeclarePassive(missing, true, false, false, false, nil))
		}},
		"a passive missing exchange": {404, func(c *amqpClient) error {
			return c.ExchangeDeclarePassive(missing, "direct", true, false, false, false, nil)
		}},
	} {
		_, err := c.QueueDeclare(c.name("own"), false, false, true, false, nil)
		check(t, err)
		t.Run(name, func(t *testing.T) { c.in(t).another().refuses(r.code, r.action) })
	}
	c.expect(queue, "m")
}

func TestAMQPRepeatsAndAbsencesAreAccepted(t *testing.T) {
	c := connect(t)
	queue, exchange := c.queue("q", amqp.Table{"x-max-length": int16(10)}), c.exchange("x", "direct", nil)
	c.queue("q", amqp.Table{"x-max-length": int64(10), "note": "not compared"})
	c.queue("q", amqp.Table{"x-max-length": int32(10), "x-queue-type": "classic"})
	c.exchange("x", "direct", amqp.Table{"note": "not compared"})
	check(t, c.ExchangeDeclare("amq.topic", "topic", true, false, false, false, nil))
	check(t, c.ExchangeDeclarePassive(exchange, "ignored", false, false, false, false, nil))
	for range 2 {
		check(t, c.QueueBind(queue, "k", exchange, false, nil))
	}
	c.publish(exchange, "k", text("once"))
	c.expect(queue, "once")
	for range 2 {
		check(t, c.QueueUnbind(queue, "k", exchange, nil))
		check(t, c.Cancel("no such consumer", false))
	}
	c.returned(exchange, "k", text("unbound"))
	for range 2 {
		check(t, second(c.QueueDelete(queue, false, false, false)))
		check(t, c.ExchangeDelete(exchange, false, false))
		check(t, c.QueueUnbind(queue, "k", exchange, nil))
	}
}

func TestAMQPPurgeAndDeleteCountReadyMessages(t *testing.T) {
	c := connect(t)
	queue := c.queue("q", nil)
	c.send(queue, "held", "a", "b")
	held := c.get(queue)
	equal(t, "the count in get-ok", held.MessageCount, 2)
	purged, err := c.QueuePurge(queue, false)
	check(t, err)
	equal(t, "purged", purged, 2)
	check(t, held.Reject(true))
	c.send(queue, "c")
	deleted, err := c.QueueDelete(queue, false, false, false)
	check(t, err)
	equal(t, "deleted", deleted, 2)
	c.expect(c.queue("q", nil))
}

func TestAMQPAnEmptyNameMeansTheLastDeclaredQueue(t *testing.T) {
	c := connect(t)
	exchange := c.exchange("x", "direct", nil)
	q, err := c.QueueDeclare("", false, false, true, false, nil)
	check(t, err)
	if !strings.HasPrefix(q.Name, "amq.gen-") {
		t.Errorf("the server named the queue %q", q.Name)
	}
	check(t, c.QueueBind("", "", exchange, false, nil))
	c.publish(exchange, q.Name, text("m"))
	c.expect("", "m")
}

func TestAMQPExclusiveQueueEndsWithItsConnection(t *testing.T) {
	c := connect(t)
	owner := c.another()
	q, err := owner.QueueDeclare("", false, false, true, false, nil)
	check(t, err)
	check(t, owner.Close())
	c.send(q.Name, "anyone may publish")
	owner.channel().expect(q.Name, "anyone may publish")
	check(t, owner.conn.Close())
	c.awaitGone(q.Name)
}

func TestAMQPAutoDeleteFollowsTheLastUser(t *testing.T) {
	c := connect(t)
	queue, exchange := c.name("q"), c.name("x")
	check(t, second(c.QueueDeclare(queue, true, true, false, false, nil)))
	check(t, c.ExchangeDeclare(exchange, "fanout", true, true, false, false, nil))
	check(t, c.QueueBind(queue, "", exchange, false, nil))
	first, last := c.channel(), c.channel()
	first.consume(queue, nil)
	deliveries := last.consume(queue, nil)
	check(t, first.Cancel(queue, false))
	c.publish(exchange, "", text("still there"))
	receive(t, deliveries, "still there")
	check(t, last.Close())
	c.awaitGone(queue)
	c.refuses(404, func(c *amqpClient) error {
		return c.ExchangeDeclarePassive(exchange, "fanout", true, true, false, false, nil)
	})
}

func TestAMQPDeletingDropsBindings(t *testing.T) {
	c := connect(t)
	outer := c.exchange("outer", "fanout", nil)
	inner, _ := c.sink("inner")
	queue := c.boundQueue("q", outer, "")
	check(t, c.ExchangeBind(inner, "", outer, false, nil))
	check(t, second(c.QueueDelete(queue, false, false, false)))
	check(t, c.ExchangeDelete(inner, false, false))
	c.queue("q", nil)
	c.sink("inner")
	c.returned(outer, "", text("m"))
}

func TestAMQPNamesMayBeAnyText(t *testing.T) {
	c := connect(t)
	for _, name := range []string{"a/b c%2F", "очередь", "../..", `"<b>'`, "semi;colon", strings.Repeat("n", 255-len(c.prefix))} {
		exchange := c.exchange(name, "direct", nil)
		queue := c.boundQueue(name, exchange, name)
		c.publish(exchange, name, text(name))
		c.expect(queue, name)
	}
}

func TestAMQPMalformedQueueArguments(t *testing.T) {
	c := connect(t)
	for _, args := range []amqp.Table{
		{"x-message-ttl": -1}, {"x-message-ttl": "soon"}, {"x-expires": 0}, {"x-max-length": -1},
		{"x-max-length-bytes": "many"}, {"x-overflow": "spill"}, {"x-dead-letter-exchange": 7},
		{"x-dead-letter-routing-key": "without an exchange"}, {"x-max-priority": 256},
		{"x-single-active-consumer": "perhaps"},
	} {
		c.refusesArguments(args)
	}
}

func TestMalformedArgumentsOfTheExtensions(t *testing.T) {
	c := connect(t)
	for _, args := range []amqp.Table{
		{"x-queue-type": "ring"}, {"x-delivery-limit": "few"}, {"x-consumer-timeout": -5},
		{"x-retry-delays": "30s,later"}, {"x-retry-delays": "-1s"}, {"x-dedup-window": "long"},
		{"x-journal": "perhaps"}, {"x-journal-max-age": -1}, {"x-journal-max-bytes": 1.5},
		{"x-journal-max-blob-bytes": "lots"},
	} {
		c.refusesArguments(args)
	}
}

// refusesArguments requires a declare to fail with a text that names the argument.
func (c *amqpClient) refusesArguments(args amqp.Table) {
	for name := range args {
		c.t.Run(name, func(t *testing.T) {
			c.in(t).refuses(406, func(c *amqpClient) error {
				return second(c.QueueDeclare(c.name("q"), true, false, false, false, args))
			}, strings.TrimPrefix(name, "x-"))
		})
	}
}

func TestAMQPAConsumerTimeoutIsNotCompared(t *testing.T) {
	c := connect(t)
	equal(t, "the queue", c.queue("q", nil), c.queue("q", amqp.Table{"x-consumer-timeout": hourMillis}))
}

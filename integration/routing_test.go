package integration

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestAMQPDirectAndFanout(t *testing.T) {
	c := connect(t)
	direct, fanout := c.exchange("direct", "direct", nil), c.exchange("fanout", "fanout", nil)
	a, both := c.boundQueue("a", direct, "a"), c.boundQueue("both", direct, "a", "b")
	c.boundQueue("a", fanout, "x", "y")
	c.boundQueue("both", fanout, "")
	c.publish(direct, "a", text("1"))
	c.publish(direct, "b", text("2"))
	c.publish(fanout, "anything", text("3"))
	c.expect(a, "1", "3")
	c.expect(both, "1", "2", "3")
}

func TestAMQPTopic(t *testing.T) {
	c := connect(t)
	exchange := c.exchange("x", "topic", nil)
	keys := []string{"", "a", "a.b", "a.b.c", "a..c", "b.a", "."}
	want := map[string][]string{
		"#": keys, "": {""}, "*": {"a"}, "a.*": {"a.b"}, "*.*": {"a.b", "b.a", "."},
		"a.#": {"a", "a.b", "a.b.c", "a..c"}, "a.*.c": {"a.b.c", "a..c"}, "#.#.a": {"a", "b.a"}, "a*": nil,
	}
	for pattern := range want {
		c.boundQueue("q"+pattern, exchange, pattern)
	}
	for _, key := range keys {
		c.publish(exchange, key, text(key))
	}
	for pattern, matches := range want {
		c.expect(c.name("q"+pattern), matches...)
	}
}

func TestAMQPHeaders(t *testing.T) {
	c := connect(t)
	exchange := c.exchange("x", "headers", nil)
	cases := map[string]struct {
		binding amqp.Table
		want    []string
	}{
		"no conditions": {nil, []string{"both", "one", "none"}},
		"all":           {amqp.Table{"kind": "pdf", "pages": int32(2)}, []string{"both"}},
		"any":           {amqp.Table{"x-match": "any", "kind": "zip", "pages": int64(2)}, []string{"both", "one"}},
		"any of none":   {amqp.Table{"x-match": "any"}, nil},
		"present":       {amqp.Table{"pages": nil}, []string{"both"}},
		"typed":         {amqp.Table{"pages": "2"}, nil},
		"x ignored":     {amqp.Table{"x-match": "all", "x-zone": "us"}, []string{"both", "one", "none"}},
		"all with x":    {amqp.Table{"x-match": "all-with-x", "x-zone": "eu"}, []string{"one"}},
		"any with x":    {amqp.Table{"x-match": "any-with-x", "x-zone": "eu", "kind": "pdf"}, []string{"both", "one"}},
	}
	for name, r := range cases {
		check(t, c.QueueBind(c.queue(name, nil), "", exchange, false, r.binding))
	}
	c.publish(exchange, "", headed("both", amqp.Table{"kind": "pdf", "pages": int16(2)}))
	c.publish(exchange, "", headed("one", amqp.Table{"kind": "zip", "x-zone": "eu"}))
	c.publish(exchange, "", text("none"))
	for name, r := range cases {
		c.expect(c.name(name), r.want...)
	}
	check(t, c.QueueUnbind(c.name("all"), "", exchange, amqp.Table{"pages": int32(2), "kind": "pdf"}))
	c.publish(exchange, "", headed("again", amqp.Table{"kind": "pdf", "pages": 2}))
	c.expect(c.name("all"))
}

func TestAMQPExchangesBindToExchanges(t *testing.T) {
	c := connect(t)
	outer, inner := c.exchange("outer", "topic", nil), c.name("inner")
	check(t, c.ExchangeDeclare(inner, "fanout", true, false, true, false, nil))
	check(t, c.ExchangeBind(inner, "eu.*", outer, false, nil))
	check(t, c.ExchangeBind(outer, "", inner, false, nil))
	queue := c.boundQueue("q", inner, "")
	c.boundQueue("q", outer, "*.new")
	c.publish(outer, "eu.new", text("by two ways"))
	c.publish(outer, "eu.old", text("by the inner one"))
	equal(t, "exchange", c.take(queue).Exchange, outer)
	c.expect(queue, "by the inner one")
	check(t, c.ExchangeUnbind(inner, "eu.*", outer, false, nil))
	c.returned(outer, "eu.old", text("unbound"))
}

func TestAMQPCarbonCopies(t *testing.T) {
	c := connect(t)
	to, cc, bcc := c.queue("to", nil), c.queue("cc", nil), c.queue("bcc", nil)
	c.publish("", to, headed("m", amqp.Table{"CC": []any{cc, to, c.name("missing")}, "BCC": []any{bcc}}))
	for _, queue := range []string{to, cc, bcc} {
		d := c.take(queue)
		equal(t, "routing key", d.RoutingKey, to)
		equal(t, "headers", d.Headers, amqp.Table{"CC": []any{cc, to, c.name("missing")}})
		c.expect(queue)
	}
}

func TestAMQPUnroutableMessagesComeBackWhole(t *testing.T) {
	c := connect(t)
	exchange := c.exchange("x", "direct", nil)
	for _, body := range []string{"", "small", strings.Repeat("large", 100_000)} {
		r := c.returned(exchange, "k", amqp.Publishing{Body: []byte(body), MessageId: "id"})
		equal(t, "return", []string{r.ReplyText, r.Exchange, r.RoutingKey, r.MessageId}, []string{"NO_ROUTE", exchange, "k", "id"})
		equal(t, "code", r.ReplyCode, 312)
		equal(t, "the body is intact", string(r.Body) == body, true)
	}
	confirm, err := c.PublishWithDeferredConfirm(exchange, "k", false, false, text("not mandatory"))
	check(t, err)
	equal(t, "confirmed and not returned", confirm.Wait() && len(c.returns) == 0, true)
}

func alternate(exchange string) amqp.Table { return amqp.Table{"alternate-exchange": exchange} }

func TestAMQPAlternateChain(t *testing.T) {
	c := connect(t)
	first := c.exchange("first", "direct", alternate(c.name("second")))
	c.returned(first, "k", text("the alternate is not there yet"))
	last, caught := c.sink("last")
	middle := c.exchange("second", "direct", alternate(last))
	a, b := c.boundQueue("a", first, "a"), c.boundQueue("b", middle, "a", "b")
	for _, key := range []string{"a", "b", "c"} {
		c.publish(first, key, text(key))
	}
	c.expect(a, "a")
	c.expect(b, "b")
	d := c.take(caught)
	equal(t, "origin", []string{d.Exchange, d.RoutingKey}, []string{first, "c"})
	c.expect(caught)
}

func TestAMQPAlternateLoopEnds(t *testing.T) {
	c := connect(t)
	c.exchange("b", "direct", alternate(c.name("a")))
	c.returned(c.exchange("a", "direct", alternate(c.name("b"))), "k", text("m"))
}

func TestTheDefaultExchangeCanBeAnAlternate(t *testing.T) {
	c := connect(t)
	queue := c.queue("q", nil)
	c.publish(c.exchange("x", "direct", alternate("")), queue, text("m"))
	c.expect(queue, "m")
}

func TestABindingThatLeadsToNoQueueUsesTheAlternate(t *testing.T) {
	c := connect(t)
	catcher, caught := c.sink("catcher")
	outer, inner := c.exchange("outer", "direct", alternate(catcher)), c.exchange("inner", "fanout", nil)
	check(t, c.ExchangeBind(inner, "k", outer, false, nil))
	c.publish(outer, "k", text("dead end"))
	queue := c.boundQueue("q", inner, "")
	c.publish(outer, "k", text("routed"))
	c.expect(caught, "dead end")
	c.expect(queue, "routed")
}

func TestBrokenAlternatesAreLoggedWithoutFlooding(t *testing.T) {
	t.Parallel()
	d := binary(t).Start(t)
	c := dial(t, d.URL())
	c.exchange("orphan", "direct", alternate("nowhere"))
	c.exchange("circular", "direct", alternate("circular"))
	const publishes = 50
	for range publishes {
		c.returned("orphan", "k", text("m"))
		c.returned("circular", "k", text("m"))
	}
	check(t, second(d.WaitLog(`level=WARN.*nowhere`)))
	check(t, second(d.WaitLog(`level=WARN.*circular`)))
	if n := strings.Count(d.Logs(), "level=WARN"); n >= publishes {
		t.Errorf("%d warnings were logged", n)
	}
}

func TestKeepUnroutable(t *testing.T) {
	t.Parallel()
	c := dial(t, binary(t).Start(t, "--keep-unroutable").URL())
	c.returned("amq.direct", "k", text("taken back"))
	check(t, c.Publish("amq.direct", "k", false, false, text("kept")))
	c.send(c.queue("sync", nil), "after it")
	d := c.take("cloakroom.unroutable")
	equal(t, "kept", []string{string(d.Body), d.Exchange, d.RoutingKey}, []string{"kept", "amq.direct", "k"})
	c.expect("cloakroom.unroutable")
}

func TestAMQPAReturnHasNoBCC(t *testing.T) {
	c := connect(t)
	returned := c.returned("", c.name("nowhere"), headed("m", amqp.Table{"BCC": []any{c.name("hidden")}, "mine": "kept"}))
	equal(t, "headers", returned.Headers, amqp.Table{"mine": "kept"})
}

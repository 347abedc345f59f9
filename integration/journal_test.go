package integration

import (
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func journalOf(queue string) string { return queue + ";journal" }

// journalled declares a queue that journals all it delivers.
func (c *amqpClient) journalled(short string, limits amqp.Table) (queue, journal string) {
	c.t.Helper()
	args := amqp.Table{"x-journal": true}
	for name, value := range limits {
		args[name] = value
	}
	queue = c.queue(short, args)
	return queue, journalOf(queue)
}

// pass sends each body through the queue, and so into its journal.
func (c *amqpClient) pass(queue string, bodies ...string) {
	c.t.Helper()
	for _, body := range bodies {
		c.send(queue, body)
		equal(c.t, "the consumer got the body", string(c.take(queue).Body) == body, true)
	}
}

func (c *amqpClient) spy(journal string, args amqp.Table) <-chan amqp.Delivery {
	c.t.Helper()
	return c.channel().consume(journal, args)
}

func TestASpySeesWhatWasConsumedAndTheSenderOnlySetsHeaders(t *testing.T) {
	c := connect(t)
	queue := c.queue("orders", nil)
	all := c.spy(journalOf(queue), nil)
	seven := c.spy(journalOf(queue), amqp.Table{"x-app-specific": 7})
	others := c.spy(journalOf(queue), amqp.Table{"x-app-specific": []any{0, "4294967295"}})
	large := strings.Repeat("large", 100_000)
	c.publish("", queue, text("not asked for"))
	c.publish("", queue, headed("untagged", amqp.Table{"x-journal": "true"}))
	c.publish("", queue, headed(large, amqp.Table{"x-journal": true, "x-app-specific": 7}))
	c.publish("", queue, headed("top tag", amqp.Table{"x-journal": 1, "x-app-specific": uint32(4294967295)}))
	equal(t, "entries before the consumer", c.ready(journalOf(queue)), 0)

	start := millisFromNow(0)
	check(t, receive(t, c.consume(queue, nil), "not asked for", "untagged", large, "top tag").Ack(true))
	first, last := receive(t, all, "untagged"), receive(t, all, large, "top tag")
	receive(t, seven, large)
	receive(t, others, "untagged", "top tag")
	if entry[int64](t, first.Headers, "x-lookup-id") >= entry[int64](t, last.Headers, "x-lookup-id") {
		t.Errorf("lookup ids do not grow: %v, then %v", first.Headers, last.Headers)
	}
	if at := entry[int64](t, first.Headers, "x-consumed-at"); at < start || at > millisFromNow(0) {
		t.Errorf("consumed at %d, and the consumer started at %d", at, start)
	}
	if by := entry[string](t, first.Headers, "x-consumed-by"); !strings.Contains(by, "guest") {
		t.Errorf("consumed by %q", by)
	}
	check(t, last.Ack(true))
	equal(t, "entries after the spies", c.ready(journalOf(queue)), 3)
}

func TestOnlyConsumingMakesAnEntry(t *testing.T) {
	c := connect(t)
	queue, journal := c.journalled("q", nil)
	c.send(queue, "rejected")
	check(t, c.get(queue).Reject(false))
	c.publish("", queue, headed("expired", amqp.Table{"x-expires-at": 1}))
	c.send(queue, "purged")
	check(t, second(c.QueuePurge(queue, false)))
	c.publish("", queue, headed("opted out", amqp.Table{"x-journal": false}))
	c.take(queue)
	c.send(queue, "requeued, then acked", "no-ack")
	c.fail(queue, 1)
	c.take(queue)
	c.expect(queue, "no-ack")
	c.expect(journal, "requeued, then acked", "no-ack")
}

func TestATransactionsAckIsJournalledAtTheCommit(t *testing.T) {
	c := connect(t)
	queue, journal := c.journalled("q", nil)
	c.send(queue, "m")
	tx := c.plainChannel()
	check(t, tx.Tx())
	check(t, tx.get(queue).Ack(false))
	equal(t, "entries before the commit", tx.ready(journal), 0)
	check(t, tx.TxCommit())
	c.expect(journal, "m")
}

func TestSpyOffsets(t *testing.T) {
	c := connect(t)
	queue, journal := c.journalled("q", nil)
	c.pass(queue, "1", "2", "3")
	id := entry[int64](t, receive(t, c.spy(journal, amqp.Table{"x-offset": "first"}), "1", "2").Headers, "x-lookup-id")
	next := c.spy(journal, amqp.Table{"x-offset": "next"})
	c.pass(queue, "4")
	receive(t, next, "4")
	receive(t, c.spy(journal, amqp.Table{"x-offset": id}), "2", "3", "4")
	receive(t, c.spy(journal, amqp.Table{"x-offset": strconv.FormatInt(id, 10)}), "2")
}

func TestACursorMovesOnlyOverAcknowledgedEntries(t *testing.T) {
	c := connect(t)
	queue, journal := c.journalled("q", nil)
	c.pass(queue, "1", "2", "3")
	spy := c.channel()
	entries := spy.consume(journal, amqp.Table{"x-cursor": "audit"})
	check(t, receive(t, entries, "1").Ack(false))
	check(t, receive(t, entries, "2", "3").Ack(false))
	check(t, spy.Close())
	receive(t, c.spy(journal, amqp.Table{"x-cursor": "audit"}), "2")
	receive(t, c.spy(journal, amqp.Table{"x-cursor": "other"}), "1")
}

func TestGetTakesAnEntryOutOnceItIsAcknowledged(t *testing.T) {
	c := connect(t)
	queue, journal := c.journalled("q", nil)
	c.pass(queue, "1", "2", "3", "4")
	holder := c.channel()
	equal(t, "first", string(holder.get(journal).Body), "1")
	equal(t, "while the first is held", string(c.take(journal).Body), "2")
	check(t, holder.Close())
	c.fail(journal, 1)
	equal(t, "after it was given back", string(c.take(journal).Body), "1")
	purged, err := c.QueuePurge(journal, false)
	check(t, err)
	equal(t, "purged", purged, 2)
	c.pass(queue, "5")
	c.expect(journal, "5")
}

func TestAJournalOutlivesItsQueueAndItsMessagesExpiry(t *testing.T) {
	c := connect(t)
	queue, journal := c.journalled("q", nil)
	deliveries := c.consume(queue, nil)
	c.publish("", queue, amqp.Publishing{Body: []byte("m"), Expiration: "2000"})
	check(t, receive(t, deliveries, "m").Ack(false))
	check(t, second(c.QueueDelete(queue, false, false, false)))
	c.awaitGone(c.queue("witness", amqp.Table{"x-expires": 2100}))
	equal(t, "entries", c.ready(journal), 1)
	c.journalled("q", nil)
	c.pass(queue, "next life")
	c.expect(journal, "m", "next life")
}

func TestAJournalIsNoOrdinaryQueue(t *testing.T) {
	c := connect(t)
	_, journal := c.journalled("q", nil)
	c.returned("", journal, text("m"))
	c.refuses(403, func(c *amqpClient) error {
		return second(c.QueueDeclare(journalOf(c.name("other")), true, false, false, false, nil))
	})
	c.refuses(404, func(c *amqpClient) error {
		return second(c.Consume(journalOf(c.name("missing")), "", false, false, false, false, nil))
	})
	for name, value := range (amqp.Table{"x-offset": "middle", "x-app-specific": "seven", "x-cursor": 7}) {
		c.refuses(406, func(c *amqpClient) error {
			return second(c.Consume(journal, "", false, false, false, false, amqp.Table{name: value}))
		}, name)
	}
	c.expect(journal)
}

func TestRetentionByAge(t *testing.T) {
	c := connect(t)
	queue, journal := c.journalled("q", amqp.Table{"x-journal-max-age": shortMillis})
	due := millisFromNow(shortWait)
	c.pass(queue, "m")
	c.awaitReady(journal, 0)
	notBefore(t, due)
}

func TestRetentionOvertakesASlowSpyWithoutSlowingTheQueue(t *testing.T) {
	c := connect(t)
	queue, journal := c.journalled("q", amqp.Table{"x-journal-max-bytes": 10_000})
	body := func(i int) string { return strconv.Itoa(i) + strings.Repeat(".", 3000) }
	spy := c.channel()
	check(t, spy.Qos(1, 0, false))
	entries := spy.consume(journal, nil)
	c.pass(queue, body(0))
	first := receive(t, entries, body(0))
	equal(t, "a gap before the first", first.Headers["x-journal-gap"], nil)
	for i := 1; i < 10; i++ {
		c.pass(queue, body(i))
	}
	c.awaitReady(journal, 3)
	check(t, first.Ack(false))
	after := receive(t, entries, body(7))
	if after.Headers["x-journal-gap"] == nil {
		t.Errorf("no gap is marked in %v", after.Headers)
	}
	check(t, after.Ack(false))
	equal(t, "a gap before the next", receive(t, entries, body(8)).Headers["x-journal-gap"], nil)
}

func TestOldEntriesLoseTheirBlobsFirst(t *testing.T) {
	c := connect(t)
	queue, journal := c.journalled("q", amqp.Table{"x-journal-max-blob-bytes": 150_000})
	old, recent := strings.Repeat("o", 100_000), strings.Repeat("r", 100_000)
	c.pass(queue, "inline", old, recent)
	eventually(t, "the old blob to be dropped", func() bool {
		spy := c.channel()
		defer spy.Close()
		entries := spy.consume(journal, nil)
		receive(t, entries, "inline")
		d := await(t, "the old entry", entries)
		receive(t, entries, recent)
		return len(d.Body) == 0 && d.Headers["x-body-dropped"] != nil
	})
}

func TestAJournalIsReadUnderItsSecondNameAsMassTransitDoes(t *testing.T) {
	c := connect(t)
	queue, _ := c.journalled("q", nil)
	c.pass(queue, "1", "2")
	name := "amq.journal." + queue
	check(t, c.ExchangeDeclare(name, "fanout", true, false, false, false, nil))
	declared, err := c.QueueDeclare(name, true, false, false, false, nil)
	check(t, err)
	equal(t, "declared", declared, amqp.Queue{Name: name, Messages: 2})
	check(t, c.QueueBind(name, "", name, false, nil))
	messageType := c.exchange("type", "fanout", nil)
	check(t, c.ExchangeBind(name, "", messageType, false, nil))
	receive(t, c.spy(name, nil), "1", "2")

	c.returned("", name, text("m"))
	c.returned(messageType, "", text("m"))
	c.refuses(403, func(c *amqpClient) error { return c.QueueBind(name, "", messageType, false, nil) }, "journal")
	c.refuses(403, func(c *amqpClient) error { return second(c.QueueDelete(name, false, false, false)) }, "journal")
	c.refuses(404, func(c *amqpClient) error { return second(c.QueueDeclare(name+"?", true, false, false, false, nil)) })
	equal(t, "received", string(c.take(name).Body), "1")
	purged, err := c.QueuePurge(name, false)
	check(t, err)
	equal(t, "purged", purged, 1)
}

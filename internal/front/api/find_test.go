package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/broker"
	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// conversation returns the ids of all its steps, read in pages. between runs after each page.
func (c caller) conversation(limit int, between func()) string {
	c.t.Helper()
	var ids []string
	for after := ""; ; between() {
		found := get[view.Found](c, fmt.Sprintf("find?correlation_id=talk&limit=%d&after=%s", limit, after))
		page := make([]string, found.Total+1)
		for _, s := range append(found.Queues, found.Journals...) {
			page[s.Step] = s.Message.Properties.MessageID
		}
		for _, d := range found.Discards {
			page[d.Step] = d.MessageID
		}
		ids = append(ids, strings.Fields(strings.Join(page, " "))...)
		if found.Next == nil {
			return strings.Join(ids, " ")
		}
		after = *found.Next
	}
}

func TestStepsStandInTheOrderOfSendingWhereverTheyEnd(t *testing.T) {
	c := start(t)
	c.create("queues/%2F/z", `{"arguments":{"x-journal":true}}`)
	c.create("queues/%2F/y", `{"arguments":{"x-dead-letter-exchange":"","x-dead-letter-routing-key":"a"}}`)
	c.create("queues/%2F/x", "{}")
	c.create("queues/%2F/a", "{}")
	_, ch := c.dial()
	check(t, ch.Confirm(false))
	var last *amqp.DeferredConfirmation
	for i, queue := range []string{"z", "y", "nowhere", "x", "a", "z", "a"} { // in one burst, so that they share an entry and a millisecond
		var err error
		last, err = ch.PublishWithDeferredConfirm("", queue, false, false, amqp.Publishing{MessageId: fmt.Sprint(i + 1), CorrelationId: "talk"})
		check(t, err)
	}
	equal(t, last.Wait(), true)
	c.take("x", "reject_requeue_false", 1)
	c.take("y", "reject_requeue_false", 1)
	c.take("z", "ack_requeue_false", 2)
	c.broker.Advance(0)
	equal(t, c.conversation(100, func() {}), "1 2 3 4 5 6 7")
	// A step that vanishes from a page that has been read must not pull the later ones forward.
	equal(t, c.conversation(2, func() { c.want(http.StatusOK, "DELETE journals/%2F/z", "") }), "1 2 3 4 5 7")
}

func TestNoStepStandsAboveItsCause(t *testing.T) {
	c := start(t)
	c.create("queues/%2F/work", "{}")
	send := func(queue, id, cause string) {
		c.send("amq.default", queue, "", fmt.Sprintf(`"message_id":%q,"correlation_id":"talk","headers":{"x-received-id":%q}`, id, cause))
	}
	send("work", "3", "2")
	c.want(http.StatusNoContent, "DELETE queues/%2F/work/contents", "")
	send("work", "2", "1")
	send("work", "1", "unknown")
	send("work", "self", "self")
	equal(t, c.conversation(1, func() {}), "1 2 3 self")
	equal(t, get[view.Found](c, "find?received_id=2").Discards[0].MessageID, "3")

	send("work", "ring", "round")
	send("work", "round", "ring")
	equal(t, len(strings.Fields(c.conversation(1, func() {}))), 6)
	c.want(http.StatusBadRequest, "GET find?id=1&after=soon", "")
}

func TestCountsSayWhatBecameOfUnroutableMessages(t *testing.T) {
	for _, keep := range []bool{false, true} {
		t.Run(fmt.Sprint("keep=", keep), func(t *testing.T) {
			c := start(t, brokertest.WithConfig(func(config *broker.Config) { config.KeepUnroutable = keep }))
			c.create("queues/%2F/work", `{"arguments":{"x-dead-letter-exchange":"amq.topic"}}`)
			c.broker.Advance(0)
			c.send("amq.default", "work", "", `"message_id":"letter"`)
			c.take("work", "reject_requeue_false", 1)
			c.send("amq.topic", "returned", "", "")
			_, ch := c.dial()
			check(t, ch.Confirm(false))
			confirm, err := ch.PublishWithDeferredConfirm("amq.topic", "Typo", false, false, amqp.Publishing{})
			check(t, err)
			equal(t, confirm.Wait(), true)

			const scope = "/%2F?exchange=amq.topic&dead_letters=true"
			got := get[view.DiscardCounts](c, "discard-counts"+scope).Unroutable
			want, keys := view.Unrouted{Count: 3, Returned: 1, Discarded: 1, DeadLetters: 1, LastKey: "Typo", LastAt: got.LastAt}, 1
			if keep {
				want.Discarded, want.DeadLetters, want.Kept, keys = 0, 0, 2, 0
			}
			equal(t, got, want)
			equal(t, len(get[[]view.Discard](c, "discards"+scope)), 2*keys)
			equal(t, len(get[[]view.Discard](c, "discards"+scope+"&search=typ")), keys)
			equal(t, len(get[[]view.Discard](c, "discards?search=LETTER")), keys)
		})
	}
}

func TestAnEmptyAnswerTellsWhatItCouldNotSee(t *testing.T) {
	c := start(t)
	c.create("vhosts/other", "")
	c.create("queues/%2F/work", "{}")
	_, ch := c.dial()
	check(t, ch.Tx())
	for range 103 {
		check(t, ch.Publish("", "work", false, false, amqp.Publishing{}))
	}
	check(t, ch.TxCommit())
	c.want(http.StatusNoContent, "DELETE queues/%2F/work/contents", "")
	c.send("amq.default", "work", "", "")
	ann := c.addUser("ann", "monitoring", "^own$")

	equal(t, get[view.DiscardCounts](c, "discard-counts"), view.DiscardCounts{Reasons: map[string]int64{"purged": 103}, Forgotten: 3})
	equal(t, get[view.DiscardCounts](ann, "discard-counts"), view.DiscardCounts{Reasons: map[string]int64{}, Hidden: 103})
	equal(t, get[view.Found](c, "find?id=x").Unseen, view.Unseen{Forgotten: 3, Unjournalled: 1})
	equal(t, get[view.Found](ann, "find?id=x").Unseen, view.Unseen{VHosts: 1, Unreadable: 2, Unjournalled: 1})

	for search, want := range map[string]bool{"TESTER": true, "guest": true, "127.0": true, "nobody": false} {
		equal(t, len(get[[]view.Connection](c, "connections?search="+search)) > 0, want)
	}
}

func TestCopiesThatMeetInOneQueueAreAllFound(t *testing.T) {
	c := start(t)
	c.create("queues/%2F/dead", "{}")
	for _, name := range []string{"a", "b"} {
		c.create("queues/%2F/"+name, `{"arguments":{"x-max-length":0,"x-dead-letter-exchange":"","x-dead-letter-routing-key":"dead"}}`)
		c.bind("amq.fanout", "q/"+name, "")
	}
	c.send("amq.fanout", "", "", `"message_id":"1","correlation_id":"talk"`)
	c.broker.Advance(0)
	equal(t, c.conversation(1, func() {}), "1 1")
}

func TestAMessageThatMovesDuringASearchIsListedOnce(t *testing.T) {
	c := start(t)
	c.create("queues/%2F/a", `{"arguments":{"x-dead-letter-exchange":"","x-dead-letter-routing-key":"c"}}`)
	c.create("queues/%2F/b", "{}")
	c.create("queues/%2F/c", `{"arguments":{"x-dead-letter-exchange":"","x-dead-letter-routing-key":"a"}}`)
	c.create("queues/%2F/d", "{}")
	for _, queue := range []string{"a", "c"} { // an empty one would not be searched
		c.send("amq.default", queue, "", dueTomorrow())
	}
	_, ch := c.dial()
	for range 30_000 { // which make a search take long enough for the others to move
		check(t, ch.Publish("", "b", false, false, amqp.Publishing{}))
	}
	check(t, ch.Publish("", "a", false, false, amqp.Publishing{MessageId: "circling"}))
	check(t, ch.Publish("", "d", false, false, amqp.Publishing{MessageId: "requeued"}))
	must(ch.QueueDeclarePassive("d", false, false, false, false, nil))(t) // which waits until all are stored
	for queue, requeue := range map[string]bool{"a": false, "c": false, "d": true} {
		deliveries := must(ch.Consume(queue, "", false, false, false, false, nil))(t)
		go func() {
			for d := range deliveries {
				_ = d.Nack(false, requeue) // which fails only once the test is over
			}
		}()
	}
	for range 30 {
		if found := get[view.Found](c, "find?id=circling"); found.Total > 1 {
			t.Fatalf("one message is listed as %+v", found.Queues)
		}
		equal(t, get[view.Found](c, "find?id=requeued").Total, 1)
	}
}

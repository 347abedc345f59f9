package api_test

import (
	"net/http"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/internal/view"
)

const weekend = 72 * time.Hour

// audited declares the queue "q" with a journal, and leaves the cursor "audit" before three entries.
func (c caller) audited(arguments string) {
	c.t.Helper()
	c.create("queues/%2F/q", `{"arguments":{"x-journal":true`+arguments+`}}`)
	ch, _ := c.spy(nil)
	check(c.t, ch.Close())
	c.journal("a", "b", "c")
}

func (c caller) journal(payloads ...string) {
	c.t.Helper()
	for _, payload := range payloads {
		c.send("amq.default", "q", payload, "")
	}
	c.take("q", "ack_requeue_false", len(payloads))
}

// spy follows the journal of "q" under the cursor "audit". tag may be nil.
func (c caller) spy(tag *int) (*amqp.Channel, <-chan amqp.Delivery) {
	c.t.Helper()
	_, ch := c.dial()
	arguments := amqp.Table{"x-cursor": "audit"}
	if tag != nil {
		arguments["x-app-specific"] = *tag
	}
	return ch, must(ch.Consume("q;journal", "", false, false, false, false, arguments))(c.t)
}

func (c caller) cursors() []view.Cursor { return get[[]view.Cursor](c, "journals/%2F/q/cursors") }
func (c caller) entries() string {
	return payloads(get[view.JournalPage](c, "journals/%2F/q").Messages)
}

func TestAnAuditorThatIsDownForAWeekendMissesNothing(t *testing.T) {
	c := start(t)
	c.audited("")
	c.broker.Advance(weekend)
	equal(t, c.cursors(), []view.Cursor{{Name: "audit", Lag: 3}})
	equal(t, len(problems(c, "attention")), 0)
	c.want(http.StatusOK, "GET journals", "", `"cursors":{"audit":0}`, `"lag":3`)
	c.want(http.StatusOK, "GET /metrics", "", `cloakroom_queue_journal_cursor_lag{cursor="audit",queue="q",vhost="/"} 3`)

	ch, entries := c.spy(nil)
	check(t, (<-entries).Ack(false))
	check(t, ch.Close())
	c.broker.Advance(time.Second)
	equal(t, c.entries(), "b c")

	c.addUser("other", "", "^other").want(http.StatusUnauthorized, "DELETE journals/%2F/q/cursors/audit", "")
	c.want(http.StatusNoContent, "DELETE journals/%2F/q/cursors/audit", "")
	c.want(http.StatusNotFound, "DELETE journals/%2F/q/cursors/audit", "")
	equal(t, c.entries(), "")
}

func TestAnAgeThatAPolicySetsPassesACursorAndNeedsAttention(t *testing.T) {
	c := start(t)
	c.create("policies/%2F/day", `{"pattern":"","definition":{"journal-max-age":86400000}}`)
	c.audited("")
	c.broker.Advance(weekend)
	c.broker.Advance(weekend)
	equal(t, problems(c, "attention"), []string{"cursor-overtaken q 3"})
	c.want(http.StatusOK, "GET /metrics", "", `cloakroom_queue_journal_cursor_missed_total{cursor="audit",queue="q",vhost="/"} 3`, "cloakroom_topology_holes 0\n")

	c.spy(nil)
	c.broker.Advance(time.Second)
	equal(t, len(problems(c, "attention")), 0)
	equal(t, c.cursors()[0].Missed, 3)
}

func TestAFilteredSpyHoldsNothingBackThatItDoesNotWant(t *testing.T) {
	c := start(t)
	c.audited("")
	c.spy(new(7))
	c.journal("d")
	c.broker.Advance(weekend)
	equal(t, c.cursors(), []view.Cursor{{Name: "audit", LookupID: 4, Spies: 1}})
	equal(t, c.entries(), "")
}

func TestDeletingACursorCancelsItsSpy(t *testing.T) {
	c := start(t)
	c.audited("")
	ch, entries := c.spy(nil)
	cancelled, first := ch.NotifyCancel(make(chan string, 1)), <-entries
	c.want(http.StatusNoContent, "DELETE journals/%2F/q/cursors/audit", "")
	<-cancelled
	check(t, first.Ack(false))
	check(t, ch.Close())
	equal(t, c.cursors(), []view.Cursor{})
}

func TestACursorWaitsForItsQueueToComeBack(t *testing.T) {
	c := start(t)
	c.audited("")
	c.want(http.StatusNoContent, "DELETE queues/%2F/q", "")
	c.broker.Advance(weekend)
	c.want(http.StatusOK, "DELETE journals/%2F/q", "", `"count":3`)
	c.want(http.StatusNotFound, "GET journals/%2F/q", "")
	c.create("queues/%2F/q", `{"arguments":{"x-journal":true}}`)
	c.journal("d")
	c.broker.Advance(20 * weekend)
	equal(t, c.cursors(), []view.Cursor{{Name: "audit", Lag: 1}})

	c.want(http.StatusNoContent, "DELETE queues/%2F/q", "")
	c.want(http.StatusOK, "DELETE journals/%2F/q", "", `"count":1`)
	c.broker.Advance(20 * weekend)
	equal(t, len(get[[]view.Journal](c, "journals")), 0)
}

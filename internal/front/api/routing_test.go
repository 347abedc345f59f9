package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/broker"
	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

func TestPoliciesActAtOnceByPriority(t *testing.T) {
	c := start(t)
	c.create("queues/%2F/old", "")
	for _, payload := range []string{"1", "2", "3"} {
		c.send("amq.default", "old", payload, "")
	}
	c.create("policies/%2F/b", `{"pattern":"^(?!amq\\.)","apply-to":"queues","definition":{"max-length":2,"message-ttl":"2d","max-length-bytes":"4 KiB"}}`)
	c.create("queues/%2F/new", "")
	c.want(http.StatusOK, "GET queues/%2F/new", "", `"policy":"b"`, `"effective_policy_definition":{"max-length":2,"message-ttl":172800000,"max-length-bytes":4096}`)
	equal(t, payloads(get[view.QueuePage](c, "queues/%2F/old/messages").Messages), "2 3")

	const rival = `{"pattern":"^old","definition":{"max-length":1,"ha-mode":"all"}}`
	equal(t, decode[view.PolicyPreview](c, "POST policies/%2F/c/preview", rival).Matches, []view.PolicyMatch{{Kind: "queue", Name: "old", Rival: "b"}})
	equal(t, decode[view.PolicyPreview](c, "POST policies/%2F/a/preview", rival).Matches[0].Applies, true)
	contains(t, c.want(http.StatusCreated, "PUT policies/%2F/a", rival).header.Get(view.WarningHeader), "ha-mode has no effect")
	equal(t, payloads(get[view.QueuePage](c, "queues/%2F/old/messages").Messages), "3")
	c.want(http.StatusNoContent, "DELETE policies/%2F/a", "")
	equal(t, get[view.Queue](c, "queues/%2F/old").Policy, "b")
	c.want(http.StatusBadRequest, "PUT policies/%2F/a", `{"pattern":"","definition":{"max-lenght":1}}`, "max-lenght", "max-length")
	c.awaitLog(`msg="policy set" user=guest vhost=/ policy=a`, `msg="policy deleted" user=guest`, `msg="queue declared" user=guest`)
}

func TestAPolicyThatListsManyNamesReachesEveryQueue(t *testing.T) {
	c := start(t)
	var queues []string
	for i := range 300 {
		queues = append(queues, fmt.Sprintf(`{"name":"company.production.service.events.v1.consumer-%d.team"}`, i))
	}
	c.want(http.StatusNoContent, "POST definitions/%2F", `{"queues":[`+strings.Join(queues, ",")+`]}`)
	pattern := "team"
	for i := range 200 {
		pattern += fmt.Sprintf("|.*%dx", i)
	}
	c.create("policies/%2F/p", fmt.Sprintf(`{"pattern":%q,"definition":{"max-length":5}}`, pattern))
	for _, q := range get[[]view.Queue](c, "queues") {
		equal(t, q.Name+" has "+q.Policy, q.Name+" has p")
	}
}

func TestQueuesKeepTheirTypeWhenTheDefaultChanges(t *testing.T) {
	c := start(t)
	c.create("queues/%2F/old", "")
	c.want(http.StatusNoContent, "PUT vhosts/%2F", `{"default_queue_type":"quorum"}`)
	c.create("queues/%2F/new", "")
	c.create("policies/%2F/p", `{"pattern":"","apply-to":"quorum_queues","definition":{"max-length":1}}`)
	equal(t, each(get[[]view.Queue](c, "queues"), func(q view.Queue) string { return q.Name + " " + q.Type + " " + q.Policy }), []string{"new quorum p", "old classic "})
}

func problems(c caller, path string) []string {
	return each(get[[]view.Problem](c, path), func(p view.Problem) string { return fmt.Sprint(p.Problem, " ", p.Name, " ", p.Count) })
}

func TestHolesShowBeforeAMessageFallsIn(t *testing.T) {
	c := start(t)
	equal(t, problems(c, "attention"), nil)
	c.create("exchanges/%2F/a", `{"arguments":{"alternate-exchange":"b"}}`)
	c.create("exchanges/%2F/b", "")
	c.create("queues/%2F/q", `{"arguments":{"x-dead-letter-exchange":"gone"}}`)
	c.create("queues/%2F/r", `{"arguments":{"x-dead-letter-exchange":"a","x-dead-letter-routing-key":"typo"}}`)
	c.bind("a", "q/q", "k")
	explain := func(key string) exchange.Outcome {
		return decode[view.Explanation](c, "POST exchanges/%2F/a/explain", `{"routing_key":"`+key+`"}`).Outcome
	}
	equal(t, [2]exchange.Outcome{explain("k"), explain("z")}, [2]exchange.Outcome{"routed", "unroutable"})
	equal(t, problems(c, "holes"), []string{"no-queue b 0", "missing-dead-letter-exchange q 0", "dead-letter-dead-end r 0"})

	for alternate, outcome := range map[string]exchange.Outcome{"a": "loop", "nowhere": "missing-alternate"} {
		c.try("PUT policies/%2F/ae", `{"pattern":"^b$","apply-to":"exchanges","definition":{"alternate-exchange":"`+alternate+`"}}`)
		equal(t, explain("z"), outcome)
		contains(t, strings.Join(problems(c, "holes/%2F"), ";"), string(outcome))
		c.send("a", "z", "lost", "")
	}
	equal(t, get[view.Overview](c, "overview").Faults, view.Faults{Unroutable: 2, Loops: 1, MissingAlternates: 1})
	equal(t, problems(c, "attention")[0], "unroutable a 2")
	c.broker.Advance(time.Hour)
	equal(t, problems(c, "attention"), problems(c, "holes"))
}

func TestTheMapKeepsToANeighbourhood(t *testing.T) {
	c := start(t)
	c.create("exchanges/%2F/in", `{"arguments":{"alternate-exchange":"gone"}}`)
	c.create("exchanges/%2F/dlx", "")
	c.create("queues/%2F/q", `{"arguments":{"x-dead-letter-exchange":"dlx"}}`)
	c.create("queues/%2F/sibling", "")
	c.create("queues/%2F/dead", "")
	c.bind("in", "q/q", "k")
	c.bind("in", "q/sibling", "k")
	c.bind("dlx", "q/dead", "k")
	edges := func(query string) string {
		m := get[view.Map](c, "routing/%2F"+query)
		return fmt.Sprint(each(m.Edges, func(e view.MapEdge) string { return m.Nodes[e.From].Name + ">" + m.Nodes[e.To].Name }), m.Truncated)
	}
	equal(t, edges(""), "[dlx>dead in>gone in>q in>sibling q>dlx] false")
	equal(t, edges("?queue=q"), "[dlx>dead in>q q>dlx] false")
	equal(t, edges("?queue=q&depth=1"), "[in>q q>dlx] false")
	equal(t, edges("?queue=q&limit=2"), "[q>dlx] true")
	c.want(http.StatusOK, "GET routing/%2F", "", `"name":"gone","missing":true`, `"holes":["missing-alternate"]`)
	c.want(http.StatusNotFound, "GET routing/%2F?queue=no", "")
}

func TestEveryDiscardIsCountedAndCanBeFound(t *testing.T) {
	c := start(t)
	for reason, arguments := range map[string]string{
		"expired": `"x-message-ttl":1000`, "over-limit": `"x-max-length":0`, "rejected": "", "duplicate": `"x-dedup-window":60000`, "purged": "",
	} {
		c.create("queues/%2F/"+reason, `{"arguments":{`+arguments+`}}`)
		c.send("amq.default", reason, "secret body", `"message_id":"`+reason+`"`)
	}
	c.send("amq.default", "duplicate", "secret body", `"message_id":"duplicate"`)
	c.take("rejected", "reject_requeue_false", 1)
	c.want(http.StatusNoContent, "DELETE queues/%2F/purged/contents", "")
	c.broker.Advance(3 * time.Second)
	_, ch := c.dial()
	check(t, ch.PublishWithContext(t.Context(), "amq.direct", "k", false, false, publishing("unroutable")))
	for range 500 {
		check(t, ch.PublishWithContext(t.Context(), "amq.topic", "k", false, false, publishing("flood")))
	}
	check(t, ch.Close())

	counts := get[view.Overview](c, "overview").Discards
	equal(t, counts, map[string]int64{"expired": 1, "over-limit": 1, "rejected": 1, "duplicate": 1, "purged": 1, "unroutable": 501})
	for reason := range counts {
		equal(t, each(get[view.Found](c, "find?id="+reason).Discards, func(d view.Discard) string { return d.Reason }), []string{reason})
	}
	equal(t, len(get[[]view.Discard](c, "discards?exchange=amq.topic")), 100)
	equal(t, len(get[[]view.Discard](c, "discards/%2F?reason=purged")), 1)
	if strings.Contains(c.try("GET discards", "").body, "secret") {
		t.Fatal("the log of discards has a body")
	}
}

func TestFindFollowsAMessageAndWhatItCaused(t *testing.T) {
	c := start(t)
	c.create("queues/%2F/q", `{"arguments":{"x-journal":true}}`)
	c.send("amq.default", "q", "cause", `"message_id":"1"`)
	c.take("q", "ack_requeue_false", 1)
	c.send("amq.default", "q", "now", `"headers":{"x-received-id":"1"}`)
	c.send("amq.default", "q", "later", `"headers":{"x-received-id":"1","x-ignore-until":99999999999999}`)
	equal(t, get[view.Found](c, "find/%2F?id=1").Journals[0].Message.Payload, "cause")
	effects := get[view.Found](c, "find?received_id=1")
	equal(t, each(effects.Queues, func(s view.Sighting) string { return s.Message.State }), []string{"ready", "deferred"})
	equal(t, effects.Truncated, false)
	cut := get[view.Found](c, "find?received_id=1&limit=1")
	equal(t, fmt.Sprint(len(cut.Queues), cut.Truncated), "1 true")
	c.want(http.StatusBadRequest, "GET find", "")
}

func TestUnroutableMessagesCanBeKept(t *testing.T) {
	c := start(t, brokertest.WithConfig(func(c *broker.Config) { c.KeepUnroutable = true }))
	c.create("vhosts/new", "")
	c.want(http.StatusOK, "GET queues/new/cloakroom.unroutable", "")
	_, ch := c.dial()
	check(t, ch.PublishWithContext(t.Context(), "amq.direct", "k", false, false, publishing("kept")))
	check(t, ch.Close())
	equal(t, get[view.Found](c, "find?id=kept").Queues[0].Queue, "cloakroom.unroutable")
	equal(t, problems(c, "attention")[:2], []string{"unroutable amq.direct 1", "parked cloakroom.unroutable 1"})
}

func TestStuckMessagesAreReported(t *testing.T) {
	c := start(t)
	c.create("queues/%2F/held", "")
	c.create("queues/%2F/looping", "")
	c.send("amq.default", "held", "m", "")
	c.send("amq.default", "looping", "m", "")
	_, ch := c.dial()
	_, _, err := ch.Get("held", false)
	check(t, err)
	for range 20 { // the first is no redelivery
		c.take("looping", "reject_requeue_true", 1)
	}
	c.broker.Advance(29 * time.Minute)
	equal(t, problems(c, "attention"), nil)
	c.take("looping", "reject_requeue_true", 1)
	c.broker.Advance(time.Minute)
	equal(t, problems(c, "attention"), []string{"redelivered looping 1", "held held 1"})
	equal(t, get[view.Message](c, "queues/%2F/held/messages/"+get[[]view.Problem](c, "attention")[1].Ref).State, "unacked")
	c.want(http.StatusOK, "GET /metrics", "", `cloakroom_queue_problem_messages{problem="held",queue="held",vhost="/"} 1`)
	c.take("looping", "ack_requeue_false", 1)
	check(t, ch.Close())
	equal(t, problems(c, "attention"), nil)
}

package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/view"
)

func (c caller) ready(queue string) int64 {
	c.t.Helper()
	return get[view.Queue](c, "queues/%2F/"+queue).MessagesReady
}

func TestAPreviewCountsWhatTheSaveThenDrops(t *testing.T) {
	for _, example := range []struct {
		name, arguments, definition string
		want                        view.Loss
	}{
		{"length", ``, `"max-length":2`, view.Loss{Discarded: 4}},
		{"oldest bytes", ``, `"max-length-bytes":11`, view.Loss{Discarded: 4}},
		{"lowest bytes", `"x-max-priority":9`, `"max-length-bytes":12`, view.Loss{Discarded: 3}},
		{"refusing", `"x-overflow":"reject-publish"`, `"max-length":2`, view.Loss{}},
		{"age", ``, `"message-ttl":"30m"`, view.Loss{Discarded: 3, Expiring: 3}},
		{"age and length", ``, `"message-ttl":"30m","max-length":1`, view.Loss{Discarded: 5, Expiring: 1}},
		{"dead letters", `"x-dead-letter-exchange":"","x-dead-letter-routing-key":"dead"`, `"max-length":5`, view.Loss{DeadLettered: 1}},
		{"lost letters", `"x-dead-letter-exchange":"absent"`, `"max-length":5`, view.Loss{Discarded: 1}},
		{"idle", ``, `"expires":"2h"`, view.Loss{IdleQueues: 1, Expiring: 6}},
	} {
		t.Run(example.name, func(t *testing.T) {
			c := start(t)
			c.create("queues/%2F/dead", "{}")
			c.create("queues/%2F/work", `{"arguments":{`+example.arguments+`}}`)
			for size := 1; size <= 6; size++ {
				if size == 4 {
					c.broker.Advance(time.Hour)
				}
				c.send("amq.default", "work", strings.Repeat("x", size), fmt.Sprintf(`"priority":%d`, 1-size%2))
			}
			policy := `{"pattern":"work","definition":{` + example.definition + `}}`
			equal(t, decode[view.PolicyPreview](c, "POST policies/%2F/p/preview", policy).Losses.Loss, example.want)
			equal(t, c.ready("work"), 6)
			c.create("policies/%2F/p", policy)
			c.broker.Advance(0)
			equal(t, c.ready("work"), 6-example.want.Discarded-example.want.DeadLettered)
			equal(t, c.ready("dead"), example.want.DeadLettered)
		})
	}
}

func TestLossesFollowAnUncoveredPolicy(t *testing.T) {
	c := start(t)
	c.create("queues/%2F/work", `{"arguments":{"x-journal":true}}`)
	for range 3 {
		c.send("amq.default", "work", "x", "")
	}
	c.take("work", "ack_requeue_false", 1)
	c.create("policies/%2F/shield", `{"pattern":"work","priority":1,"definition":{"max-length":9}}`)
	c.create("policies/%2F/beneath", `{"pattern":"work","definition":{"expires":"1m","journal-max-age":"1m"}}`)
	c.broker.Advance(time.Hour)

	loss := view.Loss{DeletedQueues: 1, Discarded: 2, JournalEntries: 1}
	want := view.Losses{Loss: loss, Affected: 1, Queues: []view.QueueLoss{{VHost: "/", Name: "work", Loss: loss}}}
	elsewhere := `{"name":"shield","pattern":"other","definition":{"max-length":9}}`
	equal(t, decode[view.Losses](c, "POST policies/%2F/shield/preview-delete", ""), want)
	equal(t, decode[view.PolicyPreview](c, "POST policies/%2F/shield/preview", elsewhere).Losses, want)
	equal(t, decode[view.ImportReport](c, "POST definitions/%2F?dry_run=true", `{"policies":[`+elsewhere+`]}`).Losses, want)
	c.want(http.StatusNotFound, "POST policies/%2F/absent/preview-delete", "")
	c.addUser("ann", "policymaker", "").want(http.StatusUnauthorized, "POST policies/%2F/shield/preview-delete", "")
	equal(t, c.ready("work"), 2)
}

func TestAPreviewCountsBeyondItsNames(t *testing.T) {
	c := start(t)
	var queues []string
	for i := range 250 {
		queues = append(queues, fmt.Sprintf(`{"name":"q%03d","arguments":{"x-max-length":%d}}`, i, i+1))
	}
	c.want(http.StatusNoContent, "POST definitions/%2F", `{"queues":[`+strings.Join(queues, ",")+`],"policies":[
		{"name":"low","pattern":"^q2[0-3]","priority":-1,"definition":{"journal":true}},
		{"name":"high","pattern":"^q24","priority":1,"definition":{"journal":true}}]}`)
	preview := decode[view.PolicyPreview](c, "POST policies/%2F/p/preview", `{"pattern":"^q","definition":{"max-length":221}}`)
	equal(t, len(preview.Matches), 200)
	equal(t, preview.Replaces, map[string]int{"low": 40})
	equal(t, preview.LosesTo, map[string]int{"high": 10})
	equal(t, preview.Overridden, 220)
	equal(t, len(preview.Matches[0].Overrides) > 0, true)
}

func TestACountBoundsTheActionThatFollowsIt(t *testing.T) {
	c := start(t)
	for _, name := range []string{"work", "work.error", "gone.error"} {
		c.create("queues/%2F/"+name, "{}")
		c.send("amq.default", name, "early", `"type":"A"`)
	}
	c.send("amq.default", "work.error", "other", `"type":"B"`)
	tally := get[view.Tally](c, "queues/%2F/work.error/messages/count?type=A")
	equal(t, [...]int64{tally.Count, tally.Redrivable}, [...]int64{1, 1})
	c.send("amq.default", "work.error", "late", `"type":"A"`)
	c.want(http.StatusOK, "POST queues/%2F/work.error/redrive?type=A&through="+tally.Through, `{"all":true}`, `"count":1`)
	left := get[view.QueuePage](c, "queues/%2F/work.error/messages").Messages
	equal(t, payloads(left), "other late")
	equal(t, left[0].RedriveTo, "work")

	c.want(http.StatusNotFound, "POST queues/%2F/work/messages/delete?through="+tally.Through, `{"all":true}`)
	c.want(http.StatusOK, "GET queues/%2F/gone.error/messages/count", "", `"count":1,"redrivable":0`)
	c.addUser("ann", "", "error").want(http.StatusOK, "GET queues/%2F/work.error/messages/count", "", `"count":2,"redrivable":0`)
}

func TestUsesNameAlternatesAndDeadLetters(t *testing.T) {
	c := start(t)
	c.create("exchanges/%2F/front", "{}")
	c.create("policies/%2F/ae", `{"pattern":"front","definition":{"alternate-exchange":"spare"}}`)
	c.create("queues/%2F/work", `{"arguments":{"x-dead-letter-exchange":"spare"}}`)
	c.create("queues/%2F/wait", `{"arguments":{"x-dead-letter-exchange":"","x-dead-letter-routing-key":"work"}}`)
	equal(t, get[[]view.Use](c, "exchanges/%2F/spare/uses"), []view.Use{
		{Kind: "exchange", Name: "front", As: "alternate", Policy: "ae"}, {Kind: "queue", Name: "work", As: "dead-letter"},
	})
	equal(t, get[[]view.Use](c, "queues/%2F/work/uses"), []view.Use{{Kind: "queue", Name: "wait", As: "dead-letter"}})
	equal(t, get[[]view.Use](c, "exchanges/%2F/front/uses"), []view.Use{})
}

func TestAPublishNamesTheQueuesThatDropIt(t *testing.T) {
	c := start(t)
	for name, arguments := range map[string]string{"plain": "", "once": `"x-dedup-window":3600000`, "none": `"x-max-length":0`, "now": `"x-message-ttl":0`} {
		c.create("queues/%2F/"+name, `{"arguments":{`+arguments+`}}`)
	}
	c.bind("amq.fanout", "q/plain", "")
	c.bind("amq.fanout", "q/once", "")
	publish := func(exchange, key, properties string) view.Published {
		return decode[view.Published](c, "POST exchanges/%2F/"+exchange+"/publish",
			fmt.Sprintf(`{"routing_key":%q,"payload":"","payload_encoding":"string","properties":{%s}}`, key, properties))
	}
	dropped := func(queue, reason string, kept int) view.Published {
		return view.Published{Routed: true, Dropped: []view.Dropped{{Queue: queue, Reason: reason}}, Kept: kept}
	}
	equal(t, publish("amq.default", "once", `"message_id":"1"`), view.Published{Routed: true})
	equal(t, publish("amq.default", "once", `"message_id":"1"`), dropped("once", "duplicate", 0))
	equal(t, publish("amq.fanout", "", `"message_id":"1"`), dropped("once", "duplicate", 1))
	equal(t, publish("amq.default", "plain", `"headers":{"x-expires-at":1000}`), dropped("plain", "expired", 0))
	equal(t, publish("amq.default", "plain", `"expiration":"0"`), dropped("plain", "expired", 0))
	equal(t, publish("amq.default", "now", ""), dropped("now", "expired", 0))
	equal(t, publish("amq.default", "none", ""), dropped("none", "over-limit", 0))
}

func TestAnImportCheckNamesEveryChange(t *testing.T) {
	c := start(t)
	ann := c.addUser("ann", "administrator", ".*")
	c.want(http.StatusNoContent, "PUT cluster-name", `{"name":"live"}`)
	c.create("policies/%2F/cap", `{"pattern":"a","definition":{"max-length":1}}`)
	report := decode[view.ImportReport](ann, "POST definitions?dry_run=true", `{
		"global_parameters":[{"name":"cluster_name","value":"staging"}],
		"users":[{"name":"ann","password_hash":"","tags":["monitoring"]}],
		"permissions":[{"user":"ann","vhost":"/","configure":"","write":".*","read":".*"}],
		"policies":[{"vhost":"/","name":"cap","pattern":"a","definition":{"max-length":2}}],
		"queues":[{"vhost":"/","name":"fresh"}]}`)
	equal(t, each(report.Changes, func(c view.ImportChange) string { return fmt.Sprint(c.Kind, " ", c.Name, " ", c.Created, c.Details) }), []string{
		"cluster name staging false [it goes from 'live' to 'staging']",
		"user ann false [its password is removed its list of tags goes from 'administrator' to 'monitoring']",
		"permission ann false [configure goes from '.*' to '']",
		`policy cap false [its definition goes from '{"max-length":1}' to '{"max-length":2}']`,
		"queue fresh true []",
	})
	contains(t, strings.Join(report.Cautions, " "), "renames the cluster", "your own password", "your own tag administrator", "your own permission")
	equal(t, report.EndsLogin, true)
}

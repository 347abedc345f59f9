package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// fill declares a queue, and publishes each of the words into it.
func (c caller) fill(queue, arguments, words string) {
	c.t.Helper()
	c.create("queues/%2F/"+queue, `{"arguments":{`+arguments+`}}`)
	for payload := range strings.FieldsSeq(words) {
		c.send("amq.default", queue, payload, "")
	}
}

func (c caller) waiting(queue string) string {
	c.t.Helper()
	return payloads(get[view.QueuePage](c, "queues/%2F/"+queue+"/messages").Messages)
}

func (c caller) redrive(from, to string) view.Resent {
	c.t.Helper()
	return decode[view.Resent](c, "POST queues/%2F/"+from+"/redrive", `{"all":true,"to":"`+to+`"}`)
}

func TestAnEmptyOrUnknownFilterChangesNothing(t *testing.T) {
	c := start(t)
	c.fill("q", `"x-journal":true`, "a b c")
	c.take("q", "ack_requeue_false", 1)
	for _, route := range []string{"POST queues/%2F/q/messages/delete", "POST queues/%2F/q/redrive", "POST journals/%2F/q/replay"} {
		for query := range strings.FieldsSeq(`message_id= message_id id=a type=&type=a type=a&type=b correlation_id= state= limit=1 after=1 =a type=%zz
			a;b app_specific= app_specific=, app_specific=%20 app_specific=1, app_specific=x header= header==a header=a=1&header=a Type=a`) {
			c.want(http.StatusBadRequest, route+"?"+query, `{"all":true}`, "query")
		}
		for _, more := range []string{`"message_id":"a"`, `"refs":null`, `"refs":[ ]`, `"lookup_ids":null`, `"lookup_ids":[1]`, `"to":""`, `"to":null`, `"all":true`} {
			c.want(http.StatusBadRequest, route, `{"all":true,`+more+`}`)
		}
	}
	ref := get[view.QueuePage](c, "queues/%2F/q/messages").Messages[0].Ref
	for request, body := range map[string]string{
		"POST queues/%2F/q/messages/delete?type=a": `{"refs":["` + ref + `"]}`, "POST queues/%2F/q/messages/delete": `{"all":true,"to":"q"}`,
		"DELETE queues/%2F/q/contents?message_id=a": "", "DELETE queues/%2F/q/contents": `{"message_id":"a"}`,
		"DELETE queues/%2F/q?if_empty=true": "", "DELETE queues/%2F/q?if-empty=": "", "DELETE queues/%2F/q?if-empty=false&if-empty=true": "",
		"DELETE queues/%2F/q": `{"if-empty":true}`, "DELETE queues/%2F/q/messages/" + ref + "?state=deferred": "",
		"DELETE journals/%2F/q?app_specific=7": "", "DELETE journals/%2F/q": `lookup_ids=1`,
		"POST queues/%2F/q/get": `{"ackmode":"ack_requeue_false","message_id":"c"}`, "POST queues/%2F/q/get?type=a": `{"ackmode":"ack_requeue_false"}`,
		"PUT policies/%2F/p": `{"pattern":"","apply_to":"exchanges","definition":{"max-length":0}}`, "POST definitions?dryrun=true": "{}",
		"DELETE vhosts/%2F?if-empty=true": "", "DELETE connections/username/guest?vhost=x": "", "POST blobs/%2F?ttl=": "x",
	} {
		c.want(http.StatusBadRequest, request, body)
	}
	equal(t, c.waiting("q")+"/"+c.entries(), "b c/a")
}

func TestWhatRabbitMQsToolsRepeatInABodyIsTaken(t *testing.T) {
	c := start(t)
	c.fill("q", "", "a b")
	c.want(http.StatusOK, "POST queues/%2F/q/get", `{"vhost":"/","name":"q","queue":"q","truncate":null,"requeue":true,"ackmode":"ack_requeue_true","count":"1"}`)
	c.want(http.StatusNoContent, "DELETE queues/%2F/q/contents?", `{"vhost":"/","name":"q","mode":"purge"}`)
	c.want(http.StatusNoContent, "DELETE queues/%2F/q?if-empty&if-unused=false&", `{"vhost":"/","name":"q","mode":"delete"}`)
}

func TestARefNamesNothingInAnotherQueue(t *testing.T) {
	c := start(t)
	c.fill("q", "", "old older")
	ref := get[view.QueuePage](c, "queues/%2F/q/messages").Messages[0].Ref
	c.want(http.StatusNoContent, "DELETE queues/%2F/q", "")
	for _, queue := range []string{"q", "other"} {
		c.fill(queue, "", "new newer")
		path := "queues/%2F/" + queue
		for _, request := range []string{"GET " + path + "/messages/", "DELETE " + path + "/messages/", "GET " + path + "/messages?after="} {
			c.want(http.StatusNotFound, request+ref, "")
		}
		c.want(http.StatusOK, "POST "+path+"/messages/delete", `{"refs":["`+ref+`"]}`, `"count":0`)
		c.want(http.StatusOK, "POST "+path+"/redrive", `{"refs":["`+ref+`"],"to":"q"}`, `"count":0`)
		equal(t, c.waiting(queue), "new newer")
	}
}

func TestARedriveLeavesWhatDoesNotFit(t *testing.T) {
	c := start(t)
	for _, overflow := range []string{"drop-head", "reject-publish", "reject-publish-dlx"} {
		for limit, want := range map[string]string{`"x-max-length":3`: "own a bbbbb/c d e", `"x-max-length-bytes":5`: "own a c/bbbbb d e"} {
			c.fill("parked", "", "a bbbbb c d e")
			c.fill("q", limit+`,"x-overflow":"`+overflow+`"`, "own")
			equal(t, c.redrive("parked", "q"), view.Resent{Count: 2, Left: 3, Full: []string{"q"}})
			equal(t, c.waiting("q")+"/"+c.waiting("parked"), want)
			c.want(http.StatusNoContent, "DELETE queues/%2F/q", "")
			c.want(http.StatusNoContent, "DELETE queues/%2F/parked", "")
		}
	}
}

func TestOneFullQueueDoesNotHoldUpTheRedriveToAnother(t *testing.T) {
	c := start(t)
	c.fill("dead", "", "")
	for _, queue := range []string{"full", "roomy"} {
		c.fill(queue, `"x-max-length":2,"x-dead-letter-exchange":"","x-dead-letter-routing-key":"dead"`, "a b c d")
	}
	c.broker.Advance(0)
	c.take("roomy", "ack_requeue_false", 2)
	equal(t, decode[view.Resent](c, "POST queues/%2F/dead/redrive", `{"all":true}`), view.Resent{Count: 2, Left: 2, Full: []string{"full"}})
	equal(t, c.waiting("full")+"/"+c.waiting("roomy"), "c d/a b")
}

func TestARedriveGoesOnWhileAConsumerMakesRoom(t *testing.T) {
	c := start(t)
	c.fill("parked", "", "a b c d e")
	c.fill("q", `"x-max-length":2`, "")
	_, ch := c.dial()
	must(ch.Consume("q", "", false, false, false, false, nil))(t)
	equal(t, c.redrive("parked", "q"), view.Resent{Count: 5})
	equal(t, get[view.Queue](c, "queues/%2F/q").Messages, 5)
}

func TestRedrivesThatRaceForRoomDestroyNothing(t *testing.T) {
	c := start(t)
	const sources, each, room = 6, 1200, 1500
	c.fill("q", fmt.Sprint(`"x-max-length":`, room), "")
	_, ch := c.dial()
	for i := range sources {
		c.fill(fmt.Sprint("p", i), "", "")
		for range each {
			check(t, ch.PublishWithContext(t.Context(), "", fmt.Sprint("p", i), false, false, amqp.Publishing{}))
		}
	}
	check(t, ch.Close())
	var racing sync.WaitGroup
	answers := make([]view.Resent, sources)
	for i := range sources {
		racing.Go(func() { answers[i] = c.redrive(fmt.Sprint("p", i), "q") })
	}
	racing.Wait()
	var moved int64
	for i, a := range answers {
		moved += a.Count
		equal(t, [2]int64{a.Count + a.Left, get[view.Queue](c, fmt.Sprint("queues/%2F/p", i)).Messages}, [2]int64{each, a.Left})
	}
	equal(t, [2]int64{moved, get[view.Queue](c, "queues/%2F/q").Messages}, [2]int64{room, room})
}

func TestAReplayStopsWhereTheQueueIsFullAndGoesOnFromThere(t *testing.T) {
	c := start(t)
	c.fill("q", `"x-journal":true,"x-journal-max-blob-bytes":0`, strings.Repeat("x", 9000)+" a bbb c d")
	c.take("q", "ack_requeue_false", 5)
	c.fill("small", `"x-max-length-bytes":3`, "")
	replay := func(query, choice string) view.Resent {
		return decode[view.Resent](c, "POST journals/%2F/q/replay"+query, `{"to":"small",`+choice+`}`)
	}
	full := []string{"small"}
	equal(t, replay("", `"all":true`), view.Resent{Count: 1, Left: 3, Full: full, ResumeFrom: 3, BodyDropped: 1})
	equal(t, payloads(c.take("small", "ack_requeue_false", 9)), "a")
	equal(t, replay("?from=3", `"all":true`), view.Resent{Count: 1, Left: 2, Full: full, ResumeFrom: 4})
	equal(t, replay("", `"lookup_ids":[5,4]`), view.Resent{Left: 2, Full: full, ResumeFrom: 5})
	equal(t, c.waiting("small"), "bbb")
}

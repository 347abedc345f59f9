package api_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/broker"
	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

func publishing(id string) amqp.Publishing {
	return amqp.Publishing{MessageId: id, Body: []byte("secret body")}
}

func (c caller) upload(query, body string) (path, claim string) {
	c.t.Helper()
	var blob view.Blob
	check(c.t, json.Unmarshal([]byte(c.want(http.StatusCreated, "POST blobs/%2F"+query, body).body), &blob))
	equal(c.t, blob.Size, int64(len(body)))
	return "blobs/%2F/" + blob.Claim, blob.Claim
}

func TestBlobsStreamWithRangesUntilTheirTimeIsUp(t *testing.T) {
	c := start(t, brokertest.WithConfig(func(c *broker.Config) { c.MaxMessageSize = 1 << 20 }))
	body := strings.Repeat("<script>0123456789", 20_000)
	path, claim := c.upload("?ttl=90s", body)
	whole := c.want(http.StatusOK, "GET "+path, "")
	equal(t, whole.body, body)
	equal(t, whole.header.Get("Content-Type")+" "+whole.header.Get("Content-Disposition"), "application/octet-stream attachment")
	equal(t, c.want(http.StatusOK, "HEAD "+path, "").header.Get("Content-Length"), "360000")
	equal(t, c.with("Range", "bytes=200000-200009").want(http.StatusPartialContent, "GET "+path, "").body, body[200000:200010])
	c.with("Range", "bytes=360000-").want(http.StatusRequestedRangeNotSatisfiable, "GET "+path, "")
	equal(t, get[view.BlobUsage](c, "blobs").Bytes, 360000)
	empty, _ := c.upload("", "")
	equal(t, c.want(http.StatusOK, "GET "+empty, "").body, "")

	c.create("vhosts/other", "")
	c.want(http.StatusNotFound, "GET blobs/other/"+claim, "")
	c.want(http.StatusNotFound, "GET blobs/%2F/nonsense", "")
	for _, ttl := range []string{"90", "-1s", "0s", "soon"} {
		c.want(http.StatusBadRequest, "POST blobs/%2F?ttl="+ttl, "x", "ttl")
	}
	c.with("Expect", "100-continue").want(http.StatusRequestEntityTooLarge, "POST blobs/%2F", strings.Repeat("x", 1<<20+1))
	c.addUser("reader", "", "^$").want(http.StatusUnauthorized, "POST blobs/%2F", "x")
	c.broker.Advance(91 * time.Second)
	c.want(http.StatusNotFound, "GET "+path, "")
}

func TestBrowsingPagesAndFiltersAndChangesNothing(t *testing.T) {
	c := start(t)
	c.create("queues/%2F/q", "")
	for i := range 5 {
		c.send("amq.default", "q", fmt.Sprint(i), fmt.Sprintf(`"type":"t%d","headers":{"x-app-specific":%d,"n":%d}`, i%2, i, i))
	}
	c.send("amq.default", "q", "later", `"headers":{"x-ignore-until":99999999999999}`)
	_, ch := c.dial()
	_, _, err := ch.Get("q", false)
	check(t, err)
	browse := func(query string) view.QueuePage { return get[view.QueuePage](c, "queues/%2F/q/messages?"+query) }
	for query, want := range map[string]string{
		"": "1 2 3 4", "state=unacked": "0", "state=deferred": "later", "type=t1": "1 3", "app_specific=4,1&app_specific=4": "1 4", "header=n=2": "2", "header=no": "",
	} {
		equal(t, payloads(browse(query).Messages), want)
	}
	first := browse("limit=3")
	last := browse("limit=3&after=" + *first.Next)
	equal(t, fmt.Sprintln(payloads(last.Messages), last.Next), "4 <nil>\n")
	for _, query := range []string{"state=x", "limit=0", "after=x", "app_specific=-1", "encoding=x", "type=%zz"} {
		c.want(http.StatusBadRequest, "GET queues/%2F/q/messages?"+query, "")
	}
	equal(t, get[view.Queue](c, "queues/%2F/q").Depth, view.Depth{Messages: 5, MessagesReady: 4, MessagesUnacknowledged: 1, MessagesDeferred: 1})

	deferred := "queues/%2F/q/messages/" + browse("state=deferred").Messages[0].Ref
	c.want(http.StatusNoContent, "DELETE "+deferred, "")
	c.want(http.StatusNotFound, "DELETE "+deferred, "")
	c.want(http.StatusNotFound, "DELETE queues/%2F/q/messages/"+browse("state=unacked").Messages[0].Ref, "")
	c.want(http.StatusBadRequest, "POST queues/%2F/q/messages/delete", `{"ref":["1-0-0"]}`)
	c.want(http.StatusOK, "POST queues/%2F/q/messages/delete?type=t0", `{"all":true}`, `"count":2`)
	rest := c.take("q", "ack_requeue_false", 9)
	equal(t, fmt.Sprint(payloads(rest), rest[0].Redelivered), "1 3false")
}

func TestLargeBodiesComeAsClaimsOrPreviews(t *testing.T) {
	c := start(t)
	c.create("queues/%2F/q", "")
	_, attachment := c.upload("", "attached")
	body := strings.Repeat("é", 5000)
	c.send("amq.default", "q", body, `"headers":{"x-attachments":["`+attachment+`"]}`)
	m := get[view.QueuePage](c, "queues/%2F/q/messages").Messages[0]
	equal(t, fmt.Sprintln(m.Payload, m.PayloadBytes, m.Attachments), " 10000 ["+attachment+"]\n")
	equal(t, c.want(http.StatusOK, "GET blobs/%2F/"+m.Claim, "").body, body)
	equal(t, get[view.Message](c, "queues/%2F/q/messages/"+m.Ref+"?truncate=5").Payload, "éé")
	equal(t, get[view.Message](c, "queues/%2F/q/messages/"+m.Ref+"?truncate=3&encoding=base64").Payload, base64.StdEncoding.EncodeToString([]byte(body[:3])))
	equal(t, c.take("q", "ack_requeue_false", 1)[0].Payload, body)
}

func TestAGetThatIsCutLosesNothing(t *testing.T) {
	c := start(t)
	c.create("queues/%2F/q", "")
	body := strings.Repeat("x", 17<<20) // more than sockets buffer, and than is sent as text
	_, claim := c.upload("", body)
	c.send("amq.default", "q", "", `"headers":{"x-claim":"`+claim+`"}`)

	conn, err := net.Dial("tcp", strings.TrimPrefix(c.base, "http://"))
	check(t, err)
	request, err := http.NewRequest(http.MethodPost, c.base+"/api/queues/%2F/q/get", strings.NewReader(`{"ackmode":"ack_requeue_false"}`))
	check(t, err)
	request.SetBasicAuth("guest", "guest")
	check(t, request.Write(conn))
	_, err = io.ReadFull(conn, make([]byte, 1000))
	check(t, err)
	check(t, conn.Close())

	_, ch := c.dial()
	d := <-must(ch.Consume("q", "", false, false, false, false, amqp.Table{"x-claim-above": 0}))(t)
	equal(t, d.Redelivered, true)
	check(t, ch.Close())
	m := c.take("q", "ack_requeue_false", 1)[0]
	equal(t, string(must(base64.StdEncoding.DecodeString(m.Payload))(t)) == body, true)
}

func TestRedriveSendsParkedMessagesBack(t *testing.T) {
	c := start(t)
	c.create("queues/%2F/q", `{"arguments":{"x-delivery-limit":0}}`)
	c.create("queues/%2F/other", "")
	for _, payload := range []string{"a", "b", "c"} {
		c.send("amq.default", "q", payload, "")
	}
	c.take("q", "ack_requeue_true", 3) // a look, and no failed attempt
	equal(t, payloads(c.take("q", "reject_requeue_true", 3)), "a b c")
	c.broker.Advance(0)
	equal(t, problems(c, "attention"), []string{"parked q.error 3"})
	ref := get[view.QueuePage](c, "queues/%2F/q.error/messages").Messages[1].Ref
	c.want(http.StatusNotFound, "POST queues/%2F/q.error/redrive", `{"refs":["`+ref+`"],"to":"no"}`)
	c.want(http.StatusOK, "POST queues/%2F/q.error/redrive", `{"refs":["`+ref+`"],"to":"other"}`, `"count":1`)
	c.want(http.StatusOK, "POST queues/%2F/q.error/redrive", `{"all":true}`, `"count":2`)
	equal(t, payloads(c.take("q", "ack_requeue_false", 9))+"/"+payloads(c.take("other", "ack_requeue_false", 9)), "a c/b")
}

func TestRedrivingAllEndsEvenIfMessagesComeBack(t *testing.T) {
	c := start(t)
	c.create("queues/%2F/q", "")
	_, ch := c.dial()
	for range 2500 {
		check(t, ch.PublishWithContext(t.Context(), "", "q", false, false, publishing("")))
	}
	check(t, ch.Close())
	c.want(http.StatusOK, "POST queues/%2F/q/redrive", `{"all":true,"to":"q"}`, `"count":2500`)
	equal(t, get[view.Queue](c, "queues/%2F/q").Messages, 2500)
}

func TestJournalsArePeekedReplayedAndPurged(t *testing.T) {
	c := start(t)
	c.create("queues/%2F/q", `{"arguments":{"x-journal":true}}`)
	c.want(http.StatusOK, "GET journals/%2F/q", "", `{"messages":[],"next":null,"newest":0}`)
	for i, payload := range []string{"a", "b", "c"} {
		c.send("amq.default", "q", payload, fmt.Sprintf(`"headers":{"x-app-specific":%d}`, i%2))
	}
	c.take("q", "ack_requeue_false", 3)
	first := get[view.JournalPage](c, "journals/%2F/q?app_specific=0&after=&limit=1")
	last := get[view.JournalPage](c, fmt.Sprint("journals/%2F/q?app_specific=0&after=", *first.Next))
	equal(t, fmt.Sprintln(payloads(first.Messages), payloads(last.Messages), last.Next, last.Messages[0].ConsumedBy), "a c <nil> guest\n")
	equal(t, get[view.Message](c, fmt.Sprint("journals/%2F/q/", last.Newest)).Payload, "c")
	c.want(http.StatusNotFound, "GET journals/%2F/q/0", "")

	c.want(http.StatusOK, "POST journals/%2F/q/replay", fmt.Sprintf(`{"lookup_ids":[%d]}`, last.Newest), `"count":1`)
	c.want(http.StatusOK, "POST journals/%2F/q/replay?app_specific=1", `{"all":true}`, `"count":1`)
	equal(t, payloads(c.take("q", "ack_requeue_false", 9)), "c b")
	c.want(http.StatusNoContent, "DELETE queues/%2F/q", "")
	equal(t, get[[]view.Journal](c, "journals")[0].Entries, 5)
	c.want(http.StatusOK, "DELETE journals/%2F/q", "", `"count":5`)
	c.want(http.StatusNotFound, "GET journals/%2F/q", "")
}

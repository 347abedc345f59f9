package api_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

func (c caller) limit(path string, value int64) {
	c.t.Helper()
	c.want(http.StatusNoContent, "PUT "+path, fmt.Sprintf(`{"value":%d}`, value))
}

func (c caller) storedBytes() int64 { return get[view.Usage](c, "vhost-usage/%2F").Bytes.Used }

// fillUp leaves the virtual host "/" so many bytes of room.
func (c caller) fillUp(room int64) { c.limit("vhost-limits/%2F/max-bytes", c.storedBytes()+room) }

func wantRefusal(t *testing.T, err error, code int, text string) {
	t.Helper()
	if refusal, ok := errors.AsType[*amqp.Error](err); !ok || refusal.Code != code || !strings.Contains(refusal.Reason, text) {
		t.Fatalf("got %v, want %d with %q", err, code, text)
	}
}

func isConfirmed(t *testing.T, ch *amqp.Channel, exchange, key string, size int) bool {
	t.Helper()
	return must(ch.PublishWithDeferredConfirm(exchange, key, false, false, amqp.Publishing{Body: make([]byte, size)}))(t).Wait()
}

func TestLimitsHaveRabbitMQsRoutes(t *testing.T) {
	c := start(t, brokertest.OnDisk())
	ann := c.addUser("ann", "policymaker", ".*")
	c.create("vhosts/other", `{"limits":{"max-queues":3}}`)
	c.want(http.StatusNoContent, "PUT vhost-limits/%2F/max-bytes", `{"value":"2 KiB"}`)
	c.limit("vhost-limits/%2F/max-connections", -1)
	c.limit("user-limits/ann/max-channels", 4)
	c.limit("user-limits/guest/max-channels", 9)
	c.want(http.StatusNoContent, "PATCH users/ann", `{"tags":"policymaker"}`)
	c.broker.Restart()
	equal(t, get[[]view.VHostLimits](ann, "vhost-limits"), []view.VHostLimits{{VHost: "/", Value: view.Limits{"max-bytes": 2048, "max-connections": -1}}})
	equal(t, get[[]view.UserLimits](ann, "user-limits"), []view.UserLimits{{User: "ann", Value: view.Limits{"max-channels": 4}}})
	equal(t, get[view.User](c, "users/ann").Limits, view.Limits{"max-channels": 4})
	for _, request := range []string{"PUT vhost-limits/%2F/max-bytes", "DELETE user-limits/ann/max-channels", "GET user-limits/guest", "GET vhost-usage/other"} {
		ann.want(http.StatusUnauthorized, request, "")
	}
	for _, body := range []string{`{}`, `{"value":"2"}`, `{"value":1.5}`, `{"value":null}`, `{"value":1e30}`} {
		c.want(http.StatusBadRequest, "PUT vhost-limits/%2F/max-queues", body)
	}
	c.want(http.StatusBadRequest, "PUT vhost-limits/%2F/max-publish-rate", `{"value":0}`, "1 or more")
	c.want(http.StatusBadRequest, "PUT vhost-limits/%2F/max-channels", `{"value":1}`, "unknown limit")
	c.want(http.StatusBadRequest, "PUT user-limits/nobody/max-channels", `{"value":1}`, "no user")
	c.want(http.StatusNotFound, "PUT vhost-limits/none/max-queues", `{"value":1}`)

	c.want(http.StatusNoContent, "DELETE users/ann", "")
	c.want(http.StatusNoContent, "DELETE vhosts/other", "")
	c.want(http.StatusNoContent, "DELETE user-limits/guest/max-channels", "")
	c.addUser("ann", "", "")
	c.create("vhosts/other", "")
	c.broker.Restart()
	equal(t, len(get[[]view.UserLimits](c, "user-limits"))+len(get[[]view.VHostLimits](c, "vhost-limits/other")), 0)
}

func TestLimitsAndOperatorPoliciesTravelInDefinitions(t *testing.T) {
	c := start(t)
	c.want(http.StatusNoContent, "POST definitions", `{
		"users":[{"name":"u","tags":[],"limits":{"max-channels":1,"max-connections":-1}}],
		"vhosts":[{"name":"a","limits":[["max-connections",7],["max-queues",1]]}],
		"parameters":[
			{"component":"operator_policy","name":"p","value":{"apply-to":"queues","definition":{"max-length":5},"pattern":".*","priority":2},"vhost":"a"},
			{"component":"vhost-limits","name":"limits","value":{"max-connections":7,"max-queues":1},"vhost":"a"}],
		"policies":[{"vhost":"a","name":"p","pattern":".*","definition":{"max-length":50}}],
		"queues":[{"name":"q","vhost":"a"},{"name":"from before the limit","vhost":"a"}]}`)
	exported := c.want(http.StatusOK, "GET definitions", "", `"limits":{"max-channels":1,"max-connections":-1}`,
		`"component":"vhost-limits","name":"limits","value":{"max-connections":7,"max-queues":1}`,
		`"component":"operator_policy","name":"p","value":{"pattern":".*","definition":{"max-length":5},"priority":2,"apply-to":"queues"}`).body
	again := decode[view.ImportReport](c, "POST definitions?report=true", exported)
	equal(t, len(again.Created)+len(again.Updated), 0)

	other := caller{t: t, base: brokertest.New(t).HTTP, user: "guest", password: "guest"}
	other.want(http.StatusNoContent, "POST definitions", exported)
	equal(t, other.try("GET definitions", "").body, exported)
	other.want(http.StatusNoContent, "POST definitions/%2F", c.try("GET definitions/a", "").body)
	other.want(http.StatusOK, "GET queues/%2F/q", "", `"operator_policy":"p"`, `"effective_policy_definition":{"max-length":5}`)
	other.want(http.StatusBadRequest, "POST definitions/%2F", `{"queues":[{"name":"more"}]}`, "max-queues of 1")
}

func TestMaxQueuesRefusesDeclarationsButNoErrorQueue(t *testing.T) {
	c := start(t)
	c.limit("vhost-limits/%2F/max-queues", 1)
	c.create("queues/%2F/q", `{"arguments":{"x-delivery-limit":0}}`)
	c.want(http.StatusBadRequest, "PUT queues/%2F/r", "", "queue limit in vhost '/' (1) is reached")
	_, ch := c.dial()
	must(ch.QueueDeclare("q", false, false, false, false, amqp.Table{"x-delivery-limit": 0}))(t)
	c.send("", "q", "poison", "")
	got, _, err := ch.Get("q", false)
	check(t, errors.Join(err, got.Reject(true)))
	_, err = ch.QueueDeclare("", false, false, true, false, nil)
	wantRefusal(t, err, amqp.PreconditionFailed, "queue limit")
	equal(t, c.waiting("q.error"), "poison")
}

func TestMaxBytesRefusesEveryWayInAndNoWayOut(t *testing.T) {
	c := start(t)
	c.create("queues/%2F/q", `{"arguments":{"x-journal":true}}`)
	c.create("queues/%2F/s", `{"durable":true,"arguments":{"x-queue-type":"stream"}}`)
	c.create("schedules/%2F/hourly", `{"cron":"@every 1h","routing_key":"q","payload":"tick"}`)
	c.create("vhosts/other", "")
	c.create("queues/other/q", "")
	c.send("", "q", "first", "")
	c.send("", "q", "second", "")
	c.fillUp(10)

	conn, ch := c.dial()
	check(t, ch.Confirm(false))
	for _, size := range []int{0, 100, 2 << 20} {
		equal(t, isConfirmed(t, ch, "", "q", size) || isConfirmed(t, ch, "", "s", size), false)
	}
	const body = `{"routing_key":"q","payload":"x","payload_encoding":"string","properties":{}}`
	c.want(http.StatusInsufficientStorage, "POST exchanges/%2F//publish", body, "max-bytes")
	c.want(http.StatusInsufficientStorage, "POST blobs/%2F", "more than ten bytes", "max-bytes")
	c.want(http.StatusInsufficientStorage, "PUT schedules/%2F/more", `{"cron":"@daily"}`, "max-bytes")
	c.want(http.StatusOK, "POST exchanges/other//publish", body)
	c.want(http.StatusCreated, "POST blobs/other", "more than ten bytes")

	tx := must(conn.Channel())(t)
	check(t, errors.Join(tx.Tx(), tx.Publish("", "q", false, false, amqp.Publishing{})))
	wantRefusal(t, tx.TxCommit(), amqp.PreconditionFailed, "max-bytes")
	plain := must(conn.Channel())(t)
	closed := plain.NotifyClose(make(chan *amqp.Error, 1))
	check(t, plain.Publish("", "q", false, false, amqp.Publishing{}))
	wantRefusal(t, <-closed, amqp.PreconditionFailed, "max-bytes")

	c.broker.Advance(3 * time.Hour)
	c.want(http.StatusOK, "GET schedules", "", `"state":"stopped"`, "max-bytes")
	equal(t, payloads(c.take("q", "ack_requeue_false", 9)), "first second")
	c.want(http.StatusInsufficientStorage, "POST journals/%2F/q/replay", `{"all":true}`, "max-bytes")
	c.want(http.StatusOK, "GET attention", "", `"problem":"near-limit"`, `"limit":"max-bytes"`)
	c.want(http.StatusOK, "GET /metrics", "", fmt.Sprintf(`cloakroom_vhost_usage{limit="max-bytes",vhost="/"} %d`, c.storedBytes()),
		`cloakroom_vhost_limit{limit="max-bytes",vhost="/"}`, "cloakroom_topology_holes 0")

	c.fillUp(1000)
	c.broker.Advance(2 * time.Second)
	equal(t, c.waiting("q"), "tick")
	equal(t, isConfirmed(t, ch, "", "q", 100), true)
}

func TestABlobCountsOnceAndUsageSurvivesARestart(t *testing.T) {
	c := start(t, brokertest.OnDisk())
	for _, name := range []string{"a", "b", "c"} {
		c.create("queues/%2F/"+name, `{"durable":true}`)
		c.bind("amq.fanout", "q/"+name, "")
	}
	c.limit("vhost-limits/%2F/max-bytes", 3<<19)
	_, ch := c.dial()
	check(t, ch.Confirm(false))
	equal(t, [2]bool{isConfirmed(t, ch, "amq.fanout", "", 1<<20), isConfirmed(t, ch, "amq.fanout", "", 1<<20)}, [2]bool{true, false})
	stored := get[view.Usage](c, "vhost-usage/%2F").Stored
	equal(t, stored.Blobs, 1<<20)
	c.broker.Restart()
	equal(t, get[view.Usage](c, "vhost-usage/%2F").Stored, stored)
	c.take("a", "ack_requeue_false", 1)
	c.want(http.StatusNoContent, "DELETE queues/%2F/b/contents", "")
	c.want(http.StatusNoContent, "DELETE queues/%2F/c", "")
	c.broker.Advance(time.Second)
	equal(t, get[view.Usage](c, "vhost-usage/%2F").Stored, view.StoredBytes{Definitions: stored.Definitions * 2 / 3})
}

func TestAFullVirtualHostDefinesWhatItsConsumersNeedAndNoMore(t *testing.T) {
	c := start(t, brokertest.OnDisk())
	c.create("queues/%2F/q", `{"durable":true}`)
	c.create("queues/%2F/s", `{"durable":true,"arguments":{"x-queue-type":"stream"}}`)
	c.send("", "q", "waiting", "")
	conn, ch := c.dial()
	wide := amqp.Table{"x-padding": strings.Repeat("x", 100_000)}
	for i := range 15 { // more than the reserve, from before the limit
		check(t, ch.QueueBind("q", fmt.Sprint("old", i), "amq.direct", false, wide))
	}
	c.limit("vhost-limits/%2F/max-bytes", 0)

	must(ch.QueueDeclare("q", true, false, false, false, nil))(t)
	reply := must(ch.QueueDeclare("", false, true, true, false, nil))(t)
	check(t, errors.Join(ch.ExchangeDeclare("replies", "fanout", false, true, false, false, nil), ch.QueueBind(reply.Name, "", "replies", false, nil)))
	for _, arguments := range []amqp.Table{wide, nil} {
		var err error
		for i, flood := 0, must(conn.Channel())(t); err == nil && i < 200; i++ {
			err = flood.QueueBind("q", fmt.Sprint("new", i), "amq.direct", false, arguments)
		}
		wantRefusal(t, err, amqp.PreconditionFailed, "max-bytes")
	}
	_, err := must(conn.Channel())(t).QueueDeclare("more", false, false, false, false, wide)
	wantRefusal(t, err, amqp.PreconditionFailed, "max-bytes")
	reader := must(conn.Channel())(t)
	check(t, reader.Qos(1, 0, false))
	c.fillWithCursors(reader)
	c.want(http.StatusInsufficientStorage, "PUT exchanges/%2F/more", `{"type":"fanout"}`, "max-bytes")
	c.want(http.StatusInsufficientStorage, "PUT policies/%2F/more", `{"pattern":"","definition":{"max-length":9}}`, "max-bytes")
	c.create("operator-policies/%2F/cap", `{"pattern":"","definition":{"max-length":9}}`)

	check(t, ch.QueueBind("q", "new0", "amq.direct", false, wide)) // which exists
	equal(t, string((<-must(ch.Consume("q", "", true, false, false, false, nil))(t)).Body), "waiting")
	check(t, ch.QueueUnbind("q", "new0", "amq.direct", wide))
	must(ch.QueueDelete(reply.Name, false, false, false))(t)
	c.create("policies/%2F/more", `{"pattern":"","definition":{"max-length":9}}`)
	stored := get[view.Usage](c, "vhost-usage/%2F").Stored
	c.broker.Restart()
	equal(t, get[view.Usage](c, "vhost-usage/%2F").Stored, stored)
	for _, path := range []string{"queues/%2F/q", "queues/%2F/s", "policies/%2F/more"} {
		c.want(http.StatusNoContent, "DELETE "+path, "")
	}
	equal(t, c.storedBytes(), 0)
}

// fillWithCursors is for a virtual host that has less room than a binding takes.
func (c caller) fillWithCursors(reader *amqp.Channel) {
	var err error
	for i := 0; err == nil && i < 2; i++ {
		_, err = reader.Consume("s", "", false, false, false, false, amqp.Table{"x-cursor": fmt.Sprint(i)})
	}
	wantRefusal(c.t, err, amqp.PreconditionFailed, "max-bytes")
}

func TestAnUploadOfUnknownSizeStopsAtTheLimit(t *testing.T) {
	c := start(t)
	c.limit("vhost-limits/%2F/max-bytes", 200_000)
	r := must(http.NewRequestWithContext(t.Context(), http.MethodPost, c.base+"/api/blobs/%2F", io.MultiReader(strings.NewReader(strings.Repeat("x", 200_001)))))(t)
	r.SetBasicAuth(c.user, c.password)
	response, err := http.DefaultClient.Do(r)
	check(t, err)
	check(t, response.Body.Close())
	equal(t, response.StatusCode, http.StatusInsufficientStorage)
	c.want(http.StatusCreated, "POST blobs/%2F", strings.Repeat("x", 200_000)) // so its reservation is gone
}

func TestTinyUploadsCountForTheDiskThatTheyTake(t *testing.T) {
	c := start(t)
	c.limit("vhost-limits/%2F/max-bytes", 10_000)
	c.want(http.StatusCreated, "POST blobs/%2F", "")
	c.want(http.StatusCreated, "POST blobs/%2F", "x")
	equal(t, c.storedBytes(), 8192)
	c.want(http.StatusInsufficientStorage, "POST blobs/%2F", "", "max-bytes")
	c.want(http.StatusOK, "DELETE vhosts/%2F/uploads", "")
	equal(t, c.storedBytes(), 0)
}

func TestDeadLettersPassMaxBytesButDoNotMultiplyWithoutEnd(t *testing.T) {
	c := start(t)
	c.create("queues/%2F/q", `{"arguments":{"x-dead-letter-exchange":"amq.fanout"}}`)
	for _, name := range []string{"a", "b"} {
		c.create("queues/%2F/"+name, "")
		c.bind("amq.fanout", "q/"+name, "")
	}
	body := strings.Repeat("x", 1000)
	c.send("", "q", "1"+body, "")
	c.send("", "q", "2"+body, "")
	c.fillUp(-get[view.Usage](c, "vhost-usage/%2F").Stored.Definitions / 2) // twice that is the definitions and four messages
	c.take("q", "reject_requeue_false", 1)
	equal(t, [2]string{c.waiting("a"), c.waiting("b")}, [2]string{"1" + body, "1" + body})
	c.take("q", "reject_requeue_false", 1)
	equal(t, [2]string{c.waiting("a"), c.waiting("q.error")}, [2]string{"1" + body, "2" + body})
}

func TestAnAdministratorListsAndDeletesUploads(t *testing.T) {
	c := start(t)
	c.create("queues/%2F/q", "")
	for range 4 {
		c.want(http.StatusCreated, "POST blobs/%2F?ttl=1h", "12345")
	}
	c.create("vhosts/other", "")
	c.want(http.StatusCreated, "POST blobs/other", "theirs")
	all := get[[]view.Upload](c, "vhosts/%2F/uploads")
	c.want(http.StatusBadRequest, "GET vhosts/%2F/uploads?limit=10001", "")
	equal(t, get[[]view.Upload](c, "vhosts/%2F/uploads?limit=2&after="+all[0].Claim), all[1:3])
	c.send("", "q", "", fmt.Sprintf(`"headers":{"x-claim":%q}`, all[0].Claim))
	c.want(http.StatusNoContent, "DELETE permissions/%2F/guest", "")

	c.want(http.StatusBadRequest, "DELETE vhosts/%2F/uploads/"+all[0].Claim, "", "names it")
	c.want(http.StatusNotFound, "DELETE vhosts/other/uploads/"+all[1].Claim, "")
	c.want(http.StatusNoContent, "DELETE vhosts/%2F/uploads/"+all[1].Claim, "")
	equal(t, decode[view.Freed](c, "DELETE vhosts/%2F/uploads", ""), view.Freed{Count: 2, Bytes: 10})
	all[0].InUse = true
	equal(t, get[[]view.Upload](c, "vhosts/%2F/uploads"), all[:1])
	equal(t, len(get[[]view.Upload](c, "vhosts/other/uploads")), 1)
}

func TestMaxPublishRateSlowsAndLosesNothing(t *testing.T) {
	c := start(t)
	c.create("queues/%2F/q", "")
	c.limit("vhost-limits/%2F/max-publish-rate", 1)
	_, ch := c.dial()
	check(t, ch.Confirm(false))
	const count = 500
	began := c.broker.Now()
	var confirms []*amqp.DeferredConfirmation
	for range count {
		confirms = append(confirms, must(ch.PublishWithDeferredConfirm("", "q", false, false, amqp.Publishing{}))(t))
	}
	for _, confirm := range confirms[:2] {
		c.broker.Advance(time.Second)
		equal(t, confirm.Wait(), true)
	}
	stored := get[view.Queue](c, "queues/%2F/q").Messages
	if allowed := 2 + int64(c.broker.Now().Sub(began).Seconds()); stored > allowed {
		t.Fatalf("%d messages are stored, and the rate allows %d", stored, allowed)
	}
	c.want(http.StatusNoContent, "DELETE vhost-limits/%2F/max-publish-rate", "")
	for _, confirm := range confirms {
		equal(t, confirm.Wait(), true)
	}
	equal(t, get[view.Queue](c, "queues/%2F/q").Messages, count)
}

func TestAnOperatorPolicyCapsArgumentsAndPolicies(t *testing.T) {
	c := start(t)
	ann := c.addUser("ann", "policymaker", ".*")
	c.create("queues/%2F/wide", `{"arguments":{"x-max-length":100,"x-overflow":"reject-publish"}}`)
	c.create("queues/%2F/narrow", "")
	c.create("queues/%2F/wide.error", "")
	ann.create("policies/%2F/cap", `{"pattern":"narrow","definition":{"max-length":1,"message-ttl":60000}}`)
	send := func(payload string) {
		for _, name := range []string{"wide", "narrow", "wide.error"} {
			c.send("", name, payload, "")
		}
	}
	send("1")
	send("2")
	send("3")
	const cap = `{"pattern":".*","definition":{"max-length":2,"overflow":"drop-head"}}`
	ann.want(http.StatusUnauthorized, "PUT operator-policies/%2F/cap", cap)
	c.want(http.StatusBadRequest, "PUT operator-policies/%2F/cap", `{"pattern":".*","definition":{"dead-letter-exchange":"x"}}`, "not a key of an operator policy")
	equal(t, decode[view.PolicyPreview](c, "POST operator-policies/%2F/cap/preview", cap).Losses.Discarded, 1)
	c.create("operator-policies/%2F/cap", cap)
	c.broker.Advance(time.Second)
	equal(t, [3]string{c.waiting("wide"), c.waiting("narrow"), c.waiting("wide.error")}, [3]string{"2 3", "3", "1 2 3"})
	c.want(http.StatusBadRequest, "POST exchanges/%2F//publish", `{"routing_key":"wide.error","payload":"","payload_encoding":"string","properties":{}}`, "is full")
	ann.want(http.StatusOK, "GET queues/%2F/narrow", "", `"operator_policy":"cap"`, `"max-length":1`, `"overflow":"drop-head"`)
	equal(t, len(get[[]view.Policy](ann, "policies")), 1)

	c.want(http.StatusNoContent, "DELETE operator-policies/%2F/cap", "")
	c.want(http.StatusOK, "GET policies/%2F/cap", "")
	send("4")
	equal(t, c.waiting("wide"), "2 3 4")
}

func TestTheGoClientIsToldOfMaxBytesAndOutlastsMaxConnections(t *testing.T) {
	c := start(t)
	c.create("queues/%2F/q", "")
	app, got := c.broker.Client(), make(chan string, 2)
	c.broker.Consume(app, client.Consumer{Queue: "q"}, client.Handle(func(_ context.Context, _ *client.Message, text string) error {
		got <- text
		return nil
	}))
	check(t, app.Send(t.Context(), client.ToQueue("q"), "first"))
	equal(t, <-got, "first")
	c.limit("vhost-limits/%2F/max-bytes", 0)
	if err := app.Send(t.Context(), client.ToQueue("q"), "refused"); !errors.Is(err, client.ErrFull) || !strings.Contains(err.Error(), "max-bytes") {
		t.Fatalf("got %v", err)
	}
	c.limit("vhost-limits/%2F/max-bytes", -1)
	c.broker.WaitIdle("q")

	c.limit("vhost-limits/%2F/max-connections", 0)
	c.want(http.StatusNoContent, "DELETE connections/username/guest", "")
	for strings.Count(c.log.String(), "connection limit (0)") < 6 { // the publisher and the consumer both try again
		time.Sleep(time.Millisecond)
	}
	c.limit("vhost-limits/%2F/max-connections", -1)
	c.send("", "q", `"second"`, `"content_type":"application/json"`)
	contains(t, <-got, "second")
}

func TestAHandlerInAFullVirtualHostMayAddHeadersUpToTheReserve(t *testing.T) {
	c := start(t)
	c.create("queues/%2F/q", "")
	c.create("queues/%2F/out", "")
	c.send("", "q", "first", "")
	c.send("", "q", "second", "")
	c.send("", "out", strings.Repeat("x", 2<<20), "")
	c.fillUp(0)
	conn, _ := c.dial()
	passOn := func(added int) error {
		tx := must(conn.Channel())(t)
		d, _, err := tx.Get("q", false)
		check(t, errors.Join(err, tx.Tx(), d.Ack(false)))
		check(t, tx.Publish("", "out", false, false, amqp.Publishing{Body: d.Body, Headers: amqp.Table{"trace": strings.Repeat("x", added)}}))
		return tx.TxCommit()
	}
	check(t, passOn(500))
	wantRefusal(t, passOn(2000), amqp.PreconditionFailed, "max-bytes")
	c.limit("vhost-limits/%2F/max-bytes", 0)
	wantRefusal(t, passOn(500), amqp.PreconditionFailed, "max-bytes")
}

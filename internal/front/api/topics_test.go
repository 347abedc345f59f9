package api_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/client"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// startTopics gives ann the keys of her own name on amq.topic. The queue "all" has whatever enters that exchange.
func startTopics(t *testing.T) (c, ann caller) {
	c = start(t)
	ann = c.addUser("ann", "management", ".*")
	c.create("topic-permissions/%2F/ann", `{"exchange":"amq.topic","write":"^{username}\\.","read":"^{vhost}\\.{username}\\."}`)
	c.create("queues/%2F/all", "")
	c.create("queues/%2F/q", "")
	c.bind("amq.topic", "q/all", "#")
	return c, ann
}

// refusalOf returns why the broker closes a new channel on which use is made, or "".
func (c caller) refusalOf(use func(*amqp.Channel) error) string {
	c.t.Helper()
	conn, ch := c.dial()
	defer conn.Close()
	closed := ch.NotifyClose(make(chan *amqp.Error, 1))
	if use(ch) == nil && ch.Qos(1, 0, false) == nil && ch.ExchangeDeclarePassive("amq.topic", "topic", true, false, false, false, nil) == nil {
		return ""
	}
	reason := <-closed
	equal(c.t, reason.Code, amqp.AccessRefused)
	return reason.Reason
}

func sending(exchange, key string, headers amqp.Table) func(*amqp.Channel) error {
	return func(ch *amqp.Channel) error {
		return ch.Publish(exchange, key, false, false, amqp.Publishing{Headers: headers, Body: []byte(key)})
	}
}

func deadLettering(name string, arguments amqp.Table) func(*amqp.Channel) error {
	return func(ch *amqp.Channel) error {
		_, err := ch.QueueDeclare(name, true, false, false, false, arguments)
		return err
	}
}

func TestTopicPermissionsHoldOnEveryWayOverAMQP(t *testing.T) {
	c, ann := startTopics(t)
	const write, read = "write access to topic 'bob.x' in exchange 'amq.topic' in vhost '/' refused for user 'ann'", "read access to topic '#'"
	const anyKey, dlx, dlk = "would pass on any routing key", "x-dead-letter-exchange", "x-dead-letter-routing-key"
	for name, way := range map[string]struct {
		use     func(*amqp.Channel) error
		refusal string
	}{
		"her key":      {sending("amq.topic", "ann.x", nil), ""},
		"another's":    {sending("amq.topic", "bob.x", nil), write},
		"CC":           {sending("amq.topic", "ann.cc", amqp.Table{"CC": []any{"bob.x"}}), write},
		"BCC":          {sending("amq.topic", "ann.bcc", amqp.Table{"BCC": []any{"ann.y", "bob.x"}}), write},
		"not by topic": {sending("amq.direct", "bob.x", nil), ""},
		"a transaction": {func(ch *amqp.Channel) error {
			return errors.Join(ch.Tx(), sending("amq.topic", "ann.tx", nil)(ch), sending("amq.topic", "bob.x", nil)(ch), ch.TxCommit())
		}, write},
		"bind hers":      {func(ch *amqp.Channel) error { return ch.QueueBind("q", "/.ann.#", "amq.topic", false, nil) }, ""},
		"bind all":       {func(ch *amqp.Channel) error { return ch.QueueBind("q", "#", "amq.topic", false, nil) }, read},
		"unbind":         {func(ch *amqp.Channel) error { return ch.QueueUnbind("all", "#", "amq.topic", nil) }, read},
		"bind from it":   {func(ch *amqp.Channel) error { return ch.ExchangeBind("amq.fanout", "#", "amq.topic", false, nil) }, read},
		"bind to it":     {func(ch *amqp.Channel) error { return ch.ExchangeBind("amq.topic", "ann.x", "amq.fanout", false, nil) }, anyKey},
		"her dead key":   {deadLettering("d1", amqp.Table{dlx: "amq.topic", dlk: "ann.dead"}), ""},
		"another's dead": {deadLettering("d2", amqp.Table{dlx: "amq.topic", dlk: "bob.x"}), write},
		"any dead key":   {deadLettering("d3", amqp.Table{dlx: "amq.topic"}), anyKey},
		"as an alternate": {func(ch *amqp.Channel) error {
			return ch.ExchangeDeclare("x", "direct", true, false, false, false, amqp.Table{"alternate-exchange": "amq.topic"})
		}, anyKey},
	} {
		if got := ann.refusalOf(way.use); (got == "") != (way.refusal == "") || !strings.Contains(got, way.refusal) {
			t.Errorf("%s: got %q, want %q", name, got, way.refusal)
		}
	}
	equal(t, c.waiting("all"), "ann.x")
}

func TestTopicPermissionsHoldOverHTTPAndForSchedules(t *testing.T) {
	c, ann := startTopics(t)
	const publish, refused = "POST exchanges/%2F/amq.topic/publish", "access to topic"
	ann.send("amq.topic", "ann.x", "sent", "")
	ann.want(http.StatusUnauthorized, publish, `{"routing_key":"bob.x","payload":"no","payload_encoding":"string","properties":{}}`, refused)
	ann.want(http.StatusUnauthorized, "POST bindings/%2F/e/amq.topic/q/q", `{"routing_key":"#"}`, refused)
	ann.want(http.StatusUnauthorized, "DELETE bindings/%2F/e/amq.topic/q/all/%2523", "", refused)
	ann.want(http.StatusOK, "POST exchanges/%2F/amq.topic/explain", `{"routing_key":"bob.x"}`, `"forbidden":true`)

	const schedule = `{"cron":"@every 1h","exchange":"amq.topic","payload":"tick","routing_key":%q,"properties":{"headers":{"BCC":[%q]}}}`
	ann.want(http.StatusUnauthorized, "PUT schedules/%2F/s", fmt.Sprintf(schedule, "bob.x", "ann.x"), refused)
	ann.want(http.StatusUnauthorized, "PUT schedules/%2F/s", fmt.Sprintf(schedule, "ann.x", "bob.x"), refused)
	c.create("schedules/%2F/theirs", `{"cron":"@every 9h","exchange":"amq.topic","routing_key":"bob.x"}`)
	ann.want(http.StatusUnauthorized, "DELETE schedules/%2F/theirs", "", refused)
	ann.create("schedules/%2F/s", fmt.Sprintf(schedule, "ann.x", "ann.y"))
	equal(t, len(get[[]view.Schedule](ann, "schedules")), 1)
	c.broker.Advance(time.Hour)
	c.want(http.StatusNoContent, "PUT topic-permissions/%2F/ann", `{"exchange":"amq.topic","write":"","read":""}`)
	c.broker.Advance(time.Hour)
	c.want(http.StatusOK, "GET schedules/%2F/s", "", `"state":"stopped"`, refused)
	equal(t, c.waiting("all"), "sent tick")
}

func TestARedriveAndAReplayPassNoExchange(t *testing.T) {
	c, ann := startTopics(t)
	c.create("queues/%2F/kept", `{"arguments":{"x-journal":true}}`)
	c.bind("amq.topic", "q/kept", "#")
	c.send("amq.topic", "bob.x", "once", "")
	ann.want(http.StatusOK, "POST queues/%2F/kept/redrive", `{"all":true,"to":"kept"}`)
	equal(t, payloads(ann.take("kept", "ack_requeue_false", 9)), "once")
	ann.want(http.StatusOK, "POST journals/%2F/kept/replay", `{"all":true,"to":"q"}`)
	equal(t, c.waiting("q"), "once")
	equal(t, c.waiting("all"), "once")
}

func TestAHandlerThatSendsAForbiddenKeySendsNothing(t *testing.T) {
	c, _ := startTopics(t)
	ann, err := c.broker.Dialer().Dial(t.Context(), strings.Replace(c.broker.URL, "guest:guest", "ann:secret", 1))
	check(t, err)
	t.Cleanup(func() { _ = ann.Close() })
	if err := ann.Send(t.Context(), client.ToExchange("amq.topic", "bob.x"), "no"); !errors.Is(err, client.ErrAccessRefused) {
		t.Errorf("a send gave %v", err)
	}
	c.send("amq.default", "q", "job", "")
	c.broker.Consume(ann, client.Consumer{Queue: "q", MaxAttempts: 1}, client.HandleAny(func(ctx context.Context, _ *client.Message) error {
		return errors.Join(ann.Send(ctx, client.ToExchange("amq.topic", "ann.x"), "hers"), ann.Send(ctx, client.ToExchange("amq.topic", "bob.x"), "no"))
	}))
	c.broker.Receive("q.error")
	equal(t, c.waiting("all"), "")
}

func TestATopicPermissionActsOnOpenChannelsAndTransactions(t *testing.T) {
	c, ann := startTopics(t)
	contains(t, ann.refusalOf(func(ch *amqp.Channel) error {
		check(t, errors.Join(ch.Tx(), sending("amq.topic", "ann.first", nil)(ch), ch.TxCommit(), sending("amq.topic", "ann.second", nil)(ch), ch.Qos(1, 0, false)))
		c.want(http.StatusNoContent, "PUT topic-permissions/%2F/ann", `{"exchange":"amq.topic","write":"^other","read":""}`)
		return ch.TxCommit()
	}), "'ann.second'")
	c.want(http.StatusNoContent, "DELETE topic-permissions/%2F/ann/amq.topic", "")
	equal(t, ann.refusalOf(sending("amq.topic", "free", nil)), "")
	equal(t, c.waiting("all"), "ann.first free")
}

func TestANameInATopicPatternMatchesOnlyItself(t *testing.T) {
	c := start(t)
	for _, name := range []string{".*", "a|b", "{vhost}", "(é 1", "a-z]"} {
		user := c.addUser(url.PathEscape(name), "", ".*").as(name, "secret")
		for _, pattern := range []string{`^{username}$`, `^(?!no){username}$`} {
			c.try("PUT topic-permissions/%2F/"+url.PathEscape(name), fmt.Sprintf(`{"exchange":"amq.topic","write":%q,"read":""}`, pattern))
			equal(t, user.refusalOf(sending("amq.topic", name, nil)), "")
			contains(t, user.refusalOf(sending("amq.topic", "a", nil)), "write access to topic")
			contains(t, user.refusalOf(sending("amq.topic", "/", nil)), "write access to topic")
		}
	}
}

func TestACostlyTopicPatternIsAskedAboutFewKeys(t *testing.T) {
	c, ann := startTopics(t)
	c.want(http.StatusNoContent, "PUT topic-permissions/%2F/ann", `{"exchange":"amq.topic","write":"^(a)\\1","read":""}`)
	var copies []any
	for range 15 {
		copies = append(copies, "aa")
	}
	equal(t, ann.refusalOf(sending("amq.topic", "aa", amqp.Table{"CC": copies})), "")
	contains(t, ann.refusalOf(sending("amq.topic", "aa", amqp.Table{"CC": append(copies, "aa")})), "16 routing keys and not 17")
}

func TestTopicPermissionsHaveRabbitMQsRoutesAndDefinitions(t *testing.T) {
	c, _ := startTopics(t)
	const own = "topic-permissions/%2F/ann"
	c.want(http.StatusNoContent, "PUT "+own, `{"exchange":"","write":".*","read":".*"}`)
	c.want(http.StatusBadRequest, "PUT "+own, `{"write":"a","read":""}`, "exchange")
	c.want(http.StatusBadRequest, "PUT "+own, `{"exchange":"x","write":"(","read":""}`, "write")
	c.want(http.StatusBadRequest, "PUT topic-permissions/%2F/nobody", `{"exchange":"x","write":"","read":""}`, "no user")
	c.want(http.StatusNotFound, "GET topic-permissions/%2F/guest", "")
	c.want(http.StatusNotFound, "DELETE topic-permissions/%2F/guest", "")
	c.want(http.StatusNotFound, "GET users/nobody/topic-permissions", "")
	c.want(http.StatusNoContent, "DELETE "+own+"/absent", "")
	want := []view.TopicPermission{{User: "ann", VHost: "/", Write: ".*", Read: ".*"}, {User: "ann", VHost: "/", Exchange: "amq.topic", Write: `^{username}\.`, Read: `^{vhost}\.{username}\.`}}
	for _, path := range []string{own, "topic-permissions", "users/ann/topic-permissions", "vhosts/%2F/topic-permissions"} {
		equal(t, get[[]view.TopicPermission](c, path), want)
	}

	export := c.want(http.StatusOK, "GET definitions", "").body
	c.want(http.StatusNoContent, "DELETE users/ann", "")
	equal(t, len(get[[]view.TopicPermission](c, "topic-permissions")), 0)
	// To leave one out would allow every key.
	c.want(http.StatusBadRequest, "POST definitions?skip_unsupported", strings.Replace(export, "^{username}", "(", 1), "topic_permissions[1].write")
	equal(t, decode[view.ImportReport](c, "POST definitions?report", export).Created["topic_permissions"], 2)
	equal(t, get[[]view.TopicPermission](c, own), want)
	equal(t, decode[view.ImportReport](c, "POST definitions?report", export).Unchanged["topic_permissions"], 2)
}

package api_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/broker"
	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// What monitoring tools ask for, and the keys without which they refuse an answer, are from their sources.

// hasKeys insists that the object at a path, or each in the list there, has the keys, and none null.
func (c caller) hasKeys(path, keys string) {
	c.t.Helper()
	text := strings.TrimSpace(c.want(http.StatusOK, "GET "+path, "").body)
	if text[0] != '[' {
		text = "[" + text + "]"
	}
	var objects []json.RawMessage
	check(c.t, json.Unmarshal([]byte(text), &objects))
	if len(objects) == 0 {
		c.t.Fatalf("%s is empty", path)
	}
	for _, object := range objects {
		for key := range strings.FieldsSeq(keys) {
			value := object
			for step := range strings.SplitSeq(key, ".") {
				var inner map[string]json.RawMessage
				_ = json.Unmarshal(value, &inner) // what is no object has no keys
				value = inner[step]
			}
			if value == nil || string(value) == "null" {
				c.t.Errorf("%s lacks %s", path, key)
			}
		}
	}
}

const nodeKeys = `name uptime run_queue processors os_pid fd_total fd_used proc_total proc_used mem_limit mem_used mem_alarm
	disk_free_limit disk_free_alarm rates_mode enabled_plugins being_drained applications rabbitmq_version`

func TestAnswersHaveWhatToolsInsistOn(t *testing.T) {
	c := start(t)
	c.create("queues/%2F/q", `{"arguments":{"x-consumer-timeout":60000}}`)
	conn, ch := c.dial()
	must(ch.Consume("q", "", false, false, false, false, nil))(t)
	c.hasKeys("overview", `cluster_name node erlang_version erlang_full_version rabbitmq_version statistics_db_event_queue disable_stats churn_rates.queue_declared
		queue_totals.messages_details.rate queue_totals.messages_ready_details.rate queue_totals.messages_unacknowledged_details.rate`)
	c.hasKeys("nodes", nodeKeys)
	c.hasKeys("channels", "number name connection_details vhost state consumer_count confirm prefetch_count messages_unacknowledged messages_unconfirmed")
	c.hasKeys("consumers", "consumer_tag active ack_required prefetch_count exclusive arguments consumer_timeout queue channel_details")
	c.hasKeys("feature-flags", "name state desc doc_url stability provided_by")
	c.hasKeys("nodes/"+get[view.Overview](c, "overview").Node+"/memory", `memory.total.rss memory.total.erlang memory.total.allocated
		memory.strategy memory.connection_readers memory.metadata_store_ets memory.mgmt_db memory.reserved_unallocated`)
	equal(t, get[[]view.Consumer](c, "consumers")[0].TimeoutMillis, 60000)
	equal(t, get[view.Queue](c, "queues/%2F/q").ConsumerUtilisation, 1)
	equal(t, conn.Properties["version"], view.RabbitMQVersion)
}

func TestEveryNodeHasItsOwnFigures(t *testing.T) {
	t.Parallel()
	nodes := brokertest.NewCluster(t, 3)
	leader := nodes.Leader()
	c := caller{t: t, base: nodes.HTTP[(leader+1)%3], user: "guest", password: "guest"}
	c.hasKeys("nodes", nodeKeys)
	for _, n := range get[[]view.Node](c, "nodes") {
		m := get[view.Node](c, "nodes/"+n.Name+"/memory").Breakdown
		if m.Total.RSS == 0 || m.OtherProc == 0 || m.OtherProc+m.OtherSystem+m.AllocatedUnused != m.Total.Allocated || n.ProcUsed == 0 {
			t.Errorf("%s has %+v and %+v", n.Name, n.Resources, m)
		}
	}
	own := `rabbitmq_node="cloakroom@` + strings.TrimPrefix(c.base, "http://") + `"`
	for _, page := range []string{"/metrics", "/metrics/per-object"} {
		if text := c.want(http.StatusOK, "GET "+page, "", own, "rabbitmq_process_open_fds").body; strings.Contains(text, "rabbitmq_queue") {
			t.Errorf("a follower's %s has series for queues, which a sum would count twice", page)
		}
	}

	c.create("queues/%2F/q", "")
	down := (leader + 2) % 3
	nodes.Stop(down)
	c.want(http.StatusOK, "GET nodes/cloakroom@"+strings.TrimPrefix(nodes.HTTP[down], "http://")+"/memory", "", `{"memory":null}`)
	c.want(http.StatusServiceUnavailable, "GET health/checks/node-is-quorum-critical", "", `"queues":[{"name":"q"`)
}

func TestAFailedAlarmCheckNamesTheNodeAndTheResource(t *testing.T) {
	c := start(t, brokertest.OnDisk(), brokertest.WithConfig(func(c *broker.Config) { c.DiskFreeLimit = 1 << 60 }))
	alarm := `"alarms":[{"node":"` + get[view.Overview](c, "overview").Node + `","resource":"disk"}]`
	c.want(http.StatusServiceUnavailable, "GET health/checks/alarms", "", alarm)
	c.want(http.StatusOK, "GET /metrics", "", "rabbitmq_alarms_free_disk_space_watermark 1\n", "rabbitmq_alarms_memory_used_watermark 0\n")
}

// NServiceBus sets such a policy for a quorum queue whose limit is not "unlimited".
func TestAQueueShowsTheDeliveryLimitInEffect(t *testing.T) {
	c := start(t)
	c.want(http.StatusOK, "GET feature-flags", "", `"name":"stream_queue"`)
	c.create("queues/%2F/q", `{"durable":true,"arguments":{"x-queue-type":"quorum"}}`)
	c.want(http.StatusOK, "GET queues/%2F/q", "", `"delivery_limit":20`, `"effective_policy_definition":{}`)
	c.create("policies/%2F/nsb.q.delivery-limit", `{"apply-to":"quorum_queues","pattern":"q","priority":0,"definition":{"delivery-limit":-1}}`)
	c.want(http.StatusOK, "GET queues/%2F/q", "", `"delivery_limit":"unlimited"`)
	equal(t, *get[view.Queue](c, "queues/%2F/q").DeliveryLimit, view.Unlimited)
}

func dueTomorrow() string {
	return fmt.Sprintf(`"headers":{"x-ignore-until":%d}`, time.Now().Add(24*time.Hour).UnixMilli())
}

func TestKEDAFindsNoWorkUntilAMessageIsDue(t *testing.T) {
	c := start(t)
	for _, name := range []string{"jobs", "jobs.error", "JOBS.eu"} {
		c.create("queues/%2F/"+name, "")
	}
	c.send("amq.default", "jobs", "later", dueTomorrow())
	equal(t, get[view.Queue](c, "queues/%2F/jobs").Depth, view.Depth{MessagesDeferred: 1})
	equal(t, get[view.Overview](c, "overview").QueueTotals.Depth, view.Depth{MessagesDeferred: 1})
	equal(t, get[view.VHost](c, "vhosts/%2F").Depth, view.Depth{MessagesDeferred: 1})
	c.broker.Advance(25 * time.Hour)
	equal(t, get[view.Queue](c, "queues/%2F/jobs").Depth, view.Depth{Messages: 1, MessagesReady: 1})

	const list = "queues/%2F?page=1&use_regex=true&pagination=false&page_size=100&name="
	for _, pattern := range []string{`^(?!.*\.error$)jobs.*$`, `^jobs.*(?<!\.error)$`} {
		page := get[view.Page[view.Queue]](c, list+url.QueryEscape(pattern))
		equal(t, each(page.Items, func(q view.Queue) string { return q.Name }), []string{"JOBS.eu", "jobs"})
	}
	c.create("queues/%2F/"+strings.Repeat("a", 100), "")
	c.want(http.StatusBadRequest, "GET "+list+url.QueryEscape(`^(a*)*\1b`), "", "backtracks")
}

func TestRabbitMQsSeriesAreUnderItsPaths(t *testing.T) {
	c := start(t)
	c.create("vhosts/other", "")
	c.create("queues/other/r", "")
	c.create("queues/%2F/q", "")
	c.send("amq.default", "q", "12345", "")
	c.send("amq.default", "q", "later", dueTomorrow())
	c.send("amq.default", "nowhere", "lost", "")
	const q = `{queue="q",vhost="/"} `
	c.want(http.StatusOK, "GET /metrics", "", "rabbitmq_queue_messages 1\n", "rabbitmq_queue_messages_bytes 5\n", "rabbitmq_queues 2\n",
		`rabbitmq_global_messages_received_total{protocol="amqp091"} 3`, `rabbitmq_endpoint="aggregated"`)
	c.want(http.StatusOK, "GET /metrics/per-object", "", "rabbitmq_queue_messages_ready"+q+"1\n", "rabbitmq_queue_consumers"+q+"0\n",
		`rabbitmq_queue_info{membership="leader",queue="r",queue_type="rabbit_classic_queue",vhost="other"} 1`, `rabbitmq_endpoint="per-object"`)
	text := c.want(http.StatusOK, "GET /metrics/detailed?family=queue_coarse_metrics&family=queue_consumer_count&vhost=%2F", "",
		"rabbitmq_detailed_queue_messages"+q+"1\n", "rabbitmq_detailed_queue_consumers"+q+"0\n", "rabbitmq_identity_info").body
	if strings.Contains(text, "_bytes") || strings.Contains(text, `vhost="other"`) {
		t.Errorf("the page has more than was asked for: %s", text)
	}
	c.addUser("app", "management", ".*").want(http.StatusUnauthorized, "GET /metrics/per-object", "")
}

func TestUnsubscribedBaseTypesAndFaultNoticesNeedNoAttention(t *testing.T) {
	c := start(t)
	_, ch := c.dial()
	chain := func(exchanges ...string) {
		for i, name := range exchanges {
			check(t, ch.ExchangeDeclare(name, "fanout", true, false, false, false, nil))
			if i > 0 {
				check(t, ch.ExchangeBind(name, "", exchanges[i-1], false, nil))
			}
		}
	}
	chain("Shop:OrderPlaced", "orders")
	chain("Shop:OrderPlaced", "Shop:IOrderEvent", "Shop:IEvent")
	chain("MassTransit:Fault--Shop:OrderPlaced--", "MassTransit:Fault")
	chain("MassTransit:ReceiveFault")
	c.create("queues/%2F/orders", "")
	c.bind("orders", "q/orders", "")
	publish := func(exchange string) {
		check(t, ch.Publish(exchange, "", false, false, amqp.Publishing{}))
		check(t, ch.ExchangeDeclarePassive(exchange, "fanout", true, false, false, false, nil))
	}
	publish("Shop:OrderPlaced")
	publish("MassTransit:Fault--Shop:OrderPlaced--")
	equal(t, problems(c, "attention"), nil)

	publish("Shop:IOrderEvent") // which is lost
	contains(t, strings.Join(problems(c, "attention"), ";"), "unroutable Shop:IOrderEvent", "no-queue Shop:IOrderEvent", "no-queue Shop:IEvent")
}

func TestNoNameIsHiddenByARoute(t *testing.T) {
	c := start(t)
	names := func() []string {
		return each(get[[]view.Queue](c, "queues/detailed"), func(q view.Queue) string { return q.Name })
	}
	c.create("queues/%2F/outside", "")
	equal(t, names(), []string{"outside"})
	c.create("vhosts/detailed", "")
	c.create("queues/detailed/inside", "")
	equal(t, names(), []string{"inside"})
	c.addUser("without-permissions", "", "")
	equal(t, get[view.User](c, "users/without-permissions").Name, "without-permissions")
}

func TestDeliveriesAndChurnAreCountedAsRabbitMQCountsThem(t *testing.T) {
	c := start(t)
	conn, ch := c.dial()
	c.dial()
	check(t, ch.Confirm(false))
	for _, name := range []string{"q", "q", "gone"} {
		must(ch.QueueDeclare(name, true, false, false, false, nil))(t)
	}
	must(ch.QueueDelete("gone", false, false, false))(t)
	publish := func() { must(ch.PublishWithDeferredConfirm("", "q", false, false, amqp.Publishing{}))(t).Wait() }
	for _, autoAck := range []bool{true, true, false} {
		publish()
		d, _, err := ch.Get("q", autoAck)
		check(t, err)
		if !autoAck {
			check(t, d.Ack(false))
		}
	}
	_, _, err := ch.Get("q", true)
	check(t, err)
	publish()
	<-must(ch.Consume("q", "", true, false, false, false, nil))(t)
	check(t, ch.Close())
	must(conn.Channel())(t)

	want := view.Churn{ConnectionCreated: 2, ChannelCreated: 3, ChannelClosed: 1, QueueDeclared: 3, QueueCreated: 2, QueueDeleted: 1}
	equal(t, get[view.Overview](c, "overview").Churn, want)
	page := c.want(http.StatusOK, "GET /metrics", "", "rabbitmq_channels_closed_total 1\n").body
	for name, count := range map[string]int{
		"received_confirm": 4, "routed": 4, "delivered_get_auto_ack": 2, "delivered_get_manual_ack": 1, "get_empty": 1,
		"delivered_consume_auto_ack": 1, "delivered_consume_manual_ack": 0, "acknowledged": 1,
	} {
		contains(t, page, fmt.Sprintf("rabbitmq_global_messages_%s_total{protocol=\"amqp091\"} %d\n", name, count))
	}
}

func TestNServiceBusMayDeclareItsProbe(t *testing.T) {
	c := start(t)
	_, ch := c.dial()
	must(ch.QueueDeclare("nsb.v2.verify-stream-flag-enabled", true, false, false, false, amqp.Table{"x-queue-type": "stream"}))(t)
	equal(t, get[view.Queue](c, "queues/%2F/nsb.v2.verify-stream-flag-enabled").Type, "stream")
}

package api

import (
	"cmp"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// The series of RabbitMQ's Prometheus plugin that mean the same here. docs/monitoring.md lists them.

// An endpoint is one of the plugin's pages, by the name that its dashboards select.
type endpoint string

const (
	aggregated endpoint = "aggregated"
	perObject  endpoint = "per-object"
	detailed   endpoint = "detailed"
)

// A rabbitPage adds those series to a scrape.
type rabbitPage struct {
	into     *scrape
	endpoint endpoint
	// The detailed page has only the families that were asked for, and may keep to some virtual hosts.
	families, vhosts []string
}

func (s *Server) perObjectMetrics(c *Call) error { return s.sendRabbitPage(c, perObject) }

func (s *Server) detailedMetrics(c *Call) error { return s.sendRabbitPage(c, detailed) }

func (s *Server) sendRabbitPage(c *Call, at endpoint) error {
	var page scrape
	rabbit := s.startRabbitPage(c, &page, at)
	if err := cmp.Or(c.malformed, c.asLeader(rabbit.measureAsLeader)); err != nil {
		return err
	}
	return c.sendMetrics(&page)
}

// startRabbitPage adds what every node says of itself.
func (s *Server) startRabbitPage(c *Call, into *scrape, at endpoint) rabbitPage {
	p := rabbitPage{into: into, endpoint: at}
	if at == detailed {
		p.families, p.vhosts = c.query()["family"], c.query()["vhost"]
	}
	into.named("rabbitmq_build_info", "Always 1.", "rabbitmq_version", "prometheus_plugin_version", "erlang_version")(
		1, software.RabbitMQVersion, software.RabbitMQVersion, software.ErlangVersion)
	into.named("rabbitmq_identity_info", "Always 1.", "rabbitmq_node", "rabbitmq_cluster", "rabbitmq_cluster_permanent_id", "rabbitmq_endpoint")(
		1, s.nodeName(), ClusterName(s.config.State, s.config.Node), s.config.Node.ClusterID(), string(at))

	u := s.usage()
	p.one("node_coarse_metrics", "process_open_fds", "Open file descriptors.", u.Resources.FDUsed)
	p.one("node_metrics", "process_max_fds", "The limit on them.", u.Resources.FDTotal)
	p.one("node_coarse_metrics", "process_resident_memory_bytes", "The memory that counts toward the alarm.", u.Memory.MemUsed)
	if u.Memory.MemLimit > 0 {
		p.one("node_metrics", "resident_memory_limit_bytes", "The memory at which the alarm begins.", u.Memory.MemLimit)
	}
	if u.Resources.DiskTotal > 0 {
		p.one("node_coarse_metrics", "disk_space_available_bytes", "Free space on the fullest disk.", int64(u.Resources.DiskFree))
		p.one("node_metrics", "disk_space_available_limit_bytes", "The free space at which the alarm begins.", int64(u.Resources.DiskFreeLimit))
	}
	p.one("node_metrics", "erlang_uptime_seconds", "Time since the node started.", u.Resources.UptimeMillis/1000)
	if at != detailed {
		p.one("", "alarms_free_disk_space_watermark", "Whether this node is low on disk.", oneIf(u.Resources.DiskFreeAlarm))
		p.one("", "alarms_memory_used_watermark", "Whether this node is low on memory.", oneIf(u.Memory.MemAlarm))
	}
	return p
}

func (p rabbitPage) has(family string) bool {
	return p.endpoint != detailed || slices.Contains(p.families, family)
}

func (p rabbitPage) covers(vhost string) bool {
	return len(p.vhosts) == 0 || slices.Contains(p.vhosts, vhost)
}

func (p rabbitPage) series(name, help string, labels ...string) func(float64, ...string) {
	if p.endpoint == detailed {
		name = "detailed_" + name
	}
	return p.into.named("rabbitmq_"+name, help, labels...)
}

func (p rabbitPage) one(family, name, help string, value int64) {
	if p.has(family) {
		p.series(name, help)(float64(value))
	}
}

func (p rabbitPage) measureAsLeader(o admin.Operator, whole *census) error {
	channels, err := o.Channels(admin.Everywhere, "")
	if err != nil {
		return err
	}
	p.measureQueues(whole.queues)
	p.measureChannels(channels)
	p.measureChurn(whole.totals.Churn)
	if p.endpoint == detailed {
		return p.measureNames(o)
	}
	p.measureTotals(&whole.totals, channels)
	return nil
}

// measureTotals has each counter under its name of today, and under that which older dashboards and alerts use.
func (p rabbitPage) measureTotals(t *view.Totals, channels []view.Channel) {
	p.one("", "connections", "Open AMQP connections.", int64(t.ObjectTotals.Connections))
	p.one("", "channels", "Open channels.", int64(t.ObjectTotals.Channels))
	p.one("", "consumers", "Consumers of queues.", int64(t.ObjectTotals.Consumers))
	p.one("", "queues", "Queues.", int64(t.ObjectTotals.Queues))
	global := func(name, older, help string, value int64) {
		p.series("global_"+name, help, "protocol")(float64(value), "amqp091")
		if older != "" {
			p.one("", "channel_"+older, help, value)
		}
	}
	var publishers int64
	for i := range channels {
		publishers += oneIf(channels[i].MessageStats.Publish > 0)
	}
	stats := &t.MessageStats
	global("publishers", "", "Open channels that have published.", publishers)
	global("consumers", "", "Consumers of queues.", int64(t.ObjectTotals.Consumers))
	global("messages_received_total", "messages_published_total", "Messages taken from publishers.", stats.Publish)
	global("messages_confirmed_total", "messages_confirmed_total", "Confirms sent to publishers.", stats.Confirm)
	global("messages_unroutable_dropped_total", "messages_unroutable_dropped_total", "Unroutable messages that were discarded.", stats.DropUnroutable)
	global("messages_unroutable_returned_total", "messages_unroutable_returned_total", "Unroutable messages that were returned.", stats.ReturnUnroutable)
	global("messages_delivered_total", "", "Deliveries from queues.", stats.DeliverGet)
	global("messages_redelivered_total", "messages_redelivered_total", "Deliveries flagged as redelivered.", stats.Redeliver)
	global("messages_received_confirm_total", "", "Messages taken from publishers who want confirms.", t.PublishedForConfirm)
	global("messages_routed_total", "", "Copies that were routed to queues.", t.Routed)
	global("messages_delivered_consume_manual_ack_total", "messages_delivered_ack_total", "Deliveries to consumers that acknowledge.", t.ConsumedManualAck)
	global("messages_delivered_consume_auto_ack_total", "messages_delivered_total", "Deliveries to consumers that do not.", t.ConsumedAutoAck)
	global("messages_delivered_get_manual_ack_total", "get_ack_total", "Gets of a message that is to be acknowledged.", t.GotManualAck)
	global("messages_delivered_get_auto_ack_total", "get_total", "Gets of one that is not.", t.GotAutoAck)
	global("messages_get_empty_total", "get_empty_total", "Gets that found no message.", t.GotNothing)
	global("messages_acknowledged_total", "messages_acked_total", "Messages that clients acknowledged.", t.AckedByClient)
	if p.endpoint == aggregated {
		p.one("", "queue_messages_published_total", "Copies that were routed to queues.", t.Routed)
	}
}

func (p rabbitPage) measureChurn(c view.Churn) {
	const family = "connection_churn_metrics"
	p.one(family, "connections_opened_total", "AMQP connections opened.", c.ConnectionCreated)
	p.one(family, "connections_closed_total", "AMQP connections closed.", c.ConnectionClosed)
	p.one(family, "channels_opened_total", "Channels opened.", c.ChannelCreated)
	p.one(family, "channels_closed_total", "Channels closed.", c.ChannelClosed)
	p.one(family, "queues_declared_total", "Declarations of queues.", c.QueueDeclared)
	p.one(family, "queues_created_total", "Queues created.", c.QueueCreated)
	p.one(family, "queues_deleted_total", "Queues deleted.", c.QueueDeleted)
}

// A gauge is a figure that each object of a kind has. Any of its families brings it to the detailed page.
type gauge[T any] struct {
	families   []string
	name, help string
	value      func(*T) int64
}

// measureEach gives each object its own samples, or on the aggregated page their sums. The first label is the virtual host.
func measureEach[T any](p rabbitPage, objects []T, labels []string, labelsOf func(*T) []string, gauges ...gauge[T]) {
	for _, g := range gauges {
		if !slices.ContainsFunc(g.families, p.has) {
			continue
		}
		if p.endpoint == aggregated {
			var sum int64
			for i := range objects {
				sum += g.value(&objects[i])
			}
			p.series(g.name, g.help)(float64(sum))
			continue
		}
		add := p.series(g.name, g.help, labels...)
		for i := range objects {
			if values := labelsOf(&objects[i]); p.covers(values[0]) {
				add(float64(g.value(&objects[i])), values...)
			}
		}
	}
}

func (p rabbitPage) measureQueues(queues []view.Queue) {
	type figure = gauge[view.Queue]
	coarse, fine, counted := []string{"queue_coarse_metrics"}, []string{"queue_metrics"}, []string{"queue_metrics", "queue_consumer_count"}
	labels, labelsOf := []string{"vhost", "queue"}, func(q *view.Queue) []string { return []string{q.VHost, q.Name} }
	measureEach(p, queues, labels, labelsOf,
		figure{coarse, "queue_messages", "Ready and unacknowledged messages.", func(q *view.Queue) int64 { return q.Messages }},
		figure{coarse, "queue_messages_ready", "Messages that wait for a consumer.", func(q *view.Queue) int64 { return q.MessagesReady }},
		figure{coarse, "queue_messages_unacked", "Messages that are out with consumers.", func(q *view.Queue) int64 { return q.MessagesUnacknowledged }},
		figure{counted, "queue_consumers", "Consumers.", func(q *view.Queue) int64 { return int64(q.Consumers) }},
		figure{fine, "queue_messages_ready_bytes", "Size of the ready bodies.", func(q *view.Queue) int64 { return q.MessageBytesReady }},
		figure{fine, "queue_messages_unacked_bytes", "Size of the unacknowledged bodies.", func(q *view.Queue) int64 { return q.MessageBytesUnacknowledged }},
		figure{fine, "queue_messages_bytes", "Size of both.", func(q *view.Queue) int64 { return q.MessageBytesReady + q.MessageBytesUnacknowledged }})
	if p.endpoint == aggregated { // sums of the rest would mean nothing, or fall as queues are deleted
		return
	}
	const keepsUp = "Whether the consumers keep up at this moment."
	measureEach(p, queues, labels, labelsOf,
		figure{fine, "queue_consumer_capacity", keepsUp, func(q *view.Queue) int64 { return int64(q.ConsumerCapacity) }},
		figure{fine, "queue_consumer_utilisation", keepsUp, func(q *view.Queue) int64 { return int64(q.ConsumerCapacity) }},
		figure{[]string{"queue_exchange_metrics"}, "queue_exchange_messages_published_total", "Messages published into the queue.",
			func(q *view.Queue) int64 { return q.MessageStats.Publish }},
		figure{[]string{"channel_queue_exchange_metrics"}, "queue_messages_published_total", "Messages published into the queue.",
			func(q *view.Queue) int64 { return q.MessageStats.Publish }},
		figure{[]string{"queue_delivery_metrics"}, "queue_messages_redelivered_total", "Deliveries flagged as redelivered.",
			func(q *view.Queue) int64 { return q.MessageStats.Redeliver }})
	measureEach(p, queues, []string{"vhost", "queue", "queue_type", "membership"},
		func(q *view.Queue) []string {
			return []string{q.VHost, q.Name, "rabbit_" + q.Type + "_queue", "leader"}
		},
		figure{slices.Concat(coarse, counted), "queue_info", "Always 1.", func(*view.Queue) int64 { return 1 }})
}

func (p rabbitPage) measureChannels(channels []view.Channel) {
	type figure = gauge[view.Channel]
	family := []string{"channel_metrics"}
	measureEach(p, channels, []string{"vhost", "channel"}, func(ch *view.Channel) []string { return []string{ch.VHost, ch.Name} },
		figure{family, "channel_consumers", "Consumers.", func(ch *view.Channel) int64 { return int64(ch.ConsumerCount) }},
		figure{family, "channel_messages_unacked", "Deliveries that are not acknowledged yet.", func(ch *view.Channel) int64 { return int64(ch.MessagesUnacknowledged) }},
		figure{family, "channel_messages_unconfirmed", "Publishes that are not confirmed yet.", func(ch *view.Channel) int64 { return int64(ch.MessagesUnconfirmed) }})
}

// measureNames adds the families that only the detailed page has.
func (p rabbitPage) measureNames(o admin.Operator) error {
	if p.has("vhost_status") {
		vhosts, err := o.VHosts(admin.Everywhere)
		if err != nil {
			return err
		}
		add := p.into.named("rabbitmq_cluster_vhost_status", "Always 1: a virtual host runs whenever a leader does.", "vhost")
		for _, v := range vhosts {
			add(1, v.Name)
		}
	}
	if !p.has("exchange_names") {
		return nil
	}
	exchanges, err := o.Exchanges(admin.Everywhere)
	add := p.into.named("rabbitmq_cluster_exchange_name", "Always 1.", "vhost", "exchange", "type")
	for _, x := range exchanges {
		if x.Name != "" && p.covers(x.VHost) {
			add(1, x.VHost, x.Name, x.Type)
		}
	}
	return err
}

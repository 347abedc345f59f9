//go:build prometheus

package monitoring

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/internal/linker/linktest"
)

const alertsFile, dashboardFile = "../../deploy/alerts.yml", "../../deploy/dashboard.json"

// RabbitMQ's overview dashboard and its operator's alerts join each of these to rabbitmq_identity_info.
const rabbitSeries = `build_info queue_messages_ready queue_messages_unacked connections channels consumers queues
	process_open_fds process_max_fds process_resident_memory_bytes resident_memory_limit_bytes
	disk_space_available_bytes disk_space_available_limit_bytes alarms_memory_used_watermark alarms_free_disk_space_watermark
	global_publishers global_messages_received_total global_messages_confirmed_total global_messages_delivered_total
	global_messages_redelivered_total global_messages_unroutable_dropped_total global_messages_unroutable_returned_total
	channel_consumers channel_messages_published_total channel_messages_unconfirmed channel_messages_unroutable_dropped_total
	global_messages_routed_total global_messages_received_confirm_total global_messages_acknowledged_total global_messages_get_empty_total
	global_messages_delivered_consume_auto_ack_total global_messages_delivered_consume_manual_ack_total
	global_messages_delivered_get_auto_ack_total global_messages_delivered_get_manual_ack_total
	connections_opened_total connections_closed_total channels_opened_total channels_closed_total
	queues_declared_total queues_created_total queues_deleted_total`

// makeTrouble leaves one message parked, one waiting and one in a journal with a cursor, and loses one. It also sets a limit, and a shovel that fails.
func makeTrouble(t *testing.T, url string) {
	site := linktest.Site{T: t, URL: url}
	site.Set("vhost-limits", "limits", `{"max-queues": 100}`)
	site.Set("shovel", "s", `{"src-uri": "amqp://", "src-queue": "work", "dest-uri": "amqp:///missing"}`)
	conn := must(amqp.Dial(url))(t)
	t.Cleanup(func() { _ = conn.Close() })
	ch := must(conn.Channel())(t)
	check(t, ch.Confirm(false))
	must(ch.QueueDeclare("work", true, false, false, false, amqp.Table{"x-delivery-limit": 0, "x-journal": true}))(t)
	check(t, ch.ExchangeDeclare("broken", "direct", true, false, false, false, amqp.Table{"alternate-exchange": "missing"}))
	for _, exchange := range []string{"", "", "", "broken"} {
		must(ch.PublishWithDeferredConfirm(exchange, "work", false, false, amqp.Publishing{}))(t).Wait()
	}
	for _, settle := range []func(amqp.Delivery) error{
		func(d amqp.Delivery) error { return d.Ack(false) },
		func(d amqp.Delivery) error { return d.Reject(true) },
	} {
		d, _, err := ch.Get("work", false)
		check(t, err)
		check(t, settle(d))
	}
	check(t, (<-must(ch.Consume("work;journal", "", false, false, false, false, amqp.Table{"x-cursor": "audit"}))(t)).Ack(false))
}

func TestWithARealPrometheus(t *testing.T) {
	nodes := brokertest.NewCluster(t, 3, brokertest.OnDisk())
	p := startPrometheus(t, nodes.HTTP, map[string]string{
		"cloakroom": "/metrics", "objects": "/metrics/per-object", "detailed": "/metrics/detailed?family=queue_coarse_metrics&family=queue_consumer_count",
	})
	p.await(t, "sum(up) == 9")
	if alerts := ask[struct{ Alerts []struct{ State string } }](t, p, "alerts").Alerts; strings.Contains(fmt.Sprint(alerts), "firing") {
		t.Errorf("a healthy cluster has the alerts %v", alerts)
	}
	makeTrouble(t, nodes.URLs[nodes.Leader()])

	t.Run("every panel of the dashboard has data", func(t *testing.T) {
		var dashboard struct {
			Panels []struct{ Targets []struct{ Expr string } }
		}
		check(t, json.Unmarshal(must(os.ReadFile(dashboardFile))(t), &dashboard))
		variables := strings.NewReplacer("$job", "cloakroom", "$vhost", ".*", "$queue", ".*", "$__rate_interval", "1m")
		for _, panel := range dashboard.Panels {
			for _, target := range panel.Targets {
				p.await(t, variables.Replace(target.Expr))
			}
		}
	})
	t.Run("RabbitMQ's queries have data", func(t *testing.T) {
		const joined = `sum(rabbitmq_%s * on(instance, job) group_left(rabbitmq_cluster, rabbitmq_node) rabbitmq_identity_info{rabbitmq_endpoint=%q})`
		for _, endpoint := range []string{"aggregated", "per-object"} {
			for name := range strings.FieldsSeq(rabbitSeries) {
				p.await(t, fmt.Sprintf(joined, name, endpoint))
			}
			p.await(t, fmt.Sprintf(joined, "queue_messages_ready", endpoint)+" == 2")
			p.await(t, fmt.Sprintf(joined, "build_info", endpoint)+" == 3")
		}
		p.await(t, `(rabbitmq_detailed_queue_consumers{queue="work"} == 0) + rabbitmq_detailed_queue_messages == 1`)
	})
	t.Run("the rules name real series, and notice trouble", func(t *testing.T) {
		for _, name := range regexp.MustCompile(`cloakroom_\w+`).FindAllString(string(must(os.ReadFile(alertsFile))(t)), -1) {
			p.await(t, name)
		}
		nodes.Stop((nodes.Leader() + 1) % 3)
		for _, alert := range []string{"MessagesParked", "MessagesDiscarded", "BrokenAlternate", "NodeDown"} {
			p.await(t, `ALERTS{alertname="Cloakroom`+alert+`"}`)
		}
		type rule struct{ Name, Health, LastError string }
		for _, r := range ask[struct{ Groups []struct{ Rules []rule } }](t, p, "rules").Groups[0].Rules {
			if r.Health != "ok" {
				t.Errorf("%+v", r)
			}
		}
	})
}

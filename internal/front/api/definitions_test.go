package api_test

import (
	"bytes"
	"math"
	"mime/multipart"
	"net/http"
	"os"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/broker"
	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
	"github.com/cloakroom-mq/cloakroom/internal/auth"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

func sampleExport(t *testing.T, name string) string {
	return string(must(os.ReadFile("../../definitions/testdata/" + name))(t))
}

func TestAnExportImportsWholeAndSurvivesARestart(t *testing.T) {
	c := start(t, brokertest.OnDisk())
	file, before := sampleExport(t, "rabbitmq4.json"), c.try("GET definitions", "").body
	created := map[string]int{"users": 1, "vhosts": 1, "permissions": 1, "policies": 1, "exchanges": 2, "queues": 2, "bindings": 3}
	equal(t, decode[view.ImportReport](c, "POST definitions?dry_run=true", file).Created, created)
	c.want(http.StatusBadRequest, "POST definitions?dry-run=true", file, "dry_run")
	equal(t, c.try("GET definitions", "").body, before)

	c.want(http.StatusNoContent, "POST definitions", file)
	c.broker.Restart()
	shop := c.as("shop", "correct horse")
	equal(t, decode[view.Explanation](shop, "POST exchanges/shop/orders/explain", `{"routing_key":"order.eu"}`).Queues, []string{"orders.eu"})
	equal(t, get[view.Queue](shop, "queues/shop/orders.eu").Policy, "limits")
	again := decode[view.ImportReport](c, "POST definitions?report=true", file)
	equal(t, [2]int{len(again.Created), len(again.Updated)}, [2]int{})

	exported := c.try("GET definitions", "").body
	other := caller{t: t, base: brokertest.New(t).HTTP, user: "guest", password: "guest"}
	other.want(http.StatusNoContent, "POST definitions", exported)
	equal(t, other.try("GET definitions", "").body, exported)

	c.create("vhosts/copy", "")
	c.want(http.StatusNoContent, "POST definitions/copy", c.try("GET definitions/shop", "").body)
	equal(t, len(get[[]view.Binding](c, "bindings/copy")), 5)
}

func TestAnImportThatFailsChangesNothing(t *testing.T) {
	c := start(t)
	c.create("queues/%2F/q", `{"durable":true}`)
	before := c.try("GET definitions", "").body
	const good = `{"vhosts":[{"name":"v"}],"users":[{"name":"u"}],`
	for rest, reason := range map[string]string{
		`"bindings":[{"source":"amq.topic","vhost":"v","destination":"no","destination_type":"queue"}]}`:                                  "no queue 'no' in vhost 'v'",
		`"bindings":[{"source":"amq.match","vhost":"/","destination":"q","destination_type":"queue","arguments":{"x-match":"several"}}]}`: "x-match",
		`"permissions":[{"user":"no","vhost":"v","configure":"","write":"","read":""}]}`:                                                  "no user 'no'",
		`"queues":[{"name":"q","vhost":"/","durable":false}]}`:                                                                            "exists with durable 'true'",
		`"queues":[{"name":"s","vhost":"/","arguments":{"x-queue-type":"rabbit_mqtt_qos0_queue"}}]}`:                                      "queue 's' in vhost '/' of type rabbit_mqtt_qos0_queue",
	} {
		c.want(http.StatusBadRequest, "POST definitions", good+rest, reason)
		equal(t, c.try("GET definitions", "").body, before)
	}
}

func TestUnsupportedDefinitionsCanBeSkipped(t *testing.T) {
	c := start(t)
	var form bytes.Buffer
	w := multipart.NewWriter(&form)
	must(must(w.CreateFormFile("file", "export.json"))(t).Write([]byte(sampleExport(t, "rabbitmq3.json"))))(t)
	check(t, w.Close())
	report := decode[view.ImportReport](c.with("Content-Type", w.FormDataContentType()), "POST definitions?skip_unsupported=true", form.String())
	equal(t, len(report.Skipped), 6)
	equal(t, get[view.Queue](c.as("old", "correct horse"), "queues/%2F/work").Type, "classic") // as RabbitMQ, which reads only x-queue-type
	c.awaitLog("shovel 'to-dc2'", `msg="definitions imported" user=guest`)
}

func TestAnExportIsRefusedIfJSONWouldAlterAName(t *testing.T) {
	c := start(t)
	app := c.broker.Client()
	c.create("queues/%2F/q", `{"durable":true}`)
	for named, thing := range map[string]client.Declaration{
		`queue \"caf\\xe9\"`:         client.Queue{Name: "caf\xe9"},
		`exchange \"caf\\xe9\"`:      client.Exchange{Name: "caf\xe9"},
		`binding key \"\\xff\\x01\"`: client.Binding{Exchange: "amq.direct", Queue: "q", Key: "\xff\x01"},
	} {
		equal(t, app.Declare(t.Context(), thing), nil)
		c.want(http.StatusConflict, "GET definitions", "", named)
		equal(t, app.Delete(t.Context(), thing), nil)
		c.want(http.StatusOK, "GET definitions", "")
	}
}

func TestExclusiveQueuesAreNotExported(t *testing.T) {
	c := start(t)
	_, ch := c.dial()
	q := must(ch.QueueDeclare("", false, false, true, false, nil))(t)
	check(t, ch.QueueBind(q.Name, "k", "amq.topic", false, nil))
	c.want(http.StatusOK, "GET definitions", "", `"queues":[]`, `"bindings":[]`)
}

func TestDefinitionsAtStartAddOnlyWhatIsMissing(t *testing.T) {
	file := `{"users":[{"name":"guest","tags":"administrator","password_hash":"` + auth.Hash(auth.RabbitSHA256, "changed") + `"}],
		"queues":[{"name":"a","vhost":"/"},{"name":"b","vhost":"/"}],
		"policies":[{"name":"p","vhost":"/","pattern":"","definition":{"max-length":1}}]}`
	c := start(t, brokertest.OnDisk(), brokertest.WithConfig(func(c *broker.Config) { c.Definitions = []byte(file) }))
	c.want(http.StatusUnauthorized, "GET whoami", "")
	c = c.as("guest", "changed")
	c.want(http.StatusNoContent, "DELETE queues/%2F/a", "")
	c.want(http.StatusNoContent, "DELETE queues/%2F/b", "")
	c.create("queues/%2F/b", `{"durable":true}`)
	c.want(http.StatusNoContent, "PUT policies/%2F/p", `{"pattern":"","definition":{"max-length":2}}`)
	c.broker.Restart()
	c.want(http.StatusOK, "GET queues/%2F/a", "", `"max-length":2`)
	c.want(http.StatusOK, "GET queues/%2F/b", "", `"durable":true`)
}

func TestBadDefinitionsStopTheStart(t *testing.T) {
	t.Parallel()
	for file, reason := range map[string]string{`{"queus":[]}`: "queus", `{"queues":[{"name":"q","vhost":"no"}]}`: "no vhost 'no'"} {
		b, err := broker.Open(broker.Config{Listen: "127.0.0.1:0", InMemory: true, Definitions: []byte(file)})
		if err == nil {
			_ = b.Close()
			t.Fatalf("%s was accepted", file)
		}
		contains(t, err.Error(), reason)
	}
}

func TestACopyRoutesAsTheOriginalWhateverItsArgumentsHold(t *testing.T) {
	c := start(t)
	_, ch := c.dial()
	values := map[string]amqp.Table{
		"bytes": {"k": []byte{0xff, 0, 1}}, "latin": {"k": "caf\xe9"}, "name": {"caf\xe9": "v"}, "float": {"k": float32(0.1)},
		"infinity": {"k": math.Inf(1)}, "nested": {"k": amqp.Table{"in": []byte{0xfe}}}, "long": {"k": int64(math.MaxInt64)},
	}
	for name, arguments := range values {
		must(ch.QueueDeclare(name, true, false, false, false, arguments))(t)
		check(t, ch.QueueBind(name, "", "amq.match", false, arguments))
	}
	exported := c.want(http.StatusOK, "GET definitions", "", `"arguments":{"k":9223372036854775807}`).body
	b := brokertest.New(t)
	other := caller{t: t, broker: b, base: b.HTTP, user: "guest", password: "guest"}
	other.want(http.StatusNoContent, "POST definitions", exported)
	equal(t, other.try("GET definitions", "").body, exported)
	_, ch = other.dial()
	for name, headers := range values {
		check(t, ch.Publish("amq.match", "", false, false, amqp.Publishing{Headers: headers}))
		if q := must(ch.QueueDeclarePassive(name, true, false, false, false, nil))(t); q.Messages != 1 {
			t.Errorf("queue %s of the copy has %d messages, want 1", name, q.Messages)
		}
	}
}

func TestUnsupportedDefinitionsCanBeSkippedAtStart(t *testing.T) {
	c := start(t, brokertest.WithConfig(func(c *broker.Config) {
		c.Definitions, c.DefinitionsSkipUnsupported = []byte(sampleExport(t, "rabbitmq3.json")), true
	}))
	c.want(http.StatusOK, "GET queues/%2F/work", "")
	c.awaitLog("shovel 'to-dc2'")
}

func TestAVirtualHostIsRefusedWhatItWouldNotGet(t *testing.T) {
	c := start(t)
	c.want(http.StatusBadRequest, "PUT vhosts/v", `{"tracing":true}`, "unsupported", "tracing")
	c.want(http.StatusBadRequest, "PUT vhosts/v", `{"protected_from_deletion":true}`, "unsupported", "deletion")
	c.create("vhosts/v", `{"tracing":false}`)
}

func TestAnImportWithNoReportWarnsInHeaders(t *testing.T) {
	c := start(t)
	contains(t, c.want(http.StatusNoContent, "POST definitions", `{"$schema":"s"}`).header.Get(view.WarningHeader), "$schema")
}

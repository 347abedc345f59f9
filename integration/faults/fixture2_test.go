package faults

import (
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/client"
	"github.com/cloakroom-mq/cloakroom/integration/internal/daemon"
)

// This is the part of a fixture that level 2 has added.

// fixtureBindings is more than one command can define or remove.
const fixtureBindings = 4200

func manyBindings(source, queue string) string {
	var bindings []string
	for i := range fixtureBindings {
		bindings = append(bindings, fmt.Sprintf(`{"source":%q,"destination":%q,"destination_type":"queue","routing_key":"%d"}`, source, queue, i))
	}
	return `{"bindings":[` + strings.Join(bindings, ",") + `]}`
}

func fillLevel2(t *testing.T, d *daemon.Daemon) {
	_, ch := dial(t, d, "left", "condemned", "imported")
	for name, arguments := range map[string]amqp.Table{
		"right": {"x-journal": true, "x-journal-max-age": int64(century)}, "full": {"x-max-length": 0, "x-overflow": "reject-publish"},
	} {
		_, err := ch.QueueDeclare(name, true, false, false, false, arguments)
		check(t, err)
	}
	for _, name := range []string{"left", "right", "full"} {
		check(t, ch.QueueBind(name, "", "amq.fanout", false, nil))
	}
	producer, err := client.Dial(t.Context(), d.URL())
	check(t, err)
	defer producer.Close()
	if producer.Send(t.Context(), client.ToExchange("amq.fanout", ""), "fanned out") == nil {
		t.Fatal("a full queue took the message")
	}
	if producer.Send(t.Context(), client.ToQueue("full"), strings.NewReader(strings.Repeat("withdrawn", 1000))) == nil {
		t.Fatal("a full queue took the upload")
	}
	check(t, get(t, ch, "right").Ack(false))
	publish(t, ch, "passing", amqp.Publishing{MessageId: "unwanted"})
	check(t, get(t, ch, "passing").Reject(false))
	check(t, ch.Close())
	expectHTTP(t, d, http.StatusNoContent, http.MethodPost, "/api/definitions/%2F", manyBindings("amq.direct", "condemned"))
	logInAndOut(t, d)
	fillGroupsAndStreams(t, d)
	for _, setting := range level2Settings() {
		if status, answer := call(d, http.MethodPut, "/api/"+setting.path, strings.NewReader(setting.body)); status/100 != 2 {
			t.Fatalf("%s: %s", setting.path, answer)
		}
	}
	eventually(t, "the shovel to make its source", func() bool {
		_, answer := call(d, http.MethodPost, "/api/exchanges/other/amq.default/publish",
			strings.NewReader(`{"routing_key":"near","properties":{},"payload":"shovelled","payload_encoding":"string"}`))
		return strings.Contains(string(answer), `"routed":true`)
	})
	eventually(t, "the shovel to leave a receipt", func() bool { return shovelled(t, d) == 1 })
}

func shovelled(t *testing.T, d *daemon.Daemon) int {
	return strings.Count(expectHTTP(t, d, http.StatusOK, http.MethodGet, "/api/queues/other/beyond/messages", ""), `"shovelled"`)
}

// A setting is PUT at path, and the definitions then have mark.
type setting struct{ path, body, mark string }

func level2Settings() []setting {
	return []setting{
		{"vhost-limits/other/max-queues", `{"value":4711}`, "4711"},
		{"user-limits/reader/max-channels", `{"value":4712}`, "4712"},
		{"operator-policies/other/cap", `{"pattern":"^capped$","definition":{"max-length":4713}}`, "4713"},
		{"topic-permissions/other/reader", `{"exchange":"amq.topic","write":"^own-keys$","read":""}`, "own-keys"},
		{"schedules/other/leap", `{"cron":"0 0 29 2 *","exchange":"amq.fanout","routing_key":"","payload":"a leap day"}`, "0 0 29 2 *"},
		{"parameters/shovel/other/local", `{"value":{"src-uri":"amqp:///other","src-queue":"near","dest-uri":"amqp:///other","dest-queue":"beyond"}}`, "beyond"},
	}
}

func fillGroupsAndStreams(t *testing.T, d *daemon.Daemon) {
	_, ch := dial(t, d)
	for name, arguments := range map[string]amqp.Table{"grouped": {"x-group-by": "correlation-id"}, "stream": {"x-queue-type": "stream"}} {
		_, err := ch.QueueDeclare(name, true, false, false, false, arguments)
		check(t, err)
		for _, body := range []string{"first of its key", "second of its key"} {
			publish(t, ch, name, amqp.Publishing{CorrelationId: "the key", Body: []byte(body)})
		}
	}
	expectHTTP(t, d, http.StatusNoContent, http.MethodPost, "/api/queues/%2F/grouped/pause", "")
}

func logInAndOut(t *testing.T, d *daemon.Daemon) {
	jar, err := cookiejar.New(nil)
	check(t, err)
	for _, method := range []string{http.MethodPost, http.MethodDelete} {
		request, err := http.NewRequest(method, "http://"+d.Address+"/console/session", strings.NewReader(`{"name":"guest","password":"guest"}`))
		check(t, err)
		response, err := (&http.Client{Jar: jar}).Do(request)
		check(t, err)
		check(t, response.Body.Close())
		if response.StatusCode/100 != 2 {
			t.Fatalf("%s of a session: %s", method, response.Status)
		}
	}
}

// leaveUnfinished begins work in slices on a broker that does none. The requests end when the broker does.
func leaveUnfinished(t *testing.T, d *daemon.Daemon) (requests *sync.WaitGroup) {
	expectHTTP(t, d, http.StatusCreated, http.MethodPut, "/api/vhosts/passing", "")
	expectHTTP(t, d, http.StatusNoContent, http.MethodDelete, "/api/vhosts/passing", "")
	requests = &sync.WaitGroup{}
	requests.Go(func() { call(d, http.MethodDelete, "/api/queues/%2F/condemned", nil) })
	requests.Go(func() {
		call(d, http.MethodPost, "/api/definitions/%2F", strings.NewReader(manyBindings("amq.topic", "imported")))
	})
	eventually(t, "the import's first slice", func() bool { return countBindings(t, d, "imported") > 0 })
	return requests
}

func countBindings(t *testing.T, d *daemon.Daemon, queue string) int {
	return strings.Count(expectHTTP(t, d, http.StatusOK, http.MethodGet, "/api/queues/%2F/"+queue+"/bindings", ""), `"source":"amq.`)
}

func expectLevel2(t *testing.T, d *daemon.Daemon) {
	read := func(path string) string { return expectHTTP(t, d, http.StatusOK, http.MethodGet, "/api/"+path, "") }
	contains(t, read("queues/%2F/left/messages"), "fanned out")
	contains(t, read("journals/%2F/right"), "fanned out")
	contains(t, read("discards"), "unwanted")
	definitions := read("definitions")
	for _, setting := range level2Settings() {
		contains(t, definitions, setting.mark)
	}
	if copies := shovelled(t, d); copies != 1 {
		t.Errorf("the shovel's message is there %d times", copies)
	}
	contains(t, read("queues/%2F/grouped/groups"), "the key")
	contains(t, read("queues/%2F/grouped"), `"paused":true`)
	contains(t, read("journals/%2F/stream"), "first of its key", "second of its key")
	eventually(t, "the import and the deletion to end", func() bool {
		status, _ := call(d, http.MethodGet, "/api/queues/%2F/condemned", nil)
		return status == http.StatusNotFound && countBindings(t, d, "imported") == fixtureBindings
	})
}

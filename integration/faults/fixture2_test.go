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
	eventually(t, "the import and the deletion to end", func() bool {
		status, _ := call(d, http.MethodGet, "/api/queues/%2F/condemned", nil)
		return status == http.StatusNotFound && countBindings(t, d, "imported") == fixtureBindings
	})
}

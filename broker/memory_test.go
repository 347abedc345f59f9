package broker_test

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/broker"
	"github.com/cloakroom-mq/cloakroom/internal/system/memwatch"
)

// awaitAnswer asks until the status and the body have each of the texts.
func awaitAnswer(t *testing.T, b *broker.Broker, method, path string, texts ...string) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for answer := ""; len(texts) > 0; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%s %s: %q is not in %s", method, path, texts[0], answer)
		}
		request, err := http.NewRequestWithContext(t.Context(), method, fmt.Sprint("http://guest:guest@", b.Addr(), path), strings.NewReader("{}"))
		must(t, err)
		request.Close = true
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		body, err := io.ReadAll(response.Body)
		must(t, err)
		must(t, response.Body.Close())
		answer = fmt.Sprint("status ", response.StatusCode, " ", string(body))
		for len(texts) > 0 && strings.Contains(answer, texts[0]) {
			texts = texts[1:]
		}
	}
}

// occupy makes that many bytes resident. The race detector must not see it: its record of the writes would never be freed.
//
//go:norace
func occupy(size int64) []byte {
	hoard := make([]byte, size)
	for i := 0; i < len(hoard); i += 4096 {
		hoard[i] = 1
	}
	return hoard
}

// inOwnProcess reports whether the test is running alone. If not, it runs it so.
func inOwnProcess(t *testing.T) bool {
	const marker = "CLOAKROOM_TEST_ALONE"
	if os.Getenv(marker) != "" {
		return true
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v")
	child.Env = append(os.Environ(), marker+"=1")
	if out, err := child.CombinedOutput(); err != nil || !bytes.Contains(out, []byte("--- PASS")) {
		t.Errorf("%v\n%s", err, out)
	}
	return false
}

// The test is the embedding program, and it is what takes the memory. Only the follower has a low limit.
// Beside what other tests have left, it would need gigabytes, and to free those stalls both nodes into an election.
func TestOneNodeLowOnMemoryHoldsBackAllButConsumersAndOperators(t *testing.T) {
	if !inOwnProcess(t) {
		return
	}
	secret := bytes.Repeat([]byte("s"), 32)
	leader := open(t, broker.Config{DataDir: t.TempDir(), ClusterSecret: secret, Peers: []string{anyPort}})
	must(t, leader.WaitReady(t.Context()))
	now, _ := memwatch.New(0, slog.New(slog.DiscardHandler)).Reading()
	limit := 2*now.Used + 128<<20
	follower := open(t, broker.Config{DataDir: t.TempDir(), ClusterSecret: secret, Join: leader.Addr().String(), MemoryLimit: limit})
	must(t, follower.WaitReady(t.Context()))
	awaitAnswer(t, leader, http.MethodGet, "/api/nodes", fmt.Sprintf(`"memory_limit":%d,"mem_alarm":false`, limit))

	consumer, declarer, latecomer := channel(t, leader.URL()), channel(t, leader.URL()), channel(t, leader.URL())
	publish(t, declarer, "q", []byte("first"))
	publish(t, declarer, "q", []byte("second"))
	publish(t, declarer, "junk", nil)
	must(t, consumer.Qos(1, 0, false))
	deliveries, err := consumer.Consume("q", "", false, false, false, false, nil)
	must(t, err)
	publisher, err := amqp.Dial(follower.URL())
	must(t, err)
	defer publisher.Close()
	blocked := publisher.NotifyBlocked(make(chan amqp.Blocking, 2))
	publishing, err := publisher.Channel()
	must(t, err)

	hoard := occupy(limit)
	reason := follower.Addr().String() + " is low on memory"
	awaitAnswer(t, leader, http.MethodGet, "/api/health/checks/alarms", "status 503", reason)
	awaitAnswer(t, leader, http.MethodGet, "/api/attention", "consumers are refused", reason)
	awaitAnswer(t, leader, http.MethodGet, "/api/nodes", `"mem_alarm":true`, `"disk_free_alarm":false`)
	awaitAnswer(t, follower, http.MethodGet, "/metrics", "cloakroom_memory_alarm 1", "cloakroom_log_lines_dropped_total 0")
	awaitAnswer(t, follower, http.MethodPut, "/api/queues/%2F/new", "status 507", reason)
	awaitAnswer(t, follower, http.MethodDelete, "/api/queues/%2F/junk/contents", "status 20")
	refused := func(what string, err error) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("%s: got %v", what, err)
		}
	}
	_, err = amqp.Dial(leader.URL())
	refused("a connection", err)
	_, err = declarer.QueueDeclare("q", true, false, false, false, nil)
	must(t, err)
	_, err = declarer.QueueDeclare("new", true, false, false, false, nil)
	refused("a declaration", err)
	_, err = latecomer.Consume("q", "", false, false, false, false, nil)
	refused("a consumer", err)
	must(t, publishing.Publish("", "q", false, false, amqp.Publishing{Body: []byte("third")}))
	if notice := <-blocked; !notice.Active || !strings.Contains(notice.Reason, reason) {
		t.Errorf("the publisher was told %+v", notice)
	}
	must(t, (<-deliveries).Ack(false))
	must(t, (<-deliveries).Ack(false))

	runtime.KeepAlive(hoard) // and no longer
	if notice := <-blocked; notice.Active || string((<-deliveries).Body) != "third" {
		t.Errorf("the publisher was told %+v, or its message was lost", notice)
	}
	publish(t, channel(t, leader.URL()), "new", nil)
}

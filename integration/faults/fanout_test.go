//go:build linux && disks

package faults

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Each load multiplies what it is sent: by the queues of a fan-out, or again as each of those dead-letters its copy.
func TestTheAlarmComesInTimeForWhatMultipliesAndPurgesEndIt(t *testing.T) {
	t.Parallel()
	for name, load := range map[string]struct {
		queues    int
		arguments string
	}{
		"100 queues":   {100, ""},
		"5,000 queues": {5000, ""},
		"dead letters": {100, `"x-max-length":10,"x-dead-letter-exchange":"","x-dead-letter-routing-key":"dead"`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			disk := newDisk(t, 64<<20)
			d := startOn(t, disk.data())
			names, queues, bindings := []string{"dead"}, []string{`{"name":"dead","durable":true}`}, []string(nil)
			for i := range load.queues {
				names = append(names, fmt.Sprint(i))
				queues = append(queues, fmt.Sprintf(`{"name":"%d","durable":true,"arguments":{%s}}`, i, load.arguments))
				bindings = append(bindings, fmt.Sprintf(`{"source":"amq.fanout","destination":"%d","destination_type":"queue"}`, i))
			}
			expectHTTP(t, d, http.StatusNoContent, http.MethodPost, "/api/definitions/%2F",
				`{"queues":[`+strings.Join(queues, ",")+`],"bindings":[`+strings.Join(bindings, ",")+`]}`)
			conn, flooding := dial(t, d)
			notices := conn.NotifyBlocked(make(chan amqp.Blocking, 1024))
			ended := make(chan struct{})
			go func() {
				defer close(ended)
				for m := (amqp.Publishing{Body: bodyOf(0, 3000)}); flooding.Publish("amq.fanout", "", false, false, m) == nil; {
				}
			}()
			// The first alarms may pass, as what was counted for unwritten changes turns out to be less.
			expectBlocking(t, notices, true)
			eventually(t, "the disk itself to be low", func() bool { return disk.free() < 20<<20 })
			hangUp(conn)
			<-ended

			_, ch := dial(t, d)
			check(t, get(t, ch, "0").Ack(false))
			if free := disk.free(); free < 1<<20 {
				t.Errorf("only %d bytes are free", free)
			}
			for _, name := range append(names[1:], "dead") {
				_, err := ch.QueuePurge(name, false)
				check(t, err)
			}
			eventually(t, "the alarm to end", func() bool {
				status, _ := call(d, http.MethodGet, "/api/health/checks/alarms", nil)
				return status == http.StatusOK
			})
			if strings.Contains(d.Logs(), "the disk is full") {
				t.Error("the disk was full on the way")
			}
		})
	}
}

package api_test

import (
	"encoding/binary"
	"io"
	"net/http"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// The times are in BenchmarkFairness. This shows that taking turns leaves no publisher behind.
func TestPublishersThatTakeTurnsAreAllConfirmedInOrder(t *testing.T) {
	const publishers, count = 8, 300
	c := start(t)
	c.create("queues/%2F/q", "")
	c.create("vhosts/other", "")
	c.want(http.StatusCreated, "POST blobs/other", "which makes the share a tight one")

	stalled, rest := io.Pipe()
	r := must(http.NewRequestWithContext(t.Context(), http.MethodPost, c.base+"/api/blobs/%2F", stalled))(t)
	r.SetBasicAuth(c.user, c.password)
	var uploading, publishing sync.WaitGroup
	uploading.Go(func() {
		response, err := http.DefaultClient.Do(r)
		if err != nil || response.Body.Close() != nil || response.StatusCode != http.StatusCreated {
			t.Errorf("the upload that stalled: %v, %v", response, err)
		}
	})
	must(rest.Write(make([]byte, 1<<20)))(t)

	for publisher := range byte(publishers) {
		_, ch := c.dial()
		check(t, ch.Confirm(false))
		confirms := ch.NotifyPublish(make(chan amqp.Confirmation, count))
		publishing.Go(func() {
			for i := range uint16(count) {
				body := binary.BigEndian.AppendUint16([]byte{publisher}, i)
				if i%150 == 149 {
					body = append(body, make([]byte, 1<<20)...)
				}
				if err := ch.Publish("", "q", false, false, amqp.Publishing{Body: body}); err != nil {
					t.Error(err)
				}
			}
			for range count {
				if confirm := <-confirms; !confirm.Ack {
					t.Errorf("publisher %d got %+v", publisher, confirm)
				}
			}
		})
	}
	publishing.Wait()
	check(t, rest.Close())
	uploading.Wait()

	_, ch := c.dial()
	deliveries := must(ch.Consume("q", "", true, false, false, false, nil))(t)
	var next [publishers]uint16
	for range publishers * count {
		body := (<-deliveries).Body
		equal(t, binary.BigEndian.Uint16(body[1:]), next[body[0]])
		next[body[0]]++
	}
}

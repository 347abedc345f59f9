package scale

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/integration/internal/daemon"
)

// BenchmarkFairness has one virtual host publish as fast as it can from 64 connections, while another
// confirms one message at a time. Nothing is set to keep them apart.
func BenchmarkFairness(b *testing.B) {
	binary, err := daemon.Build(b.TempDir())
	check(b, err)
	for _, sizes := range [][2]int{{100, 100}, {3 << 10, 100}, {64 << 10, 100}, {1 << 20, 100}, {16 << 20, 100}, {1 << 20, 64 << 10}} {
		b.Run(fmt.Sprintf("%d-beside-%d", sizes[1], sizes[0]), func(b *testing.B) {
			const connections, warmUp, measured = 64, time.Second, 4 * time.Second
			s := startSite(b, binary)
			quiet, body := s.channel("bystander"), make([]byte, sizes[0])
			confirmTimes(b, quiet, sizes[1], warmUp/4)
			var confirmed atomic.Int64
			var flooding sync.WaitGroup
			var over atomic.Bool
			for range connections {
				ch := s.channel("load")
				flooding.Go(func() { flood(b, ch, body, &over, &confirmed) })
			}
			confirmTimes(b, quiet, sizes[1], warmUp)
			before := confirmed.Load()
			waits := confirmTimes(b, quiet, sizes[1], measured)
			rate := float64(confirmed.Load()-before) / measured.Seconds()
			over.Store(true)
			flooding.Wait()
			b.ReportMetric(rate, "flood-msg/s")
			b.ReportMetric(rate*float64(len(body))/1e6, "flood-MB/s")
			b.ReportMetric(millis(waits[len(waits)/2]), "ms-p50")
			b.ReportMetric(millis(waits[len(waits)-1]), "ms-max")
			s.under(millis(waits[len(waits)*99/100]), 25, "ms-p99")
		})
	}
}

// flood publishes until it is over, and is held back only by the broker: it never waits for a confirm.
func flood(b *testing.B, ch *amqp.Channel, body []byte, over *atomic.Bool, confirmed *atomic.Int64) {
	_, err := ch.QueueDeclare("q", true, false, false, false, amqp.Table{"x-max-length-bytes": 1 << 30})
	if err == nil {
		err = ch.Confirm(false)
	}
	confirms := ch.NotifyPublish(make(chan amqp.Confirmation, 1024))
	go func() { // until the connection closes
		for c := range confirms {
			if c.Ack {
				confirmed.Add(1)
			}
		}
	}()
	for err == nil && !over.Load() {
		err = ch.Publish("", "q", false, false, amqp.Publishing{Body: body})
	}
	if err != nil {
		b.Error(err)
	}
}

// confirmTimes publishes for a while, and returns how long each confirm took, in order of length.
func confirmTimes(b *testing.B, ch *amqp.Channel, size int, length time.Duration) (waits []time.Duration) {
	_, err := ch.QueueDeclare("q", true, false, false, false, amqp.Table{"x-max-length": 100})
	check(b, err)
	check(b, ch.Confirm(false))
	body := make([]byte, size)
	for end := time.Now().Add(length); time.Now().Before(end); time.Sleep(5 * time.Millisecond) {
		began := time.Now()
		confirm, err := ch.PublishWithDeferredConfirm("", "q", false, false, amqp.Publishing{Body: body})
		check(b, err)
		if !confirm.Wait() {
			b.Fatal("the quiet publisher is refused")
		}
		waits = append(waits, time.Since(began))
	}
	slices.Sort(waits)
	return waits
}

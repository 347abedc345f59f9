//go:build rabbitmq && unix

package differential

import (
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/integration/internal/daemon"
)

const (
	replayed       = 200_000
	replayPrefetch = 2000
	replayRounds   = 3
)

// BenchmarkReplay reads a stream of 256-byte messages from its start, on each broker in turn, and reports the medians.
func BenchmarkReplay(b *testing.B) {
	binary, err := daemon.Build(b.TempDir())
	check(b, err)
	ours, theirs := filledStream(b, binary.Start(b).Address), filledStream(b, startRabbitMQ(b))
	var ourRates, theirRates []float64
	for range replayRounds {
		ourRates, theirRates = append(ourRates, replayRate(b, ours)), append(theirRates, replayRate(b, theirs))
	}
	slices.Sort(ourRates)
	slices.Sort(theirRates)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ourRates[replayRounds/2], "msg/s-Cloakroom")
	b.ReportMetric(theirRates[replayRounds/2], "msg/s-RabbitMQ")
}

func filledStream(b *testing.B, address string) *amqp.Connection {
	conn, err := amqp.Dial("amqp://guest:guest@" + address + "/")
	check(b, err)
	b.Cleanup(func() { _ = conn.Close() })
	ch, err := conn.Channel()
	check(b, err)
	check(b, ch.Confirm(false))
	_, err = ch.QueueDeclare("replayed", true, false, false, false, amqp.Table{"x-queue-type": "stream"})
	check(b, err)
	body := make([]byte, 256)
	for i := 1; i <= replayed; i++ {
		confirm, err := ch.PublishWithDeferredConfirm("", "replayed", false, false, amqp.Publishing{Body: body})
		if check(b, err); i%replayPrefetch == 0 && !confirm.Wait() {
			b.Fatal("a publish was not confirmed")
		}
	}
	return conn
}

func replayRate(b *testing.B, conn *amqp.Connection) float64 {
	ch, err := conn.Channel()
	check(b, err)
	defer ch.Close()
	check(b, ch.Qos(replayPrefetch, 0, false))
	began := time.Now()
	deliveries, err := ch.Consume("replayed", "", false, false, false, false, amqp.Table{"x-stream-offset": "first"})
	check(b, err)
	for offset := range int64(replayed) {
		d := <-deliveries
		if got := d.Headers["x-stream-offset"]; got != offset {
			b.Fatalf("got the offset %v, want %d", got, offset)
		}
		if offset%(replayPrefetch/10) == 0 {
			check(b, d.Ack(true))
		}
	}
	return replayed / time.Since(began).Seconds()
}

package scale

import (
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/integration/internal/daemon"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
)

// BenchmarkFairness has one virtual host publish as fast as it can from 64 connections, while another
// confirms one message at a time. Nothing is set to keep them apart.
func BenchmarkFairness(b *testing.B) {
	binary, err := daemon.Build(b.TempDir())
	check(b, err)
	for _, sizes := range [][2]int{{100, 100}, {3 << 10, 100}, {64 << 10, 100}, {1 << 20, 100}, {16 << 20, 100}, {1 << 20, 64 << 10}} {
		b.Run(fmt.Sprintf("%d-beside-%d", sizes[1], sizes[0]), func(b *testing.B) {
			const connections, warmUp, measured = 64, time.Second, 3 * time.Second
			s := startSite(b, binary)
			quiet, frames := s.channel("bystander"), publishFrames(sizes[0])
			var sockets []net.Conn
			for range connections {
				sockets = append(sockets, s.floodSocket())
			}
			var flooding sync.WaitGroup
			for _, socket := range sockets {
				flooding.Go(func() {
					for err := error(nil); err == nil; {
						_, err = socket.Write(frames)
					}
				})
			}
			confirmTimes(b, quiet, sizes[1], warmUp)
			before, began := s.flooded(), time.Now()
			waits := confirmTimes(b, quiet, sizes[1], measured)
			rate := float64(s.flooded()-before) / time.Since(began).Seconds()
			for _, socket := range sockets {
				check(b, socket.Close()) // which fails if the broker has ended it
			}
			flooding.Wait()
			b.ReportMetric(rate, "flood-msg/s")
			b.ReportMetric(rate*float64(sizes[0])/1e6, "flood-MB/s")
			b.ReportMetric(millis(waits[len(waits)/2]), "ms-p50")
			b.ReportMetric(millis(waits[len(waits)-1]), "ms-max")
			s.under(millis(waits[len(waits)*99/100]), 25, "ms-p99")
		})
	}
}

// floodSocket returns that of a connection whose channel 1 is in confirm mode. Writing frames that are ready
// made is faster than any client library, leaves the CPU to the broker, and waits for no confirm.
func (s site) floodSocket() (socket net.Conn) {
	conn, err := amqp.DialConfig(s.URL()+"load", amqp.Config{Dial: func(network, address string) (_ net.Conn, err error) {
		socket, err = new(net.Dialer).DialContext(s.b.Context(), network, address)
		return socket, err
	}})
	check(s.b, err)
	ch, err := conn.Channel()
	check(s.b, err)
	_, err = ch.QueueDeclare("q", true, false, false, false, amqp.Table{"x-max-length-bytes": 1 << 30})
	check(s.b, err)
	check(s.b, ch.Confirm(false))
	return socket
}

// publishFrames returns whole publishes of a size, enough for one large write.
func publishFrames(size int) (frames []byte) {
	const frameMax = 128 << 10
	for len(frames) < 64<<10 {
		frames = wire.AppendMethod(frames, 1, &wire.BasicPublish{RoutingKey: "q"})
		frames = wire.AppendHeader(frames, 1, uint64(size), new(message.Properties).Append(nil))
		frames = wire.AppendBody(frames, 1, make([]byte, size), frameMax)
	}
	return frames
}

// flooded returns how many of the flood's messages the broker has taken.
func (s site) flooded() int64 {
	var q view.Queue
	check(s.b, json.Unmarshal(s.request("GET", "/api/queues/load/q", ""), &q))
	return q.MessageStats.Publish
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

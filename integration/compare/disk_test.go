//go:build linux

package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sys/unix"

	"github.com/cloakroom-mq/cloakroom/integration/internal/daemon"
)

const benchQueue = "measured"

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func build(b *testing.B) daemon.Binary {
	binary, err := daemon.Build(b.TempDir())
	must(b, err)
	return binary
}

func confirming(b *testing.B, d *daemon.Daemon) *amqp091.Channel {
	conn, err := amqp091.Dial(d.URL())
	must(b, err)
	b.Cleanup(func() { _ = conn.Close() })
	ch, err := conn.Channel()
	must(b, err)
	_, err = ch.QueueDeclare(benchQueue, true, false, false, false, nil)
	must(b, err)
	must(b, ch.Confirm(false))
	return ch
}

// send publishes some messages, and waits for their confirms.
func send(b *testing.B, ch *amqp091.Channel, count int, body []byte) {
	confirms := make([]*amqp091.DeferredConfirmation, count)
	for i := range confirms {
		var err error
		confirms[i], err = ch.PublishWithDeferredConfirm("", benchQueue, false, false, amqp091.Publishing{Body: body})
		must(b, err)
	}
	for _, confirm := range confirms {
		if !confirm.Wait() {
			b.Fatal("a publish was not confirmed")
		}
	}
}

// BenchmarkConfirmBesideLarge differs from the workload `mixed` in that the large bodies have a process
// of their own. So the time that a client spends on them is not counted against the broker.
func BenchmarkConfirmBesideLarge(b *testing.B) {
	binary := build(b)
	d := binary.Start(b)
	ch := confirming(b, d)
	var waits []time.Duration
	for b.Loop() {
		large := binary.Command(b.Context(), "bench", "large", "--for=3s", "--rounds=1", "--url", d.URL())
		must(b, large.Start())
		for began := time.Now(); time.Since(began) < 3*time.Second; time.Sleep(2 * time.Millisecond) {
			sent := time.Now()
			send(b, ch, 1, make([]byte, 256))
			waits = append(waits, time.Since(sent))
		}
		must(b, large.Wait())
	}
	slices.Sort(waits)
	b.ReportMetric(waits[len(waits)/2].Seconds()*1e3, "p50-ms")
	b.ReportMetric(waits[len(waits)*99/100].Seconds()*1e3, "p99-ms")
}

func BenchmarkBacklog(b *testing.B) {
	const backlogBytes, batchBytes = 256 << 20, 4 << 20
	binary := build(b)
	for name, size := range map[string]int{"1KiB": 1 << 10, "64KiB": 64 << 10} {
		for _, cache := range []string{"warm", "cold"} {
			b.Run(name+"/"+cache, func(b *testing.B) {
				d := binary.Start(b)
				ch := confirming(b, d)
				var draining time.Duration
				for b.Loop() {
					for range backlogBytes / batchBytes {
						send(b, ch, batchBytes/size, make([]byte, size))
					}
					time.Sleep(1200 * time.Millisecond) // for the checkpoint
					if cache == "cold" {
						evict(b, d.Data)
					}
					draining += drain(b, ch, backlogBytes/size)
				}
				b.ReportMetric(float64(b.N*backlogBytes/size)/draining.Seconds(), "msg/s")
			})
		}
	}
}

// evict takes a folder's files out of the system's cache.
func evict(b *testing.B, dir string) {
	must(b, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		return unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)
	}))
}

func drain(b *testing.B, ch *amqp091.Channel, count int) time.Duration {
	began := time.Now()
	must(b, ch.Qos(1000, 0, false))
	deliveries, err := ch.Consume(benchQueue, "drain", false, false, false, false, nil)
	must(b, err)
	for i := 1; i <= count; i++ {
		if d := <-deliveries; i%128 == 0 || i == count {
			must(b, d.Ack(true))
		}
	}
	must(b, ch.Cancel("drain", false))
	return time.Since(began)
}

//go:build linux && planted

package clusters

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/bench"
)

// BenchmarkResume kills the leader, and measures the longest gaps that a stock client on a follower sees
// between confirms and between deliveries. The followers have a crowd of other clients, which hold 20 messages each.
func BenchmarkResume(b *testing.B) {
	for _, crowd := range []int{0, 5000} {
		b.Run(fmt.Sprint(crowd, "-connections"), func(b *testing.B) {
			var confirms, deliveries []time.Duration
			for b.Loop() {
				confirm, delivery := resumeOnce(b, crowd)
				confirms, deliveries = append(confirms, confirm), append(deliveries, delivery)
			}
			b.Log("confirms", confirms, "deliveries", deliveries)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(slices.Max(confirms).Milliseconds()), "worst-confirm-ms")
			b.ReportMetric(float64(slices.Max(deliveries).Milliseconds()), "worst-delivery-ms")
		})
	}
}

func resumeOnce(b *testing.B, crowd int) (confirmGap, deliveryGap time.Duration) {
	f := startShape(b, "one-dead") // whose third node stands behind a door, so it may be killed
	victim, followers := f.nodes[2], f.nodes[:2]
	f.launch(victim, "--join", followers[0].door)
	f.awaitHealth()
	for _, verb := range []string{"drain", "resume"} { // which leaves the victim as the leader
		for _, n := range followers {
			_, err := f.command(n, "cluster", verb)
			check(b, err)
		}
		eventually(b, "the victim to lead", func() bool { return f.leader() == victim })
	}
	publisher, consumer := openChannel(b, followers[0]), openChannel(b, followers[1])
	declare(b, publisher, "ticks", nil)
	extra, closeCrowd := holdMany(b, followers, crowd)
	ticks := subscribe(b, consumer, "ticks")

	var killed atomic.Bool
	var sending sync.WaitGroup
	sending.Go(func() {
		for id := ""; id != "last"; time.Sleep(5 * time.Millisecond) {
			if killed.Load() {
				id = "last"
			}
			began := time.Now()
			if err := publishAll(publisher, "ticks", smallBody, id); err != nil {
				b.Error(err)
				return
			}
			confirmGap = max(confirmGap, time.Since(began))
		}
	})
	sending.Go(func() {
		time.Sleep(500 * time.Millisecond)
		f.kill(victim)
		killed.Store(true)
	})
	for d, last := (amqp.Delivery{}), time.Now(); d.MessageId != "last"; last = time.Now() {
		d = next(b, ticks)
		deliveryGap = max(deliveryGap, time.Since(last))
		check(b, d.Ack(false))
	}
	sending.Wait()
	time.Sleep(5 * time.Second) // longer than a lease
	if extra.Load() != 0 {
		b.Errorf("the crowd had %d deliveries too many, or lost connections", extra.Load())
	}
	closeCrowd()
	return confirmGap, deliveryGap
}

// holdMany returns once each connection holds its messages. extra counts all that happens to them afterwards.
func holdMany(b *testing.B, nodes []*node, connections int) (extra *atomic.Int64, closeAll func()) {
	const each = 20
	extra = new(atomic.Int64)
	extra.Store(int64(-each * connections))
	filler := openChannel(b, nodes[0])
	declare(b, filler, "held", nil)
	for left := each * connections; left > 0; left -= 1000 {
		check(b, publishAll(filler, "held", smallBody, make([]string, min(left, 1000))...))
	}
	var conns []*amqp.Connection
	for i := range connections {
		conn, err := amqp.DialConfig(nodes[i%len(nodes)].url(), amqp.Config{Heartbeat: time.Minute})
		check(b, err)
		conns = append(conns, conn)
		ch, err := conn.Channel()
		check(b, err)
		check(b, ch.Qos(each, 0, false))
		deliveries := subscribe(b, ch, "held")
		go func() {
			for range deliveries {
				extra.Add(1)
			}
			extra.Add(1)
		}()
	}
	eventually(b, "the crowd to hold its messages", func() bool { return extra.Load() == 0 })
	return extra, func() {
		var closing sync.WaitGroup
		for _, conn := range conns {
			closing.Go(func() { _ = conn.CloseDeadline(time.Now().Add(time.Second)) })
		}
		closing.Wait()
	}
}

// BenchmarkFollower runs workloads of `cloakroom bench` on the leader and on a follower of one cluster, in turns.
// It also gives the leader's CPU time for each message or MiB, the workload's set-up and drain included.
func BenchmarkFollower(b *testing.B) {
	const duration = 3 * time.Second
	workloads, err := bench.Workloads("small", "large")
	check(b, err)
	for _, workload := range workloads {
		b.Run(workload.Name, func(b *testing.B) {
			f := startShape(b, "three")
			leader := f.leader()
			places := map[string]*node{"leader": leader, "follower": f.others(leader)[0]}
			rates, spent := map[string]float64{}, map[string]time.Duration{}
			for b.Loop() {
				for name, n := range places {
					before := cpuTime(b, leader)
					result, err := bench.Comparison{
						Contenders: []bench.Contender{{Name: name, Driver: bench.GoClient{URL: n.url()}}},
						Rounds:     1, Duration: duration, Progress: func(string, ...any) {},
					}.Run(b.Context(), workload)
					check(b, err)
					rates[name] += result.Figures[0].Median
					spent[name] += cpuTime(b, leader) - before
				}
			}
			b.ReportMetric(0, "ns/op")
			for name, rate := range rates {
				b.ReportMetric(rate/float64(b.N), name+"-"+string(workload.Unit))
				b.ReportMetric(float64(spent[name].Microseconds())/rate/duration.Seconds(), "leader-cpu-µs-with-clients-on-"+name)
			}
		})
	}
}

func cpuTime(b *testing.B, n *node) (total time.Duration) {
	const tick = 10 * time.Millisecond
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", n.PID()))
	check(b, err)
	_, fields, _ := strings.Cut(string(stat), ") ")
	for _, field := range strings.Fields(fields)[11:13] { // utime and stime
		ticks, err := strconv.Atoi(field)
		check(b, err)
		total += time.Duration(ticks) * tick
	}
	return total
}

//go:build unix

package clusters

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/client"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/bench"
	"github.com/cloakroom-mq/cloakroom/integration/internal/daemon"
)

// BenchmarkFailover measures the longest gap between confirms when the leader gets a signal.
func BenchmarkFailover(b *testing.B) {
	for name, end := range map[string]func(*fleet, *node){
		"SIGKILL": func(f *fleet, leader *node) { f.kill(leader) },
		"SIGTERM": (*fleet).stop,
	} {
		b.Run(name, func(b *testing.B) {
			f := newFleet(b, binary(b), 3)
			c, err := client.Dialer{Logger: slog.New(slog.DiscardHandler)}.Dial(b.Context(), f.allURLs[:3]...)
			check(b, err)
			defer c.Close()
			check(b, c.Declare(b.Context(), client.Queue{Name: "q"}))
			var gaps []time.Duration
			for b.Loop() {
				leader := f.leader()
				gaps = append(gaps, longestGap(b, c, func() { end(f, leader) }))
				f.start(leader)
				f.awaitHealth()
			}
			slices.Sort(gaps)
			b.Log(gaps)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(gaps[len(gaps)/2].Milliseconds()), "median-ms")
			b.ReportMetric(float64(gaps[len(gaps)-1].Milliseconds()), "worst-ms")
		})
	}
}

func longestGap(b *testing.B, c *client.Client, disturb func()) (longest time.Duration) {
	ctx, disturbed := context.WithCancel(b.Context())
	var sender sync.WaitGroup
	sender.Go(func() {
		for last := false; !last; {
			last = ctx.Err() != nil
			began := time.Now()
			if err := c.Send(b.Context(), client.ToQueue("q"), []byte("tick")); err != nil {
				b.Error(err)
				return
			}
			longest = max(longest, time.Since(began))
		}
	})
	disturb()
	disturbed()
	sender.Wait()
	return longest
}

// BenchmarkThroughput runs two workloads of `cloakroom bench` at the leader, for 3 s in each iteration.
func BenchmarkThroughput(b *testing.B) {
	workloads, err := bench.Workloads("small", "large")
	check(b, err)
	for _, workload := range workloads {
		for _, shape := range []string{"lone", "three", "one-slow", "one-paused", "one-dead"} {
			b.Run(workload.Name+"/"+shape, func(b *testing.B) {
				round := bench.Comparison{
					Contenders: []bench.Contender{{Name: shape, Driver: bench.GoClient{URL: startShape(b, shape).leader().url()}}},
					Rounds:     1, Duration: 3 * time.Second, Progress: b.Logf,
				}
				var sum float64
				for b.Loop() {
					result, err := round.Run(b.Context(), workload)
					check(b, err)
					sum += result.Figures[0].Median
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(sum/float64(b.N), string(workload.Unit))
			})
		}
	}
}

// startShape starts nodes that reach each other directly. Only one that
// is to die stands behind a door, which keeps its address from being given to another program.
func startShape(b *testing.B, shape string) *fleet {
	f := newEmptyFleet(b, binary(b))
	direct := func(flags ...string) {
		d := f.binary.Start(b, append(flags, "--cluster-secret-file", f.secret)...)
		f.nodes = append(f.nodes, &node{d, d.Address})
	}
	if direct(daemon.Founder); shape == "lone" {
		return f
	}
	join := []string{"--join", f.nodes[0].door}
	if direct(join...); shape == "one-dead" {
		f.nodes = append(f.nodes, f.newNode())
		f.launch(f.nodes[2], join...)
	} else {
		direct(join...)
	}
	b.Cleanup(func() { // all at once, so that none dials a port that another has given up
		for _, n := range f.nodes {
			_ = n.Signal(syscall.SIGSTOP)
		}
	})
	f.awaitHealth()
	switch victim := f.nodes[2]; shape {
	case "one-slow":
		throttle(b, victim)
	case "one-paused":
		check(b, victim.Signal(syscall.SIGSTOP))
	case "one-dead":
		f.kill(victim)
	}
	return f
}

// throttle lets a node run for a tenth of the time.
func throttle(b *testing.B, victim *node) {
	var throttling sync.WaitGroup
	b.Cleanup(throttling.Wait)
	throttling.Go(func() {
		for rest(b.Context(), 10*time.Millisecond) {
			_ = victim.Signal(syscall.SIGSTOP)
			time.Sleep(90 * time.Millisecond)
			_ = victim.Signal(syscall.SIGCONT)
		}
	})
}

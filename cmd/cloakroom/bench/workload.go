package bench

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// A Unit says what a workload measures.
type Unit string

// The units. Only for latency is less better.
const (
	Messages  Unit = "msg/s"
	Megabytes Unit = "MB/s"
	Latency   Unit = "p99 ms"
)

// A Workload is a number of senders, and of queues that each get every message and have one consumer.
type Workload struct {
	Name  string
	Unit  Unit
	About string

	bodyBytes int
	senders   int           // each has a connection
	window    int           // how many unconfirmed messages a sender may have
	interval  time.Duration // a sender's pause before each message
	queues    int
	prefetch  int
	order     order
	noise     string // a workload that runs alongside, unmeasured
}

// An order says when the consumers run, and what is timed.
type order int

const (
	together  order = iota
	fillFirst       // the senders finish first; both halves are timed
	drainOnly       // likewise, but only the consumers are timed
)

// Workloads returns the named workloads, or all of them.
func Workloads(names ...string) ([]Workload, error) {
	all := []Workload{
		{Name: "small", Unit: Messages, About: "256 B, 2,000 in flight", bodyBytes: 256, window: 2000, prefetch: 2000},
		{Name: "backlog", Unit: Messages, About: "1 KiB, fill and then drain", bodyBytes: 1 << 10, window: 2000, prefetch: 2000, order: fillFirst},
		{Name: "serial", Unit: Messages, About: "1 KiB, one confirm at a time", bodyBytes: 1 << 10, prefetch: 100},
		{Name: "crowd", Unit: Messages, About: "1 KiB, 64 serial senders", bodyBytes: 1 << 10, senders: 64, prefetch: 500},
		{Name: "worker", Unit: Messages, About: "1 KiB, drained with a prefetch of 1", bodyBytes: 1 << 10, prefetch: 1, order: drainOnly},
		{Name: "medium", Unit: Megabytes, About: "64 KiB, 128 in flight", bodyBytes: 64 << 10, window: 128, prefetch: 128},
		{Name: "large", Unit: Megabytes, About: "16 MiB, 2 in flight", bodyBytes: 16 << 20, window: 2, prefetch: 2},
		{Name: "fanout", Unit: Megabytes, About: "1 MiB to 8 queues", bodyBytes: 1 << 20, window: 8, queues: 8, prefetch: 8},
		{Name: "mixed", Unit: Latency, About: "256 B every 2 ms, beside large", bodyBytes: 256, window: 100, interval: 2 * time.Millisecond, prefetch: 100, noise: "large"},
	}
	var known []string
	for i := range all {
		w := &all[i]
		w.senders, w.window, w.queues = max(w.senders, 1), max(w.window, 1), max(w.queues, 1)
		known = append(known, w.Name)
	}
	if len(names) == 0 {
		return all, nil
	}
	var chosen []Workload
	for _, name := range names {
		i := slices.Index(known, name)
		if i < 0 {
			return nil, fmt.Errorf("no workload %q: choose from %s", name, strings.Join(known, ", "))
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}

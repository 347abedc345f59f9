package scale

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/client"
)

const byKey = "header:key"

// inGroups deals the messages out to so many groups.
func inGroups(count int) func(int) []client.SendOption {
	return func(i int) []client.SendOption {
		return []client.SendOption{client.WithHeader("key", strconv.Itoa(i%count))}
	}
}

// flow sends and consumes at once, as the workload small does, and returns the messages in a second.
func (r rig) flow(queue string, groups int) float64 {
	began, drained := time.Now(), make(chan struct{})
	go func() {
		defer close(drained)
		r.drain(queue, probeCount)
	}()
	r.fill(queue, probeCount, probeBytes, inGroups(groups))
	<-drained
	return probeCount / time.Since(began).Seconds()
}

func BenchmarkGroupsKeepHalfTheRate(b *testing.B) {
	r := start(b)
	check(b, r.dial().Declare(b.Context(), client.Queue{Name: "plain"}, client.Queue{Name: "grouped", GroupBy: byKey}))
	var plain, grouped []float64
	for range probeRounds {
		plain, grouped = append(plain, r.flow("plain", 1000)), append(grouped, r.flow("grouped", 1000))
	}
	slices.Sort(plain)
	slices.Sort(grouped)
	b.ReportMetric(plain[probeRounds/2], "msg/s-plain")
	b.ReportMetric(grouped[probeRounds/2], "msg/s-grouped")
	r.under(plain[probeRounds/2]/grouped[probeRounds/2], 2, "slowdown")
}

// Both queues get a million messages, so that they differ only in the number of groups.
func BenchmarkGroupsCostTheSameHoweverMany(b *testing.B) {
	const backlog = 1_000_000
	var micros []float64
	for _, groups := range []int{1000, backlog} {
		r := start(b)
		report := r.watchMemory()
		check(b, r.dial().Declare(b.Context(), client.Queue{Name: "q", GroupBy: byKey}))
		r.fill("q", backlog, probeBytes, inGroups(groups))
		before := r.processorTime()
		r.flow("q", groups)
		micros = append(micros, float64((r.processorTime()-before).Microseconds())/probeCount)
		b.ReportMetric(micros[len(micros)-1], fmt.Sprint("µs/msg-", groups))
		report(fmt.Sprint("MiB-", groups), 256)
		r.Kill()
	}
	rig{b: b}.under(micros[1]/micros[0], maxGrowth, "growth")
}

func BenchmarkALongGroupDelaysNoOther(b *testing.B) {
	r := start(b)
	report, c, ch := r.watchMemory(), r.dial(), r.plainChannel()
	check(b, c.Declare(b.Context(), client.Queue{Name: "q", GroupBy: byKey}))
	r.fill("q", 1_000_000, probeBytes, inGroups(1))
	deliveries, err := ch.Consume("q", "", false, false, false, false, nil)
	check(b, err)
	<-deliveries // and its group waits
	var waits []time.Duration
	for range 101 {
		began := time.Now()
		check(b, c.Send(b.Context(), client.ToQueue("q"), "", client.WithHeader("key", "other")))
		check(b, (<-deliveries).Ack(false))
		waits = append(waits, time.Since(began))
	}
	slices.Sort(waits)
	r.under(millis(waits[len(waits)/2]), 20, "ms")
	report("MiB", 256)
}

func BenchmarkIdleSchedules(b *testing.B) {
	const idle = 3 * time.Second
	r := start(b)
	schedules := make([]string, 100_000)
	for i := range schedules {
		schedules[i] = fmt.Sprintf(`{"vhost":"/","name":"s%d","cron":"@every 24h","exchange":"amq.fanout","user":"guest"}`, i)
	}
	r.request("POST", "/api/definitions", `{"schedules":[`+strings.Join(schedules, ",")+`]}`)
	time.Sleep(idle) // for the checkpoint
	report, before := r.watchMemory(), r.processorTime()
	time.Sleep(idle)
	r.under(100*float64(r.processorTime()-before)/float64(idle), 2, "%CPU")
	report("MiB", 512)
}

//go:build rabbitmq && unix

package differential

import (
	"flag"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/integration/internal/daemon"
)

var (
	firstSeed = flag.Uint64("first", 1, "the first seed")
	seeds     = flag.Uint64("seeds", 60, "how many seeds to run")
)

const (
	stepsOfASeed = 60
	// RabbitMQ's queues go on working after a method is answered, so it has this long to come to the same outcome.
	settling = 5 * time.Second
	// briefSettling is enough where the manual expects a difference, as all that is lost is the rest of a seed.
	briefSettling = 30 * time.Millisecond
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestBothBrokersAnswerAlike(t *testing.T) {
	binary, err := daemon.Build(t.TempDir())
	check(t, err)
	ours, theirs := binary.Start(t).Address, startRabbitMQ(t)
	start := func(t *testing.T, s *script) *run {
		t.Parallel()
		r := &run{t: t, script: s, ours: &peer{t: t, address: ours}, theirs: &peer{t: t, address: theirs}}
		t.Cleanup(r.ours.hangUp)
		t.Cleanup(r.theirs.hangUp)
		return r
	}
	t.Run("matching", func(t *testing.T) {
		for i, bound := range alikeValues {
			t.Run(fmt.Sprint(i), func(t *testing.T) {
				name := fmt.Sprint("matching", i)
				start(t, &script{queues: []string{name}}).matchHeaders(name, bound)
			})
		}
	})
	t.Run("hash", func(t *testing.T) {
		for i, arguments := range hashArguments {
			t.Run(fmt.Sprint(i), func(t *testing.T) {
				name := fmt.Sprint("hash", i)
				start(t, &script{queues: []string{name}}).compareAll(hashSteps(name, arguments))
			})
		}
	})
	t.Run("stream", func(t *testing.T) {
		// They list no queue, since RabbitMQ counts a stream's messages only every few seconds.
		for i, s := range streamDeclarations("declared") {
			t.Run(fmt.Sprint("declared", i), func(t *testing.T) { start(t, &script{}).compare(s) })
		}
		for i, use := range streamUses {
			t.Run(fmt.Sprint(i), func(t *testing.T) { start(t, &script{}).compareAll(streamSteps(fmt.Sprint("stream", i), use)) })
		}
	})
	var alike, tried atomic.Int64
	t.Run("seed", func(t *testing.T) {
		for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				r := start(t, newScript(seed))
				tried.Add(stepsOfASeed)
				for number := 0; number < stepsOfASeed && r.compare(r.script.step(number)); number++ {
					alike.Add(1)
				}
			})
		}
	})
	t.Logf("%d of %d steps were answered alike, before a difference ended their seed", alike.Load(), tried.Load())
	if *seeds >= 50 && 2*alike.Load() < tried.Load() {
		t.Error("most steps were never compared")
	}
}

// A run is one seed.
type run struct {
	t            *testing.T
	script       *script
	ours, theirs *peer
	past         []step // the last is the one that is being compared
	log          []string
}

var deliveryTag = regexp.MustCompile(`DeliveryTag:(\d+)`)

// compare reports whether the two brokers are still in the same state after the step.
func (r *run) compare(s step) bool {
	r.past = append(r.past, s)
	r.ours.do(s)
	r.theirs.do(s)
	for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		d := difference{step: s, past: r.past, ours: r.ours.outcome(r.script.queues), theirs: r.theirs.outcome(r.script.queues)}
		d.ourReason, d.theirReason = r.ours.reason, r.theirs.reason
		if d.ours == d.theirs || d.bothRefuse() {
			r.log = append(r.log, fmt.Sprintf("%v\n\t\t-> %s [%s]", s, d.ours.said, d.ours.queues))
			r.follow(d.ours.said)
			return true
		}
		if row := d.documented(); row != "" && time.Since(began) > briefSettling {
			r.t.Logf("%v differs as the manual says: %s", s, row)
			return false
		}
		if time.Since(began) > settling {
			r.t.Errorf("after\n%s\nthe step   %v\nCloakroom: %s [%s] %q\nRabbitMQ:  %s [%s] %q",
				strings.Join(r.log, "\n"), s, d.ours.said, d.ours.queues, d.ourReason, d.theirs.said, d.theirs.queues, d.theirReason)
			return false
		}
	}
}

// compareAll stops at the first difference.
func (r *run) compareAll(steps []step) {
	for _, s := range steps {
		if !r.compare(s) {
			return
		}
	}
}

// follow tells the script which delivery it can settle.
func (r *run) follow(said string) {
	if !r.ours.open[working] {
		r.script.delivered = 0
	}
	for _, match := range deliveryTag.FindAllStringSubmatch(said, -1) {
		r.script.delivered, _ = strconv.ParseUint(match[1], 10, 64)
	}
}

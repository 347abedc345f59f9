//go:build unix && planted

package clusters

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// The residents of all nodes publish to these queues, and consume from them. The second has a single active consumer.
const sharedQueue, singleQueue = "shared", "single"

// A town has a resident on each node, and judges what they get from the queues that they share.
type town struct {
	*nemesis
	residents map[*node]*resident
	settled   int

	mu      sync.Mutex
	parcels map[string]*parcel
	active  *resident // the last to get a message from singleQueue
	// deaths rises when a node is about to end, and again once its clients' messages are back.
	deaths int
	faults []string
}

type parcel struct {
	confirmed bool
	// calmSince is the town's deaths when it was sent, or -1 if that was during one.
	calmSince int
	holder    *resident
}

func (w *town) locked(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *town) fault(format string, args ...any) {
	w.locked(func() { w.faults = append(w.faults, fmt.Sprintf(format, args...)) })
}

func (w *town) send(id string) {
	w.locked(func() {
		w.parcels[id] = &parcel{calmSince: w.deaths}
		if w.deaths%2 == 1 {
			w.parcels[id].calmSince = -1
		}
	})
}

func (w *town) confirm(id string) { w.locked(func() { w.parcels[id].confirmed = true }) }

func (w *town) receive(r *resident, queue string, d amqp.Delivery) {
	whole, wrong := bytes.Equal(d.Body, bodyOf(d.MessageId)), ""
	w.locked(func() {
		p := w.parcels[d.MessageId]
		if r.doomed.Load() && p.holder != nil { // it has read this late, and another has had it since
			return
		}
		switch {
		case !whole:
			wrong = "altered"
		case p.holder != nil && !p.holder.doomed.Load():
			wrong = "repeated, after " + p.holder.name
		case p.holder != nil && !d.Redelivered:
			wrong = "not flagged, after " + p.holder.name
		case d.Redelivered && p.calmSince == w.deaths:
			wrong = "flagged with no node dead"
		case d.Headers["x-failures"] != nil:
			wrong = "counted as failed"
		case queue == singleQueue && w.active != nil && w.active != r && !w.active.doomed.Load() && !r.doomed.Load():
			wrong = "the active consumer was " + w.active.name
		}
		p.holder = r
		if queue == singleQueue && !r.doomed.Load() {
			w.active = r
		}
	})
	if wrong != "" {
		w.fault("%s: %s came to %s", wrong, d.MessageId, r.name)
	}
}

// end takes a node down for a while. A new resident comes once the old one's exclusive queues are gone.
func (w *town) end(n *node, how func(*node)) {
	old := w.residents[n]
	old.doomed.Store(true)
	w.locked(func() { w.deaths++ })
	how(n)
	old.moveOut()
	w.linger()
	w.start(n)
	w.awaitHealth()
	eventually(w.t, "the exclusive queues of "+old.name+" to go", func() bool {
		_, err := get[struct{}](n, "/api/queues/%2F/"+old.name+".fetched")
		return err != nil && strings.HasPrefix(err.Error(), "404")
	})
	w.locked(func() { w.deaths++ })
	w.residents[n] = w.settle(n)
}

// mildFaults leave a majority, and silence no node for as long as its lease.
func (w *town) mildFaults() []fault {
	kill := func(n *node) { w.kill(n) }
	faults := slices.DeleteFunc(passingFaults(), func(f fault) bool {
		return strings.HasPrefix(f.name, "kill") || f.name == "flap" || f.name == "restart each in turn"
	})
	return append(faults,
		fault{"kill the leader", func(n *nemesis) { w.end(n.leader(), kill) }},
		fault{"kill any node", func(n *nemesis) { w.end(n.any(), kill) }},
		fault{"stop the leader", func(n *nemesis) { w.end(n.leader(), n.stop) }},
	)
}

func (w *town) failed() (failed bool) {
	w.locked(func() { failed = len(w.faults) > 0 })
	return failed
}

// awaitProgress waits for whole rounds of every errand.
func (w *town) awaitProgress() {
	for _, r := range w.residents {
		for name, done := range r.rounds {
			target := done.Load() + 2
			if !within(time.Minute, func() bool { return done.Load() >= target || w.failed() }) {
				w.fault("stuck: %s, %s, in round %d", r.name, name, done.Load()+1)
			}
		}
	}
}

func TestClientsThatNeverReconnectNoticeNoFault(t *testing.T) {
	f := newFleet(t, binary(t), 3)
	w := &town{nemesis: &nemesis{f, rand.New(rand.NewPCG(*faultsSeed, 1))}, residents: map[*node]*resident{}, parcels: map[string]*parcel{}}
	ch := openChannel(t, f.nodes[0])
	declare(t, ch, sharedQueue, nil)
	declare(t, ch, singleQueue, amqp.Table{"x-single-active-consumer": true})
	defer func() {
		for _, r := range w.residents {
			r.doomed.Store(true)
		}
		for _, r := range w.residents {
			r.moveOut()
		}
	}()
	for _, n := range f.nodes {
		w.residents[n] = w.settle(n)
	}
	w.awaitProgress()
	var deck []fault
	inflicted := 0
	for began := time.Now(); time.Since(began) < *faultsFor && !w.failed(); deck = deck[1:] {
		if len(deck) == 0 {
			deck = w.mildFaults()
			w.random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		t.Logf("%s: %s", time.Now().Format(time.TimeOnly), deck[0].name)
		deck[0].inflict(w.nemesis)
		f.awaitHealth()
		w.awaitProgress()
		inflicted++
	}
	w.awaitAllParcels()
	w.locked(func() {
		t.Logf("%d faults, %d residents, %d shared messages", inflicted, w.settled, len(w.parcels))
		if len(w.faults) > 0 {
			t.Errorf("seed %d gave %d violations:\n%s", *faultsSeed, len(w.faults), strings.Join(w.faults[:min(len(w.faults), 40)], "\n"))
		}
	})
	f.checkLogs()
}

// awaitAllParcels requires that all which are confirmed by now reach a consumer.
func (w *town) awaitAllParcels() {
	var awaited []string
	w.locked(func() {
		for id, p := range w.parcels {
			if p.confirmed {
				awaited = append(awaited, id)
			}
		}
	})
	if !within(time.Minute, func() bool {
		w.locked(func() {
			awaited = slices.DeleteFunc(awaited, func(id string) bool { return w.parcels[id].holder != nil })
		})
		return len(awaited) == 0 || w.failed()
	}) {
		w.fault("lost: %d messages, such as %s", len(awaited), awaited[0])
	}
}

package leader

import (
	"iter"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// UnroutableQueue keeps, if the broker is asked to, what no exchange could route.
const UnroutableQueue = state.UnroutableQueue

// A VHost is a virtual host with its policies worked out.
type VHost struct {
	*state.VHost
	// ranked and rankedCaps have the policies and the operator policies, in the order in which they are tried.
	ranked, rankedCaps []*state.Policy
	// Traffic counts, for each exchange that has had any, messages as Published and their copies as Delivered.
	Traffic map[string]*Counters

	l *Leader
	// announced are costly policies on their way into the state, against which declarations are checked too.
	announced []candidate
	// exchangePolicies caches policyFor. It may hold exchanges that are gone.
	exchangePolicies map[string]*state.Policy
	// undecided has the objects that a policy cannot be decided for, with its name. It may hold some that are gone.
	undecided map[Place]string
	// removals sums those of its queues, and afterRemoval has the publishers that wait for one.
	removals     int
	afterRemoval []func()
	// arrivals counts the publishes that its queues are tracking.
	arrivals int
	ticks    tickLine
	throttle throttle
	share    share
	// reserved sums its Reservations.
	reserved atomic.Int64
	defining defining
}

// VHost returns the leader's side of a stored one.
func (l *Leader) VHost(stored *state.VHost) *VHost {
	v := l.vhosts[stored]
	if v == nil {
		v = &VHost{VHost: stored, l: l, Traffic: map[string]*Counters{}}
		v.throttle = throttle{v: v, measuredAt: time.Now()}
		v.share.f = &l.fairness
		l.vhosts[stored] = v
		v.reloadPolicies()
	}
	return v
}

// VHosts yields those that have been used in this term.
func (l *Leader) VHosts() iter.Seq[*VHost] { return maps.Values(l.vhosts) }

func (l *Leader) hasVHost(stored *state.VHost) bool { return l.State.VHosts[stored.Name] == stored }

// Gone reports whether the virtual host has been deleted. Another may have its name.
func (v *VHost) Gone() bool { return !v.l.hasVHost(v.VHost) }

// A Place is a queue or an exchange in a virtual host.
type Place struct{ Kind, Name string }

// Has reports whether there is such a queue or exchange.
func (v *VHost) Has(p Place) bool {
	return p.Kind == view.KindQueue && v.Queues[p.Name] != nil || p.Kind == view.KindExchange && v.Exchanges[p.Name] != nil
}

// Queue returns nil if there is none of that name.
func (v *VHost) Queue(name string) *Queue {
	if q := v.Queues[name]; q != nil {
		return v.l.queues[q.ID]
	}
	return nil
}

// LiveQueues yields those that the leader knows, which is all of them unless it has stopped.
func (v *VHost) LiveQueues() iter.Seq[*Queue] {
	return func(yield func(*Queue) bool) {
		for _, stored := range v.Queues {
			if q := v.l.queues[stored.ID]; q != nil && !yield(q) {
				return
			}
		}
	}
}

// UnroutableQueue returns nil unless the broker keeps unroutable messages.
func (v *VHost) UnroutableQueue() *Queue {
	if !v.l.Config.KeepUnroutable {
		return nil
	}
	return v.Queue(UnroutableQueue)
}

func (l *Leader) provideUnroutableQueues() {
	const maxMessages, maxBytes = 10_000, 1 << 30
	l.timers.provide = false
	if !l.Config.KeepUnroutable {
		return
	}
	var missing state.Define
	for _, v := range l.State.VHosts {
		if v.Queues[UnroutableQueue] == nil && !l.State.VHostIsGoing(v.Name) {
			limits := field.Table(nil).Append("x-max-length", field.Int64(maxMessages)).Append("x-max-length-bytes", field.Int64(maxBytes))
			missing.Queues = append(missing.Queues, state.QueueDef{VHost: v.Name, Name: UnroutableQueue, Durable: true, Arguments: limits, Parking: true})
		}
	}
	if len(missing.Queues) > 0 {
		l.Propose(&missing, Op{Done: func(r *state.Result) { l.timers.provide = l.timers.provide || r.Err != nil }})
	}
}

// SizeOf returns what a message counts as in a queue's size and limits: its body, and each attachment once.
// That is stored with the message and goes along to a dead-letter queue, so those from a release that counted
// only the body push nothing out.
func (v *VHost) SizeOf(envelope *message.Envelope) int64 {
	size, attachments := envelope.Size, envelope.Claims
	if envelope.Claimed {
		attachments = attachments[claim.IDSize:]
	}
	if len(attachments) == 0 {
		return size
	}
	counted := map[claim.ID]bool{}
	if envelope.Claimed {
		counted[envelope.BodyClaim()] = true
	}
	for raw := range slices.Chunk(attachments, claim.IDSize) {
		if id := claim.ID(raw); !counted[id] {
			place, _ := v.l.State.Blob(v.VHost, id)
			size, counted[id] = size+place.Size, true
		}
	}
	return size
}

package session

import (
	"iter"
	"sync/atomic"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// A Registry has the sessions of one term, and what they share.
type Registry struct {
	// Leader never changes.
	Leader *leader.Leader

	sessions     map[uint64]*Session
	lastSession  uint64
	lastConsumer uint32
	repliers     map[string]*consumer // by the routing key that reaches them
	// These sum those of all sessions.
	unacked, holdingBytes int
	unfinishedBytes       atomic.Int64

	tallies tallies

	confirming []*Channel            // that have confirms to send at the next flush
	marking    []*Channel            // that owe their witnesses word of what is stored
	postponing []*Session            // that have outcomes which wait for room
	timed      map[*Channel]struct{} // that have something to do at a time
	nacks      nackLog
	waits      confirmWaits

	// Reused from one message to the next.
	change   state.Change
	envelope []byte
	keys     []string
	outgoing Delivery
	taken    []delivery
}

// NewRegistry makes the clients of a leader, which has only one such.
func NewRegistry(l *leader.Leader) *Registry {
	r := &Registry{
		Leader: l, sessions: map[uint64]*Session{}, repliers: map[string]*consumer{}, timed: map[*Channel]struct{}{},
		nacks: newNackLog(l.Config.Logger), tallies: tallies{byUser: map[string]Tally{}, byVHost: map[*state.VHost]Tally{}},
	}
	l.Serve(clients{r})
	return r
}

// clients is the Registry as the leader sees it.
type clients struct{ *Registry }

func (r clients) AccessChanged() {
	for _, s := range r.sessions {
		s.recheckAccess()
	}
}

func (r clients) SettingsChanged() {
	for ch := range r.channels() {
		ch.watchTimeout(0)
	}
}

func (r clients) Tick(now int64) {
	for ch := range r.timed {
		ch.checkTimeouts(now)
	}
	r.nacks.writeDue(time.Now())
	r.tallies.givenUp = r.tallies.givenUp && r.Leader.AnyAbsent()
}

func (r clients) MakeWay()      { r.carryOutPostponed() }
func (r clients) Waiting() bool { return len(r.postponing) > 0 }

func (r clients) Reopen(c *queue.Connection) {
	if s := r.sessions[c.ID]; s != nil {
		s.wake()
	}
}

func (r clients) Flush() {
	for _, ch := range r.confirming {
		ch.sendConfirms()
	}
	clear(r.confirming)
	r.confirming = r.confirming[:0]
	r.sendMarks()
}

func (r clients) End(cause error) {
	for _, s := range r.sessions {
		s.End(cause)
	}
}

func (r *Registry) channels() iter.Seq[*Channel] {
	return func(yield func(*Channel) bool) {
		for _, s := range r.sessions {
			for ch := range s.channels {
				if !yield(ch) {
					return
				}
			}
		}
	}
}

package leader

import (
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// Pacing by account keeps one client from holding up another, but the clients of one virtual host add up. So
// while several virtual hosts are in use, each has a share of the log and of the blob store, and its publishers take
// turns within that. What a quiet one sends then stands behind little, and finds the processors and the disk free.

// A portion is how much one virtual host may have under way.
type portion struct {
	log       state.Cost // of publishes that are proposed and not applied
	bodyBytes int64      // on their way to the blob store
}

// These are for a log that commits in under commitUnit. One that takes n times as long gets n times as much, up
// to maxScale: there a quiet publisher waits for the disk or the network anyway, and a small share would leave them idle.
var (
	// looseShare applies while others are only connected, and tightShare while they publish too.
	looseShare = portion{state.Cost{Records: 2 << 10, Bytes: 1 << 20}, 8 << 20}
	tightShare = portion{state.Cost{Records: 128, Bytes: 64 << 10}, 512 << 10}
)

const (
	commitUnit = time.Millisecond
	maxScale   = 16
	// lingerMillis is how long a virtual host counts as in use after its last session, and as publishing after its last message.
	lingerMillis = 60_000
)

// fairness is what the leader knows of all shares.
type fairness struct {
	inUse map[*share]struct{}
	limit portion // of each, if more than one is in use
	// publisher is the last to have published. tightUntil is some time after that was last another.
	publisher  *share
	tightUntil int64

	// quickest is the least time that an idle log has taken to commit. askedAt is set while that is being timed.
	quickest time.Duration
	askedAt  time.Time
	asked    uint64 // the ops that have been given to it
}

// A share is what one virtual host has under way.
type share struct {
	f        *fairness
	sessions int
	leftAt   int64 // of the last session to end

	pending state.Cost
	log     gate
	calling bool // one has been called from that, and is yet to pass the turn on

	bodyBytes int64
	bodies    gate
}

// Enter counts a session, whose account is given, until Leave.
func (v *VHost) Enter(a *Account) {
	a.share = &v.share
	v.share.sessions++
	v.l.fairness.inUse[&v.share] = struct{}{}
}

// Leave ends an Enter.
func (v *VHost) Leave() {
	v.share.sessions--
	v.share.leftAt = v.l.Now()
}

func (f *fairness) isShared() bool { return len(f.inUse) > 1 }

// review is called at each tick.
func (f *fairness) review(now int64) {
	f.setLimit(now)
	for s := range f.inUse {
		if s.sessions == 0 && now-s.leftAt >= lingerMillis {
			delete(f.inUse, s)
		}
	}
}

func (f *fairness) setLimit(now int64) {
	base, scale := looseShare, min(1+int64(f.quickest/commitUnit), maxScale)
	if now < f.tightUntil {
		base = tightShare
	}
	f.limit = portion{state.Cost{Records: scale * base.log.Records, Bytes: scale * base.log.Bytes}, scale * base.bodyBytes}
}

// noteCommit comes as the log is asked for an entry, and noteEntry as one has applied.
func (f *fairness) noteCommit(p *proposals) {
	if p.completed >= f.asked {
		f.askedAt = time.Now()
	}
	f.asked = p.proposed
}

func (f *fairness) noteEntry() {
	if !f.askedAt.IsZero() {
		if took := max(time.Since(f.askedAt), 1); f.quickest == 0 || took < f.quickest {
			f.quickest = took
		}
		f.askedAt = time.Time{}
	}
}

func (l *Leader) notePublisher(s *share) {
	f := &l.fairness
	if f.publisher != s && f.publisher != nil {
		now := l.Now()
		f.tightUntil = now + lingerMillis
		f.setLimit(now)
	}
	f.publisher = s
}

// TurnInLog returns nil if the account may propose a publish now, and else the ticket to wait for. After that
// wait, the caller must PassTurn. While others wait, one turn is half of the share.
func (l *Leader) TurnInLog(a *Account) *Ticket {
	s, f := a.share, &l.fairness
	if !f.isShared() {
		return nil
	}
	l.notePublisher(s)
	if s.pending.Below(f.limit.log) && (s.log.isEmpty() || a.sinceTurn.Plus(a.sinceTurn).Below(f.limit.log)) {
		return nil
	}
	a.sinceTurn = state.Cost{}
	t := s.log.join()
	s.callNext()
	return t
}

// PassTurn calls the next in line if there is room left. So no more wake up than it takes to fill the share.
func (a *Account) PassTurn() {
	a.share.calling = false
	a.share.callNext()
}

func (s *share) callNext() {
	if !s.calling && !s.log.isEmpty() && s.pending.Below(s.f.limit.log) {
		s.calling = true
		s.log.callFirst()
	}
}

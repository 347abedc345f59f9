package engine

import (
	"math"
	"slices"
	"time"

	"github.com/tidwall/btree"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

const (
	never = math.MaxInt64
	// tickMillis is the longest that the engine sleeps, and so the longest that it takes to notice
	// that the clock has jumped.
	tickMillis = 200
	// retireInterval spaces the commands that retire packs.
	retireInterval = time.Second
	// producerGraceMillis is how long a new leader forgets no producer.
	producerGraceMillis = 10 * 60 * 1000
)

// A tended thing is a queue or a journal: it has work to do when it changes, and at times of its choosing.
type tended interface {
	// tend does all that can be done now, and calls wakeAt for the rest.
	tend()
	scheduling() *schedule
}

type schedule struct {
	touched bool
	inLine  bool
	timer   timer // in the tree, if its owner is set
}

func (s *schedule) scheduling() *schedule { return s }

type timer struct {
	at    int64
	order uint64
	owner tended
}

type timers struct {
	began      int64 // the leadership
	byTime     *btree.BTreeG[timer]
	lastOrder  uint64
	sleepUntil int64
	wake       chan struct{}
	// timed holds the channels that have deliveries under a consumer timeout.
	timed map[*Channel]struct{}

	tidying    bool
	provide    bool // some virtual host may lack its queue for unroutable messages
	reported   claim.PendingPacks
	reportedAt time.Time
}

func (e *Engine) initTimers() {
	e.timers = timers{
		began: e.now(),
		byTime: btree.NewBTreeGOptions(func(a, b timer) bool {
			return a.at < b.at || a.at == b.at && a.order < b.order
		}, btree.Options{NoLocks: true}),
		wake:  make(chan struct{}, 1),
		timed: map[*Channel]struct{}{},
	}
}

// touch has t tended at the next flush.
func (e *Engine) touch(t tended) {
	if s := t.scheduling(); !s.touched {
		s.touched, e.touched = true, append(e.touched, t)
	}
}

// wakeAt has t tended at the given time or before. Keeping an earlier timer costs one idle visit,
// and spares moving it for every message.
func (e *Engine) wakeAt(t tended, at int64) {
	s := t.scheduling()
	if at == never || s.timer.owner != nil && s.timer.at <= at {
		return
	}
	e.cancelTimer(t)
	e.timers.lastOrder++
	s.timer = timer{at, e.timers.lastOrder, t}
	e.timers.byTime.Set(s.timer)
	if at < e.timers.sleepUntil {
		e.timers.sleepUntil = at
		e.wakeTimers()
	}
}

func (e *Engine) wakeTimers() {
	wakeup.Signal(e.timers.wake)
}

// takeTurn reports whether t may propose bulk work now. If not, t is tended again when its turn comes.
func (e *Engine) takeTurn(t tended) bool {
	if e.hasTurn() {
		return true
	}
	if s := t.scheduling(); !s.inLine {
		s.inLine = true
		e.joinLine(func() {
			s.inLine = false
			t.tend()
		})
	}
	return false
}

func (e *Engine) cancelTimer(t tended) {
	if s := t.scheduling(); s.timer.owner != nil {
		e.timers.byTime.Delete(s.timer)
		s.timer = timer{}
	}
}

func (e *Engine) keepTime() {
	sleep := time.NewTimer(0)
	defer sleep.Stop()
	for {
		select {
		case <-e.ctx.Done():
			return
		case <-sleep.C:
		case <-e.timers.wake:
		}
		e.m.Lock()
		e.tick()
		now := e.now()
		e.timers.sleepUntil = now + tickMillis
		if first, ok := e.timers.byTime.Min(); ok {
			e.timers.sleepUntil = min(e.timers.sleepUntil, first.at)
		}
		sleep.Reset(time.Duration(max(1, e.timers.sleepUntil-now)) * time.Millisecond)
		e.m.Unlock()
	}
}

// tick starts all the work that is due.
func (e *Engine) tick() {
	if e.stopped() {
		return
	}
	now := e.now()
	for first, ok := e.timers.byTime.Min(); ok && first.at <= now; first, ok = e.timers.byTime.Min() {
		e.cancelTimer(first.owner)
		e.touch(first.owner)
	}
	for ch := range e.timers.timed {
		ch.checkTimeouts(now)
	}
	e.resumeWork()
	e.dismantle()
	e.goOnImporting()
	e.reloadStale()
	e.tidy(now)
	e.commitDiscardsIfDue()
	e.nacks.writeDue(time.Now())
	e.reportPendingPacks()
	e.flush()
	e.proposals.progress.Broadcast()
}

// afterEntry goes on with work that comes in slices.
func (e *Engine) afterEntry() {
	e.resumeWork()
	e.dismantle()
	e.goOnImporting()
	if e.timers.provide {
		e.provideUnroutableQueues()
	}
	e.tidy(e.now() - tickMillis) // the rest can wait for a tick, and share a command
}

func (e *Engine) tidy(dueBy int64) {
	if at, ok := e.m.NextTidy(); ok && at <= dueBy && !e.timers.tidying {
		e.timers.tidying = true
		e.inLine(func() {
			command := &state.Tidy{KeepProducersUntil: e.timers.began + producerGraceMillis}
			e.propose(command, op{bulk: true, done: func(*state.Result) { e.timers.tidying = false }})
		})
	}
}

func (e *Engine) reportPendingPacks() {
	t := &e.timers
	if time.Since(t.reportedAt) < retireInterval {
		return
	}
	if p := e.writer.PendingPacks(); p.Next != t.reported.Next || !slices.Equal(p.InUse, t.reported.InUse) {
		t.reported, t.reportedAt = p, time.Now()
		e.proposeLazily(&state.SetPendingPacks{PendingPacks: p}, op{})
	}
}

// CatchUp returns once all that is due by the clock has been done. It is for those who move the
// clock, and first waits for what has been proposed.
func (e *Engine) CatchUp() error {
	e.m.Lock()
	defer e.leave()
	// Clients may go on proposing for ever, so look at what is still due, not at whether the log is idle.
	for due := true; due; due = e.timers.tidying || e.bulkPending() {
		for range 2 { // what one round commits, such as a promotion, may make more due
			e.tick()
			if err := e.awaitProposals(); err != nil {
				return err
			}
			if err := e.await(func() bool { return !e.m.AwaitsCheckpoint() }); err != nil { // or the line would not move
				return err
			}
		}
	}
	return nil
}

func (e *Engine) bulkPending() bool {
	for _, q := range e.queues {
		if q.promoting || q.paused > 0 || q.dropping > 0 || q.doomed() || q.marks.offered != q.marks.offering {
			return true
		}
	}
	for _, j := range e.journals {
		if j.trimming {
			return true
		}
	}
	return len(e.pacing.line)+len(e.pacing.postponing)+len(e.stale) > 0 || e.dismantling || e.importing
}

package leader

import (
	"slices"
	"time"

	"github.com/tidwall/btree"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
	"github.com/cloakroom-mq/cloakroom/queue"
)

const (
	// tickMillis is the longest that the leader sleeps, and so the longest that it takes to notice
	// that the clock has jumped.
	tickMillis = 200
	// retireInterval spaces the commands that retire packs. It is under a tick, so that files are soon free for reuse.
	retireInterval = 100 * time.Millisecond
	// producerGraceMillis is how long a new leader forgets no producer.
	producerGraceMillis = 10 * 60 * 1000
)

// A tended thing is a queue, a journal or a schedule: it has work to do when it changes, and at times of its choosing.
type tended interface {
	// tend does all that can be done now, and calls wakeAt for the rest.
	tend()
	waits() *agenda
}

// An agenda is where a tended thing waits to be tended.
type agenda struct {
	touched bool
	inLine  bool
	timer   timer // in the tree, if its owner is set
}

func (s *agenda) waits() *agenda { return s }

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

	tidying    bool
	provide    bool // some virtual host may lack its queue for unroutable messages
	reported   claim.PendingPacks
	reportedAt time.Time
}

func (l *Leader) initTimers() {
	l.timers = timers{
		began: l.Now(),
		byTime: btree.NewBTreeGOptions(func(a, b timer) bool {
			return a.at < b.at || a.at == b.at && a.order < b.order
		}, btree.Options{NoLocks: true}),
		wake: make(chan struct{}, 1),
	}
}

// touch has t tended at the next flush.
func (l *Leader) touch(t tended) {
	if s := t.waits(); !s.touched {
		s.touched, l.touched = true, append(l.touched, t)
	}
}

// wakeAt has t tended at the given time or before. Keeping an earlier timer costs one idle visit,
// and spares moving it for every message.
func (l *Leader) wakeAt(t tended, at int64) {
	s := t.waits()
	if at == queue.Never || s.timer.owner != nil && s.timer.at <= at {
		return
	}
	l.cancelTimer(t)
	l.timers.lastOrder++
	s.timer = timer{at, l.timers.lastOrder, t}
	l.timers.byTime.Set(s.timer)
	if at < l.timers.sleepUntil {
		l.timers.sleepUntil = at
		l.TickSoon()
	}
}

// TickSoon asks for a tick as soon as the lock has been let go. It needs no lock.
func (l *Leader) TickSoon() { wakeup.Signal(l.timers.wake) }

func (l *Leader) cancelTimer(t tended) {
	if s := t.waits(); s.timer.owner != nil {
		l.timers.byTime.Delete(s.timer)
		s.timer = timer{}
	}
}

// tendInTurn has t tended when its turn for bulk work comes.
func (l *Leader) tendInTurn(t tended) {
	if s := t.waits(); !s.inLine {
		s.inLine = true
		l.joinLine(func() {
			s.inLine = false
			t.tend()
		})
	}
}

// Every runs work with the lock at intervals of the system's clock, until the term is over.
func (l *Leader) Every(interval time.Duration, work func()) {
	l.running.Go(func() {
		for wakeup.Sleep(l.ctx, interval) {
			_ = l.Do(func() error { work(); return nil }) // fails only once the term is over
		}
	})
}

func (l *Leader) keepTime() {
	sleep := time.NewTimer(0)
	defer sleep.Stop()
	for {
		select {
		case <-l.ctx.Done():
			return
		case <-sleep.C:
		case <-l.timers.wake:
		case <-l.State.Relieved():
		}
		l.Always(func() {
			l.tick()
			now := l.Now()
			l.timers.sleepUntil = now + tickMillis
			if first, ok := l.timers.byTime.Min(); ok {
				l.timers.sleepUntil = min(l.timers.sleepUntil, first.at)
			}
			sleep.Reset(time.Duration(max(1, l.timers.sleepUntil-now)) * time.Millisecond)
		})
	}
}

// tick starts all the work that is due.
func (l *Leader) tick() {
	if l.Stopped() {
		return
	}
	now := l.Now()
	for first, ok := l.timers.byTime.Min(); ok && first.at <= now; first, ok = l.timers.byTime.Min() {
		l.cancelTimer(first.owner)
		l.touch(first.owner)
	}
	l.clients.Tick(now)
	l.endSilentLeases()
	l.fairness.review(now)
	l.resumeSearches()
	l.resumeWork()
	l.dismantle()
	l.goOnImporting()
	l.reloadStale()
	l.tidy(now)
	l.commitDiscardsIfDue()
	l.reportPendingPacks()
	l.flush()
	l.Progress()
}

// afterEntry goes on with work that comes in slices.
func (l *Leader) afterEntry() {
	l.resumeWork()
	l.dismantle()
	l.goOnImporting()
	if l.timers.provide {
		l.provideUnroutableQueues()
	}
	l.tidy(l.Now() - tickMillis) // the rest can wait for a tick, and share a command
}

func (l *Leader) tidy(dueBy int64) {
	if at, ok := l.State.NextTidy(); ok && at <= dueBy && !l.timers.tidying {
		l.timers.tidying = true
		l.inLine(func() {
			command := &state.Tidy{KeepProducersUntil: l.timers.began + producerGraceMillis}
			l.Propose(command, Op{Bulk: true, Done: func(*state.Result) { l.timers.tidying = false }})
		})
	}
}

func (l *Leader) reportPendingPacks() {
	t := &l.timers
	if time.Since(t.reportedAt) < retireInterval {
		return
	}
	if p := l.Writer.PendingPacks(); p.Next != t.reported.Next || !slices.Equal(p.InUse, t.reported.InUse) {
		t.reported, t.reportedAt = p, time.Now()
		l.proposeLazily(&state.SetPendingPacks{PendingPacks: p}, Op{})
	}
}

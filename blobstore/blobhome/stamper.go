package blobhome

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/blobstore/packs"
)

var (
	// errInDoubt means that the store is not as this leader left it. Only a new entry can say why.
	errInDoubt = errors.New("the blob store's stamps have changed")
	// errUnstamped means that the store showed no later user, and then did not take a stamp.
	errUnstamped = errors.New("the blob store did not take a stamp")
)

// A Term is what a Stamper needs of one term of leadership.
type Term struct {
	Cluster string
	Number  uint64
	// Stamps is the value of StampSetting when the term began.
	Stamps string
	// Commit replicates a new value, and returns the index that the state has then applied. It fails
	// only if the term has ended.
	Commit func(stamps string) (applied uint64, err error)
	// Applied returns the index of the last entry that the state has applied.
	Applied func() uint64
	// Lone reports whether the cluster has no other member.
	Lone func() bool
	// Stop stops the node, whose data is not the one that used the store last.
	Stop func(cause error)
}

// A Stamper guards one leader's use of a shared store. It enters the store if its log knows the latest
// stamp there, and keeps adding stamps, which no copy that was made before can know:
//
//	commit to the log that n+1 comes next → create n+1, unless it exists → see that n is still there
//
// Of two that know n, only one can create n+1. The one that enters also deletes n, which is what the
// other looks for before and after each write. Its methods are safe for concurrent use.
type Stamper struct {
	home  *Home
	term  Term
	store stampStore
	wake  chan struct{} // asks Keep for a stamp

	lock    chan struct{} // one that a context can give up on; it guards what follows
	log     stamps
	pending bool      // log.Next may not be in the store
	failing time.Time // since when the store has taken no stamp
	over    error     // why there will be no more stamps

	oldest atomic.Uint64 // the lowest number that may still be in the store
	// unfinished is the number of the last stamp whose write or deletion may have left a part of it in the store, or 0.
	unfinished atomic.Uint64

	// eager lets each pack have a stamp of its own while packs are few.
	eager *rate.Limiter

	mu     sync.Mutex // guards what follows
	held   heldStamp
	wanted time.Time // when the last such pack was begun
}

// A heldStamp is a leader's latest stamp. The zero value means that it has yet to enter the store.
type heldStamp struct {
	number    uint64
	applied   uint64 // the index that a copy needs to know the stamp
	began, at time.Time
	interval  time.Duration // after which a write asks for the next
}

func (s *Stamper) lastStamp() heldStamp {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.held
}

func (s *Stamper) hold(h heldStamp) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.held = h
}

// exclusively runs a step while no other runs.
func (s *Stamper) exclusively(ctx context.Context, step func() error) error {
	select {
	case s.lock <- struct{}{}:
		defer func() { <-s.lock }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if s.over != nil {
		return s.over
	}
	return step()
}

// advance puts a stamp in the store that was committed after the call began. The caller holds the lock.
func (s *Stamper) advance(ctx context.Context) error {
	err := errInDoubt
	if s.lastStamp().number > 0 {
		err = s.renew(ctx)
	}
	// A race that is lost during an entry shows at the start of the next.
	for try := 0; try < 2 && errors.Is(err, errInDoubt); try++ {
		s.hold(heldStamp{})
		err = s.enter(ctx)
	}
	if err == nil {
		s.failing = time.Time{}
	} else if s.failing.IsZero() {
		s.failing = time.Now()
	}
	return err
}

func (s *Stamper) renew(ctx context.Context) error {
	if err := s.check(ctx); err != nil {
		return err
	}
	if s.pending {
		if err := s.writeNext(ctx); err != nil {
			return err
		}
	}
	next, err := s.stamp(ctx)
	if err != nil {
		return err
	}
	s.hold(next)
	return nil
}

// enter takes the store over from the leader before, or from a copy that has done nothing since it was made.
func (s *Stamper) enter(ctx context.Context) error {
	latest, err := s.requireLatest(ctx)
	if err != nil {
		return err
	}
	if err := s.home.markStamped(ctx); err != nil {
		return fmt.Errorf("%w: %w", errUnstamped, err)
	}
	if latest == s.log.Last && s.log.Next != latest {
		// The leader before may be paused and not dead, so its stamp cannot be given up for another.
		if err := s.writeNext(ctx); err != nil {
			return err
		}
	} else {
		s.log.Next = latest
	}
	next, err := s.stamp(ctx)
	if err != nil {
		return err
	}
	latest, numbers, err := s.store.latest(ctx, next.number)
	if err != nil {
		return err
	}
	if latest != s.log.Next {
		return errInDoubt
	}
	// If the store deletes nothing for now, a copy that runs finds out at its next stamp.
	left, err := s.store.remove(ctx, numbers[:len(numbers)-1])
	if err != nil {
		s.unfinished.Store(next.number)
	}
	s.oldest.Store(append(left, next.number)[0])
	s.hold(next)
	return nil
}

// stamp commits and writes the stamp after log.Next, which is in the store.
func (s *Stamper) stamp(ctx context.Context) (heldStamp, error) {
	began, next := time.Now(), s.home.stampAfter(s.log.Next)
	next.Lone = s.term.Lone()
	s.log.Last, s.log.Next, s.pending = s.log.Next, next, true
	applied, err := s.commit()
	if err != nil {
		return heldStamp{}, err
	}
	if err := s.writeNext(ctx); err != nil {
		return heldStamp{}, err
	}
	interval := min(max(restFactor*time.Since(began), minInterval), maxInterval)
	s.eager.SetLimit(rate.Every(2 * interval))
	return heldStamp{number: next.Number, applied: applied, began: began, at: time.Now(), interval: interval}, nil
}

func (s *Stamper) commit() (applied uint64, err error) {
	if applied, err = s.term.Commit(s.log.String()); err != nil {
		s.over = packs.ErrClosed
	}
	return applied, s.over
}

func (s *Stamper) writeNext(ctx context.Context) error {
	_ = s.home.noteStamps(ctx, s.log) // without it a move is refused until the next stamp, which loses nothing
	err := s.store.write(ctx, s.log.Next)
	if err != nil {
		s.unfinished.Store(s.log.Next.Number)
	}
	switch {
	case errors.Is(err, blobstore.ErrExists):
		return errInDoubt
	case err != nil:
		return fmt.Errorf("%w: %w", errUnstamped, err)
	}
	if s.log.Last.Number > 0 {
		if err := s.store.require(ctx, s.log.Last, errInDoubt); err != nil {
			return err
		}
	}
	s.pending = false
	return nil
}

// check looks for the stamp that this leader holds, which whoever enters the store deletes.
func (s *Stamper) check(ctx context.Context) error {
	for number := s.lastStamp().number; number > 0; {
		_, err := s.store.store.Size(ctx, s.store.name(number))
		if !errors.Is(err, blobstore.ErrNotFound) {
			return err
		}
		before := number
		number = s.lastStamp().number
		if number == before { // else this leader has replaced it meanwhile
			break
		}
	}
	return errInDoubt
}

// requireLatest returns the store's latest stamp if this leader may follow it, and else stops the node.
func (s *Stamper) requireLatest(ctx context.Context) (stamp, error) {
	// A folder whose share is not mounted has no stamps, and that is only an outage.
	if err := s.home.findMarker(ctx); err != nil {
		return stamp{}, err
	}
	latest, _, err := s.store.latest(ctx, s.log.Last.Number)
	if err != nil {
		return stamp{}, err
	}
	refusal, err := s.judge(ctx, latest)
	if err != nil || refusal == "" {
		return latest, err
	}
	if err := s.home.findMarker(ctx); err != nil {
		return stamp{}, err
	}
	// A later leader of this same cluster looks just like a copy. But then this term commits nothing more.
	if _, err := s.commit(); err != nil {
		return stamp{}, err
	}
	s.term.Stop(s.home.notLatest(refusal))
	s.over = packs.ErrClosed
	return stamp{}, s.over
}

// judge returns why this leader may not follow a stamp, if it may not.
func (s *Stamper) judge(ctx context.Context, latest stamp) (refusal string, err error) {
	behind := latest.Number < s.log.Last.Number
	moved := max(latest.Generation, s.log.Next.Generation) < s.home.current().Generation
	switch {
	case latest.Number == 0 && s.log.Next.Number == 0:
		return s.judgeByPacks(ctx)
	case s.log.has(latest):
	case latest.Granted && s.home.notedStamps(ctx, s.term.Cluster).has(latest):
	case behind && moved: // the packs have come from local stores, which keep no stamps
	case behind:
		return "it lacks " + s.store.name(s.log.Next.Number) + ", so it has lost objects, or is an old copy, or the blobs have been moved", nil
	default:
		return usedBy(latest), nil
	}
	return "", nil
}

// judgeByPacks is for a store that no one has stamped. This term has written no pack yet, so one of
// this term or a later is a copy's.
func (s *Stamper) judgeByPacks(ctx context.Context) (refusal string, err error) {
	for object, err := range s.store.store.List(ctx, packs.Prefix(s.term.Cluster)) {
		if err != nil {
			return "", err
		}
		if id, ok := packs.ParseName(s.term.Cluster, object.Name); ok && id.Term >= s.term.Number {
			return "another copy of this broker's data has used it since, and wrote " + object.Name, nil
		}
	}
	return "", nil
}

// prune deletes the stamps below this leader's, in the order that stampStore.remove explains. What
// it cannot delete now stays for the next call.
func (s *Stamper) prune(ctx context.Context) {
	for oldest := s.oldest.Load(); oldest < s.lastStamp().number; oldest = s.oldest.Load() {
		if s.store.store.Delete(ctx, s.store.name(oldest)) != nil {
			s.unfinished.CompareAndSwap(0, oldest) // it may be half gone, and the next try would then find nothing
			return
		}
		s.oldest.CompareAndSwap(oldest, oldest+1)
	}
}

// discardUnfinished removes what failed writes have left of stamps, once this leader holds one that is no older.
func (s *Stamper) discardUnfinished(ctx context.Context) error {
	failed, held := s.unfinished.Load(), s.lastStamp().number
	if failed == 0 || held < failed {
		return nil
	}
	err := s.store.store.Tidy(ctx, s.store.prefix(), func(name string) bool {
		number, ok := s.store.number(name)
		return ok && number <= held
	})
	if err == nil {
		s.unfinished.CompareAndSwap(failed, 0)
	}
	return err
}

func usedBy(latest stamp) string {
	if latest.Token == "" {
		return fmt.Sprintf("its stamp %d is damaged, so another copy of this broker's data may have used it since", latest.Number)
	}
	return fmt.Sprintf("another copy of this broker's data has used it since (%.330q, at %.25q)", latest.By, latest.At)
}

func (h *Home) notLatest(why string) error {
	return fmt.Errorf("this data directory may not use its blob store (%s): %s. Of two copies only the one that ran last can go on, "+
		"since each would delete the other's bodies. For a second broker, restore a backup. If this copy must go on, and give up what "+
		"only the other has, stop both and run `cloakroom blobs adopt --data %s --blob-store URL`", locate(h.cfg.Shared), why, h.cfg.Dir)
}

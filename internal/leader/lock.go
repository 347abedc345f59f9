package leader

import (
	"iter"
)

// Do runs work with the lock, unless the term is over, and then does the work that has built up.
func (l *Leader) Do(work func() error) error {
	l.State.Lock()
	defer l.State.Unlock()
	if l.Stopped() {
		return ErrStopped
	}
	defer l.flush()
	return work()
}

// Always is Do for work that must be done even if the term is over, such as letting go of something.
func (l *Leader) Always(work func()) {
	l.State.Lock()
	defer l.State.Unlock()
	work()
	l.flush()
}

// InBurst is Always that leaves what builds up for a later call. That is how a burst of input shares its work.
func (l *Leader) InBurst(work func() error) error {
	l.State.Lock()
	defer l.State.Unlock()
	return work()
}

// flush tends the queues and journals that have changed, sends confirms, and has commands committed.
func (l *Leader) flush() {
	if l.State.Err() != nil {
		l.stop()
	}
	if l.Stopped() {
		return
	}
	for i := 0; i < len(l.touched); i++ { // tending may touch more
		t := l.touched[i]
		t.waits().touched, l.touched[i] = false, nil
		t.tend()
	}
	l.touched, l.searching.spent = l.touched[:0], 0
	if waiting := l.afterTending; len(waiting) > 0 {
		l.afterTending = nil
		for _, resume := range waiting {
			resume()
		}
		l.flush() // for what they have touched
		return
	}
	l.clients.Flush()
	l.commit()
}

// Await lets the lock go until done is true.
func (l *Leader) Await(done func() bool) error {
	for !l.Stopped() && !done() {
		l.proposals.urgent = true
		l.flush()
		if !l.Stopped() && !done() {
			l.proposals.progress.Wait()
		}
	}
	if l.Stopped() {
		return ErrStopped
	}
	return nil
}

// Progress has every Await look at its condition again. Each entry and each tick does that anyway.
func (l *Leader) Progress() { l.proposals.progress.Broadcast() }

// awaitUnlocked runs work that must not hold others up.
func (l *Leader) awaitUnlocked(work func() error) error {
	l.flush()
	l.State.Unlock()
	defer l.State.Lock()
	return work()
}

// Paced yields what all does, for a long walk. It lets the lock go now and then, so the things that
// it has yielded may change or go meanwhile. It ends early if the leader stops.
func Paced[T any](l *Leader, all iter.Seq[T]) iter.Seq[T] {
	return func(yield func(T) bool) {
		for item := range all {
			if !yield(item) {
				return
			}
			l.pacing.steps++
			l.State.Pace(l.pacing.steps)
			if l.Stopped() {
				return
			}
		}
	}
}

// Ask gets an answer from work through do, which is Do or something built on it.
func Ask[T any](do func(func() error) error, work func() (T, error)) (answer T, err error) {
	err = do(func() (err error) {
		answer, err = work()
		return err
	})
	return answer, err
}

package relay

import (
	"cmp"

	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/session"
)

// A Channel is a session.Channel that outlasts leaders.
type Channel struct {
	s      *Session
	number int
	outlet session.Outlet

	// These need the session's calling lock.
	closed, unmarked bool
	head             head           // of the publish that is being begun, where none is kept
	slot             *session.Stamp // nil until it needs one
	producer         *session.Stamp // the client's own, with the next number
	input            *publish
	finishing        *unit // that still lacks publishes
	included         []uint64
	reclaiming       []session.Place
	transactional    bool
	uncommitted      []*publish
	// order counts the publishes, units and outcomes, so that they can be sent again as they came.
	order                    uint64
	prefetch, sharedPrefetch int
	raising                  bool

	ledger // needs the session's mu
}

// OpenChannel returns a channel, which the caller must Close unless it closes the session.
func (s *Session) OpenChannel(number int, outlet session.Outlet) (*Channel, error) {
	s.enter()
	defer s.leave()
	for {
		a, err := s.attached()
		if err != nil {
			return nil, err
		}
		ch := &Channel{s: s, number: number, outlet: outlet}
		s.mu.Lock()
		s.channels[number] = ch
		s.mu.Unlock()
		if _, err = a.perform(&request{Op: opOpenChannel, Channel: number}); err == nil {
			return ch, nil
		}
		again := s.keeps && isLoss(err)
		if again {
			s.cut()
		}
		ch.remove() // or the next leader would take it from the snapshot, whatever the user's limit
		if !again {
			return nil, err
		}
	}
}

func (ch *Channel) remove() {
	ch.s.mu.Lock()
	delete(ch.s.channels, ch.number)
	ch.s.mu.Unlock()
	ch.free()
}

// failure returns why a leader has ended the channel, or nil. The next leader knows nothing of that.
func (ch *Channel) failure() error {
	if !ch.s.keeps {
		return nil
	}
	ch.s.mu.Lock()
	defer ch.s.mu.Unlock()
	return ch.err
}

// call needs the calling lock.
func (ch *Channel) call(r request, done func() bool) (answer, error) {
	if err := ch.failure(); err != nil {
		return answer{}, err
	}
	r.Channel = ch.number
	a, err := ch.s.call(&r, func() bool { return ch.failure() != nil || done != nil && done() })
	return a, cmp.Or(err, ch.failure())
}

// do makes a request, and if that succeeds runs then with both of the session's locks.
func (ch *Channel) do(r request, then func()) (answer, error) {
	ch.s.enter()
	defer ch.s.leave()
	a, err := ch.call(r, nil)
	if err == nil && then != nil {
		ch.note(then)
	}
	return a, err
}

// note changes the ledger.
func (ch *Channel) note(change func()) {
	ch.s.mu.Lock()
	defer ch.s.mu.Unlock()
	change()
}

// Close is that of a session.Channel.
func (ch *Channel) Close() error {
	ch.s.enter()
	defer ch.s.leave()
	defer ch.remove()
	ch.beginClose()
	_, err := ch.s.call(&request{Op: opCloseChannel, Channel: ch.number}, nil)
	return err
}

// beginClose notes what closing does, since a leader may carry that out and not be heard.
func (ch *Channel) beginClose() {
	ch.input.free()
	ch.input, ch.included, ch.reclaiming = nil, nil, nil
	ch.dropUncommitted()
	ch.note(func() {
		if u := ch.finishing; u != nil {
			ch.finishing = nil
			ch.endUnit(u, false)
		}
		ch.endTransaction(false, 0)
		ch.order++
		_ = ch.settle(0, true, session.Outcome{Verb: session.Released}, settled, ch.order) // which cannot fail for all
	})
}

// free is for a channel that no leader is sent anything more of.
func (ch *Channel) free() {
	ch.closed = true
	ch.input.free()
	ch.input = nil
	ch.dropUncommitted()
	ch.note(func() {
		// A publish that has had no answer may still be on its way, and a later one must not overtake it.
		if ch.slot != nil && len(ch.unanswered)+len(ch.units) == 0 {
			ch.s.host.slots.give(ch.slot)
		}
		freeAll(ch.unanswered)
		for _, u := range ch.units {
			freeAll(u.publishes)
		}
		ch.slot, ch.unanswered, ch.units = nil, nil, nil
		ch.err = cmp.Or(ch.err, leader.ErrStopped)
	})
}

// Sync is that of a session.Channel, and so are all the methods below.
func (ch *Channel) Sync() error {
	_, err := ch.do(request{Op: opSync}, nil)
	return err
}

func (ch *Channel) Prefetch(count int, shared bool) error {
	_, err := ch.do(request{Op: opPrefetch, Count: count, Flag: shared}, func() {
		if shared {
			ch.sharedPrefetch = count
		} else {
			ch.prefetch, ch.raising = count, true
		}
	})
	return err
}

func (ch *Channel) Consume(r session.ConsumeRequest) error {
	ch.s.enter()
	defer ch.s.leave()
	if r.Tag == "" {
		r.Tag = session.NewConsumerTag()
	}
	ch.note(func() { ch.announced = false })
	_, err := ch.call(request{Op: opConsume, Consume: &r}, func() (subscribed bool) {
		ch.note(func() {
			c := ch.consumers[r.Tag]
			subscribed = ch.announced || c != nil && c.fresh
			if subscribed && !ch.announced {
				ch.outlet.Consuming(r.Tag)
			}
		})
		return subscribed
	})
	ch.note(func() {
		if c := ch.consumers[r.Tag]; c != nil {
			c.fresh = false
		}
	})
	ch.raising, ch.reclaiming = false, nil
	return err
}

func (ch *Channel) Cancel(tag string) error {
	_, err := ch.do(request{Op: opCancel, Name: tag}, func() { ch.dropConsumer(tag) })
	return err
}

func (ch *Channel) Get(name string, noAck bool) (bool, error) {
	return ch.get(request{Op: opGet, Name: name, Flag: noAck})
}

func (ch *Channel) GetClaim(name string, above int64) (bool, error) {
	return ch.get(request{Op: opGetClaim, Name: name, Number: uint64(above)})
}

func (ch *Channel) get(r request) (got bool, err error) {
	ch.s.enter()
	defer ch.s.leave()
	getter := &consumer{Subscription: session.Subscription{ConsumeRequest: session.ConsumeRequest{Queue: r.Name, NoAck: r.Flag}, Cancelled: true, IsGet: true}}
	ch.note(func() { ch.getter = getter })
	a, err := ch.call(r, func() bool {
		ch.note(func() { got = ch.getter == nil })
		return got
	})
	return got || a.Flag, err
}

func (ch *Channel) Confirm() error {
	_, err := ch.do(request{Op: opConfirm}, func() {
		if !ch.confirms {
			ch.confirms, ch.answered = true, 0
		}
	})
	return err
}

func (ch *Channel) SealSequence(name string, retire bool) (uint64, error) {
	a, err := ch.do(request{Op: opSeal, Name: name, Flag: retire}, nil)
	return uint64(a.Count), err
}

// Settle gives the outcome of a delivery and, if multiple, of all those before it.
func (ch *Channel) Settle(tag uint64, multiple bool, o session.Outcome) error {
	s := ch.s
	s.enter()
	defer s.leave()
	a, err := s.attached()
	if err == nil && s.keeps {
		err = ch.noteOutcome(tag, multiple, o)
	}
	if err != nil {
		return err
	}
	return s.sent(a.settle(ch.number, tag, multiple, o))
}

func (ch *Channel) noteOutcome(tag uint64, multiple bool, o session.Outcome) error {
	state := settled
	if ch.transactional && o.Verb != session.Released {
		state = uncommitted
	}
	ch.order++
	ch.oweMark()
	ch.s.mu.Lock()
	defer ch.s.mu.Unlock()
	return cmp.Or(ch.err, ch.settle(tag, multiple, o, state, ch.order))
}

func (ch *Channel) oweMark() {
	if !ch.unmarked {
		ch.unmarked, ch.s.unmarked = true, append(ch.s.unmarked, ch)
	}
}

// tell makes a request that has no answer. note, which may refuse it, puts it in the ledger.
func (ch *Channel) tell(r request, note func() error) error {
	s := ch.s
	s.enter()
	defer s.leave()
	a, err := s.attached()
	if err == nil && s.keeps {
		ch.note(func() {
			if err = ch.err; err == nil {
				err = note()
			}
		})
	}
	if err != nil {
		return err
	}
	r.Channel = ch.number
	_, err = a.perform(&r)
	return s.sent(err)
}

func (ch *Channel) Reclaim(p session.Place) error {
	return ch.tell(request{Op: opReclaim, Place: &p}, func() error {
		ch.reclaiming = append(ch.reclaiming, p)
		return nil
	})
}

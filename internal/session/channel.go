package session

import (
	"cmp"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// An Outlet is a front end's side of a channel. It is called with the lock held, in the
// order in which the client must be told.
type Outlet interface {
	// Consuming comes before a consumer's first delivery.
	Consuming(consumerTag string)
	// Deliver must copy what it keeps of d, apart from its Blob.
	Deliver(d *Delivery)
	// Revoked says that the broker has cancelled a consumer.
	Revoked(consumerTag string)
	// Confirmed says that a publish is stored and, if multiple, all the unanswered ones before it.
	Confirmed(number uint64, multiple bool)
	// Refused says that a publish is not stored. explain is set on a producer's channel.
	Refused(number uint64, cause error, explain bool)
	// Finished answers Channel.Finish.
	Finished(deliveryTag uint64, err error)
	// Failed says that the broker has ended the channel. The front end must still Close it.
	Failed(cause error)
}

// A Channel is an ordered stream of publishes, with its consumers and their deliveries.
type Channel struct {
	r        *Registry
	l        *leader.Leader
	session  *Session
	number   int
	outlet   Outlet
	witness  Witness // the outlet, if it is one
	err      error   // why it no longer serves
	lost     bool    // it ended without a clean close
	counters leader.Counters

	// The publishing side. See publish.go.
	confirms     bool
	explains     bool   // its client is a producer, and is told why a publish is refused
	lastNumber   uint64 // of the latest publish, with confirms
	confirmedTo  uint64 // the end of a run of confirms that is yet to be sent
	confirmedRun int
	stopwatch    stopwatch
	returns      []heldReturn    // oldest first
	writable     *state.Exchange // the last that passed the access check
	topics       *access.Topics  // what may be written to it
	waiting      []step
	parked       bool // the first of them waits for something that will call takeTurns
	refusing     bool // a refusal that will end the channel is on its way

	// These belong to the session's goroutine.
	input     *publication
	halted    []byte // the run of a carrier that has had a refusal which may pass
	producer  []byte
	nextSeq   uint64
	tx        *unit
	finishing *unit
	included  []uint64 // the further delivery tags of the next Finish

	// The consuming side. See consumer.go and acks.go.
	consumers                     map[string]*consumer
	mostConsumers                 int // that the map has held
	replier                       *consumer
	unacked                       unacked
	unreceived                    []delivery // that need no ack, and are on their way to a remote node
	reclaiming                    []Place
	marks                         marks
	lastTag                       uint64
	prefetch                      prefetching
	prefetchIsFresh               bool // no ack or publish has followed it
	sharedPrefetch, sharedUnacked int
	stalled, blocked              bool // by the link's backlog, and by a limit that its consumers share
	timeoutAt                     int64
}

var errChannelClosed = refusal.Errorf(refusal.Closed, "the channel is closed")

// OpenChannel returns a channel, which the caller must Close unless it closes the session.
func (s *Session) OpenChannel(number int, outlet Outlet) (*Channel, error) {
	return leader.Ask(s.l.InBurst, func() (*Channel, error) {
		if s.link != nil {
			if err := cmp.Or(s.awaitPlaceForChannel(), s.checkHoldings(channelWeight, refusal.NotAllowed)); err != nil {
				return nil, err
			}
		}
		return s.addChannel(number, outlet), nil
	})
}

func (s *Session) addChannel(number int, outlet Outlet) *Channel {
	ch := &Channel{r: s.r, l: s.l, session: s, number: number, outlet: outlet, timeoutAt: queue.Never}
	ch.witness, _ = outlet.(Witness)
	s.channels[ch] = struct{}{}
	s.addHolding(channelWeight)
	s.count(Tally{Channels: 1})
	if s.link != nil {
		s.l.Events.Churn.ChannelCreated++
	}
	return ch
}

// do is Session.Do for a channel.
func (ch *Channel) do(work func() error) error {
	return ch.session.Do(func() error {
		if ch.err != nil {
			return ch.err
		}
		return work()
	})
}

// inBurst runs an asynchronous method with the lock.
func (ch *Channel) inBurst(work func() error) error {
	ch.session.unflushed = true
	return ch.l.InBurst(func() error {
		if err := cmp.Or(ch.session.err, ch.err); err != nil {
			return err
		}
		return work()
	})
}

// Sync waits for all that the session has sent, and returns the reason if the channel has ended.
func (ch *Channel) Sync() error { return ch.do(func() error { return nil }) }

// Close cancels the channel's consumers, requeues what they hold, and waits for what it has sent.
func (ch *Channel) Close() (err error) {
	s := ch.session
	ch.abandonInput()
	ch.l.Always(func() {
		ch.cancelConsumers()
		err = s.awaitIdle() // so that the last confirms are sent
		ch.shut(false)
		if _, open := s.channels[ch]; open {
			s.count(Tally{Channels: -1})
		}
		delete(s.channels, ch)
		s.addHolding(-channelWeight)
		s.sweepLingering()
		err = cmp.Or(err, s.awaitIdle())
	})
	return err
}

// abandonInput gives up the publishes that the client has begun and will not commit.
func (ch *Channel) abandonInput() {
	ch.dropInput()
	if u := cmp.Or(ch.tx, ch.finishing); u != nil {
		ch.session.addUnfinished(-u.bytes)
		_ = ch.l.InBurst(func() error {
			ch.rollBack(u)
			ch.tx, ch.finishing = nil, nil
			return nil
		})
	}
}

// markConsumersCancelled comes before cancelling many, so that each queue drops all of its own in one pass.
func (ch *Channel) markConsumersCancelled() {
	for _, c := range ch.consumers {
		c.Cancelled = true
	}
}

func (ch *Channel) cancelConsumers() {
	ch.markConsumersCancelled()
	for _, c := range ch.consumers {
		c.cancel()
	}
}

// shut ends the channel. Deliveries that belong to a command under way are left to its outcome.
func (ch *Channel) shut(lost bool) {
	if ch.err == nil {
		ch.sendConfirms()
		ch.err, ch.lost = errChannelClosed, lost
	}
	delete(ch.r.timed, ch)
	ch.dropReturns()
	if ch.l.Stopped() {
		return
	}
	ch.cancelConsumers()
	for _, d := range ch.unacked.take(0, true, nil) {
		ch.handBack(d)
	}
	for _, d := range ch.unreceived { // which its client will be sent before it hears of the end
		ch.carryOut(d, Outcome{Verb: Acked})
	}
	ch.unreceived = nil
}

// fail ends the channel on the broker's initiative.
func (ch *Channel) fail(cause error) {
	if ch.err == nil {
		ch.shut(false)
		ch.err = forChannel(cause)
		ch.outlet.Failed(ch.err)
	}
}

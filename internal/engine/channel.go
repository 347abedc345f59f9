package engine

import (
	"cmp"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// An Outlet is a front end's side of a channel. The engine calls it with the lock held, in the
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

// A Channel is one AMQP channel: an ordered stream of publishes, with its consumers and their deliveries.
type Channel struct {
	e        *Engine
	session  *Session
	number   int
	outlet   Outlet
	err      error // why it no longer serves
	lost     bool  // it ended without a clean close
	counters Counters

	// The publishing side. See publish.go.
	confirms     bool
	lastNumber   uint64 // of the latest publish, with confirms
	confirmedTo  uint64 // the end of a run of confirms that is yet to be sent
	confirmedRun int
	stopwatch    stopwatch
	returns      []heldReturn    // oldest first
	writable     *state.Exchange // the last that passed the access check
	waiting      []step
	inLine       bool // the first of them is heavy, and waits its turn
	refusing     bool // a refusal that will end the channel is on its way

	// These belong to the session's goroutine.
	input     *publication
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
	lastTag                       uint64
	prefetch                      prefetching
	prefetchIsFresh               bool // no ack or publish has followed it
	sharedPrefetch, sharedUnacked int
	stalled, blocked              bool // by the link's backlog, and by a limit that its consumers share
	timeoutAt                     int64
}

var errChannelClosed = refusal.Errorf(refusal.Closed, "the channel is closed")

// OpenChannel returns a channel, which the caller must Close unless it closes the session.
func (s *Session) OpenChannel(number int, outlet Outlet) *Channel {
	ch := &Channel{e: s.e, session: s, number: number, outlet: outlet, timeoutAt: never}
	s.e.m.Lock()
	defer s.e.m.Unlock()
	s.channels[ch] = struct{}{}
	s.e.watch.events.countChannel(s)
	s.addHolding(channelWeight)
	return ch
}

// enter is Session.enter for a channel.
func (ch *Channel) enter() error {
	if err := ch.session.enter(); err != nil {
		return err
	}
	if err := ch.err; err != nil {
		ch.e.leave()
		return err
	}
	return nil
}

// enterQuickly takes the lock for an asynchronous method. Unless it fails, the caller must unlock.
func (ch *Channel) enterQuickly() error {
	ch.session.unflushed = true
	ch.e.m.Lock()
	err := cmp.Or(ch.session.err, ch.err)
	if err != nil {
		ch.e.m.Unlock()
	}
	return err
}

// Sync waits for all that the session has sent, and returns the reason if the channel has ended.
func (ch *Channel) Sync() error {
	if err := ch.enter(); err != nil {
		return err
	}
	ch.e.leave()
	return nil
}

// Close cancels the channel's consumers, requeues what they hold, and waits for what it has sent.
func (ch *Channel) Close() error {
	ch.abandonInput()
	ch.e.m.Lock()
	defer ch.e.leave()
	ch.cancelConsumers()
	err := ch.session.awaitCommits() // so that the last confirms are sent
	ch.shut(false)
	delete(ch.session.channels, ch)
	ch.session.addHolding(-channelWeight)
	ch.session.sweepLingering()
	return cmp.Or(err, ch.session.awaitCommits())
}

// abandonInput gives up the publishes that the client has begun and will not commit.
func (ch *Channel) abandonInput() {
	ch.dropInput()
	if ch.tx == nil && ch.finishing == nil {
		return
	}
	ch.e.m.Lock()
	defer ch.e.m.Unlock()
	for _, u := range [...]*unit{ch.tx, ch.finishing} {
		if u != nil {
			ch.session.addUnfinished(-u.bytes)
			ch.rollBack(u)
		}
	}
	ch.tx, ch.finishing = nil, nil
}

// markConsumersCancelled comes before cancelling many, so that each queue drops all of its own in one pass.
func (ch *Channel) markConsumersCancelled() {
	for _, c := range ch.consumers {
		c.cancelled = true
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
	delete(ch.e.timers.timed, ch)
	ch.dropReturns()
	if ch.e.stopped() {
		return
	}
	ch.cancelConsumers()
	for _, d := range ch.unacked.take(0, true, nil) {
		ch.handBack(d)
	}
}

// fail ends the channel on the broker's initiative.
func (ch *Channel) fail(cause error) {
	if ch.err == nil {
		ch.shut(false)
		ch.err = cause
		ch.outlet.Failed(cause)
	}
}

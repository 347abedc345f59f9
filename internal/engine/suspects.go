package engine

import (
	"fmt"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// A message that was held when a connection was lost is a suspect: it may be what killed the consumer.
// The mark is in its envelope, so it lasts through retry delays and elections. A suspect is tried
// alone: no other suspect of its queue is out, and its connection holds nothing else. A loss counts
// as a failed attempt only against a message that was alone.

// trialTimes bounds how long trials may hold a queue up after one loss, by how many losses the
// suspects have been through. Past it they go out as usual, so a consumer that settles in batches is
// not starved, and a message that kills slowly has longer the next time.
var trialTimes = [...]time.Duration{10 * time.Second, time.Minute, 6 * time.Minute, 30 * time.Minute}

const (
	// maxUncounted is how many losses a message may share with others before each one counts.
	maxUncounted = int64(len(trialTimes))
	// togetherMillis is how close the losses of two connections are when one process had both.
	togetherMillis = 1000

	// refusedBodyBytes is where the default limit of RabbitMQ's Java and .NET clients begins.
	refusedBodyBytes = 64 << 20
	// leastCutBytes is the smallest body for which it is no accident that a connection ends in the middle of it.
	leastCutBytes = 1 << 20
	// maxCuts is how many connections in a row a body may cost.
	maxCuts = 5
)

// trials is how a queue stands with its suspects.
type trials struct {
	// session is kept for a suspect, and gets no other delivery that needs an ack. It is nil between trials.
	session *Session
	// seq is that of the suspect, or 0 while the session is still settling what it had before.
	seq    uint64
	wanted bool // the latest dispatch stopped to wait for the session

	level      int   // the length of trialTimes that has been granted since the last loss
	leftMillis int64 // of that time, as of since
	since      int64
	sharedAt   int64 // when a loss last had several suspects

	// The sessions up to olderSessions were open at the last loss, and may have died with it unnoticed.
	lostAt        int64
	olderSessions uint64
}

// A loss is what a session held when its connection was lost.
type loss struct {
	held int
	// body is the delivery whose body the client would not take, if there is one.
	body deliveryID
}

type deliveryID struct {
	ch  *Channel
	tag uint64
}

// noteLoss comes before the session's deliveries are handed back.
func (s *Session) noteLoss() {
	s.loss = loss{held: s.unacked}
	if b := s.writing.Load(); b != nil && b.Size() >= leastCutBytes {
		s.loss.body = b.delivery
	}
	// A client may have read past such a body. It never got to a later one.
	var first int64 = never
	for ch := range s.channels {
		for _, d := range ch.unacked.deliveries {
			if d.at < first && d.bodyBytes() >= refusedBodyBytes {
				s.loss.body, first = deliveryID{ch, d.tag}, d.at
			}
		}
	}
}

// bodyBytes returns the size of the body that a queue's consumer was sent, which is 0 for a claim.
func (d *delivery) bodyBytes() int64 {
	if d.queue == nil {
		return 0
	}
	size, above := d.queue.held[d.position.Seq].size, d.consumer.settings.ClaimAbove
	if size >= leastCutBytes { // which may be its attachments
		if m, ok := d.queue.e.m.Messages.Get(&d.queue.Messages, d.position); ok {
			size = message.Decode(m.Envelope).Size
		}
	}
	if above != settings.None && size > above {
		return 0
	}
	return size
}

// failureByLoss judges a delivery of a lost connection.
func (ch *Channel) failureByLoss(d delivery) failure {
	s, q := ch.session, d.queue
	f := failure{lost: true, text: "the consumer's connection was lost while it held the message"}
	if q == nil {
		return f
	}
	t, now := &q.trials, ch.e.now()
	onTrial := t.session == s && t.seq == d.position.Seq
	onlyOneOut := q.unacked().count == 1 && now-t.sharedAt > togetherMillis
	f.shared = s.loss.held > 1 || !onTrial && !onlyOneOut
	t.level, t.lostAt, t.olderSessions = 0, now, ch.e.lastSession
	if f.shared {
		t.sharedAt = now
		f.text = "the consumer's connection was lost while this message and others were held"
	}
	if s.loss.body == (deliveryID{ch, d.tag}) && d.bodyBytes() > 0 {
		f.cut = true
		f.text = fmt.Sprintf("the consumer's connection was lost over the body of %d bytes: RabbitMQ's clients refuse 64 MiB by default, "+
			"so raise maxInboundMessageBodySize (Java) or MaxInboundMessageBodySize (.NET), or consume with x-claim-above", d.bodyBytes())
	}
	return f
}

// weigh updates what is held against a message after f, and returns how many failed attempts that makes.
func (f failure) weigh(against *message.Suspicion, tracked bool) (attempts int64) {
	if !f.lost { // the consumer has lived through it
		*against = message.Suspicion{}
		return 1
	}
	if f.cut {
		against.Cuts++
	} else if !f.shared {
		against.Cuts = 0
	}
	if !tracked {
		return 0
	}
	against.Losses++
	switch {
	case !f.shared: // so the earlier losses were its doing too
		attempts, against.Uncounted = 1+against.Uncounted, 0
	case against.Uncounted < maxUncounted:
		against.Uncounted++
	default:
		attempts = 1
	}
	return attempts
}

// putBack releases a message that was received and not failed. That ends a row of connections that its body has cost.
func (q *liveQueue) putBack(p queue.Position, s *Session) {
	if !q.held[p.Seq].suspect {
		q.requeue(p)
		return
	}
	m, ok := q.e.m.Messages.Get(&q.Messages, p)
	envelope := message.Decode(m.Envelope)
	if !ok || envelope.Suspicion.Cuts == 0 {
		q.requeue(p)
		return
	}
	envelope.Suspicion.Cuts = 0
	q.rewrite(m, &envelope, s)
}

// hasTimeFor reports whether a suspect is still to be tried alone.
func (t *trials) hasTimeFor(against message.Suspicion, now int64) bool {
	if level := min(max(int(against.Losses), 1), len(trialTimes)); level > t.level {
		t.level, t.leftMillis, t.since = level, trialTimes[level-1].Milliseconds(), now
	}
	return t.leftMillis > 0
}

// judgeOf returns the consumer that is to have a suspect, or nil if it must wait. It is next's turn.
func (q *liveQueue) judgeOf(m queue.Message, next *consumer, now int64) *consumer {
	t := &q.trials
	switch {
	case next.noAck || !t.hasTimeFor(message.Decode(m.Envelope).Suspicion, now):
		return next
	case t.seq != 0:
		return nil
	}
	c := q.idleConsumer(next, m)
	if c.ch.session.id <= t.olderSessions && now >= t.lostAt && now < t.lostAt+togetherMillis {
		q.e.wakeAt(q, t.lostAt+togetherMillis)
		return nil
	}
	q.keepForTrial(c.ch.session, now)
	if c.ch.session.unacked > 0 {
		t.wanted = true
		return nil
	}
	t.seq = m.Seq
	return c
}

// idleConsumer looks among next's equals for one whose session holds nothing, and else returns next.
func (q *liveQueue) idleConsumer(next *consumer, m queue.Message) *consumer {
	const maxLooks = 64
	if next.ch.session.unacked == 0 || q.settings.SingleActive {
		return next
	}
	for _, c := range q.hungry[:min(len(q.hungry), maxLooks)] {
		if c.ch.session.unacked == 0 && !c.noAck && c.settings.Priority == next.settings.Priority && c.fits(m) && c.canTake() {
			return c
		}
	}
	return next
}

// mayGet is judgeOf for basic.get, which can only be told that there is nothing. That would mislead a
// tool that empties a queue, so it is kept for suspects of more than one loss, and for refused bodies.
func (q *liveQueue) mayGet(m queue.Message, c *consumer, now int64) bool {
	s, t := c.ch.session, &q.trials
	switch {
	case c.noAck || s.link == nil:
		return true
	case t.session == s && t.seq != 0:
		return false
	case !message.IsSuspect(m.Envelope):
		return true
	}
	against := message.Decode(m.Envelope).Suspicion
	if against.Losses < 2 && against.Cuts == 0 || !t.hasTimeFor(against, now) {
		return true
	}
	if t.seq != 0 || s.unacked > 0 || s.tryingFor != nil && s.tryingFor != q {
		return false
	}
	q.keepForTrial(s, now)
	t.seq = m.Seq
	return true
}

func (q *liveQueue) keepForTrial(s *Session, now int64) {
	if t := &q.trials; t.session != s {
		q.endTrial()
		t.session, t.since, s.tryingFor = s, now, q
	}
}

// endTrial lets the session that was kept for a suspect take other messages again.
func (q *liveQueue) endTrial() {
	t := &q.trials
	s := t.session
	if s == nil {
		return
	}
	t.leftMillis -= max(q.e.now()-t.since, 0)
	t.session, t.seq, s.tryingFor = nil, 0, nil
	q.e.touch(q) // first, so that the next suspect finds the session empty
	for ch := range s.channels {
		ch.wake()
	}
}

// reviewTrial comes after a dispatch. It ends a trial that is over time or has lost its suspect, and returns when to look again.
func (q *liveQueue) reviewTrial(now int64) int64 {
	t := &q.trials
	if t.session == nil {
		return never
	}
	until, wanted := t.since+t.leftMillis, t.wanted || t.seq != 0
	t.wanted = false
	if !wanted || until <= now {
		q.endTrial()
		return never
	}
	return until
}

// settledInTrial is told of each delivery that the session kept for a suspect settles.
func (q *liveQueue) settledInTrial(d delivery) {
	if d.queue == q && d.position.Seq == q.trials.seq {
		q.endTrial()
	} else {
		q.e.touch(q)
	}
}

// isKeptFrom reports whether a trial keeps c from taking anything.
func (s *Session) isKeptFrom(c *consumer) bool {
	q := s.tryingFor
	return q != nil && !c.noAck && (c.queue != q || q.trials.seq != 0)
}

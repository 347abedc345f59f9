package queue

import (
	"fmt"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/message"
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
	// maxCuts is how many connections in a row a body may cost.
	maxCuts = 5
)

// trials is how a queue stands with its suspects.
type trials struct {
	// connection is kept for a suspect, and gets no other delivery that needs an ack. It is nil between trials.
	connection *Connection
	// seq is that of the suspect, or 0 while the connection is still settling what it had before.
	seq    uint64
	over   bool // the suspect has been settled
	wanted bool // the latest dispatch stopped to wait for the connection

	level      int   // the length of trialTimes that has been granted since the last loss
	leftMillis int64 // of that time, as of since
	since      int64
	sharedAt   int64 // when a loss last had several suspects
	// The connections up to olderConnections were open at the last loss, and may have died with it unnoticed.
	lostAt           int64
	olderConnections uint64
}

// A Loss is a connection that has ended with no goodbye, as it bears on one message that it held.
type Loss struct {
	Connection *Connection
	// Held counts all that it held.
	Held int
	// CutBytes is the size of the message's body if that is what the client would not take, and else 0.
	CutBytes int64
	// Newest is the id of the latest connection of all.
	Newest uint64
}

// Judge returns the failure that a loss is for the message at p.
func (q *Queue) Judge(p Position, loss Loss, now int64) Failure {
	f, t := Failure{lost: true, Text: "the consumer's connection was lost while it held the message"}, &q.trials
	onTrial := t.connection == loss.Connection && t.seq == p.Seq
	onlyOneOut := q.Unacked().Count == 1 && now-t.sharedAt > togetherMillis
	f.shared = loss.Held > 1 || !onTrial && !onlyOneOut
	t.level, t.lostAt, t.olderConnections = 0, now, loss.Newest
	if f.shared {
		t.sharedAt = now
		f.Text = "the consumer's connection was lost while this message and others were held"
	}
	if loss.CutBytes > 0 {
		f.cut = true
		f.Text = fmt.Sprintf("the consumer's connection was lost over the body of %d bytes: RabbitMQ's clients refuse 64 MiB by default, "+
			"so raise maxInboundMessageBodySize (Java) or MaxInboundMessageBodySize (.NET), or consume with x-claim-above", loss.CutBytes)
	}
	return f
}

// BodyBytes returns the size of a held message's body, if that is least or more, and else 0.
func (q *Queue) BodyBytes(p Position, least int64) int64 {
	if q.held[p.Seq].size < least { // which counts attachments too
		return 0
	}
	m, ok := q.Message(p)
	if size := message.Decode(m.Envelope).Size; ok && size >= least {
		return size
	}
	return 0
}

// weigh updates what is held against a message after f, and returns how many failed attempts that makes.
func (f Failure) weigh(against *message.Suspicion, tracked bool) (attempts int64) {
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

// hasTimeFor reports whether a suspect is still to be tried alone.
func (t *trials) hasTimeFor(against message.Suspicion, now int64) bool {
	if level := min(max(int(against.Losses), 1), len(trialTimes)); level > t.level {
		t.level, t.leftMillis, t.since = level, trialTimes[level-1].Milliseconds(), now
	}
	return t.leftMillis > 0
}

// judgeOf returns the consumer that is to have a suspect, or nil if it must wait. It is next's turn.
func (r *round) judgeOf(m Message, next *Consumer) *Consumer {
	t := &r.trials
	switch {
	case next.NoAck || !t.hasTimeFor(message.Decode(m.Envelope).Suspicion, r.Now):
		return next
	case t.seq != 0:
		return nil
	}
	c := r.idleConsumer(next, m)
	if c.Connection.ID <= t.olderConnections && r.Now >= t.lostAt && r.Now < t.lostAt+togetherMillis {
		r.wakeAt(t.lostAt + togetherMillis)
		return nil
	}
	r.keepForTrial(c.Connection)
	if c.Connection.unacked > 0 {
		t.wanted = true
		return nil
	}
	t.seq = m.Seq
	return c
}

// idleConsumer looks among next's equals for one whose connection holds nothing, and else returns next.
func (q *Queue) idleConsumer(next *Consumer, m Message) *Consumer {
	const maxLooks = 64
	if next.Connection.unacked == 0 || q.settings.SingleActive {
		return next
	}
	for _, c := range q.hungry[:min(len(q.hungry), maxLooks)] {
		if c.Connection.unacked == 0 && !c.NoAck && c.reader.stored && c.Priority == next.Priority && c.fits(m) && c.CanTake() {
			return c
		}
	}
	return next
}

// mayGet is judgeOf for basic.get, which can only be told that there is nothing. That would mislead a
// tool that empties a queue, so it is kept for suspects of more than one loss, and for refused bodies.
func (r *round) mayGet(m Message, c *Consumer) bool {
	conn, t := c.Connection, &r.trials
	switch {
	case c.NoAck || conn.Transient:
		return true
	case t.connection == conn && t.seq != 0:
		return false
	case !message.IsSuspect(m.Envelope):
		return true
	}
	against := message.Decode(m.Envelope).Suspicion
	if against.Losses < 2 && against.Cuts == 0 || !t.hasTimeFor(against, r.Now) {
		return true
	}
	if t.seq != 0 || conn.unacked > 0 || conn.tryingFor != nil && conn.tryingFor != r.Queue {
		return false
	}
	r.keepForTrial(conn)
	t.seq = m.Seq
	return true
}

func (r *round) keepForTrial(conn *Connection) {
	if t := &r.trials; t.connection != conn {
		r.endTrial()
		t.connection, t.since, conn.tryingFor = conn, r.Now, r.Queue
	}
}

// endTrial lets the connection that was kept for a suspect take other messages again.
func (r *round) endTrial() {
	t := &r.trials
	conn := t.connection
	if conn == nil {
		return
	}
	t.leftMillis -= max(r.Now-t.since, 0)
	t.connection, t.seq, t.over, conn.tryingFor = nil, 0, false, nil
	r.add(Effect{Kind: Reopen, Connection: conn})
}

// reviewTrial comes after a dispatch. It ends a trial that is over time or has lost its suspect.
func (r *round) reviewTrial() {
	t := &r.trials
	if t.connection == nil {
		return
	}
	until, wanted := t.since+t.leftMillis, t.wanted || t.seq != 0
	t.wanted = false
	if wanted && until > r.Now {
		r.wakeAt(until)
		return
	}
	r.endTrial()
	r.full = true // so that what the trial has held up goes out
}

// isKeptByTrial reports whether a trial keeps c from taking anything.
func (c *Consumer) isKeptByTrial() bool {
	q := c.Connection.tryingFor
	return q != nil && !c.NoAck && (c.queue != q || q.trials.seq != 0)
}

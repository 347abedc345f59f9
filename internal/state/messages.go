package state

import (
	"cmp"
	"slices"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// ErrQueueGone is the refusal of a message whose every queue was deleted after it had been routed.
var ErrQueueGone = refusal.Errorf(refusal.NotFound, "the queue was deleted before the message could enter it")

// ErrSettledGone is the refusal of a whole change that would take a message which is not there.
var ErrSettledGone = refusal.Errorf(refusal.Invalid, "a message to be settled is no longer in its queue, so nothing was committed")

func (c *Change) apply(m *Machine) error {
	if IsCarrier(c.Producer) {
		return c.applyCarried(m)
	}
	var earlier partial
	if len(c.Producer) > 0 {
		seen, err := m.Seen(c.Producer, c.Number)
		earlier = m.partial(c.Producer, c.Number)
		if seen && earlier.Duplicate {
			m.result.Duplicates = []int{0}
		}
		if seen || err != nil {
			m.result.Resent = seen
			return err
		}
		if m.isOvertaken(c.Producer, c.Number) {
			return ErrOvertaken
		}
	}
	stored, err := c.carryOut(m, &earlier)
	if err != nil {
		return err
	}
	switch full := m.result.Full; {
	case len(c.Producer) == 0:
	case len(full) == 0 && (stored || c.Whole || IsSequence(c.Producer)):
		p := m.markSeen(c.Producer, c.Number)
		if len(m.result.Duplicates) > 0 && m.Level() >= Level2 && !IsSequence(c.Producer) {
			m.storePartial(c.Producer, partial{Number: c.Number, Duplicate: true})
		}
		c.countProducer(m, c.Producer, p)
	case len(full) > 0 && m.Level() >= Level2:
		c.countProducer(m, c.Producer, m.storePartial(c.Producer, earlier.after(c, full)))
	}
	return nil
}

// carryOut reports whether any queue has any of the messages.
func (c *Change) carryOut(m *Machine, earlier *partial) (stored bool, err error) {
	if err := c.check(m); err != nil {
		return false, err
	}
	// Puts go first, so that a blob that moves between queues never has no reference.
	moved := c.movedArrivals(m)
	for i := range c.Puts {
		arrival := m.nextArrival()
		if i < len(moved) {
			arrival = moved[i]
		}
		has, duplicate := c.put(m, &c.Puts[i], arrival, earlier)
		stored = stored || has
		if duplicate {
			m.result.Duplicates = append(m.result.Duplicates, i)
		}
	}
	for i := range c.Takes {
		m.take(&c.Takes[i])
	}
	for _, e := range c.Edits {
		if q := m.Queues[e.Queue]; q != nil { // else the message was counted as its queue went
			m.edit(q, e)
		}
	}
	return stored, nil
}

func (c *Change) check(m *Machine) error {
	err := cmp.Or(c.checkTargets(m), c.checkClaims(m))
	if err == nil && c.Whole {
		err = c.checkWhole(m)
	}
	if err == nil && c.Metered {
		err = c.checkRoom(m)
	}
	return err
}

// checkTargets lets a message through while any of its queues is left, since those are the ones that
// it would have been routed to a moment later.
func (c *Change) checkTargets(m *Machine) error {
	exists := func(t Target) bool { return m.Queues[t.Queue] != nil }
	for i := range c.Puts {
		if m.Level() >= Level2 && !slices.ContainsFunc(c.Puts[i].Targets, exists) {
			return ErrQueueGone
		}
	}
	return nil
}

func (m *Machine) edit(q *Queue, e Edit) {
	old, ok := m.Messages.Rewrite(&q.Messages, e.Position, e.Attempts, e.Envelope)
	m.rewriteQueue(q)
	if ok && old.Shared != 0 { // its own envelope needs its own references
		for id := range message.ClaimsOf(e.Envelope) {
			m.refer(id, 1, nil)
		}
		m.dropReferences(old.Shared, old.Envelope)
	}
}

// newBlob returns nil for a blob that the change does not bring.
func (c *Change) newBlob(id claim.ID) *NewBlob {
	const few = 8
	if len(c.Blobs) <= few {
		if i := slices.IndexFunc(c.Blobs, func(b NewBlob) bool { return b.ID == id }); i >= 0 {
			return &c.Blobs[i]
		}
		return nil
	}
	if c.blobIndex == nil {
		c.blobIndex = make(map[claim.ID]*NewBlob, len(c.Blobs))
		for i := range c.Blobs {
			c.blobIndex[c.Blobs[i].ID] = &c.Blobs[i]
		}
	}
	return c.blobIndex[id]
}

func (c *Change) checkClaims(m *Machine) error {
	for i := range c.Puts {
		for id := range message.ClaimsOf(c.Puts[i].Envelope) {
			if c.newBlob(id) != nil {
				continue
			}
			if _, alive := m.blob(id); !alive {
				return UnknownClaim(id)
			}
		}
	}
	return nil
}

func (c *Change) checkWhole(m *Machine) error {
	for _, t := range c.Takes {
		q := m.Queues[t.Queue]
		for _, p := range t.Positions {
			if q != nil {
				if _, ok := m.Messages.Get(&q.Messages, p); ok {
					continue
				}
			}
			return ErrSettledGone
		}
	}
	type load struct{ count, bytes int64 }
	added := map[uint64]load{}
	for _, p := range c.Puts {
		for _, t := range p.Targets {
			q := m.Queues[t.Queue]
			if q == nil || !t.Limited || m.isDuplicate(q, &p, t) {
				continue
			}
			l := load{added[q.ID].count + 1, added[q.ID].bytes + p.Size}
			added[q.ID] = l
			if t.overflows(q, l.count, l.bytes) {
				return refusal.Errorf(refusal.Invalid, "queue '%s' is full, so nothing was committed", q.Name)
			}
		}
	}
	return nil
}

// overflows counts deferred messages too: once they are due there is no publisher left to refuse.
func (t Target) overflows(q *Queue, count, bytes int64) bool {
	held := &q.Messages
	return t.Limited && (held.Count+held.Deferred+count > t.MaxCount || held.Bytes+held.DeferredBytes+bytes > t.MaxBytes)
}

// put reports whether any queue has the message now: as a new one, as a duplicate or from an earlier try.
// It is a duplicate if it was one to all of those.
func (c *Change) put(m *Machine, p *Put, arrival uint64, earlier *partial) (stored, duplicate bool) {
	var copies int64
	var shared uint64
	if len(p.Targets) > 1 && m.Level() >= Level2 {
		shared = m.newID()
	}
	for _, t := range p.Targets {
		q := m.Queues[t.Queue]
		if q == nil {
			continue
		}
		switch id := m.seenID(q, p, t); {
		case among(earlier.Stored, q.ID):
			stored = true
		case m.isInForce(q, id, t):
			m.discard(q, Duplicate, 1, queue.Message{Envelope: p.Envelope, Arrival: arrival})
			stored = true
		case t.overflows(q, 1, p.Size):
			m.result.Full = append(m.result.Full, Skip{Queue: q, Envelope: p.Envelope, Again: among(earlier.Refused, q.ID)})
		default:
			m.add(q, p, t, shared, arrival, id)
			copies++
		}
	}
	if copies == 0 {
		return stored, stored && len(earlier.Stored) == 0
	}
	envelopes := copies
	if shared != 0 {
		m.Messages.Shared.Add(shared, m.now, p.Envelope, copies)
		envelopes = 1
	}
	for id := range message.ClaimsOf(p.Envelope) {
		m.refer(id, envelopes, c.newBlob(id))
	}
	return true, false
}

func (m *Machine) add(q *Queue, p *Put, t Target, shared, arrival uint64, oldID seenID) {
	msg := queue.Message{
		Position:  queue.Position{Due: t.Due, Priority: t.Priority},
		ExpiresAt: t.ExpiresAt, Attempts: p.Attempts, Size: p.Size, Envelope: p.Envelope, Shared: shared, Arrival: arrival,
	}
	if shared == 0 {
		msg.ArrivedAt = m.now
	}
	if q.Stream && t.Due == 0 {
		m.appendToStream(q, msg)
		m.remember(q, p, t, queue.Position{}, oldID) // which makes its repeats duplicates for the whole window
		m.rewriteQueue(q)
		return
	}
	position := m.Messages.AddInPlaceOf(&q.Messages, msg, t.Replaces)
	m.remember(q, p, t, position, oldID)
	if t.Replaces != 0 {
		m.followID(q, t.Replaces, position, p.Envelope)
	}
	m.queueChanged(q, t.ExpiresAt)
}

func (m *Machine) take(t *Take) {
	q := m.Queues[t.Queue]
	if q == nil {
		return
	}
	var j *Journal
	var discarded []queue.Message
	added := 0
	for _, p := range t.Positions {
		m.events.Taken = append(m.events.Taken, Taken{q.ID, p})
		msg, ok := m.Messages.Remove(&q.Messages, p)
		if !ok {
			continue
		}
		m.result.Count++
		m.settleID(q, msg, t.Consumed)
		if t.Discard != "" {
			discarded = append(discarded, msg)
		}
		if t.makesEntry(msg.Envelope) {
			if j == nil {
				j = m.openJournal(m.VHosts[q.VHost], q.Name)
			}
			added++
			m.record(j, msg, message.Decode(msg.Envelope).Tag, t.ConsumedBy) // the entry takes over the references
			continue
		}
		m.dropReferences(msg.Shared, msg.Envelope)
	}
	m.discard(q, t.Discard, int64(len(discarded)), discarded...)
	m.queueChanged(q, 0)
	if j != nil {
		j.Entries.Retention = t.Retention
		m.trimInPassing(j, added, sliceRecords+len(t.Positions))
	}
}

// makesEntry reports whether the message goes into the journal.
func (t *Take) makesEntry(envelope []byte) bool {
	return t.Consumed && (message.AsksJournal(envelope) || t.JournalAll && !message.Decode(envelope).NoJournal)
}

// A Purge empties a queue, apart from the messages that are out with consumers.
type Purge struct {
	Queue uint64           `cbor:"1,keyasint"`
	Keep  []queue.Position `cbor:"2,keyasint"`
	// Keeping is the cost of moving those, which only the leader knows. It is not in the log.
	Keeping Cost `cbor:"-"`
}

func (*Purge) kind() kind { return kindPurge }

func (c *Purge) apply(m *Machine) error {
	q := m.Queues[c.Queue]
	if q == nil {
		return nil
	}
	m.dropGrouping(&q.Messages) // the leader has what is kept linked again
	old := q.Messages
	m.Messages.Purge(&q.Messages, m.newID(), c.Keep)
	m.result.Count = old.Count + old.Deferred - q.Messages.Count
	m.discardAll(q, &old, m.result.Count)
	m.deleteLater(old.Prefix, leftover{})
	m.queueChanged(q, 0)
	return nil
}

// A Promote makes a slice of a queue's deferred messages due, of those whose time has come.
type Promote struct {
	Queue uint64 `cbor:"1,keyasint"`
	// From level 2 on, the slice has at most so many Messages, whose envelopes have so many Bytes.
	Messages int `cbor:"2,keyasint,omitempty"`
	Bytes    int `cbor:"3,keyasint,omitempty"`
	// Extra is as in a Target, for each of them.
	Extra int64 `cbor:"-"`
}

func (*Promote) kind() kind { return kindPromote }

// NextPromotion returns the command for the next slice of the messages of q that are due by now.
func (m *Machine) NextPromotion(q *Queue, now int64) *Promote {
	const sliceBytes = 512 << 10
	c := &Promote{Queue: q.ID}
	m.Messages.Deferred(&q.Messages, queue.Position{}, func(msg queue.Message) bool {
		if msg.Due > now {
			return false
		}
		c.Messages, c.Bytes = c.Messages+1, c.Bytes+len(msg.Envelope)
		return c.Messages < sliceRecords && c.Bytes < sliceBytes
	})
	return c
}

func (c *Promote) apply(m *Machine) error {
	q := m.Queues[c.Queue]
	if q == nil {
		return nil
	}
	fits := func(msg queue.Message) bool {
		c.Messages, c.Bytes = c.Messages-1, c.Bytes-len(msg.Envelope)
		return c.Messages >= 0 && c.Bytes >= 0
	}
	if m.Level() < Level2 {
		left := 2 << 20
		fits = func(msg queue.Message) bool {
			room := left > 0
			left -= len(msg.Envelope) + 256
			return room
		}
	}
	m.Messages.Promote(&q.Messages, m.now, fits, func(from uint64, msg queue.Message) {
		m.followID(q, from, msg.Position, msg.Envelope)
		m.queueChanged(q, msg.ExpiresAt)
		if q.Stream {
			m.streamPromoted(q, msg)
		}
	})
	m.queueChanged(q, 0)
	return nil
}

// An Offer sets a queue's Offered.
type Offer struct {
	Queue uint64 `cbor:"1,keyasint"`
	Seq   uint64 `cbor:"2,keyasint"`
	// Consumer sets its HadConsumer too. It is from level 2 on.
	Consumer bool `cbor:"3,keyasint,omitempty"`
	// Record replaces its Record, unless it is nil. It is from level 2 on.
	Record *queue.Record `cbor:"4,keyasint,omitempty"`
}

func (*Offer) kind() kind { return kindOffer }

func (c *Offer) apply(m *Machine) error {
	if q := m.Queues[c.Queue]; q != nil {
		q.Offered, q.Record = c.Seq, cmp.Or(c.Record, q.Record)
		q.HadConsumer = q.HadConsumer || c.Consumer
		m.queueChanged(q, 0)
	}
	return nil
}

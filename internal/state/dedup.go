package state

import (
	"crypto/sha256"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/varint"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// A seenID is a message id that a queue has stored within its window. It makes later publishes
// duplicates only while its message is still in the queue, or once that has been consumed: dropping
// the repeat of a message that was itself dropped would leave the consumer with neither.
type seenID struct {
	until    int64
	consumed bool
	// owner is where the message stands. Level 1 did not record that, so there any message with the id counts as it.
	owner queue.Position
}

func duplicateKey(queue uint64, messageID []byte) []byte {
	sum := sha256.Sum256(messageID)
	return append(numberKey(tableDuplicate, queue), sum[:16]...)
}

func decodeSeenID(value []byte) (id seenID) {
	r := varint.NewReader(value)
	id.until = r.Int()
	r.Flags(&id.consumed)
	id.owner = readPosition(&r)
	return id
}

func (m *Machine) storeSeenID(key []byte, id seenID) {
	value := varint.AppendInts(nil, id.until)
	if m.Level() >= Level2 {
		value = appendPosition(varint.AppendFlags(value, id.consumed), id.owner)
	}
	m.db.Put(key, value)
}

// remembers reports whether the queue is to compare and keep the id of p.
func (t Target) remembers(p *Put) bool { return t.DedupWindow != 0 && len(p.MessageID) > 0 }

// seenID returns the zero value if q has no record of the id of p, or is not to compare it.
func (m *Machine) seenID(q *Queue, p *Put, t Target) seenID {
	if !t.remembers(p) {
		return seenID{}
	}
	return decodeSeenID(m.db.Get(duplicateKey(q.ID, p.MessageID)))
}

func (m *Machine) isDuplicate(q *Queue, p *Put, t Target) bool {
	return t.remembers(p) && m.isInForce(q, m.seenID(q, p, t), t)
}

// isInForce reports whether id makes a duplicate of a message for t.
func (m *Machine) isInForce(q *Queue, id seenID, t Target) bool {
	if id.until == 0 || id.until <= m.now || t.Replaces != 0 && t.Replaces == id.owner.Seq {
		return false
	}
	if id.consumed || id.owner.Seq == 0 {
		return true
	}
	_, waiting := m.Messages.Get(&q.Messages, id.owner) // a purge frees ids without visiting them
	return waiting
}

// RemembersID reports whether q has a record of a message id, be that still in force or not.
func (m *Machine) RemembersID(q *Queue, id []byte) bool {
	return m.db.Get(duplicateKey(q.ID, id)) != nil
}

// HasSeenID reports whether q would take a message with the id for a duplicate.
func (m *Machine) HasSeenID(q *Queue, id []byte, windowMillis int64) bool {
	return m.isDuplicate(q, &Put{MessageID: id}, Target{DedupWindow: windowMillis})
}

// remember records the id of a message that has been stored at owner, in the place of what seenID has returned.
func (m *Machine) remember(q *Queue, p *Put, t Target, owner queue.Position, old seenID) {
	if !t.remembers(p) {
		return
	}
	key, until := duplicateKey(q.ID, p.MessageID), m.now+t.DedupWindow
	if old.until == 0 {
		m.countIDs(q, 1)
	} else if m.Level() >= Level2 { // or one id could leave any number of timers
		m.db.Delete(timerKey(old.until, key))
	}
	m.storeSeenID(key, seenID{until: until, owner: owner})
	m.setTimer(until, key)
	q.Deduplicates = m.Level() >= Level2
}

// ownedID returns the record of a message's id, if that message is the one that it stands for.
func (m *Machine) ownedID(q *Queue, seq uint64, stored []byte) (key []byte, id seenID, ok bool) {
	if !q.Deduplicates {
		return nil, id, false
	}
	envelope := message.Decode(stored)
	key = duplicateKey(q.ID, envelope.Parsed().MessageID)
	value := m.db.Get(key)
	id = decodeSeenID(value)
	return key, id, value != nil && !id.consumed && (id.owner.Seq == seq || id.owner.Seq == 0)
}

// followID keeps an id with its message, which had the sequence number from and now has a new place in its queue.
func (m *Machine) followID(q *Queue, from uint64, to queue.Position, envelope []byte) {
	if key, id, ok := m.ownedID(q, from, envelope); ok {
		id.owner = to
		m.storeSeenID(key, id)
	}
}

// settleID keeps the id of a message that has been consumed, and frees that of any other that has left.
func (m *Machine) settleID(q *Queue, left queue.Message, consumed bool) {
	key, id, ok := m.ownedID(q, left.Seq, left.Envelope)
	switch {
	case !ok:
	case consumed:
		m.storeSeenID(key, seenID{until: id.until, consumed: true})
	default:
		m.db.Delete(key)
		m.db.Delete(timerKey(id.until, key))
		m.countIDs(q, -1)
	}
}

func (m *Machine) expireDuplicate(key []byte) {
	value := m.db.Get(key)
	if decodeSeenID(value).until > m.now {
		return
	}
	m.db.Delete(key)
	if q := m.Queues[keyNumber(key, 0)]; q != nil && value != nil && m.Level() >= Level2 {
		m.countIDs(q, -1)
		m.rewriteQueue(q)
	}
}

// markDeduplicating finds the queues that have ids from level 1, which neither marked them nor counted the ids.
func (m *Machine) markDeduplicating() {
	for _, q := range m.Queues {
		prefix := numberKey(tableDuplicate, q.ID)
		m.db.Scan(prefix, len(prefix), func(_, _ []byte) bool {
			q.Deduplicates = true
			q.MessageIDs++
			q.host.usage.MessageIDs += MessageIDBytes
			m.rewriteQueue(q)
			return true
		})
	}
}

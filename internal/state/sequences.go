package state

import (
	"bytes"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
)

// A sequence is a producer for messages that wait in a database, from which several processes may
// send them at once, or one of them days later. It differs from other producers in three ways:
//
//   - A number is stored only after all before it, so a refusal cannot change the order.
//   - It belongs to a virtual host and not to a user, and is remembered for a year.
//   - It can be sealed. The numbers past the seal are then never stored, however late they come, so
//     their messages can safely be given others.

// sequenceMillis is how long a sequence is remembered after its last use.
const sequenceMillis = 366 * 24 * 60 * 60 * 1000

// SequenceID returns the id of a sequence. It starts with two empty names and goes on, which no
// ProducerID does, so no entry of level 1 can name a sequence.
func SequenceID(vhost, name string) []byte { return nameKey(tableProducer, "", "", vhost, name)[1:] }

// IsSequence reports whether a producer's id is that of a sequence.
func IsSequence(id []byte) bool {
	return len(id) > 2 && bytes.HasPrefix(id, []byte{0, 0}) && !IsCarrier(id)
}

// turn returns the first number that a sequence has not stored in all its queues. p may be nil.
func (p *producer) turn() uint64 {
	switch {
	case p == nil:
		return 1
	case len(p.Gaps) > 0: // only the latest can be partial
		return p.Gaps[0].First
	}
	return p.Last + 1
}

// lifeMillis returns how long a producer is remembered after its last use. A seal needs no right to
// publish, so a sequence that has stored nothing gets no more time than any other producer.
func (p *producer) lifeMillis(id []byte) int64 {
	if IsSequence(id) && p.Last > 0 && !p.Retired || p.Receipts != nil && p.Receipts.Count > 0 {
		return sequenceMillis
	}
	return producerMillis
}

// seenInSequence is Seen for a sequence. A number whose turn has not come is an error.
func (p *producer) seenInSequence(n uint64) (bool, error) {
	switch turn := p.turn(); {
	case n < turn:
		return true, nil
	case p != nil && p.SealedAt != 0 && n > p.SealedAt:
		return false, refusal.Errorf(refusal.Invalid, "publish number %d is past the seal of its sequence, at %d", n, p.SealedAt)
	case n > turn:
		return false, refusal.Errorf(refusal.Invalid, "publish number %d is out of turn: its sequence lacks number %d", n, turn)
	}
	return false, nil
}

// A Seal makes the first number that a sequence lacks the last that it will ever store. The result's
// Count is that number. A later Seal changes nothing, and has the same result.
type Seal struct {
	Sequence []byte `cbor:"1,keyasint"`
	// Retire lets the sequence be forgotten as soon as any other producer.
	Retire bool `cbor:"2,keyasint,omitempty"`
}

func (*Seal) kind() kind { return kindSeal }

func (c *Seal) apply(m *Machine) error {
	if m.producer(c.Sequence) == nil {
		if err := m.checkRoomForProducer(m.hostNamedBy(c.Sequence), c.Sequence); err != nil {
			return err
		}
	}
	p := m.useProducer(c.Sequence)
	(&Change{Producer: c.Sequence}).countProducer(m, c.Sequence, p)
	if p.SealedAt == 0 {
		p.SealedAt = p.turn()
	}
	if c.Retire && !p.Retired {
		p.Retired = true
		m.setTimer(m.now+producerMillis, producerKey(c.Sequence))
	}
	m.result.Count = int64(p.SealedAt)
	return nil
}

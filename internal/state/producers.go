package state

import (
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
)

// A producer is a publisher that numbers its publishes, and sends again those that it has had no
// answer to. However often a number arrives, each queue stores it once.

const (
	// producerWindow is how many of a producer's latest numbers are remembered.
	producerWindow = 1 << 16
	// producerMillis is how long a producer is remembered after its last stored publish.
	producerMillis = 60 * 60 * 1000
)

// A producer has had every number up to Last stored in all its queues, apart from those in Gaps.
type producer struct {
	Last   uint64 `cbor:"1,keyasint"`
	Gaps   []gap  `cbor:"2,keyasint"` // in order
	UsedAt int64  `cbor:"3,keyasint"`
	// Partials is the prefix of the keys of its partial publishes, or 0 if it has had none.
	Partials uint64 `cbor:"4,keyasint,omitempty"`
	// SealedAt is the last number that a sequence may store, or 0 if it has no seal.
	SealedAt uint64 `cbor:"5,keyasint,omitempty"`
	// Retired is set once no stored message has a number in a sequence any more.
	Retired bool `cbor:"6,keyasint,omitempty"`
	// Receipts are all that a carrier has.
	Receipts *receipts `cbor:"7,keyasint,omitempty"`
	// It is Counted as so many bytes for the VHost with that id. PartialBytes of them are for its partial publishes.
	VHost        uint64 `cbor:"8,keyasint,omitempty"`
	Counted      int64  `cbor:"9,keyasint,omitempty"`
	PartialBytes int64  `cbor:"10,keyasint,omitempty"`
}

// A partial is a publish that some queue was too full for, or that was a duplicate. Its publisher may
// never learn of that, and send it again.
type partial struct {
	Number uint64 `cbor:"1,keyasint"`
	// Stored lists the queues that have it, and Refused those that have turned it away. Both are in order.
	Stored    []uint64 `cbor:"2,keyasint,omitempty"`
	Refused   []uint64 `cbor:"3,keyasint,omitempty"`
	Duplicate bool     `cbor:"4,keyasint,omitempty"`
}

// partialKey gives a producer one key for each number in its window, which bounds what it can leave behind.
func (p *producer) partialKey(n uint64) []byte {
	return numberKey(tablePartial, p.Partials, n%producerWindow)
}

// partial returns what has become of a number before, which is nothing if its Number is 0.
func (m *Machine) partial(id []byte, n uint64) (earlier partial) {
	p := m.producer(id)
	if p == nil || p.Partials == 0 || n > p.Last {
		return earlier
	}
	key := p.partialKey(n)
	if value := m.db.Get(key); value != nil {
		earlier = unmarshal[partial](m, key, value)
	}
	if earlier.Number != n {
		return partial{}
	}
	return earlier
}

func among(sorted []uint64, id uint64) bool {
	_, found := slices.BinarySearch(sorted, id)
	return found
}

// after adds to what is known of a publish, given the queues that have now refused it.
func (known partial) after(c *Change, full []Skip) partial {
	known.Number = c.Number
	refused := make([]uint64, len(full))
	for i, skip := range full {
		refused[i] = skip.Queue.ID
	}
	slices.Sort(refused)
	for _, t := range c.Puts[0].Targets {
		if !among(refused, t.Queue) {
			known.Stored = append(known.Stored, t.Queue)
		}
	}
	known.Stored = slices.Compact(slices.Sorted(slices.Values(known.Stored)))
	known.Refused = slices.Compact(slices.Sorted(slices.Values(append(known.Refused, refused...))))
	return known
}

func (m *Machine) storePartial(id []byte, known partial) *producer {
	p := m.useProducer(id)
	p.reach(known.Number)
	if p.Partials == 0 {
		p.Partials = m.newID()
	}
	key, value := p.partialKey(known.Number), marshal(known)
	p.PartialBytes += partialWeight(value) - partialWeight(m.db.Get(key))
	m.db.Put(key, value)
	return p
}

type gap struct {
	_           struct{} `cbor:",toarray"`
	First, Last uint64
}

func (p *producer) gapOf(n uint64) (int, bool) {
	return slices.BinarySearchFunc(p.Gaps, n, func(g gap, n uint64) int {
		switch {
		case g.Last < n:
			return -1
		case g.First > n:
			return 1
		}
		return 0
	})
}

// ProducerID keeps the producers of different users apart.
func ProducerID(user, name string) []byte { return nameKey(tableProducer, user, name)[1:] }

func producerKey(id []byte) []byte { return append([]byte{tableProducer}, id...) }

// producer returns nil for one that is unknown. m.producers holds those changed since the last checkpoint.
func (m *Machine) producer(id []byte) *producer {
	if p := m.producers[string(id)]; p != nil {
		return p
	}
	key := producerKey(id)
	if value := m.db.Get(key); value != nil {
		return unmarshal[*producer](m, key, value)
	}
	return nil
}

// Seen reports whether the producer's publish with this number has been stored.
func (m *Machine) Seen(producerID []byte, n uint64) (bool, error) {
	if IsCarrier(producerID) {
		carrier, _ := splitCarrier(producerID)
		return m.receiptsOf(carrier).has(n), nil
	}
	p := m.producer(producerID)
	if IsSequence(producerID) {
		return p.seenInSequence(n)
	}
	if p == nil || n > p.Last {
		return false, nil
	}
	if p.Last-n >= producerWindow {
		return false, refusal.Errorf(refusal.Invalid, "publish number %d is more than %d behind its producer's latest", n, producerWindow)
	}
	_, missing := p.gapOf(n)
	return !missing, nil
}

// useProducer returns a producer that is about to change, and makes it if need be.
func (m *Machine) useProducer(id []byte) *producer {
	p := m.producers[string(id)]
	if p == nil {
		p = m.producer(id)
		if p == nil {
			p = &producer{}
			m.setTimer(m.now+producerMillis, producerKey(id))
		}
		m.producers[string(id)] = p
	}
	p.UsedAt = m.now
	return p
}

// reach raises Last to n, with a gap for the numbers that it passes, and forgets the gaps that leave the window.
func (p *producer) reach(n uint64) {
	switch last := len(p.Gaps) - 1; {
	case n <= p.Last:
	case last >= 0 && p.Gaps[last].Last == p.Last:
		p.Gaps[last].Last = n
	default:
		p.Gaps = append(p.Gaps, gap{First: p.Last + 1, Last: n})
	}
	p.Last = max(p.Last, n)
	p.forgetOldGaps()
}

func (p *producer) forgetOldGaps() {
	for len(p.Gaps) > 0 && p.Last-p.Gaps[0].Last >= producerWindow {
		p.Gaps = p.Gaps[1:]
	}
}

// markSeen records that all the queues of a publish have it.
func (m *Machine) markSeen(id []byte, n uint64) *producer {
	p := m.useProducer(id)
	if n == p.Last+1 {
		p.Last = n
	} else {
		p.reach(n)
	}
	if i, ok := p.gapOf(n); ok {
		parts := []gap{{First: p.Gaps[i].First, Last: n - 1}, {First: n + 1, Last: p.Gaps[i].Last}}
		p.Gaps = slices.Replace(p.Gaps, i, i+1, slices.DeleteFunc(parts, func(g gap) bool { return g.First > g.Last })...)
	}
	p.forgetOldGaps()
	return p
}

func (m *Machine) storeProducers() {
	for id, p := range m.producers {
		store(m, producerKey([]byte(id)), p)
	}
	clear(m.producers)
}

func (m *Machine) expireProducer(key []byte, keepUntil int64) {
	p := m.producer(key[1:])
	if p != nil {
		if until := max(p.UsedAt+p.lifeMillis(key[1:]), keepUntil); until > m.now {
			m.setTimer(until, key)
			return
		}
		m.uncountProducer(p)
	}
	if p != nil && p.Partials != 0 {
		m.deleteLater(p.Partials, leftover{Table: tablePartial})
	}
	delete(m.producers, string(key[1:]))
	m.db.Delete(key)
}

package state

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
)

// A carrier is a producer for messages that a link takes out of another queue. The link keeps nothing. It numbers
// each message by its place in that queue and the time at which it arrived there, and this broker keeps receipts.
//
//   - Places come in any order and with gaps, since the source has priorities, expiry and other consumers.
//   - What has no receipt is stored. So forgetting can double a message, and never lose one.
//   - A source that has been put back to an earlier state gives out its places again, but with later times.

const (
	// keptSpans is how many of the spans that grew last are sure to be remembered. It is more than a link has in flight.
	keptSpans = 4096
	// keptPartials is the same for messages that only some of their queues had room for.
	keptPartials = 16
	runBytes     = 8
)

// receipts are what a carrier has had stored.
type receipts struct {
	Spans    []span    `cbor:"1,keyasint"` // in order
	Partials []partial `cbor:"2,keyasint,omitempty"`
	// Count is of the messages. It serves as the clock of the spans.
	Count uint64 `cbor:"3,keyasint"`
	// Halted is the last run that has found a queue or its virtual host full, or a queue gone.
	Halted uint64 `cbor:"4,keyasint,omitempty"`
}

// A span is a run of places whose messages are all stored. None of them arrived at the source after Latest.
type span struct {
	_                           struct{} `cbor:",toarray"`
	First, Last, Latest, GrewAt uint64
}

// ErrHalted refuses a message that would overtake one which there was no room for.
var ErrHalted = refusal.Errorf(refusal.Exhausted, "an earlier message of this link was refused, and has to come first")

// CarrierID returns the id of one run of a carrier. It starts with three empty names, which no other id does.
func CarrierID(vhost, user, source string, run uint64) []byte {
	return binary.BigEndian.AppendUint64(nameKey(tableProducer, "", "", "", vhost, user, source)[1:], run)
}

// IsCarrier reports whether a producer's id is that of a carrier.
func IsCarrier(id []byte) bool { return len(id) > runBytes && bytes.HasPrefix(id, []byte{0, 0, 0}) }

func splitCarrier(id []byte) (carrier []byte, run uint64) {
	cut := len(id) - runBytes
	return id[:cut], binary.BigEndian.Uint64(id[cut:])
}

func splitNumber(n uint64) (place, arrivedAt uint64) {
	return n & (1<<wire.CarrySeqBits - 1), n >> wire.CarrySeqBits
}

func (r *receipts) find(place uint64) (int, bool) {
	return slices.BinarySearchFunc(r.Spans, place, func(s span, place uint64) int {
		return cmp.Compare(min(max(place, s.First), s.Last), place)
	})
}

func (r *receipts) has(n uint64) bool {
	place, arrivedAt := splitNumber(n)
	i, found := r.find(place)
	return found && arrivedAt <= r.Spans[i].Latest
}

// add records a number that r does not have.
func (r *receipts) add(n uint64) {
	place, arrivedAt := splitNumber(n)
	from, reissued := r.find(place)
	if reissued { // so none of the receipts is of the source as it is now
		r.Spans, from = nil, 0
	}
	r.Count++
	grown, to := span{First: place, Last: place, Latest: arrivedAt, GrewAt: r.Count}, from
	if to < len(r.Spans) && r.Spans[to].First == place+1 {
		grown.Last, grown.Latest = r.Spans[to].Last, max(grown.Latest, r.Spans[to].Latest)
		to++
	}
	if from > 0 && r.Spans[from-1].Last+1 == place {
		from--
		grown.First, grown.Latest = r.Spans[from].First, max(grown.Latest, r.Spans[from].Latest)
	}
	r.Spans = slices.Replace(r.Spans, from, to, grown)
	if len(r.Spans) > 2*keptSpans {
		r.forgetOldSpans()
	}
}

func (r *receipts) forgetOldSpans() {
	times := make([]uint64, len(r.Spans))
	for i, s := range r.Spans {
		times[i] = s.GrewAt
	}
	slices.Sort(times)
	oldestKept := times[len(times)-keptSpans]
	r.Spans = slices.DeleteFunc(r.Spans, func(s span) bool { return s.GrewAt < oldestKept })
}

func (r *receipts) partial(n uint64) partial {
	if i := slices.IndexFunc(r.Partials, func(p partial) bool { return p.Number == n }); i >= 0 {
		return r.Partials[i]
	}
	return partial{}
}

// receiptsOf returns empty ones, which are not kept, for a carrier that is unknown.
func (m *Machine) receiptsOf(carrier []byte) *receipts {
	if p := m.producer(carrier); p != nil && p.Receipts != nil {
		return p.Receipts
	}
	return &receipts{}
}

// applyCarried is apply for a Change of a carrier.
func (c *Change) applyCarried(m *Machine) error {
	carrier, run := splitCarrier(c.Producer)
	r := m.receiptsOf(carrier)
	if r.Count == 0 { // a known one must still be told of its resends
		if err := m.checkRoomForProducer(m.hostNamedBy(c.Producer), c.Producer); err != nil {
			return err
		}
	}
	// From here on it stays in memory until the next checkpoint, so a burst of resends does not read it for each.
	p := m.useProducer(carrier)
	p.Receipts = r
	defer c.countProducer(m, carrier, p)
	switch {
	case r.has(c.Number):
		m.result.Resent = true
		return nil
	case r.Halted == run && run != 0:
		return ErrHalted
	}
	earlier := r.partial(c.Number)
	if _, err := c.carryOut(m, &earlier); err != nil {
		if !refusal.Is(err, refusal.Invalid) { // it may pass another time, and a smaller message could now
			r.Halted = run
		}
		return err
	}
	r.Partials = slices.DeleteFunc(r.Partials, func(p partial) bool { return p.Number == c.Number })
	if len(m.result.Full) == 0 {
		r.add(c.Number)
		return nil
	}
	r.Halted = run
	r.Partials = append(r.Partials[max(0, len(r.Partials)-keptPartials+1):], earlier.after(c, m.result.Full))
	return nil
}

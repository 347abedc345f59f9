package state

import (
	"slices"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/varint"
	"github.com/cloakroom-mq/cloakroom/journal"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// A Change puts messages into queues and takes others out, atomically. A publish, an ack, a retry,
// a dead-lettering and a transaction are each one Change. It is the command that runs for every
// message, so it has a binary form, and its slices are reused.
type Change struct {
	// Whole makes the change fail if any message to take is gone, or any queue is full.
	Whole bool
	// Metered makes it fail if it would take its virtual host past MaxBytes. It is from level 2 on, and for
	// new messages: those that only move have been confirmed.
	Metered bool
	// Producer, if not empty, identifies a publisher, and the change, which is one Put unless it is Whole, has this Number.
	// The queues that have already stored that number are passed over. In a sequence, a change with
	// no Put uses up the number of a message that goes into no queue.
	Producer []byte
	Number   uint64
	// Blobs are bodies that the Puts are the first to name.
	Blobs []NewBlob
	Puts  []Put
	Takes []Take
	Edits []Edit

	// Removals is the cost of the Takes, which only the leader knows. It is not in the log.
	Removals  Cost
	blobIndex map[claim.ID]*NewBlob // made by apply, if the Blobs are many
}

// A NewBlob is a body in a pack that is already durable.
type NewBlob struct {
	claim.Blob `cbor:"1,keyasint"`
	PackSize   int64  `cbor:"2,keyasint"`
	VHost      uint64 `cbor:"3,keyasint"`
}

// A Put is one message for any number of queues. If all of them are gone, the change fails with ErrQueueGone.
type Put struct {
	Envelope []byte
	Size     int64 // of the body and the attachments
	Attempts int64
	// MessageID is what targets with a DedupWindow compare.
	MessageID []byte
	Targets   []Target
}

// A Target is a message's standing in one queue.
type Target struct {
	Queue          uint64
	Priority       uint8
	Due, ExpiresAt int64
	DedupWindow    int64
	// If Limited, the queue is full for a message that would take it past MaxCount or MaxBytes.
	Limited            bool
	MaxCount, MaxBytes int64
	// Replaces is the sequence number of a message in this queue whose id this one takes over: itself
	// before a retry, or one that its transaction rejects.
	Replaces uint64
	// Extra is the records that a stream or a queue with groups writes beyond a plain one. It is not in the log.
	Extra int64
}

// A Take removes messages from one queue.
type Take struct {
	Queue     uint64
	Positions []queue.Position
	// Consumed makes journal entries: of the messages that ask for one, or with JournalAll, of
	// those that do not refuse one.
	Consumed, JournalAll bool
	ConsumedBy           []byte
	Retention            journal.Retention
	// Discard is set if the messages are neither consumed nor passed on.
	Discard DiscardReason

	journals bool // Add has charged for trimming
}

// An Edit gives a message a new envelope and count of attempts, in its place.
type Edit struct {
	Queue    uint64
	Position queue.Position
	Attempts int64
	Envelope []byte
}

func (*Change) kind() kind { return kindChange }

// Reset empties c, and keeps its memory.
func (c *Change) Reset() {
	for i := range c.Puts {
		c.Puts[i] = Put{Targets: c.Puts[i].Targets[:0]}
	}
	for i := range c.Takes {
		c.Takes[i] = Take{Positions: c.Takes[i].Positions[:0]}
	}
	*c = Change{Blobs: c.Blobs[:0], Puts: c.Puts[:0], Takes: c.Takes[:0]}
}

// AddPut appends an empty Put for the caller to fill.
func (c *Change) AddPut() *Put { return extend(&c.Puts) }

// AddTake appends an empty Take for the caller to fill.
func (c *Change) AddTake() *Take { return extend(&c.Takes) }

// extend lengthens s by an item that is new, or that Reset has emptied.
func extend[T any](s *[]T) *T {
	if n := len(*s); n < cap(*s) {
		*s = (*s)[:n+1]
	} else {
		var item T
		*s = append(*s, item)
	}
	return &(*s)[len(*s)-1]
}

func (c *Change) append(b []byte) []byte {
	const putBytes, targetBytes = 32, 8 // as a rule
	room := 0
	for i := range c.Puts {
		room += putBytes + len(c.Puts[i].Envelope) + targetBytes*len(c.Puts[i].Targets)
	}
	b = slices.Grow(b, room)
	b = varint.AppendUint(varint.AppendBytes(varint.AppendFlags(b, c.Whole, c.Metered), c.Producer), c.Number)
	b = varint.AppendUint(b, uint64(len(c.Blobs)))
	for _, blob := range c.Blobs {
		b = appendPlace(append(b, blob.ID[:]...), blob.Place)
		b = varint.AppendUint(varint.AppendInts(b, blob.PackSize), blob.VHost)
	}
	b = varint.AppendUint(b, uint64(len(c.Puts)))
	for i := range c.Puts {
		b = c.Puts[i].append(b)
	}
	b = varint.AppendUint(b, uint64(len(c.Takes)))
	for i := range c.Takes {
		b = c.Takes[i].append(b)
	}
	b = varint.AppendUint(b, uint64(len(c.Edits)))
	for _, e := range c.Edits {
		b = appendPosition(varint.AppendUint(b, e.Queue), e.Position)
		b = varint.AppendBytes(varint.AppendInts(b, e.Attempts), e.Envelope)
	}
	return b
}

func (c *Change) decode(r *varint.Reader) error {
	c.Reset()
	r.Flags(&c.Whole, &c.Metered)
	c.Producer, c.Number = r.Bytes(), r.Uint()
	for range r.Count() {
		var id claim.ID
		copy(id[:], r.Fixed(claim.IDSize))
		c.Blobs = append(c.Blobs, NewBlob{Blob: claim.Blob{ID: id, Place: readPlace(r)}, PackSize: r.Int(), VHost: r.Uint()})
	}
	for range r.Count() {
		c.AddPut().decode(r)
	}
	for range r.Count() {
		c.AddTake().decode(r)
	}
	for range r.Count() {
		c.Edits = append(c.Edits, Edit{Queue: r.Uint(), Position: readPosition(r), Attempts: r.Int(), Envelope: r.Bytes()})
	}
	if len(r.Rest()) > 0 {
		return varint.ErrMalformed
	}
	return r.Err()
}

func (p *Put) append(b []byte) []byte {
	b = varint.AppendBytes(varint.AppendInts(varint.AppendBytes(b, p.Envelope), p.Size, p.Attempts), p.MessageID)
	b = varint.AppendUint(b, uint64(len(p.Targets)))
	for _, t := range p.Targets {
		b = varint.AppendInts(append(varint.AppendUint(b, t.Queue), t.Priority), t.Due, t.ExpiresAt, t.DedupWindow)
		b = varint.AppendFlags(b, t.Limited, t.Replaces != 0)
		if t.Limited {
			b = varint.AppendInts(b, t.MaxCount, t.MaxBytes)
		}
		if t.Replaces != 0 {
			b = varint.AppendUint(b, t.Replaces)
		}
	}
	return b
}

func (p *Put) decode(r *varint.Reader) {
	p.Envelope, p.Size, p.Attempts, p.MessageID = r.Bytes(), r.Int(), r.Int(), r.Bytes()
	count := r.Count()
	p.Targets = slices.Grow(p.Targets, count)
	for range count {
		t := Target{Queue: r.Uint(), Priority: r.Byte(), Due: r.Int(), ExpiresAt: r.Int(), DedupWindow: r.Int()}
		var replaces bool
		r.Flags(&t.Limited, &replaces)
		if t.Limited {
			t.MaxCount, t.MaxBytes = r.Int(), r.Int()
		}
		if replaces {
			t.Replaces = r.Uint()
		}
		p.Targets = append(p.Targets, t)
	}
}

func (t *Take) append(b []byte) []byte {
	b = varint.AppendFlags(varint.AppendUint(b, t.Queue), t.Consumed, t.JournalAll, t.Discard != "", t.Retention.AgeIsSet)
	if t.Discard != "" {
		b = varint.AppendBytes(b, string(t.Discard))
	}
	if t.Consumed {
		b = varint.AppendInts(varint.AppendBytes(b, t.ConsumedBy), t.Retention.MaxAgeMillis, t.Retention.MaxBytes, t.Retention.MaxBlobBytes)
	}
	b = varint.AppendUint(b, uint64(len(t.Positions)))
	for _, p := range t.Positions {
		b = appendPosition(b, p)
	}
	return b
}

func (t *Take) decode(r *varint.Reader) {
	t.Queue = r.Uint()
	var discard bool
	r.Flags(&t.Consumed, &t.JournalAll, &discard, &t.Retention.AgeIsSet)
	if discard {
		t.Discard = DiscardReason(r.Bytes())
	}
	if t.Consumed {
		t.ConsumedBy = r.Bytes()
		t.Retention.MaxAgeMillis, t.Retention.MaxBytes, t.Retention.MaxBlobBytes = r.Int(), r.Int(), r.Int()
	}
	for range r.Count() {
		t.Positions = append(t.Positions, readPosition(r))
	}
}

func appendPosition(b []byte, p queue.Position) []byte {
	return append(varint.AppendUint(varint.AppendInts(b, p.Due), p.Seq), p.Priority)
}

func readPosition(r *varint.Reader) queue.Position {
	return queue.Position{Due: r.Int(), Seq: r.Uint(), Priority: r.Byte()}
}

func appendPlace(b []byte, p claim.Place) []byte {
	return varint.AppendInts(varint.AppendUint(varint.AppendUint(b, p.Pack.Term), p.Pack.Seq), p.Offset, p.Size)
}

func readPlace(r *varint.Reader) claim.Place {
	return claim.Place{Pack: claim.PackID{Term: r.Uint(), Seq: r.Uint()}, Offset: r.Int(), Size: r.Int()}
}

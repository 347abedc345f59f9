package message

import (
	"iter"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/varint"
)

// An Envelope is a message as it is stored. After Decode its slices point into the stored bytes.
type Envelope struct {
	// Claims holds the ids of the blobs that the message keeps alive, end to end.
	Claims []byte
	// Claimed means that the first claim is the body. The others are attachments.
	Claimed bool
	// Journal and NoJournal record the header x-journal. Tag records x-app-specific.
	Journal, NoJournal bool
	Tag                uint32
	// Deadline means that the sender named the moment of expiry, rather than a time to live.
	Deadline bool
	// Died means that x-death is this broker's own, and not a copy that a client sent.
	Died bool
	// Suspicion is stored only if it is not zero.
	Suspicion Suspicion

	Size       int64 // of the body
	Exchange   []byte
	RoutingKey []byte
	// BCC holds the hidden routing keys, which dead-lettering uses again.
	BCC []string
	// Trail lists the queues that have dead-lettered the message since a client last published or
	// rejected it. It is kept here, and not read from x-death, which clients can copy.
	Trail      []uint64
	Properties []byte
	Body       []byte // unless Claimed
}

// Suspicion counts the connections that were lost while they held a message, since a consumer last lived through it.
type Suspicion struct {
	// Losses counts them on a queue that counts attempts. Uncounted is those that are no failed
	// attempt so far, because other messages were held too.
	Losses, Uncounted int64
	// Cuts counts, on any queue, those that its body has cost in a row.
	Cuts int64
}

// suspectFlag is the bit of a stored envelope's first byte that says it has a Suspicion.
const suspectFlag = 1 << 5

// IsSuspect reports whether a stored envelope has a Suspicion.
func IsSuspect(stored []byte) bool { return len(stored) > 0 && stored[0]&suspectFlag != 0 }

// Append appends the stored form.
func (e *Envelope) Append(dst []byte) []byte {
	suspect := e.Suspicion != Suspicion{}
	dst = varint.AppendFlags(dst, e.Claimed, e.Journal, e.NoJournal, e.Deadline, e.Died, suspect)
	dst = varint.AppendInts(varint.AppendBytes(dst, e.Claims), int64(e.Tag), e.Size)
	dst = varint.AppendBytes(varint.AppendBytes(dst, e.Exchange), e.RoutingKey)
	dst = varint.AppendUint(dst, uint64(len(e.BCC)))
	for _, key := range e.BCC {
		dst = varint.AppendBytes(dst, key)
	}
	dst = varint.AppendUint(dst, uint64(len(e.Trail)))
	for _, queue := range e.Trail {
		dst = varint.AppendUint(dst, queue)
	}
	if suspect {
		dst = varint.AppendInts(dst, e.Suspicion.Losses, e.Suspicion.Uncounted, e.Suspicion.Cuts)
	}
	return append(varint.AppendBytes(dst, e.Properties), e.Body...)
}

// Decode reads what Append wrote. It trusts stored, which has passed a checksum.
func Decode(stored []byte) Envelope {
	r := varint.NewReader(stored)
	var e Envelope
	var suspect bool
	r.Flags(&e.Claimed, &e.Journal, &e.NoJournal, &e.Deadline, &e.Died, &suspect)
	e.Claims, e.Tag, e.Size = r.Bytes(), uint32(r.Int()), r.Int()
	e.Exchange, e.RoutingKey = r.Bytes(), r.Bytes()
	for range r.Count() {
		e.BCC = append(e.BCC, string(r.Bytes()))
	}
	for range r.Count() {
		e.Trail = append(e.Trail, r.Uint())
	}
	if suspect {
		e.Suspicion = Suspicion{Losses: r.Int(), Uncounted: r.Int(), Cuts: r.Int()}
	}
	e.Properties, e.Body = r.Bytes(), r.Rest()
	return e
}

// ClaimsOf yields the claims of a stored envelope, and reads no more of it than that takes.
func ClaimsOf(stored []byte) iter.Seq[claim.ID] {
	return func(yield func(claim.ID) bool) {
		r := varint.NewReader(stored)
		r.Byte()
		for ids := r.Bytes(); len(ids) >= claim.IDSize && yield(claim.ID(ids)); {
			ids = ids[claim.IDSize:]
		}
	}
}

// ClaimBytesOf returns the length of a stored envelope's Claims.
func ClaimBytesOf(stored []byte) int {
	r := varint.NewReader(stored)
	r.Byte()
	return r.Count()
}

// AsksJournal returns a stored envelope's Journal.
func AsksJournal(stored []byte) (asks bool) {
	r := varint.NewReader(stored)
	r.Flags(new(bool), &asks)
	return asks
}

// BodyClaim returns the blob that is the body of a Claimed message.
func (e *Envelope) BodyClaim() claim.ID { return claim.ID(e.Claims) }

// Parsed returns the properties, which were checked when the message was published.
func (e *Envelope) Parsed() Properties {
	var p Properties
	_ = p.Parse(e.Properties)
	return p
}

// RoutingKeys returns the routing key, then the keys of the CC header. BCC's are not among them.
func (e *Envelope) RoutingKeys() []string {
	keys := []string{string(e.RoutingKey)}
	if cc, ok := e.Parsed().Headers.Get(HeaderCC); ok {
		more, _ := texts(cc)
		keys = append(keys, more...)
	}
	return keys
}

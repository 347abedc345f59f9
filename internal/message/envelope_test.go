package message

import (
	"math"
	"slices"
	"testing"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
)

func fullEnvelope() Envelope {
	body, attachment := claim.ID{1}, claim.ID{2}
	return Envelope{
		Claims: slices.Concat(body[:], attachment[:]), Claimed: true, Journal: true, Deadline: true, Died: true, Tag: math.MaxUint32,
		Size: 1 << 34, Exchange: []byte("x"), RoutingKey: []byte("key"), BCC: []string{"", "hidden"}, Trail: []uint64{3, 1 << 40},
		Properties: []byte{0, 0}, Body: []byte("body"),
	}
}

func TestAnEnvelopeComesBackAsItWasStored(t *testing.T) {
	e := fullEnvelope()
	stored := e.Append(nil)
	equal(t, "envelope", Decode(stored), e)
	equal(t, "claims", slices.Collect(ClaimsOf(stored)), []claim.ID{{1}, {2}})
	equal(t, "body", e.BodyClaim(), claim.ID{1})
}

func TestTheStoredFormDoesNotChange(t *testing.T) {
	e := Envelope{NoJournal: true, Tag: 1, Size: 2, Exchange: []byte("x"), RoutingKey: []byte("k"), Trail: []uint64{9}, Properties: []byte{0, 0}, Body: []byte("hi")}
	equal(t, "bytes", string(e.Append(nil)), "\x04\x00\x02\x04\x01x\x01k\x00\x01\x09\x02\x00\x00hi")
}

func FuzzEnvelope(f *testing.F) {
	e := fullEnvelope()
	f.Add(e.Append(nil))
	f.Add([]byte{1, 0xff, 0xff, 0xff, 0xff, 0x0f})
	f.Fuzz(func(t *testing.T, stored []byte) {
		first := Decode(stored)
		again := first.Append(nil)
		second := Decode(again)
		equal(t, "stored again", second.Append(nil), again)
		equal(t, "claims", len(slices.Collect(ClaimsOf(stored))), len(first.Claims)/claim.IDSize)
	})
}

package state

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/varint"
)

// A blob lives while it has references, and in any case until keepUntil.
type blob struct {
	place       claim.Place
	vhost       uint64
	references  int64
	keepUntil   int64
	provisional bool  // keepUntil ends when a message first names the blob
	extraMillis int64 // how long the blob outlives its last reference
	leaseMillis int64 // how long a provisional blob is kept from when a message first names it
}

func blobKey(id claim.ID) []byte { return append([]byte{tableBlob}, id[:]...) }

func (m *Machine) blob(id claim.ID) (b blob, ok bool) {
	value := m.db.Get(blobKey(id))
	return decodeBlob(value), value != nil
}

func decodeBlob(value []byte) (b blob) {
	r := varint.NewReader(value)
	b.place, b.vhost, b.references, b.keepUntil, b.extraMillis = readPlace(&r), r.Uint(), r.Int(), r.Int(), r.Int()
	var leased bool
	r.Flags(&b.provisional, &leased)
	if leased {
		b.leaseMillis = r.Int()
	}
	return b
}

func (b *blob) encode() []byte {
	value := varint.AppendUint(appendPlace(make([]byte, 0, 48), b.place), b.vhost)
	value = varint.AppendFlags(varint.AppendInts(value, b.references, b.keepUntil, b.extraMillis), b.provisional, b.leaseMillis != 0)
	if b.leaseMillis != 0 {
		value = varint.AppendInts(value, b.leaseMillis)
	}
	return value
}

// Blob returns where a live blob of the virtual host is.
func (m *Machine) Blob(vhost *VHost, id claim.ID) (claim.Place, bool) {
	b, ok := m.blob(id)
	return b.place, ok && b.vhost == vhost.ID
}

// Adopted returns the id under which v keeps a blob that was brought in with its claim. Ids are of the whole cluster,
// and the same claim may be in any number of virtual hosts.
func (v *VHost) Adopted(id claim.ID) claim.ID {
	const timeBytes = 8 // which stay, so that new blobs still share pages
	sum := sha256.Sum256(binary.BigEndian.AppendUint64(id[:], v.ID))
	copy(id[timeBytes:], sum[:])
	return id
}

// Resolve is Blob for a claim that a client gives. It also returns the id of the blob that the claim stands for.
func (m *Machine) Resolve(vhost *VHost, given claim.ID) (claim.ID, claim.Place, bool) {
	if place, alive := m.Blob(vhost, given); alive {
		return given, place, true
	}
	id := vhost.Adopted(given)
	place, alive := m.Blob(vhost, id)
	return id, place, alive
}

// UnknownClaim is the refusal of a message that names a blob which is not there.
func UnknownClaim(id claim.ID) error {
	return refusal.Errorf(refusal.Invalid, "unknown claim '%s': it has expired, or belongs to another virtual host", id)
}

func (m *Machine) createBlob(fresh *NewBlob, b blob) {
	b.place, b.vhost = fresh.Place, fresh.VHost
	m.db.Add(blobKey(fresh.ID), b.encode())
	m.countBlob(b.vhost, BlobWeight(b.place.Size))
	m.enterPack(fresh.Blob, fresh.PackSize)
}

// refer adds references to a blob, which is alive or else described by fresh.
func (m *Machine) refer(id claim.ID, count int64, fresh *NewBlob) {
	b, alive := m.blob(id)
	if !alive {
		m.createBlob(fresh, blob{references: count})
		return
	}
	if b.provisional {
		m.db.Delete(timerKey(b.keepUntil, blobKey(id)))
		b.provisional, b.keepUntil = false, 0
		if b.leaseMillis != 0 { // release sets the timer
			b.keepUntil, b.leaseMillis = m.now+b.leaseMillis, 0
		}
	}
	b.references += count
	m.db.Put(blobKey(id), b.encode())
}

// dropReferences is for a message or an entry that is no longer stored. It lets go of the blobs that its
// envelope names, unless that is shared and others still have it.
func (m *Machine) dropReferences(shared uint64, envelope []byte) {
	if !m.Messages.Shared.Drop(shared) {
		return
	}
	for id := range message.ClaimsOf(envelope) {
		b, alive := m.blob(id)
		if !alive {
			continue
		}
		b.references--
		if b.references == 0 {
			b.keepUntil = max(b.keepUntil, m.now+b.extraMillis)
			if b.keepUntil <= m.now {
				m.deleteBlob(id, b)
				continue
			}
			m.setTimer(b.keepUntil, blobKey(id))
		}
		m.db.Put(blobKey(id), b.encode())
	}
}

func (m *Machine) expireBlob(id claim.ID) {
	if b, alive := m.blob(id); alive && b.references == 0 && b.keepUntil <= m.now {
		m.deleteBlob(id, b)
	}
}

func (m *Machine) deleteBlob(id claim.ID, b blob) {
	m.db.Delete(blobKey(id))
	m.countBlob(b.vhost, -BlobWeight(b.place.Size))
	m.leavePack(claim.Blob{ID: id, Place: b.place})
}

// An Upload makes a blob that no message names yet.
type Upload struct {
	Blob      NewBlob `cbor:"1,keyasint"`
	TTLMillis int64   `cbor:"2,keyasint"`
	// Provisional means that the time to live ends when a message first names the blob.
	Provisional bool  `cbor:"3,keyasint"`
	ExtraMillis int64 `cbor:"4,keyasint"`
	// LeaseMillis is the time to live that then starts. It is from level 2 on.
	LeaseMillis int64 `cbor:"5,keyasint,omitempty"`
}

func (*Upload) kind() kind { return kindUpload }

func (c *Upload) apply(m *Machine) error {
	if m.Level() >= Level2 {
		v := m.vhostByID(c.Blob.VHost)
		if v == nil {
			return nil // it was deleted while the blob arrived, which goes as the others there did
		}
		if err := m.CheckRoom(v, BlobWeight(c.Blob.Place.Size)); err != nil {
			return err
		}
	}
	if _, alive := m.blob(c.Blob.ID); alive { // two links have brought it in at once
		return nil
	}
	until := m.now + c.TTLMillis
	m.createBlob(&c.Blob, blob{keepUntil: until, provisional: c.Provisional, extraMillis: c.ExtraMillis, leaseMillis: c.LeaseMillis})
	m.setTimer(until, blobKey(c.Blob.ID))
	return nil
}

// A Withdraw frees an upload that still waits for its first message. The log orders the two, so a
// message either keeps the blob or is refused for the lack of it.
type Withdraw struct {
	Claim claim.ID `cbor:"1,keyasint"`
	// Early frees any upload that no message names now, whatever its time to live.
	Early bool `cbor:"2,keyasint,omitempty"`
}

func (*Withdraw) kind() kind { return kindWithdraw }

// Check returns the error with which c would fail. A blob that is gone is none.
func (c *Withdraw) Check(m *Machine) error {
	switch b, alive := m.blob(c.Claim); {
	case !alive || c.frees(b):
		return nil
	case c.Early:
		return refusal.Errorf(refusal.Invalid, "blob '%s' stays: a message or a journal entry names it", c.Claim)
	}
	return refusal.Errorf(refusal.Invalid, "blob '%s' stays: a message has named it, or it was uploaded for a fixed time", c.Claim)
}

func (c *Withdraw) frees(b blob) bool { return b.provisional || c.Early && b.references == 0 }

func (c *Withdraw) apply(m *Machine) error {
	if b, alive := m.blob(c.Claim); alive && c.frees(b) {
		m.db.Delete(timerKey(b.keepUntil, blobKey(c.Claim)))
		m.deleteBlob(c.Claim, b)
	}
	return c.Check(m)
}

// A Relocate records that blobs have been copied to other packs. Those that have died are passed over.
type Relocate struct {
	Moves []claim.Move `cbor:"1,keyasint"`
}

func (*Relocate) kind() kind { return kindRelocate }

func (c *Relocate) apply(m *Machine) error {
	for _, move := range c.Moves {
		if b, alive := m.blob(move.ID); alive && b.place == move.From {
			m.leavePack(claim.Blob{ID: move.ID, Place: move.From})
			m.enterPack(claim.Blob{ID: move.ID, Place: move.To}, move.ToPackSize)
			b.place = move.To
			m.db.Put(blobKey(move.ID), b.encode())
		}
	}
	return nil
}

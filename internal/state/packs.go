package state

import (
	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/varint"
)

// The state names a pack for as long as a blob in it is alive. The exported methods here are the
// catalog that the pack manager reads, and they take the lock themselves.

// maxDropped bounds the hints that wait for the sweeper.
const maxDropped = 1 << 16

func packKey(id claim.PackID) []byte { return numberKey(tablePack, id.Term, id.Seq) }

func packBlobKey(b claim.Blob) []byte {
	return append(numberKey(tablePackBlob, b.Place.Pack.Term, b.Place.Pack.Seq, uint64(b.Place.Offset)), b.ID[:]...)
}

func decodePack(key, value []byte) claim.Pack {
	r := varint.NewReader(value)
	return claim.Pack{ID: claim.PackID{Term: keyNumber(key, 0), Seq: keyNumber(key, 1)}, Size: r.Int(), LiveBytes: r.Int(), LiveBlobs: r.Int()}
}

func (m *Machine) enterPack(b claim.Blob, packSize int64) {
	key := packKey(b.Place.Pack)
	pack := decodePack(key, m.db.Get(key))
	m.db.Put(key, varint.AppendInts(nil, packSize, pack.LiveBytes+b.Place.Size, pack.LiveBlobs+1))
	m.db.Add(packBlobKey(b), varint.AppendInts(nil, b.Place.Size))
}

func (m *Machine) leavePack(b claim.Blob) {
	m.db.Delete(packBlobKey(b))
	key := packKey(b.Place.Pack)
	pack := decodePack(key, m.db.Get(key))
	if pack.LiveBlobs > 1 {
		m.db.Put(key, varint.AppendInts(nil, pack.Size, pack.LiveBytes-b.Place.Size, pack.LiveBlobs-1))
		return
	}
	m.db.Delete(key)
	m.checkpoints.droppingBytes += pack.Size
	if c := &m.checkpoints; len(c.dropping) < maxDropped {
		c.dropping = append(c.dropping, pack.ID)
	}
}

// A SetPendingPacks replaces the pending packs, and so retires every other pack that the state does not name.
type SetPendingPacks struct {
	PendingPacks claim.PendingPacks `cbor:"1,keyasint"`
}

func (*SetPendingPacks) kind() kind { return kindSetPendingPacks }

func (c *SetPendingPacks) apply(m *Machine) error {
	m.meta.PendingPacks = c.PendingPacks
	return nil
}

// Retired returns those of the packs that the last checkpoint proves will never be needed.
func (m *Machine) Retired(ids []claim.PackID) ([]claim.PackID, error) {
	// The pending packs and the table must be of one checkpoint, so none may be under way.
	m.checkpoints.writing.Lock()
	defer m.checkpoints.writing.Unlock()
	m.Lock()
	defer m.Unlock()
	var retired []claim.PackID
	for _, id := range ids {
		if m.checkpoints.durable.PendingPacks.Excludes(id) && m.db.GetDurable(packKey(id)) == nil {
			retired = append(retired, id)
		}
	}
	if err := m.Err(); err != nil {
		return nil, err
	}
	return retired, nil
}

// Packs returns up to limit live packs, in order, from the one that follows after.
func (m *Machine) Packs(after claim.PackID, limit int) ([]claim.Pack, error) {
	m.Lock()
	defer m.Unlock()
	var packs []claim.Pack
	m.db.Scan(append(packKey(after), 0), 1, func(key, value []byte) bool {
		packs = append(packs, decodePack(key, value))
		return len(packs) < limit
	})
	return packs, m.Err()
}

// Blobs returns the live blobs of a pack, in order of their offsets.
func (m *Machine) Blobs(pack claim.PackID) ([]claim.Blob, error) {
	m.Lock()
	defer m.Unlock()
	var blobs []claim.Blob
	prefix := numberKey(tablePackBlob, pack.Term, pack.Seq)
	m.db.Scan(prefix, len(prefix), func(key, value []byte) bool {
		r := varint.NewReader(value)
		place := claim.Place{Pack: pack, Offset: int64(keyNumber(key, 2)), Size: r.Int()}
		blobs = append(blobs, claim.Blob{ID: claim.ID(key[len(key)-claim.IDSize:]), Place: place})
		return true
	})
	return blobs, m.Err()
}

// Checkpointed is signalled after each checkpoint.
func (m *Machine) Checkpointed() <-chan struct{} { return m.checkpoints.written }

// DrainDropped returns packs whose last blob has died, as of the last checkpoint. It is only a hint.
func (m *Machine) DrainDropped() []claim.PackID {
	m.Lock()
	defer m.Unlock()
	dropped := m.checkpoints.dropped
	m.checkpoints.dropped = nil
	return dropped
}

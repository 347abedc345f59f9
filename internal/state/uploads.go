package state

import (
	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
)

// An Uploaded is a blob that is kept for its own sake: no message names it, or its time to live has yet to end.
type Uploaded struct {
	ID                          claim.ID
	Size, References, KeepUntil int64
}

// eachBlob visits those after an id, in order, until visit returns false.
func (m *Machine) eachBlob(after claim.ID, visit func(claim.ID, blob) bool) {
	m.db.Scan(append(blobKey(after), 0), 1, func(key, value []byte) bool { return visit(claim.ID(key[1:]), decodeBlob(value)) })
}

// Uploads looks at a slice of the blobs of all virtual hosts, from the one after an id, and returns the uploads
// of v among them. next is the id to go on after, or zero at the end.
func (m *Machine) Uploads(v *VHost, after claim.ID, now int64) (found []Uploaded, next claim.ID) {
	left := sliceRecords
	m.eachBlob(after, func(id claim.ID, b blob) bool {
		if b.vhost == v.ID && (b.references == 0 || b.keepUntil > now) {
			found = append(found, Uploaded{ID: id, Size: b.place.Size, References: b.references, KeepUntil: b.keepUntil})
		}
		left--
		if left == 0 {
			next = id
		}
		return left > 0
	})
	return found, next
}

package claim

import (
	"cmp"
	"slices"
)

// A PackID names a pack within its cluster: the Raft term that wrote it, and a number that grows
// within that term.
type PackID struct{ Term, Seq uint64 }

// Compare orders packs by the time they were begun.
func (p PackID) Compare(q PackID) int {
	return cmp.Or(cmp.Compare(p.Term, q.Term), cmp.Compare(p.Seq, q.Seq))
}

// A Place is a blob's run of bytes in a pack. Offset is where it starts in the stored pack; Size counts no checksums.
type Place struct {
	Pack         PackID
	Offset, Size int64
}

// A Pack is what the replicated state knows of a pack that holds at least one live blob.
type Pack struct {
	ID        PackID
	Size      int64 // payload bytes
	LiveBytes int64
	LiveBlobs int64
}

// PendingPacks are those that the leader may yet name in a command: the ones from Next on, and those in InUse.
// In the log, they are its promise never to name another, which is the proof that deleting a pack needs.
type PendingPacks struct {
	Next  PackID
	InUse []PackID
}

// Excludes reports whether a pack is not among them. If the state does not name it either, it is gone for good.
func (p PendingPacks) Excludes(id PackID) bool {
	return id.Compare(p.Next) < 0 && !slices.Contains(p.InUse, id)
}

// A Blob is a claim with its place.
type Blob struct {
	ID    ID
	Place Place
}

// A Move gives a blob a new place, provided that it still has the old one.
type Move struct {
	ID         ID
	From, To   Place
	ToPackSize int64
}

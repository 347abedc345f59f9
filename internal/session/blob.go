package session

import (
	"context"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/blobstore/packs"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
)

// A Body is one in a pack, which is kept until Close. Its methods are called without the lock,
// apart from Close, which may be called with it.
type Body interface {
	Size() int64
	// Claim says where it is.
	Claim() claim.Blob
	Open(context.Context) (*packs.Reader, error)
	Writing(underWay bool)
	Damaged(cause error)
	Close()
}

// A Blob is a Body that the leader's own node reads.
type Blob struct {
	l        *leader.Leader
	blob     claim.Blob
	damaged  func(cause error)
	delivery deliveryID // unless it is a return or a direct reply
}

func (s *Session) pin(blob claim.Blob) *Blob {
	s.l.Config.Packs.Pin(blob.Place.Pack)
	return &Blob{l: s.l, blob: blob}
}

// Size returns the length of the body.
func (b *Blob) Size() int64 { return b.blob.Place.Size }

// Claim says where the body is.
func (b *Blob) Claim() claim.Blob { return b.blob }

// Open starts reading the body.
func (b *Blob) Open(ctx context.Context) (*packs.Reader, error) {
	return b.l.Config.Packs.Open(ctx, b.blob)
}

// Writing says that the client is being sent the body or, if false, has been sent all that it will be.
// A connection that is lost in between may have been dropped over the body's size.
func (b *Blob) Writing(underWay bool) {
	switch ch := b.delivery.ch; {
	case ch == nil:
	case underWay:
		ch.session.writing.Store(b)
	default:
		ch.session.writing.Store(nil)
	}
}

// Damaged reports that the body can never be read, so that its message does not block its queue.
func (b *Blob) Damaged(cause error) {
	b.l.Config.Logger.Error("a body is damaged or missing, and its message is not delivered", "error", cause)
	b.l.Always(func() {
		if b.damaged != nil && !b.l.Stopped() {
			b.damaged(cause)
		}
	})
}

// Close lets the pack go.
func (b *Blob) Close() { b.l.Config.Packs.Unpin(b.blob.Place.Pack) }

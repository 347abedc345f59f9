package engine

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/blobstore/packs"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// ErrTooLarge marks the refusal of an upload that is over the limit on messages.
var ErrTooLarge = errors.New("too large")

// Upload stores a blob that no message names yet, and returns once it is durable. size is -1 if it
// is not known. The blob lives for ttl at least. If that is 0, it lives until a message names it,
// or for the default time.
func (s *Session) Upload(ctx context.Context, body io.Reader, size int64, ttl time.Duration) (claim.ID, int64, error) {
	if ttl == 0 {
		return s.UploadForMessage(ctx, body, size, 0)
	}
	return s.upload(ctx, body, size, state.Upload{TTLMillis: ttl.Milliseconds()})
}

// UploadForMessage is Upload for a blob that waits the default time for its first message, however
// short ttl is. That counts from the message.
func (s *Session) UploadForMessage(ctx context.Context, body io.Reader, size int64, ttl time.Duration) (claim.ID, int64, error) {
	wait := max(s.e.config.BlobTTL, ttl)
	return s.upload(ctx, body, size, state.Upload{TTLMillis: wait.Milliseconds(), Provisional: true, LeaseMillis: ttl.Milliseconds()})
}

func (s *Session) upload(ctx context.Context, body io.Reader, size int64, command state.Upload) (claim.ID, int64, error) {
	e := s.e
	if err := s.enter(); err != nil {
		return claim.ID{}, 0, err
	}
	err := cmp.Or(s.permitUpload(), s.admit(0))
	e.leave()
	if err != nil {
		return claim.ID{}, 0, err
	}
	blob, err := e.store(ctx, body, size)
	if err != nil {
		return claim.ID{}, 0, err
	}
	blob.VHost = s.vhost.ID
	command.Blob, command.ExtraMillis = blob, e.config.BlobExtraTTL.Milliseconds()
	e.m.Lock()
	defer e.leave()
	if _, err = e.execute(&command); err != nil { // the command may yet commit, so the pack must stay
		return claim.ID{}, 0, err
	}
	e.writer.Release(blob.Place.Pack)
	if e.m.VHosts[s.vhost.Name] != s.vhost.VHost {
		return claim.ID{}, 0, state.NoVHost(s.vhost.Name)
	}
	return blob.ID, blob.Place.Size, nil
}

func (e *Engine) store(ctx context.Context, body io.Reader, size int64) (blob state.NewBlob, err error) {
	limit := e.config.MaxMessageSize
	if size > limit {
		return blob, errors.Join(e.tooLarge(uint64(size)), ErrTooLarge)
	}
	blob.ID = claim.New(e.config.Clock.Now())
	upload, err := e.writer.Begin(ctx, blob.ID, size)
	if err != nil {
		return blob, storeFailure(err)
	}
	n, err := io.CopyBuffer(storeWriter{e, upload}, io.LimitReader(body, limit+1), make([]byte, 128<<10))
	if err == nil && n > limit {
		err = errors.Join(e.tooLarge(uint64(n)), ErrTooLarge)
	}
	if err != nil {
		upload.Abort()
		return blob, err
	}
	done := make(chan error, 1)
	upload.Finish(func(place claim.Place, packSize int64, err error) {
		blob.Place, blob.PackSize = place, packSize
		done <- storeFailure(err)
	})
	err = <-done
	return blob, err
}

// storeWriter tells the store's errors from those of the body's reader.
type storeWriter struct {
	e      *Engine
	upload *packs.Upload
}

func (w storeWriter) Write(p []byte) (int, error) {
	if err := w.e.drawOnReserve(len(p)); err != nil {
		return 0, err
	}
	n, err := w.upload.Write(p)
	return n, storeFailure(err)
}

// OpenBlob returns a live blob of the session's virtual host, which the caller must Close. Knowing
// the claim is the permission.
func (s *Session) OpenBlob(id claim.ID) (*Blob, error) {
	if err := s.enter(); err != nil {
		return nil, err
	}
	defer s.e.leave()
	place, alive := s.e.m.Blob(s.vhost.VHost, id)
	if !alive {
		return nil, s.noBlob(id)
	}
	return s.e.pin(claim.Blob{ID: id, Place: place}), nil
}

func (s *Session) noBlob(id claim.ID) error {
	return refusal.Errorf(refusal.NotFound, "no blob '%s' in vhost '%s': it is gone, or never was", id, s.vhost.Name)
}

// Withdraw frees an upload that still waits for its first message. It needs the claim, and the right to upload.
func (s *Session) Withdraw(id claim.ID) error {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.e.leave()
	if err := s.permitUpload(); err != nil {
		return err
	}
	if err := s.e.await(func() bool { return s.e.reservedClaims[id] == 0 }); err != nil {
		return err
	}
	if _, alive := s.e.m.Blob(s.vhost.VHost, id); !alive {
		return s.noBlob(id)
	}
	command := &state.Withdraw{Claim: id}
	if err := command.Check(s.e.m); err != nil {
		return err
	}
	_, err := s.e.execute(command)
	return err
}

// reserveClaims has withdrawals wait for the dead letters of a refused publish, which may be proposed
// after its publisher has had the refusal.
func (e *Engine) reserveClaims(envelope []byte, by int) {
	for id := range message.ClaimsOf(envelope) {
		if e.reservedClaims == nil {
			e.reservedClaims = map[claim.ID]int{}
		}
		e.reservedClaims[id] += by
		if e.reservedClaims[id] == 0 {
			delete(e.reservedClaims, id)
		}
	}
}

package engine

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/claim"
	"github.com/cloakroom-mq/cloakroom/internal/packs"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/wire/reply"
)

// ErrTooLarge marks the refusal of an upload that is over the limit on messages.
var ErrTooLarge = errors.New("too large")

// Upload stores a blob that no message names yet, and returns once it is durable. size is -1 if it
// is not known. The blob lives for ttl at least. If that is 0, it lives until a message names it,
// or for the default time.
func (s *Session) Upload(ctx context.Context, body io.Reader, size int64, ttl time.Duration) (claim.ID, int64, error) {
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
	command := state.Upload{Blob: blob, TTLMillis: ttl.Milliseconds(), ExtraMillis: e.config.BlobExtraTTL.Milliseconds()}
	if ttl == 0 {
		command.TTLMillis, command.Provisional = e.config.BlobTTL.Milliseconds(), true
	}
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
		return nil, reply.Errorf(reply.NotFound, "no blob '%s' in vhost '%s': it is gone, or never was", id, s.vhost.Name)
	}
	return s.e.pin(claim.Blob{ID: id, Place: place}), nil
}

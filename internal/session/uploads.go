package session

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/blobstore/packs"
	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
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
	return s.upload(ctx, claim.New(s.l.Config.Clock.Now()), body, size, state.Upload{TTLMillis: ttl.Milliseconds()})
}

// UploadForMessage is Upload for a blob that waits the default time for its first message, however
// short ttl is. That counts from the message.
func (s *Session) UploadForMessage(ctx context.Context, body io.Reader, size int64, ttl time.Duration) (claim.ID, int64, error) {
	wait := max(s.l.Config.BlobTTL, ttl)
	return s.upload(ctx, claim.New(s.l.Config.Clock.Now()), body, size, state.Upload{TTLMillis: wait.Milliseconds(), Provisional: true, LeaseMillis: ttl.Milliseconds()})
}

func (s *Session) upload(ctx context.Context, id claim.ID, body io.Reader, size int64, command state.Upload) (claim.ID, int64, error) {
	l := s.l
	if err := s.Do(func() error { return cmp.Or(access.PermitUpload(s.vhost.VHost, s.identity), s.admit(0)) }); err != nil {
		return claim.ID{}, 0, err
	}
	var room leader.Reservation
	defer room.Release()
	blob, err := s.store(ctx, id, body, size, &room)
	if err != nil {
		return claim.ID{}, 0, err
	}
	blob.VHost = s.vhost.ID
	command.Blob, command.ExtraMillis = blob, l.Config.BlobExtraTTL.Milliseconds()
	return blob.ID, blob.Place.Size, l.Do(func() error {
		_, err := l.AwaitCommit(&command)
		room.Release()
		if err != nil && !errors.Is(err, state.ErrOverQuota) { // the command may yet commit, so the pack must stay
			return err
		}
		l.Writer.Release(blob.Place.Pack)
		if s.vhost.Gone() {
			return state.NoVHost(s.vhost.Name)
		}
		return err
	})
}

func (s *Session) store(ctx context.Context, id claim.ID, body io.Reader, size int64, room *leader.Reservation) (blob state.NewBlob, err error) {
	l := s.l
	limit := l.Config.MaxMessageSize
	if size > limit {
		return blob, errors.Join(s.tooLarge(uint64(size)), ErrTooLarge)
	}
	w := &storeWriter{s: s, room: room}
	if err := s.reserve(room, max(size, 0)); err != nil {
		return blob, err
	}
	if err := l.Do(func() error { return s.awaitBodyTurn(&w.turn, size) }); err != nil {
		return blob, err
	}
	defer l.Always(w.turn.End)
	blob.ID = id
	upload, err := l.Writer.Begin(ctx, blob.ID, size)
	if err != nil {
		return blob, storeFailure(err)
	}
	w.upload = upload
	n, err := io.CopyBuffer(w, io.LimitReader(body, limit+1), make([]byte, 128<<10))
	if err == nil && n > limit {
		err = errors.Join(s.tooLarge(uint64(n)), ErrTooLarge)
	}
	if err != nil {
		upload.Abort()
		return blob, err
	}
	done := make(chan error, 1)
	w.turn.Storing()
	upload.Finish(func(place claim.Place, packSize int64, err error) {
		blob.Place, blob.PackSize = place, packSize
		done <- storeFailure(err)
	})
	err = <-done
	return blob, err
}

func (s *Session) reserve(room *leader.Reservation, bytes int64) error {
	return s.l.Do(func() error { return s.vhost.AwaitRoom(room, bytes, false) })
}

// storeWriter tells the store's errors from those of the body's reader. It reserves room for a body of unknown size as that comes.
type storeWriter struct {
	s      *Session
	upload *packs.Upload
	room   *leader.Reservation
	size   int64
	turn   leader.BodyTurn
}

func (w *storeWriter) Write(p []byte) (int, error) {
	w.size += int64(len(p))
	err := w.s.l.DrawOnReserve(len(p))
	if err == nil && !w.room.Covers(w.size) {
		err = w.s.reserve(w.room, w.size)
	}
	if err != nil {
		return 0, err
	}
	w.turn.Storing()
	n, err := w.upload.Write(p)
	return n, cmp.Or(storeFailure(err), w.s.wroteBody(&w.turn, n))
}

// OpenBlob returns a live blob of the session's virtual host, which the caller must Close. Knowing
// the claim is the permission.
func (s *Session) OpenBlob(given claim.ID) (*Blob, error) {
	return leader.Ask(s.Do, func() (*Blob, error) {
		id, place, alive := s.l.State.Resolve(s.vhost.VHost, given)
		if !alive {
			return nil, s.noBlob(given)
		}
		return s.pin(claim.Blob{ID: id, Place: place}), nil
	})
}

func (s *Session) noBlob(id claim.ID) error {
	return refusal.Errorf(refusal.NotFound, "no blob '%s' in vhost '%s': it is gone, or never was", id, s.vhost.Name)
}

// Withdraw frees an upload that still waits for its first message. It needs the claim, and the right to upload.
func (s *Session) Withdraw(given claim.ID) error {
	return s.Do(func() error {
		if err := access.PermitUpload(s.vhost.VHost, s.identity); err != nil {
			return err
		}
		id, _, _ := s.l.State.Resolve(s.vhost.VHost, given)
		if err := s.l.AwaitUnreserved(id); err != nil {
			return err
		}
		if _, alive := s.l.State.Blob(s.vhost.VHost, id); !alive {
			return s.noBlob(given)
		}
		command := &state.Withdraw{Claim: id}
		if err := command.Check(s.l.State); err != nil {
			return err
		}
		_, err := s.l.AwaitCommit(command)
		return err
	})
}

package session

import (
	"context"
	"errors"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore/packs"
)

// A connection is not read while it waits for the blob store, and some clients give up on a socket that
// takes nothing: amqp091-go does after one to one and a half heartbeat intervals. So a wait for the store
// ends sooner than that, with a nack, and the connection lives.

const (
	// Once a wait has been given up, later bodies do not wait at all, until so much has been read that the
	// client's socket has room again, or so much time has passed that it cannot have been full.
	catchUpBytes = 8 << 20
	catchUpTime  = time.Second
)

var errStoreStalled = errors.New("it has taken nothing for most of this connection's heartbeat interval")

// storeWaits bounds a session's waits for the blob store. It belongs to the session's goroutine.
type storeWaits struct {
	ctx      context.Context //nolint:containedctx // it lasts until a wait is given up
	giveUp   context.CancelCauseFunc
	timer    *time.Timer // calls giveUp
	gaveUpAt time.Time   // zero while ctx lasts
	// readSince counts the bytes of bodies since then.
	readSince int
}

// patience returns how long the session may be left unread, or 0 for as long as it takes.
func (s *Session) patience() time.Duration {
	if s.peer.Patient {
		return 0
	}
	return s.peer.Heartbeat / 4 * 3
}

// uploadContext returns what bounds the waits of a new upload.
func (s *Session) uploadContext() context.Context {
	w := &s.storeWaits
	if s.patience() == 0 {
		return s.l.Context()
	}
	if w.ctx == nil || w.ctx.Err() != nil && (w.readSince >= catchUpBytes || time.Since(w.gaveUpAt) >= catchUpTime) {
		ctx, giveUp := context.WithCancelCause(s.l.Context())
		*w = storeWaits{ctx: ctx, giveUp: giveUp, timer: time.AfterFunc(s.patience(), func() { giveUp(errStoreStalled) })}
		w.timer.Stop()
	}
	return w.ctx
}

// writeUpload is upload.Write, within the session's patience.
func (s *Session) writeUpload(upload *packs.Upload, part []byte) error {
	w := &s.storeWaits
	if w.ctx == nil || w.ctx.Err() != nil {
		_, err := upload.Write(part)
		return err
	}
	w.timer.Reset(s.patience())
	_, err := upload.Write(part)
	if !w.timer.Stop() {
		w.gaveUpAt, w.readSince = time.Now(), 0
	}
	return err
}

func (w *storeWaits) close() {
	if w.ctx != nil {
		w.giveUp(context.Canceled)
	}
}

// limitWaitBehindUploads is for a session that is not read because too much of what it has sent stands behind
// bodies that are not yet durable. It refuses those bodies unless stop is called in time. Both need the lock.
func (s *Session) limitWaitBehindUploads() (stop func()) {
	if !s.account.HasWaiting() || s.patience() == 0 {
		return func() {}
	}
	waiting := true
	timer := time.AfterFunc(s.patience(), func() {
		s.l.Always(func() {
			if waiting && !s.l.Stopped() {
				s.refuseUploads()
			}
		})
	})
	return func() {
		waiting = false
		timer.Stop()
	}
}

// refuseUploads gives up on the bodies that the store has yet to commit. If it does so later, they are abandoned.
func (s *Session) refuseUploads() {
	for ch := range s.channels {
		for _, step := range ch.waiting {
			for _, p := range step.needs {
				if p.uploading {
					p.uploading, p.err = false, storeFailure(errStoreStalled)
				}
			}
		}
		ch.takeTurns()
	}
	s.l.Progress()
}

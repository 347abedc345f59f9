package leader

import (
	"cmp"
	"fmt"
	"io"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/timetable"
)

// FirstTick returns when a schedule that started now would tick. It never repeats a tick, even if the clock has gone back.
func (l *Leader) FirstTick(def *state.ScheduleDef) (int64, error) {
	table, err := timetable.Parse(def.Cron, def.Timezone)
	if err != nil {
		return 0, refusal.Errorf(refusal.Invalid, "%v", err)
	}
	after := l.Now()
	if old := l.State.Schedule(state.Name{VHost: def.VHost, Name: def.Name}); old != nil {
		after = max(after, old.Progress.LastAt)
	}
	return table.After(after), nil
}

// awaitSchedulesReady gives the schedules of a Define their first ticks, and moves their large bodies into packs.
// Whether or not it fails, the caller must releasePacks.
func (l *Leader) awaitSchedulesReady(c *state.Define) (err error) {
	for i := range c.Schedules {
		def := &c.Schedules[i]
		if envelope := message.Decode(def.Envelope); envelope.Size >= l.Config.InlineThreshold {
			blob, err := l.awaitPacked(envelope.Body)
			if err != nil {
				return err
			}
			envelope.Claimed, envelope.Claims, envelope.Body = true, blob.ID[:], nil
			def.Envelope, c.Blobs = envelope.Append(nil), append(c.Blobs, blob)
		}
		l.State.Pace(i)
		if def.FirstAt, err = l.FirstTick(def); err != nil {
			return err
		}
	}
	return nil
}

// releasePacks keeps those of a leader that has stopped, since its command may yet commit.
func (l *Leader) releasePacks(c *state.Define) {
	for _, blob := range c.Blobs {
		if !l.Stopped() {
			l.Writer.Release(blob.Place.Pack)
		}
	}
}

func (l *Leader) awaitPacked(body []byte) (blob state.NewBlob, err error) {
	if limit := l.Config.MaxMessageSize; int64(len(body)) > limit {
		return blob, refusal.Errorf(refusal.Invalid, "the payload has %d bytes, and the limit on a message is %d", len(body), limit)
	}
	if err := l.DrawOnReserve(len(body)); err != nil {
		return blob, err
	}
	blob.ID = claim.New(l.Config.Clock.Now())
	err = l.awaitUnlocked(func() error {
		upload, err := l.Writer.Begin(l.ctx, blob.ID, int64(len(body)))
		if err != nil {
			return err
		}
		_, _ = upload.Write(body) // Finish reports a failure
		done := make(chan error, 1)
		upload.Finish(func(place claim.Place, packSize int64, err error) {
			blob.Place, blob.PackSize = place, packSize
			done <- err
		})
		return <-done
	})
	switch {
	case l.Stopped():
		return blob, ErrStopped
	case err != nil:
		return blob, refusal.Errorf(refusal.Exhausted, "the blob store cannot take the payload: %v", err)
	}
	return blob, nil
}

// AwaitWhole returns a schedule's definition as it would have to be set again: with its whole body, and paused if it is.
func (v *VHost) AwaitWhole(s *state.Schedule) (state.ScheduleDef, error) {
	l, def, envelope := v.l, s.ScheduleDef, message.Decode(s.Envelope)
	def.Paused = s.IsPaused()
	if !envelope.Claimed {
		return def, nil
	}
	place, alive := l.State.Blob(v.VHost, envelope.BodyClaim())
	if !alive {
		return def, state.ErrScheduleChanged
	}
	l.Config.Packs.Pin(place.Pack)
	defer l.Config.Packs.Unpin(place.Pack)
	err := l.awaitUnlocked(func() error {
		reader, err := l.Config.Packs.Open(l.ctx, claim.Blob{ID: envelope.BodyClaim(), Place: place})
		if err != nil {
			return err
		}
		envelope.Body = make([]byte, place.Size)
		_, err = io.ReadFull(reader, envelope.Body)
		return cmp.Or(err, reader.Close())
	})
	if err != nil {
		return def, fmt.Errorf("the payload of schedule '%s' in vhost '%s' cannot be read: %w", s.Name, s.VHost, err)
	}
	envelope.Claimed, envelope.Claims = false, nil
	def.Envelope = envelope.Append(nil)
	return def, nil
}

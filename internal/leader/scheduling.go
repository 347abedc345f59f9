package leader

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/blobstore/packs"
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

// Payloads are the large bodies of schedules, by their names. They stay in their packs until Release, even if
// the schedules go, and so need never be in memory. Only Add needs the lock.
type Payloads struct {
	packs *packs.Manager
	blobs map[state.Name]claim.Blob
}

// Add returns a schedule's definition as it would have to be set again, paused if it is. If that lacks its body, p has it.
func (p *Payloads) Add(v *VHost, s *state.Schedule) (state.ScheduleDef, error) {
	def, envelope := s.ScheduleDef, message.Decode(s.Envelope)
	def.Paused = s.IsPaused()
	if !envelope.Claimed || p.Has(s.Progress.Schedule) {
		return def, nil
	}
	place, alive := v.l.State.Blob(v.VHost, envelope.BodyClaim())
	if !alive {
		return def, state.ErrScheduleChanged
	}
	if p.blobs == nil {
		p.packs, p.blobs = v.l.Config.Packs, map[state.Name]claim.Blob{}
	}
	p.packs.Pin(place.Pack)
	p.blobs[s.Progress.Schedule] = claim.Blob{ID: envelope.BodyClaim(), Place: place}
	return def, nil
}

// Has reports whether a schedule's body is among them.
func (p *Payloads) Has(schedule state.Name) bool {
	_, has := p.blobs[schedule]
	return has
}

// Copy writes a schedule's body to w.
func (p *Payloads) Copy(ctx context.Context, w io.Writer, schedule state.Name) error {
	reader, err := p.packs.Open(ctx, p.blobs[schedule])
	if err == nil {
		_, err = io.Copy(w, reader)
		err = cmp.Or(err, reader.Close())
	}
	if err != nil {
		return fmt.Errorf("the payload of schedule '%s' in vhost '%s' cannot be read: %w", schedule.Name, schedule.VHost, err)
	}
	return nil
}

// Release lets their packs go.
func (p *Payloads) Release() {
	for _, blob := range p.blobs {
		p.packs.Unpin(blob.Place.Pack)
	}
	p.blobs = nil
}

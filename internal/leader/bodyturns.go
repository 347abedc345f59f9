package leader

import (
	"sync/atomic"
	"time"
)

const (
	// A body keeps its place in its virtual host's share for as long as it brings bodyStepBytes in each bodyPatience,
	// and counts for no more than that. One that is slower waits for its client or for a remote store. It is no
	// burden on the disk, and must not hold up the others, so it ends that step without a place, and then asks again.
	bodyStepBytes = 1 << 20
	bodyPatience  = 10 * time.Millisecond
	// diskPatience is how many times as long it keeps its place while it waits for the local disks. To let
	// another body in then would only add to their burden.
	diskPatience = 25
	// bodyTurnBytes is how much of a body goes in one turn.
	bodyTurnBytes = 8 << 20
)

// A BodyTurn is one body's place in its virtual host's share. Its zero value has none.
type BodyTurn struct {
	// place needs the lock, and the rest belongs to the goroutine that writes the body.
	place        *bodyPlace
	sinceRenewal int
	written      int
}

type bodyPlace struct {
	s     *share
	bytes int64
	timer *time.Timer
	// storing is set while the body waits for the store, and lapses counts how often its patience has ended meanwhile.
	storing atomic.Bool
	lapses  atomic.Int32
	lost    atomic.Bool
}

func (p *bodyPlace) lapse(l *Leader) {
	if p.storing.Load() && !l.Config.Packs.IsShared() && p.lapses.Add(1) < diskPatience && p.bytes > 0 {
		p.timer.Reset(bodyPatience)
		return
	}
	p.lost.Store(true)
	p.end()
}

// TurnForBody has a body give up any place that it had, and ask for one. It returns nil, or the ticket
// to wait for first. After that wait, the caller must call Begin.
func (v *VHost) TurnForBody(b *BodyTurn) *Ticket {
	b.End()
	s := &v.share
	if !s.f.isShared() {
		return nil
	}
	v.l.notePublisher(s)
	if s.bodies.isEmpty() && s.bodyBytes < s.f.limit.bodyBytes {
		return nil
	}
	t := s.bodies.join()
	s.callNextBody()
	return t
}

func (s *share) callNextBody() {
	if s.bodyBytes < s.f.limit.bodyBytes && !s.bodies.isEmpty() {
		s.bodies.callFirst()
	}
}

// Begin takes the place. size is -1 if it is not known.
func (b *BodyTurn) Begin(v *VHost, size int64) {
	*b = BodyTurn{}
	if v.share.f.isShared() {
		if size < 0 || size > bodyStepBytes {
			size = bodyStepBytes
		}
		place := &bodyPlace{s: &v.share, bytes: size}
		place.timer = time.AfterFunc(bodyPatience, func() { v.l.Always(func() { place.lapse(v.l) }) })
		b.place = place
		v.share.bodyBytes += size
	}
	v.share.callNextBody()
}

// Storing comes before a part is written, and before the body is finished. It needs no lock.
func (b *BodyTurn) Storing() {
	if b.place != nil {
		b.place.storing.Store(true)
	}
}

// Wrote needs no lock. It reports whether the body has had its turn, and must wait for the next.
func (b *BodyTurn) Wrote(bytes int) (over bool) {
	b.written, b.sinceRenewal = b.written+bytes, b.sinceRenewal+bytes
	if b.place != nil {
		b.place.storing.Store(false)
	}
	if b.place != nil && b.sinceRenewal >= bodyStepBytes {
		if b.place.lost.Load() {
			return true
		}
		b.sinceRenewal = 0
		b.place.lapses.Store(0)
		b.place.timer.Reset(bodyPatience)
	}
	return b.written > bodyTurnBytes
}

// End gives the place up, once the body is durable. One that is given up on loses it by itself.
func (b *BodyTurn) End() {
	if b.place != nil {
		b.place.timer.Stop()
		b.place.end()
	}
}

func (p *bodyPlace) end() {
	if p.bytes > 0 {
		p.s.bodyBytes -= p.bytes
		p.bytes = 0
		p.s.callNextBody()
	}
}

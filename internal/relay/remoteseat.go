package relay

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/blobstore/packs"
	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/session"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
	"github.com/cloakroom-mq/cloakroom/internal/varint"
)

// A remoteSeat is a follower's end of its link to the leader.
type remoteSeat struct {
	*link
	host     *Host
	packs    *packs.Manager
	granted  uint64
	ctx      context.Context //nolint:containedctx // it is the link's lifetime
	latest   atomic.Pointer[status]
	blocking atomic.Pointer[leader.Alarm]
	// sharedWindow sums what the sessions have under way beyond freeWindowBytes each.
	sharedWindow atomic.Int64

	// These belong to the goroutine that reads.
	endAlarm context.CancelFunc
	delivery session.Delivery
	touched  []*remote // that have had deliveries since it last answered

	handlesMu  sync.Mutex
	handles    map[uint32]*remote
	lastHandle uint32
}

func (h *Host) dial(ctx context.Context, leaderID string, lease uint64) (*remoteSeat, error) {
	conn, err := h.config.Cluster.Dial(ctx, leaderID, Service)
	if err != nil {
		return nil, err
	}
	life, end := context.WithCancel(h.ctx)
	s := &remoteSeat{link: newLink(conn), host: h, packs: h.config.Packs(), ctx: life, handles: map[uint32]*remote{}}
	h.tasks.Go(func() {
		defer end()
		s.keepWriting()
	})
	s.send(kindHello, 0, 0, encoded(hello{Node: h.config.Cluster.ID(), Lease: lease, Draining: h.draining.Load()}))
	answered := context.AfterFunc(ctx, s.close)
	err = s.readOne()
	if !answered() || err != nil || s.latest.Load() == nil {
		s.close()
		return nil, cmp.Or(err, ErrNoLeader)
	}
	s.granted = s.latest.Load().Lease
	h.tasks.Go(s.keepReading)
	h.tasks.Go(func() {
		for wakeup.Sleep(life, pulseInterval) {
			s.pulse(h.draining.Load())
		}
	})
	return s, nil
}

func (s *remoteSeat) pulse(draining bool) {
	s.send(kindPulse, 0, 0, encoded(hello{Draining: draining}))
}

func (s *remoteSeat) lease() uint64         { return s.granted }
func (s *remoteSeat) report()               { s.send(kindReport, 0, 0, nil) }
func (s *remoteSeat) alarm() *leader.Alarm  { return s.blocking.Load() }
func (s *remoteSeat) lost() <-chan struct{} { return s.done }

func (s *remoteSeat) admit() error {
	if why := s.latest.Load().Refusing; why != "" {
		return &refusal.Error{Kind: refusal.Unavailable, Text: why}
	}
	return nil
}

func (s *remoteSeat) drain(draining bool) (held int, ok bool) {
	s.pulse(draining)
	latest := s.latest.Load()
	return latest.Held, latest.Draining
}

// leave waits for the leader to hang up, which it does once the end of the lease is stored.
func (s *remoteSeat) leave() {
	s.send(kindLeave, 0, 0, nil)
	wakeup.Sleep(s.ctx, time.Second)
}

func (s *remoteSeat) newHandle(to client) *remote {
	s.handlesMu.Lock()
	defer s.handlesMu.Unlock()
	s.lastHandle++
	r := &remote{seat: s, number: s.lastHandle, to: to, answers: make(chan answer, 1), room: make(chan struct{}, 1)}
	s.handles[r.number] = r
	return r
}

func (s *remoteSeat) handle(number uint32) *remote {
	s.handlesMu.Lock()
	defer s.handlesMu.Unlock()
	return s.handles[number]
}

func (s *remoteSeat) attach(snapshot *session.Snapshot, pins []claim.PackID, to client) (handle, error) {
	r := s.newHandle(to)
	if _, err := r.perform(&request{Op: opAttach, Snapshot: snapshot, Pins: pins}); err != nil {
		r.forget()
		return nil, err
	}
	return r, nil
}

func (s *remoteSeat) login(ctx context.Context, c Credentials) (access.Identity, error) {
	r := s.newHandle(nil)
	defer r.forget()
	s.send(kindRequest, r.number, 0, encoded(&request{Op: opLogin, Name: c.Name, Password: c.Password, Flag: c.Certified, OnlyToken: c.OnlyToken, From: c.From.String()}))
	select {
	case a := <-r.answers:
		if a.Identity == nil {
			return access.Identity{}, a.Refusal.err()
		}
		return *a.Identity, nil
	case <-s.done:
		return access.Identity{}, leader.ErrStopped
	case <-ctx.Done():
		s.send(kindHangUp, r.number, 0, nil)
		return access.Identity{}, ErrNoLeader
	}
}

func (s *remoteSeat) keepReading() {
	defer s.close()
	for frames := 1; s.readOne() == nil; frames++ {
		if s.isDrained() || frames%256 == 0 {
			for _, r := range s.touched {
				r.acknowledge()
			}
			clear(s.touched)
			s.touched = s.touched[:0]
		}
	}
}

func (s *remoteSeat) readOne() error {
	whole, err := s.next()
	if err != nil {
		return err
	}
	f, _ := cutFrame(whole)
	if f.kind == kindStatus {
		return s.noteStatus(f.payload)
	}
	r := s.handle(f.session)
	if r == nil { // the leader lets go of its bodies when it hears of that
		return nil
	}
	return r.take(f)
}

func (s *remoteSeat) noteStatus(payload []byte) error {
	latest, err := decode[*status](payload)
	if err != nil || latest == nil {
		return cmp.Or(err, varint.ErrMalformed)
	}
	s.latest.Store(latest)
	switch blocked := s.blocking.Load() != nil; {
	case latest.Alarm != "" && !blocked:
		alarm := &leader.Alarm{Reason: latest.Alarm}
		alarm.Lasting, s.endAlarm = context.WithCancel(s.ctx)
		s.blocking.Store(alarm)
	case latest.Alarm == "" && blocked:
		s.blocking.Store(nil)
		s.endAlarm()
	}
	return nil
}

package relay

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/session"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// A Link is a front end's side of a session.
type Link interface {
	session.Link
	// Stalled is called now and then, from within the front end's own call, while that waits behind an alarm.
	// It returns an error once the connection has ended.
	Stalled(*leader.Alarm) error
}

// A Session is a session.Session that outlasts leaders. One goroutine makes all the calls on it and its
// channels, apart from Resume. Those calls wait while there is no leader.
type Session struct {
	host *Host
	link Link
	// keeps is false on a node that is alone, where calls and callbacks pass straight through.
	keeps bool
	// ctx ends, with the cause, when the session can no longer be attached.
	ctx    context.Context //nolint:containedctx // it is the session's lifetime
	cancel context.CancelCauseFunc

	// calling is held across each call, and by whoever attaches the session between calls. It guards what follows.
	calling  sync.Mutex
	byCaller bool // it is the front end that holds it
	header   session.Snapshot
	last     *attachment // the latest, which may have been cut
	unmarked []*Channel  // that have outcomes since their last mark
	// ownsQueues means that it has declared an exclusive one. blockedBy is the last alarm that it has met.
	ownsQueues bool
	blockedBy  *leader.Alarm
	expiry     *time.Timer // nil without a token

	// mu guards the ledgers, and is held while a callback is passed on. It is taken after the leader's lock.
	mu       sync.Mutex
	live     atomic.Pointer[attachment] // nil once cut; changes under mu
	channels map[int]*Channel
	bodies   map[*body]struct{} // that the client is being sent
}

// An attachment is a session's time with one leader, and the client of its handle.
type attachment struct {
	handle
	s       *Session
	tenancy *tenancy
	// inherited counts the bodies that were being sent before it began. The session's mu guards it.
	inherited int
	detached  bool
}

func (a *attachment) Backlog() int { return a.s.link.Backlog() }

func (a *attachment) Disconnect(cause error) {
	if !a.s.keeps || !isLoss(cause) && a.s.live.Load() == a {
		a.s.link.Disconnect(cause)
	}
}

func (a *attachment) stalled(alarm *leader.Alarm) error {
	if !a.s.byCaller {
		return nil
	}
	return a.s.link.Stalled(alarm)
}

func (a *attachment) leaving() <-chan struct{} { return a.s.host.parting }

func (a *attachment) outlet(channel int) session.Outlet {
	ch := a.s.channel(channel)
	if !a.s.keeps {
		return ch.outlet
	}
	return witness{ch, a}
}

func (s *Session) channel(number int) *Channel {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.channels[number]
}

// Connect opens a session, which the caller must Close.
func (h *Host) Connect(id access.Identity, vhost string, peer session.Peer, link Link) (*Session, error) {
	s := &Session{host: h, link: link, keeps: !h.config.Alone, channels: map[int]*Channel{}, bodies: map[*body]struct{}{}}
	s.ctx, s.cancel = context.WithCancelCause(h.ctx)
	if s.keeps {
		peer.Node = h.config.Name()
	}
	s.enter()
	defer s.leave()
	h.mu.Lock()
	h.lastNumber++
	s.header = session.Snapshot{Identity: id, VHost: vhost, Peer: peer, Number: h.lastNumber, OpenedAt: time.Now().UnixMilli()}
	h.sessions[s] = struct{}{}
	h.mu.Unlock()
	defer time.AfterFunc(leaderlessLimit, func() { s.cancel(ErrNoLeader) }).Stop()
	if _, err := s.attached(); err != nil {
		s.release(err)
		return nil, err
	}
	s.endWithToken()
	return s, nil
}

func (s *Session) enter() {
	s.calling.Lock()
	s.byCaller = true
}

func (s *Session) leave() {
	s.byCaller = false
	s.calling.Unlock()
}

// end gives the session up, and has its connection closed.
func (s *Session) end(cause error) {
	s.cancel(cause)
	s.link.Disconnect(cause)
}

// call makes a request, at as many leaders as it takes. done, if it is set, is asked after each loss
// whether the callbacks have shown that the request was carried out.
func (s *Session) call(r *request, done func() bool) (answer, error) {
	for {
		a, err := s.attached()
		if err != nil {
			return answer{}, err
		}
		result, err := a.perform(r)
		if !s.keeps || !isLoss(err) {
			return result, err
		}
		s.cut()
		if done != nil && done() {
			return answer{}, nil
		}
	}
}

func (s *Session) do(r request) (answer, error) {
	s.enter()
	defer s.leave()
	return s.call(&r, nil)
}

// sent takes the result of an asynchronous call that is in the ledger, and so is sent again if it was lost.
func (s *Session) sent(err error) error {
	if s.keeps && isLoss(err) {
		s.cut()
		_, err = s.attached()
	}
	return err
}

// Flush acts on the publishes and acks given since the last call. A front end calls it before it waits for more input.
func (s *Session) Flush() {
	s.enter()
	defer s.leave()
	if a := s.live.Load(); a != nil {
		s.flush(a)
	}
}

func (s *Session) flush(a *attachment) {
	for _, ch := range s.unmarked {
		ch.unmarked = false
		if !ch.closed {
			_ = a.mark(ch.number, ch.order) // a channel that has failed owes nothing, and the next leader gets another
		}
	}
	s.unmarked = s.unmarked[:0]
	a.flush()
}

// Resume says that the link's backlog has fallen. Any goroutine may call it.
func (s *Session) Resume() {
	s.mu.Lock()
	var h handle
	if a := s.live.Load(); a != nil {
		h = a.handle
	}
	s.mu.Unlock()
	if h != nil {
		h.resume()
	}
}

// Alarm is that of a session.Session.
func (s *Session) Alarm() (alarm *leader.Alarm, wait bool) {
	if t := s.host.current.Load(); t != nil {
		alarm = t.alarm()
	}
	if alarm == nil || alarm.Lasting.Err() != nil {
		return nil, false
	}
	s.enter()
	defer s.leave()
	a := s.live.Load()
	if a == nil {
		return alarm, s.needsNoInput()
	}
	if remote, ok := a.handle.(*remote); ok { // whose answer would stand behind publishes that are blocked
		if s.blockedBy != alarm {
			s.blockedBy = alarm
			remote.sayBlocked()
		}
		return alarm, s.needsNoInput()
	}
	result, _ := a.perform(&request{Op: opAlarm})
	return alarm, result.Flag
}

// needsNoInput reports whether nothing that frees the disk or memory can come from the client.
func (s *Session) needsNoInput() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, ch := range s.channels {
		if ch.open > 0 || ch.finishing != nil {
			return false
		}
		for _, c := range ch.consumers {
			if !c.NoAck {
				return false
			}
		}
	}
	return true
}

// Close is that of a session.Session.
func (s *Session) Close(lost bool) {
	s.enter()
	defer s.leave()
	defer s.release(leader.ErrStopped)
	r := &request{Op: opClose, Flag: lost}
	if s.keeps && s.host.stopping.Load() {
		r.Op = opLeave
		if s.header.Peer.Reclaims && s.holdsAny() {
			s.host.abandoned.Store(true)
			return
		}
	}
	for _, ch := range s.channels {
		ch.beginClose()
	}
	if _, err := s.call(r, nil); err == nil || !s.keeps {
		s.last = nil
	}
}

func (s *Session) holdsAny() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, ch := range s.channels {
		if ch.open > 0 {
			return true
		}
	}
	return false
}

// release lets go of all that the session has on this node.
func (s *Session) release(cause error) {
	s.cancel(cause)
	s.cut()
	if s.expiry != nil {
		s.expiry.Stop()
	}
	if s.last != nil {
		s.last.letGo()
	}
	for _, ch := range s.channels {
		ch.free()
	}
	s.host.forget(s)
}

// These are the methods of a session.Session that define things.

func (s *Session) FindExchange(name string) error {
	_, err := s.do(request{Op: opFindExchange, Name: name})
	return err
}

func (s *Session) DeclareExchange(x state.Exchange) error {
	_, err := s.do(request{Op: opDeclareExchange, Exchange: &x})
	return err
}

func (s *Session) DeleteExchange(name string, ifUnused bool) error {
	_, err := s.do(request{Op: opDeleteExchange, Name: name, Flag: ifUnused})
	return err
}

func (s *Session) Bind(b state.Binding) error {
	_, err := s.do(request{Op: opBind, Binding: &b})
	return err
}

func (s *Session) Unbind(b state.Binding) error {
	_, err := s.do(request{Op: opUnbind, Binding: &b})
	return err
}

func (s *Session) FindQueue(name string) (session.QueueStatus, error) {
	a, err := s.do(request{Op: opFindQueue, Name: name})
	return a.Queue, err
}

func (s *Session) DeclareQueue(def state.QueueDef, exclusive bool) (session.QueueStatus, error) {
	s.enter()
	defer s.leave()
	a, err := s.call(&request{Op: opDeclareQueue, Queue: &def, Flag: exclusive, Name: session.NewQueueName()}, nil)
	s.ownsQueues = s.ownsQueues || exclusive && err == nil
	return a.Queue, err
}

func (s *Session) DeleteQueue(name string, ifUnused, ifEmpty bool) (messages int64, err error) {
	a, err := s.do(request{Op: opDeleteQueue, Name: name, Flag: ifUnused, IfEmpty: ifEmpty})
	return a.Count, err
}

func (s *Session) Purge(name string) (int64, error) {
	a, err := s.do(request{Op: opPurge, Name: name})
	return a.Count, err
}

func (s *Session) Inquire(b state.Binding) (session.Whereabouts, error) {
	a, err := s.do(request{Op: opInquire, Binding: &b})
	return a.Whereabouts, err
}

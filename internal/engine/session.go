package engine

import (
	"sync/atomic"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// A Link is a front end's side of a session. The engine calls it with the lock held.
type Link interface {
	// Backlog returns about how many bytes the client has yet to be sent. Once that has reached
	// MaxBacklog, deliveries stop until the front end calls Session.Resume.
	Backlog() int
	// Disconnect asks the front end to end the connection, and then to Close the session.
	Disconnect(cause error)
}

// MaxBacklog bounds what deliveries may add to a link.
const MaxBacklog = 512 << 10

// A Peer describes a client's connection, for operators.
type Peer struct {
	Protocol              string
	RemoteAddr, LocalAddr string
	TLS                   bool
	Mechanism             string
	Properties            field.Table
	FrameMax, ChannelMax  int
	Heartbeat             time.Duration
	// Patient means that the client is known to keep a connection that is not read.
	Patient bool
}

// A Session is one user's connection to one virtual host. One goroutine makes all the calls on it
// and its channels, apart from Resume.
type Session struct {
	e            *Engine
	id           uint64
	user         string
	userBytes    []byte
	identity     Identity
	vhost        *vhost
	link         Link // nil for a session that serves one HTTP request
	peer         Peer
	propertyRoom int // see frames.go
	openedAt     time.Time
	err          error // why the engine has ended it

	channels  map[*Channel]struct{}
	exclusive map[*liveQueue]struct{}
	holdings  holdings
	unacked   int
	saturated bool       // a consumer is waiting for unacked to fall
	stalled   []*Channel // for lack of room in the link
	blockedBy *Alarm     // the last that it met when publishing

	// See suspects.go.
	tryingFor *liveQueue           // which keeps it for a suspect
	writing   atomic.Pointer[Blob] // the body that the front end is in the middle of
	loss      loss

	lastOp      uint64 // the latest that it waits for
	lastRequest uint64 // the latest of those that is not just acks
	// pending is the cost of what it has proposed and of its steps, and waitingCost that of the steps alone.
	pending, waitingCost state.Cost
	postponed            []postponed   // oldest first
	handedBack           int           // deliveries, since it last had to wait for that
	turnedAway           []*turnedAway // oldest first
	routing              int64         // of its dead letters since it last had to wait, as records
	waitingSteps         int
	openOutcomes         int

	// These belong to the calling goroutine, and need no lock.
	unflushed       bool
	unfinishedBytes int
	storeWaits      storeWaits
}

// Connect opens a session, which the caller must Close. A session with no link cannot consume.
func (e *Engine) Connect(id Identity, vhostName string, peer Peer, link Link) (*Session, error) {
	e.m.Lock()
	defer e.m.Unlock()
	v := e.m.VHosts[vhostName]
	switch {
	case e.stopped():
		return nil, ErrStopped
	case v == nil && link == nil:
		return nil, state.NoVHost(vhostName)
	case v == nil:
		return nil, refusal.Errorf(refusal.NotAllowed, "vhost %s not found", vhostName)
	case v.Permissions[id.Name] == nil:
		return nil, refusal.Errorf(refusal.NotAllowed, "access to vhost '%s' refused for user '%s'", vhostName, id.Name)
	}
	e.lastSession++
	s := &Session{
		e: e, id: e.lastSession, user: id.Name, userBytes: []byte(id.Name), identity: id, vhost: e.vhost(v),
		link: link, peer: peer, propertyRoom: peer.propertyRoom(), openedAt: time.Now(),
		channels: map[*Channel]struct{}{}, exclusive: map[*liveQueue]struct{}{},
	}
	e.sessions[s.id] = s
	e.watch.events.countSession(s)
	return s, nil
}

// end stops serving the session. What it holds is handed back when its front end closes it.
func (s *Session) end(cause error) {
	if s.err == nil {
		s.err = cause
		if s.link != nil {
			s.link.Disconnect(cause)
		}
	}
}

// enter takes the lock for a synchronous method, once all that the session sent before has taken
// effect. Unless it fails, the caller must leave.
func (s *Session) enter() error {
	s.e.m.Lock()
	err := s.awaitCommits()
	if err == nil {
		err = s.err
	}
	if err != nil {
		s.e.leave()
	}
	return err
}

// awaitCommits waits for the session's requests, with all that they lead to, and then for its acks so far.
func (s *Session) awaitCommits() error {
	e := s.e
	e.flush()
	if err := e.await(func() bool { return s.waitingSteps == 0 && s.lastRequest <= e.proposals.completed }); err != nil {
		return err
	}
	last := s.lastOp
	return e.await(func() bool { return last <= e.proposals.completed })
}

// Flush acts on the publishes and acks given since the last call. A front end calls it before it
// waits for more input, so that a burst shares its work.
func (s *Session) Flush() {
	if s.unflushed {
		s.unflushed = false
		s.e.m.Lock()
		s.e.leave()
	}
}

// Resume says that the link's backlog has fallen. Any goroutine may call it.
func (s *Session) Resume() {
	s.e.m.Lock()
	defer s.e.leave()
	for _, ch := range s.stalled {
		ch.stalled = false
		ch.wake()
	}
	s.stalled = nil
}

// Close requeues what the session holds, deletes its exclusive queues, and waits for all that to
// commit. lost means that the client did not say goodbye, which makes a suspect of each message.
func (s *Session) Close(lost bool) {
	e := s.e
	for ch := range s.channels { // only this goroutine changes the map
		ch.abandonInput()
	}
	s.storeWaits.close()
	e.m.Lock()
	defer e.leave()
	defer delete(e.sessions, s.id)
	for ch := range s.channels {
		ch.markConsumersCancelled()
	}
	lost = lost && s.err == nil
	if lost {
		s.noteLoss()
	}
	for ch := range s.channels {
		ch.shut(lost)
	}
	s.addHolding(-s.holdings.bytes)
	if s.awaitCommits() != nil || len(s.exclusive) == 0 {
		return
	}
	var remove state.Remove
	for q := range s.exclusive {
		remove.Queues = append(remove.Queues, q.ID)
	}
	_, _ = e.execute(&remove) // otherwise the next leader removes them
}

package session

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// A Link is a front end's side of a session. It is called with the lock held.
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
	// Certified is the user that its certificate names, if it has shown one. It may have logged in otherwise.
	Certified string
	// Subject is that certificate's, and TLSVersion is in RabbitMQ's spelling.
	Subject, TLSVersion string
	// Patient means that the client is known to keep a connection that is not read.
	Patient bool
	// Reclaims means that it takes what it holds along when it moves to another node.
	Reclaims bool
	// Node names the node that has the connection, unless it is the only one. Remote means that it is not the leader.
	Node   string
	Remote bool
}

// A Session is one user's connection to one virtual host. One goroutine makes all the calls on it
// and its channels, apart from Resume.
type Session struct {
	// These never change, but for the tags and the token of identity, which Renew replaces under the lock.
	r        *Registry
	l        *leader.Leader
	identity access.Identity
	vhost    *leader.VHost
	link     Link // nil for a session that serves one HTTP request
	peer     Peer
	openedAt time.Time
	node     *Node  // nil unless it was attached
	owner    uint64 // what its exclusive queues call it

	detached   bool  // it is to be attached again, and then sends again all that has had no answer
	err        error // why it has been ended
	connection queue.Connection
	account    leader.Account
	channels   map[*Channel]struct{}
	holdings   holdings
	blockedBy  *leader.Alarm // the last that it met when publishing

	ticket *leader.Ticket // the last that it has waited for

	saturated bool       // a consumer is waiting for the count of unacknowledged deliveries to fall
	stalled   []*Channel // for lack of room in the link
	reserved  int        // bytes of deliveries that have been decided, and are yet to be given to the link

	postponed []postponed // oldest first
	// postponedIn counts the outcomes that have ever been, and postponedOut those that have been carried out since.
	postponedIn, postponedOut uint64
	handedBack                int // deliveries, since it last had to wait for that
	loss                      loss
	writing                   atomic.Pointer[Blob] // the body that the front end is in the middle of

	// These belong to the calling goroutine, and need no lock.
	unflushed       bool
	unfinishedBytes int
	storeWaits      storeWaits
	giveUp          <-chan struct{}
}

// Connect opens a session, which the caller must Close. A session with no link cannot consume.
func (r *Registry) Connect(id access.Identity, vhostName string, peer Peer, link Link) (*Session, error) {
	return leader.Ask(r.Leader.Do, func() (*Session, error) { return r.open(id, vhostName, peer, link) })
}

func (r *Registry) open(id access.Identity, vhostName string, peer Peer, link Link) (*Session, error) {
	l := r.Leader
	v := l.State.VHosts[vhostName]
	switch {
	case v == nil && link == nil:
		return nil, state.NoVHost(vhostName)
	case v == nil:
		return nil, refusal.Errorf(refusal.NotAllowed, "vhost %s not found", vhostName)
	case !id.MayEnter(v):
		return nil, refusal.Errorf(refusal.NotAllowed, "access to vhost '%s' refused for user '%s'", vhostName, id.Name)
	}
	r.lastSession++
	s := &Session{r: r, l: l, identity: id, vhost: l.VHost(v), link: link, peer: peer, openedAt: time.Now(), channels: map[*Channel]struct{}{}}
	s.connection = queue.Connection{ID: r.lastSession, FrameMax: peer.FrameMax, Transient: link == nil}
	s.owner = state.OwnerID(0, max(uint32(r.lastSession), 1))
	s.account = leader.Account{User: []byte(id.Name), OnDecided: s.takeTurns}
	r.sessions[s.connection.ID] = s
	s.count(Tally{Connections: 1})
	s.vhost.Enter(&s.account)
	if link != nil {
		l.Events.Churn.ConnectionCreated++
	}
	return s, nil
}

func (s *Session) forget() {
	s.addHolding(-s.holdings.bytes)
	s.count(Tally{Connections: -1, Channels: -int64(len(s.channels))})
	if s.r.sessions[s.connection.ID] == s {
		s.vhost.Leave()
	}
	delete(s.r.sessions, s.connection.ID)
	if s.node != nil {
		delete(s.node.sessions, s.owner)
	}
}

// awaitCertainty waits until doubted is false, which a node's report or the end of its lease sees to.
func (s *Session) awaitCertainty(doubted func() bool) error {
	return cmp.Or(s.l.Await(func() bool { return s.err != nil || !doubted() }), s.err)
}

// User and VHost never change, and need no lock.
func (s *Session) User() string         { return s.identity.Name }
func (s *Session) VHost() *leader.VHost { return s.vhost }

// End stops serving the session. What it holds is handed back when its front end closes it. It needs the lock.
func (s *Session) End(cause error) {
	if s.err == nil {
		s.err = cause
		s.ticket.Cancel()
		if s.link != nil {
			s.link.Disconnect(cause)
		}
	}
}

// Do runs a synchronous method with the lock, once all that the session sent before has taken effect.
func (s *Session) Do(work func() error) error {
	return s.l.Do(func() error {
		if err := s.awaitIdle(); err != nil || s.err != nil {
			return cmp.Or(err, s.err)
		}
		return work()
	})
}

func (s *Session) awaitIdle() error { return s.l.AwaitIdle(&s.account) }

// Flush acts on the publishes and acks given since the last call. A front end calls it before it
// waits for more input, so that a burst shares its work.
func (s *Session) Flush() {
	if s.unflushed {
		s.unflushed = false
		s.l.Always(func() {})
	}
}

// Resume says that the link's backlog has fallen. Any goroutine may call it.
func (s *Session) Resume() { s.l.Always(s.resume) }

func (s *Session) resume() {
	for _, ch := range s.stalled {
		ch.stalled = false
		ch.wake()
	}
	s.stalled = s.stalled[:0]
}

func (s *Session) wake() {
	for ch := range s.channels {
		ch.wake()
	}
}

// Interrupted returns leader.ErrStopped if the term is over, so that a Close may not have been carried out.
func (s *Session) Interrupted() error { return s.l.Do(func() error { return nil }) }

// Leave is Close for a session whose node is stopping, so that its client is expected back elsewhere.
func (s *Session) Leave() {
	s.l.Always(func() { s.err = cmp.Or(s.err, leader.ErrStopped) })
	s.Close(false)
}

// Close requeues what the session holds, deletes its exclusive queues, and waits for all that to
// commit. lost means that the client did not say goodbye, which makes a suspect of each message.
func (s *Session) Close(lost bool) {
	for ch := range s.channels { // only this goroutine changes the map
		ch.abandonInput()
	}
	s.storeWaits.close()
	s.l.Always(func() {
		defer s.forget()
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
		if s.awaitIdle() == nil {
			_ = s.l.AwaitRemovalOfOwned(s.owner) // otherwise the next leader removes them
		}
	})
}

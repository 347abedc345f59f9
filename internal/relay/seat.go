package relay

import (
	"context"
	"errors"
	"sync"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/session"
)

// A seat is a node's place at one leader. It is safe for concurrent use.
type seat interface {
	lease() uint64
	// attach takes a session up. pins are the packs that its client is being sent.
	attach(snapshot *session.Snapshot, pins []claim.PackID, to client) (handle, error)
	login(ctx context.Context, c Credentials) (access.Identity, error)
	// report says that all the sessions which the node had are attached.
	report()
	// alarm returns nil unless publishers are blocked, and admit fails while new connections are refused.
	alarm() *leader.Alarm
	admit() error
	// drain reports, with ok, how much the node's consumers hold once they are sure to get no more.
	drain(draining bool) (held int, ok bool)
	// leave ends the lease.
	leave()
	lost() <-chan struct{}
	close()
}

// A client is where a handle's callbacks go.
type client interface {
	session.Link
	outlet(channel int) session.Outlet
	// stalled is called now and then while a call waits behind an alarm. An error ends the wait.
	stalled(*leader.Alarm) error
	// leaving is closed once no publish is to wait for its turn any more.
	leaving() <-chan struct{}
}

// A handle is a session as attached to one leader. One goroutine at a time uses it, apart from resume
// and unpin. Once the leader is gone, every method fails with leader.ErrStopped.
type handle interface {
	perform(*request) (answer, error)
	// These are for each message, and are asynchronous.
	begin(channel int, h *head) error
	write(channel int, part []byte) error
	end(channel int) error
	settle(channel int, tag uint64, multiple bool, o session.Outcome) error
	mark(channel int, mark uint64) error
	// abort ends a channel for an error that one of those has returned to no caller.
	abort(channel int, cause error)
	flush()
	resume()
	// unpin lets go of the packs that attach was given.
	unpin()
	detach()
}

// A head is all of a publish but its body.
type head struct {
	exchange, routingKey string
	mandatory            bool
	size                 uint64
	properties           []byte
	stamp                session.Stamp
}

func isLoss(err error) bool { return errors.Is(err, leader.ErrStopped) }

// A localSeat is one at a leader in this process. The leader also has one for each follower.
type localSeat struct {
	node   *session.Node
	leader *leader.Leader
	logins *access.Logins
}

func (s *localSeat) lease() uint64         { return s.node.Lease }
func (s *localSeat) report()               { s.node.Report() }
func (s *localSeat) alarm() *leader.Alarm  { return s.leader.Alarm() }
func (s *localSeat) admit() error          { return s.leader.CheckMemory("connections", refusal.Unavailable) }
func (s *localSeat) leave()                { _ = s.node.Leave() } // or else it runs out
func (s *localSeat) lost() <-chan struct{} { return s.leader.Context().Done() }
func (s *localSeat) close()                {}

func (s *localSeat) drain(draining bool) (held int, ok bool) { return s.node.Drain(draining) }

func (s *localSeat) login(ctx context.Context, c Credentials) (access.Identity, error) {
	if c.Certified {
		return s.logins.Certified(c.Name, c.From)
	}
	if c.OnlyToken {
		return s.logins.LoginByToken(ctx, c.Password)
	}
	return s.logins.Login(ctx, c.Name, c.Password, c.From)
}

func (s *localSeat) attach(snapshot *session.Snapshot, pins []claim.PackID, to client) (handle, error) {
	d, err := s.drive(snapshot, pins, to)
	if err != nil {
		return nil, err
	}
	return d, nil
}

func (s *localSeat) drive(snapshot *session.Snapshot, pins []claim.PackID, to client) (*driver, error) {
	attached, channels, err := s.node.Attach(snapshot, to, to.outlet)
	if err != nil {
		return nil, err
	}
	attached.GiveUpWhen(to.leaving())
	manager := s.leader.Config.Packs
	for _, pack := range pins {
		manager.Pin(pack)
	}
	return &driver{session: attached, channels: channels, to: to, letGo: sync.OnceFunc(func() {
		for _, pack := range pins {
			manager.Unpin(pack)
		}
	})}, nil
}

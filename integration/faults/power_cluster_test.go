//go:build linux && disks

package faults

import (
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sys/unix"

	"github.com/cloakroom-mq/cloakroom/integration/internal/daemon"
)

// A pair is a cluster of two voters. A majority is then both, so each disk must have every confirmed message.
type pair struct {
	leader, follower *rig
	secret           string
}

func startPair(t *testing.T, b daemon.Binary, env ...string) pair {
	p := pair{leader: newRig(t, b), follower: newRig(t, b), secret: secretFlag(t)}
	p.leader.Env, p.leader.Flags = env, []string{p.secret, daemon.Founder}
	p.leader.Restart(t)
	p.follower.Env, p.follower.Flags = env, []string{p.secret, "--join", p.leader.Address}
	p.follower.Restart(t)
	g := group{p.leader.Daemon, p.follower.Daemon}
	if g.awaitHealth(t); g.leader(t) != p.leader.Daemon {
		p.leader, p.follower = p.follower, p.leader
	}
	return p
}

// recoverEach makes a cluster of each node alone, and reports what either has lost.
func (p pair) recoverEach() error {
	p.follower.ledger = p.leader.ledger.copy()
	var losses []error
	for _, r := range []*rig{p.leader, p.follower} {
		run(r.t, 0, "cluster", "recover", "--yes", "--data", r.Data)
		r.Flags = []string{p.secret}
		losses = append(losses, r.recover())
		r.Kill()
	}
	return errors.Join(losses...)
}

// cutBehindItsFollowers cuts the power of a leader whose disk has hung, once its followers have had
// time to store a message that it could not.
func (r *rig) cutBehindItsFollowers(ch *amqp.Channel) {
	r.ledger.fill(r.t, ch, 10, all("kept", 100))
	resume := r.disk.hang()
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		r.ledger.send(r.t.Context(), ch, 1, all("kept", 100))
	}()
	select {
	case <-answered:
	case <-time.After(500 * time.Millisecond):
	}
	_ = r.Signal(unix.SIGKILL) // fails only if the broker has just stopped
	r.disk.fail()
	resume() // a process cannot die in the middle of a write
	r.Kill()
	<-answered
	r.disk.remount()
}

func cutTheLeaderOfAPair(p pair) error {
	_, ch := dial(p.leader.t, p.leader.Daemon, "kept")
	p.leader.cutBehindItsFollowers(ch)
	p.follower.cut(1)
	return p.recoverEach()
}

func TestAPowerCutOfAWholeClusterLeavesEveryConfirmedMessageOnAMajority(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(*seed, 0))
	for range *cuts {
		t.Run("at any moment", func(t *testing.T) {
			p := startPair(t, binary(t))
			wait := p.leader.load(mixed(0, 100, 200, 5000, 100, 40_000, 100, 1000))
			time.Sleep(time.Duration(random.Int64N(int64(400 * time.Millisecond))))
			check(t, p.follower.Signal(unix.SIGKILL))
			p.leader.cut(1)
			p.follower.cut(1)
			wait()
			check(t, p.recoverEach())
		})
	}
	t.Run("while the leader's disk is behind", func(t *testing.T) { check(t, cutTheLeaderOfAPair(startPair(t, binary(t)))) })
}

func TestALeaderThatAPowerCutLeavesBehindItsFollowersRejoins(t *testing.T) {
	t.Parallel()
	r, secret := newRig(t, binary(t)), secretFlag(t)
	r.Flags = []string{secret, daemon.Founder}
	r.Restart(t)
	others := group{startOn(t, t.TempDir(), secret, "--join", r.Address), startOn(t, t.TempDir(), secret, "--join", r.Address)}
	g := append(group{r.Daemon}, others...)
	g.awaitHealth(t)
	_, ch := dial(t, r.Daemon, "kept")
	r.cutBehindItsFollowers(ch)
	r.Flags = []string{secret, "--join", others.leader(t).Address}
	r.Restart(t)
	g.awaitHealth(t)
	r.ledger.settle(t, r.Daemon, "kept")
}

package cluster

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = time.Minute

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func await(t testing.TB, what string, signal <-chan struct{}) {
	t.Helper()
	eventually(t, what, func() bool { return isClosed(signal) })
}

type ledgerState struct {
	Index, Term uint64
	Level       int
	Commands    []string
}

// A ledger is a state machine that lists its commands. A crash takes it back to its checkpoint.
type ledger struct {
	mu            sync.Mutex
	live, durable ledgerState
	entries       int
	restores      int
	digests       map[uint64]uint64
	before        func(term uint64) error // runs at the start of each Apply
}

func (l *ledger) Apply(index, term uint64, commands [][]byte) error {
	l.mu.Lock()
	before := l.before
	l.mu.Unlock()
	if before != nil {
		if err := before(term); err != nil {
			return err
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if index <= l.live.Index {
		return fmt.Errorf("entry %d came after entry %d", index, l.live.Index)
	}
	l.live.Index, l.live.Term = index, term
	l.entries++
	for _, command := range commands {
		l.live.Commands = append(l.live.Commands, string(command))
		_, _ = fmt.Sscanf(string(command), "level %d", &l.live.Level) // any other command leaves it
		if strings.HasPrefix(string(command), "compare") {
			l.digests = map[uint64]uint64{index: uint64(crc32.ChecksumIEEE(fmt.Append(nil, l.live.Commands)))}
		}
	}
	return nil
}

func (l *ledger) Applied() uint64 { return l.view().live.Index }

func (l *ledger) AppliedTerm() uint64        { return l.view().live.Term }
func (l *ledger) FormatLevel() int           { return l.view().live.Level }
func (l *ledger) Digests() map[uint64]uint64 { return l.view().digests }

func (l *ledger) Checkpoint() (uint64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.durable = l.live
	l.durable.Commands = slices.Clip(l.live.Commands)
	return l.durable.Index, nil
}

func (l *ledger) Snapshot() (uint64, int64, io.ReadCloser, error) {
	var data bytes.Buffer
	durable := l.view().durable
	err := gob.NewEncoder(&data).Encode(durable)
	return durable.Index, int64(data.Len()), io.NopCloser(&data), err
}

func (l *ledger) Restore(data io.Reader) error {
	var state ledgerState
	if err := gob.NewDecoder(data).Decode(&state); err != nil {
		return err
	}
	state.Commands = slices.Clip(state.Commands)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.live, l.durable = state, state
	l.restores++
	return nil
}

func (l *ledger) view() *ledger {
	l.mu.Lock()
	defer l.mu.Unlock()
	return &ledger{live: l.live, durable: l.durable, entries: l.entries, restores: l.restores, digests: l.digests}
}

func (l *ledger) commands() []string { return l.view().live.Commands }

func (l *ledger) intercept(before func(term uint64) error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.before = before
}

// A site is a place where a node runs: a port that is held for the whole test, a directory and a state.
type site struct {
	*Node
	t      testing.TB
	config Config
	ledger *ledger
	socket *net.TCPListener

	mu    sync.Mutex
	cut   map[string]bool
	conns map[net.Conn]string
}

func newSite(t testing.TB) *site {
	s := &site{t: t, ledger: new(ledger), cut: map[string]bool{}, conns: map[net.Conn]string{}}
	s.config = Config{Dir: t.TempDir(), Dial: s.dial}
	s.move()
	return s
}

// move gives the site a new port.
func (s *site) move() {
	socket, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(s.t, err)
	s.t.Cleanup(func() { s.stop(); _ = socket.Close() })
	s.socket = socket
}

func (s *site) address() string { return s.socket.Addr().String() }

// A lease lends a site's port to one run of its node.
type lease struct{ *net.TCPListener }

func (l lease) Close() error { return l.SetDeadline(time.Unix(1, 0)) }

func (s *site) open() error {
	config := s.config
	config.Listener = lease{s.socket}
	must(s.t, s.socket.SetDeadline(time.Time{}))
	node, err := Open(config)
	if err == nil {
		s.Node = node
	}
	return err
}

func (s *site) start() *site {
	s.t.Helper()
	must(s.t, s.open())
	must(s.t, s.Start(s.ledger))
	return s
}

func (s *site) stop() {
	if s.Node != nil {
		must(s.t, s.Close())
		s.ledger = &ledger{live: s.ledger.view().durable, durable: s.ledger.view().durable}
	}
}

// crash stops the node without a handover.
func (s *site) crash() {
	s.halt(ErrClosed)
	s.stop()
}

func (s *site) wipe() {
	s.crash()
	s.config.Dir, s.ledger = s.t.TempDir(), new(ledger)
}

func (s *site) dial(ctx context.Context, address string) (net.Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cut[address] {
		return nil, errors.New("partitioned")
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err == nil {
		s.conns[conn] = address
	}
	return conn, err
}

func (s *site) setCut(other *site, cut bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cut[other.address()] = cut
	for conn, address := range s.conns {
		if s.cut[address] {
			_ = conn.Close()
		}
	}
}

func (s *site) lead() *Leadership {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	l, err := s.Lead(ctx)
	must(s.t, err)
	return l
}

type group []*site

const testSecret = "a secret of some length"

func newGroup(t testing.TB, size int, adjust ...func(*Config)) (g group) {
	var peers []string
	for range size {
		g = append(g, newSite(t))
		peers = append(peers, g[len(g)-1].address())
	}
	for _, s := range g {
		s.config.Peers, s.config.Secret = peers, []byte(testSecret)
		for _, change := range adjust {
			change(&s.config)
		}
		s.start()
	}
	g.awaitVoters()
	return g
}

func (g group) without(s *site) group {
	return slices.DeleteFunc(slices.Clone(g), func(other *site) bool { return other == s })
}

func (g group) isolate(s *site, cut bool) {
	for _, other := range g.without(s) {
		s.setCut(other, cut)
		other.setCut(s, cut)
	}
}

func (g group) leader() (leader *site, l *Leadership) {
	g[0].t.Helper()
	eventually(g[0].t, "a node leads", func() bool {
		return slices.ContainsFunc(g, func(s *site) bool {
			leader, l = s, s.leading()
			return l != nil
		})
	})
	return leader, l
}

// commit applies a command at least once, whatever elections come between.
func (g group) commit(command string) {
	g[0].t.Helper()
	for applied := false; !applied; {
		leader, l := g.leader()
		l.Append([]byte(command))
		l.Commit()
		eventually(leader.t, "the command is applied", func() bool {
			applied = slices.Contains(leader.ledger.commands(), command)
			return applied || isClosed(l.Done())
		})
	}
}

// agree waits until all have the same commands, among them the given ones.
func (g group) agree(commands ...string) {
	g[0].t.Helper()
	eventually(g[0].t, "the ledgers agree", func() bool {
		first := g[0].ledger.commands()
		return !slices.ContainsFunc(g, func(s *site) bool { return !slices.Equal(s.ledger.commands(), first) }) &&
			!slices.ContainsFunc(commands, func(command string) bool { return !slices.Contains(first, command) })
	})
}

// awaitVoters waits until every node has exactly this group on record as voters.
func (g group) awaitVoters() {
	g[0].t.Helper()
	eventually(g[0].t, "the group's nodes are the voters", func() bool {
		for _, s := range g {
			members := s.recordedMembers()
			for _, other := range g {
				if len(members) != len(g) || !slices.Contains(members, Member{other.ID(), other.address(), true}) || !s.isFullMember() {
					return false
				}
			}
		}
		return true
	})
}

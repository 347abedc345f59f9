package cluster

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/cluster/internal/raftlog"
)

func TestCommandsApplyInOrderAndShareEntries(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	var commits atomic.Int64
	s.config.OnCommit = func(time.Duration) { commits.Add(1) }
	l := s.start().lead()
	var want []string
	for i := range 3000 {
		command := fmt.Sprint(i, strings.Repeat("x", i))
		switch i {
		case 7:
			command = ""
		case 2000:
			command = strings.Repeat("y", 3*entryBytes)
		}
		want = append(want, command)
		l.Append([]byte(command))
		if i%100 == 99 {
			l.Commit()
		}
	}
	eventually(t, "all is applied", func() bool { return len(s.ledger.commands()) >= len(want) })
	if !slices.Equal(s.ledger.commands(), want) {
		t.Error("the applied commands differ from the appended ones")
	}
	if entries := s.ledger.view().entries; entries < 10 || entries > 45 || int64(entries) != commits.Load() {
		t.Errorf("6 MB in 30 commits made %d entries, of which %d were observed", entries, commits.Load())
	}
}

func TestNextEntryIsWrittenWhileOneApplies(t *testing.T) {
	t.Parallel()
	s := newSite(t).start()
	l := s.lead()
	applying, release := make(chan struct{}, 2), make(chan struct{})
	defer close(release)
	s.ledger.intercept(func(uint64) error { applying <- struct{}{}; <-release; return nil })
	l.Append([]byte("first"))
	l.Commit()
	<-applying
	_, last := s.log.Bounds()
	l.Append([]byte("second"))
	l.Commit()
	eventually(t, "the second entry is in the log", func() bool { _, now := s.log.Bounds(); return now == last+1 })
}

func TestRestartReplaysTheTailInALaterTerm(t *testing.T) {
	t.Parallel()
	s := newSite(t).start()
	id, cluster, term := s.ID(), s.ClusterID(), s.lead().Term()
	group{s}.commit("checkpointed")
	_, _ = s.ledger.Checkpoint()
	group{s}.commit("only in the log")
	s.crash()
	s.move()
	if later := s.start().lead().Term(); later <= term {
		t.Errorf("term %d came after term %d", later, term)
	}
	if got := s.ledger.commands(); !slices.Equal(got, []string{"checkpointed", "only in the log"}) {
		t.Errorf("after the restart the ledger has %q", got)
	}
	if want := []Member{{id, s.address(), true}}; s.ClusterID() != cluster || !slices.Equal(s.Members(), want) {
		t.Errorf("cluster %s with %v, want %s with %v", s.ClusterID(), s.Members(), cluster, want)
	}
}

func TestLogIsTrimmedBehindTheCheckpoint(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.config.CheckpointBytes = 64 << 10
	s.start()
	for i := range 50 {
		group{s}.commit(fmt.Sprint(i, strings.Repeat("x", 10<<10)))
	}
	eventually(t, "the log is short", func() bool { return s.log.Bytes(0, 1<<60) < 100<<10 })
	want := s.ledger.commands()
	s.crash()
	s.start().lead()
	if !slices.Equal(s.ledger.commands(), want) {
		t.Errorf("%d of %d commands are left", len(s.ledger.commands()), len(want))
	}
	s.crash()
	must(t, s.open())
	if err := s.Start(new(ledger)); !errors.Is(err, ErrDamaged) {
		t.Errorf("starting with the state lost: %v", err)
	}
}

func TestStateWithoutItsLogIsRefusedUnlessSeeded(t *testing.T) {
	t.Parallel()
	s := newSite(t).start()
	term := s.lead().Term()
	group{s}.commit("backed up")
	_, _ = s.ledger.Checkpoint()
	s.stop()
	must(t, os.Remove(filepath.Join(s.config.Dir, raftlog.FileName)))
	must(t, s.open())
	if err := s.Start(s.ledger); !errors.Is(err, ErrDamaged) {
		t.Errorf("starting with the log lost: %v", err)
	}
	s.stop()

	s.config.Dir, s.config.Secret = t.TempDir(), []byte(testSecret)
	cluster, err := Seed(s.config.Dir, term)
	must(t, err)
	if l := s.start().lead(); l.Term() <= term || s.ClusterID() != cluster {
		t.Errorf("the seeded node has term %d of cluster %s", l.Term(), s.ClusterID())
	}
	g := group{s, joiner(s).start()}
	g.commit("after")
	g.agree("backed up", "after")
}

func joiner(contact *site) *site {
	s := newSite(contact.t)
	s.config.Join, s.config.Secret = contact.address(), []byte(testSecret)
	return s
}

func TestResignedTermIsNeverUsedAgain(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.config.Dir = ""
	first := s.start().lead()
	first.Resign()
	first.Append([]byte("too late"))
	first.Commit()
	second := s.lead()
	if second.Term() <= first.Term() {
		t.Errorf("term %d came after term %d", second.Term(), first.Term())
	}
	// As if the first proposer had been held up just before it called Raft.
	must(t, s.raft.Load().Apply(appendCommand(beginEntry(nil, first.Term()), []byte("stale")), 0).Error())
	group{s}.commit("fresh")
	if got := s.ledger.commands(); !slices.Equal(got, []string{"fresh"}) {
		t.Errorf("applied %q", got)
	}
}

func TestErrorFromApplyStopsTheNode(t *testing.T) {
	t.Parallel()
	s := newSite(t).start()
	l, broken := s.lead(), errors.New("broken")
	s.ledger.intercept(func(uint64) error { return broken })
	l.Append([]byte("x"))
	l.Commit()
	await(t, "the node fails", s.Failed())
	if _, err := s.Lead(t.Context()); !errors.Is(err, broken) || !errors.Is(s.Err(), broken) || !isClosed(l.Done()) {
		t.Errorf("Lead gave %v and Err %v; the Leadership ended: %t", err, s.Err(), isClosed(l.Done()))
	}
}

func TestOpenRefusesWhatCannotWork(t *testing.T) {
	t.Parallel()
	running := newSite(t).start()
	secret, peer := []byte(testSecret), running.address()
	for want, config := range map[string]Config{
		"in use by another process": {Dir: running.config.Dir},
		"needs the cluster secret":  {Join: peer},
		"not both":                  {Join: peer, Peers: []string{peer}, Secret: secret},
		"wildcard":                  {Advertise: "0.0.0.0:5672", Secret: secret},
		"host:port":                 {Join: "no-port", Secret: secret},
	} {
		config.Listener = newSite(t).socket
		if _, err := Open(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func FuzzParseEntry(f *testing.F) {
	f.Add(appendCommand(appendCommand(beginEntry(nil, 3), []byte("one")), nil))
	f.Add(append(beginEntry(nil, 3), 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x01))
	f.Fuzz(func(t *testing.T, entry []byte) {
		term, commands, err := parseEntry(entry, 0)
		if err != nil {
			return
		}
		again := beginEntry(nil, term)
		for _, command := range commands {
			again = appendCommand(again, command)
		}
		if termAgain, commandsAgain, err := parseEntry(again, 0); err != nil || termAgain != term || !slices.EqualFunc(commands, commandsAgain, slices.Equal) {
			t.Errorf("%x does not survive being written again: %v", entry, err)
		}
	})
}

//go:build unix

package clusters

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/cluster"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

var (
	faultsFor  = flag.Duration("for", 10*time.Second, "how long TestFaults inflicts faults")
	faultsSeed = flag.Uint64("seed", 1, "decides the faults of TestFaults, their victims and their lengths")
)

func TestFaults(t *testing.T) {
	t.Parallel()
	f := newFleet(t, binary(t), 3)
	l := startLoad(f)
	n := &nemesis{f, rand.New(rand.NewPCG(*faultsSeed, 0))}
	l.awaitProgress()
	var deck []fault
	for began := time.Now(); time.Since(began) < *faultsFor; deck = deck[1:] {
		if len(deck) == 0 {
			deck = allFaults()
			n.random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		t.Logf("%s: %s", time.Now().Format(time.TimeOnly), deck[0].name)
		deck[0].inflict(n)
		f.awaitHealth()
		l.awaitProgress()
	}
	l.drain()
	if found := l.violations(); len(found) > 0 {
		t.Errorf("seed %d gave %d violations:\n%s", *faultsSeed, len(found), strings.Join(found[:min(len(found), 40)], "\n"))
	}
	f.checkReplicas()
	for lane := range l.lanes {
		_, err := l.native.Journal(lane).Purge(t.Context())
		check(t, err)
	}
	for _, member := range f.nodes {
		if !within(time.Minute, func() bool { return len(packsOf(member)) == 0 }) {
			t.Errorf("%s leaks the packs %q", member.door, packsOf(member))
		}
	}
	f.checkLogs()
}

var crashLine = regexp.MustCompile(`(?m)^(panic:|fatal error:|cloakroom: ).*`)

// checkLogs finds the crashes that a later fault has covered up, by restarting the node.
func (f *fleet) checkLogs() {
	logs := f.spare.Logs()
	for _, member := range f.nodes {
		logs += member.Logs()
	}
	for _, line := range crashLine.FindAllString(logs, -1) {
		if !strings.Contains(line, cluster.ErrRemoved.Error()) {
			f.t.Errorf("a node stopped by itself: %s", line)
		}
	}
	f.t.Logf("%d leaderships, %d snapshots installed", strings.Count(logs, "msg=leading"), strings.Count(logs, "installed a snapshot"))
}

// checkReplicas requires every node to hold every live pack, a sound log and the same state.
func (f *fleet) checkReplicas() {
	f.t.Helper()
	var replicas []replica
	eventually(f.t, "the nodes to stop at the same entry", func() bool {
		eventually(f.t, "every node to catch up", func() bool {
			s, _ := get[status](f.nodes[0], "/api/cluster")
			return s.Leader != "" && !slices.ContainsFunc(s.Members, func(m member) bool { return !m.Running || m.Lag+m.MissingPacks > 0 })
		})
		// A node that stops gives up its lease, which the others would commit without it.
		f.net.hold(func(_, _ *node, _ string) bool { return true })
		replicas = nil
		for _, member := range f.nodes {
			f.stop(member)
		}
		f.net.heal()
		for _, member := range f.nodes {
			replicas = append(replicas, f.inspect(member))
		}
		f.start(f.nodes...)
		return !slices.ContainsFunc(replicas, func(r replica) bool { return r.index != replicas[0].index })
	})
	for _, r := range replicas[1:] {
		if r != replicas[0] {
			f.t.Errorf("the replicas differ: %+v and %+v", replicas[0], r)
		}
	}
}

type replica struct {
	index  uint64
	digest string
}

func (f *fleet) inspect(stopped *node) replica {
	f.t.Helper()
	check(f.t, cluster.Verify(stopped.Data))
	machine, err := state.Open(filepath.Join(stopped.Data, state.FileName))
	check(f.t, err)
	defer machine.Close()
	index, _, data, err := machine.Snapshot()
	check(f.t, err)
	defer data.Close()
	digest := sha256.New()
	_, err = io.Copy(digest, data)
	check(f.t, err)
	if index == 0 {
		f.t.Fatalf("%s has no state", stopped.door)
	}
	return replica{index, fmt.Sprintf("%x", digest.Sum(nil))}
}

func packsOf(n *node) (names []string) {
	_ = filepath.WalkDir(filepath.Join(n.Data, "blobs"), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			names = append(names, entry.Name())
		}
		return nil // the sweeper may have just deleted it
	})
	return names
}

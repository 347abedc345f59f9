//go:build unix && planted

package clusters

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cloakroom-mq/cloakroom/integration/internal/daemon"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// nextRelease builds a broker with one more format level. At that level a command has a new field,
// which renames the cluster, and which would stop any node of this build that met it.
func nextRelease(t *testing.T) daemon.Binary {
	return daemon.Patch(t,
		daemon.Edit{File: "internal/state/level.go", Old: "BuildLevel = ", New: "BuildLevel = 1 + "},
		daemon.Edit{File: "internal/state/digest.go", Old: "type Compare struct{}", New: "type Compare struct{ Name string `cbor:\"1,keyasint,omitempty\"` }"},
		daemon.Edit{File: "internal/state/digest.go", Old: "func (*Compare) apply(m *Machine) error {", New: `func (c *Compare) apply(m *Machine) error {
			if c.Name != "" {
				m.Settings[ClusterNameSetting] = c.Name
				store(m, nameKey(tableSetting, ClusterNameSetting), Setting{Name: ClusterNameSetting, Value: c.Name})
			}`},
		daemon.Edit{File: "internal/leader/duties.go", Old: "return l.Commit(&state.Compare{})", New: `compare := &state.Compare{}
			if l.State.FormatLevel() == int(state.BuildLevel) {
				compare.Name = "upgraded"
			}
			return l.Commit(compare)`},
	)
}

func (f *fleet) expectLevel(want state.Level) {
	f.t.Helper()
	for _, n := range f.nodes {
		if s, err := get[status](n, "/api/cluster"); err == nil && s.Level != int(want) {
			f.t.Fatalf("%s says that the cluster has level %d, want %d", n.door, s.Level, want)
		}
	}
}

func expectTooOld(t *testing.T, n *node, flags []string, reason string) {
	t.Helper()
	before := len(n.Logs())
	n.Flags = flags
	check(t, n.Launch())
	if err := n.Wait(); err == nil || !regexp.MustCompile(reason).MatchString(n.Logs()[before:]) {
		t.Errorf("the old build ended with %v:\n%s", err, n.Logs()[before:])
	}
}

func TestRollingUpgradeUnderLoad(t *testing.T) {
	t.Parallel()
	present, next := binary(t), nextRelease(t)
	f := newFleet(t, present, 3)
	l := startLoad(f)
	restart := func(n *node, b daemon.Binary) {
		f.stop(n)
		n.Use(b)
		f.start(n)
		f.awaitHealth()
		l.awaitProgress()
	}
	l.awaitProgress()

	// A node can go back for as long as the level is not raised.
	first, second, last := f.nodes[0], f.nodes[1], f.nodes[2]
	restart(first, next)
	restart(first, present)
	restart(first, next)
	restart(second, next)
	for f.leader() == last {
		restart(last, present)
	}
	_, err := f.leader().WaitLog("keeps its format level.*" + last.door + " has a build of level")
	check(t, err)
	f.awaitComparison() // between the two builds, under a leader of the later one
	f.expectLevel(state.BuildLevel)

	f.stop(last)
	_, err = f.leader().WaitLog("keeps its format level.*" + last.door + " cannot be counted on")
	check(t, err)
	f.expectLevel(state.BuildLevel)

	last.Use(next)
	f.start(last)
	eventually(t, "the new field to be used", func() bool {
		cluster, _ := get[struct{ Name string }](last, "/api/cluster-name")
		return cluster.Name == "upgraded"
	})
	f.expectLevel(state.BuildLevel + 1)
	f.awaitHealth()
	out, err := f.command(last, "cluster", "status")
	check(t, err)
	t.Log("\n" + out)

	expectTooOld(t, f.spare, f.flags(f.spare, "--join", first.door), "this build is too old for its cluster")
	f.stop(last)
	last.Use(present)
	expectTooOld(t, last, last.Flags, "this build (reads|knows) up to")
	last.Use(next)
	f.start(last)
	f.awaitHealth()
	l.awaitProgress()
	f.awaitComparison()

	l.drain()
	if found := l.violations(); len(found) > 0 {
		t.Errorf("%d violations:\n%s", len(found), strings.Join(found[:min(len(found), 40)], "\n"))
	}
	if slices.ContainsFunc(f.nodes, func(n *node) bool { return strings.Contains(n.Logs(), "stopped by itself") }) {
		t.Error("a member stopped by itself")
	}
}

// awaitComparison waits until every member has found its state to be the cluster's at a new entry.
func (f *fleet) awaitComparison() {
	f.t.Helper()
	var since uint64
	eventually(f.t, "the replicas to be compared", func() bool {
		s, err := get[status](f.nodes[0], "/api/cluster")
		if err == nil && since == 0 {
			since = s.Members[0].Applied
		}
		return since > 0 && err == nil && !slices.ContainsFunc(s.Members, func(m member) bool { return m.Compared <= since })
	})
}

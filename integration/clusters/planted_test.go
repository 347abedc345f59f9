//go:build unix && planted

package clusters

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/integration/internal/daemon"
)

// loseTheLeadersPacks runs the load while no pack can travel and nothing is consumed, then wipes the leader.
func loseTheLeadersPacks(t *testing.T, b daemon.Binary) (violations []string) {
	f := newFleet(t, b, 3)
	l := startLoad(f)
	l.awaitProgress()
	l.stopHandling()
	l.handlers.Wait()
	leader := f.leader()
	f.starve()
	plain := l.lanes[plainLane]
	target := plain.progress() + 100 // a fifth of them need a pack, so a sound broker never gets there
	within(5*time.Second, func() bool { return plain.progress() >= target })
	f.wipe(leader)
	f.net.heal()
	f.start(leader)
	f.awaitHealth() // which packs that are nowhere must not prevent

	var handling context.Context
	handling, l.stopHandling = context.WithCancel(t.Context())
	l.handlers.Go(func() { l.keepConnected(handling, l.handlePlain) })
	l.handlers.Go(func() { l.handleNative(handling) })
	l.awaitProgress()
	l.drain()
	return l.violations()
}

func TestCheckerCatchesAConfirmBeforeThePackHasAMajority(t *testing.T) {
	t.Parallel()
	buggy := daemon.Plant(t, "blobstore/packs/quorum.go", "return 2*n > len(voters)", "return n > 0")
	found := loseTheLeadersPacks(t, buggy)
	if !slices.ContainsFunc(found, func(v string) bool { return strings.HasPrefix(v, "lost: ") }) {
		t.Fatalf("the checker found no loss, only %q", found)
	}
	t.Logf("the checker found %d violations, such as %q", len(found), found[0])
}

func TestSoundBrokerPassesWhereThePlantedOneFails(t *testing.T) {
	t.Parallel()
	if found := loseTheLeadersPacks(t, binary(t)); len(found) > 0 {
		t.Errorf("violations: %q", found)
	}
}

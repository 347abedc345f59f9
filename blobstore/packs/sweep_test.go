package packs

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
)

func TestAPackIsDeletedOnlyWithProofAndNoPin(t *testing.T) {
	t.Parallel()
	n := startLeader(t, Config{})
	wantKept := func(why string, id claim.PackID) {
		t.Helper()
		if n.ledger.awaitSweep(); n.raw(id) == nil {
			t.Fatalf("swept although %s", why)
		}
	}
	o := <-n.send(noise(5000))
	pack := o.place.Pack
	n.checkpoint()
	wantKept("it may yet be named", pack)

	id := n.commit(o)
	n.checkpoint()
	wantKept("it is live", pack)

	n.ledger.drop(id)
	wantKept("its death is not checkpointed", pack)

	n.Pin(pack)
	n.checkpoint()
	wantKept("it is pinned", pack)

	n.Unpin(pack)
	n.awaitObjects(0)
}

func TestAPackThatIsNeverNamedIsSwept(t *testing.T) {
	t.Parallel()
	n := startLeader(t, Config{Shared: true})
	n.ledger.awaitSweep()
	n.writer.Release((<-n.send(noise(5000))).place.Pack)
	n.checkpoint()
	n.awaitObjects(0)
}

func TestANewLeaderSweepsWhatACrashLeftAndNothingOfOthers(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	store, err := blobstore.NewFile(dir)
	check(t, err)
	orphan, half := claim.PackID{Term: 1, Seq: 1}, claim.PackID{Term: 1, Seq: 2}
	for _, name := range []string{Name(testCluster, half), Name("c2", half)} {
		w, err := store.Create(t.Context(), name, -1)
		check(t, err)
		defer w.Abort()
	}
	n := startNode(t, newLedger(), Config{Store: store, Shared: true})
	for _, name := range []string{Name(testCluster, orphan), Name("c2", orphan), Name("c11", orphan), Name(testCluster, orphan) + ".bak"} {
		n.overwrite(name, []byte{1})
	}
	files := func() int {
		entries, err := os.ReadDir(dir)
		check(t, err)
		return len(entries)
	}

	n.writer = n.Lead(2, nil)
	if n.ledger.awaitSweep(); files() != 6 {
		t.Fatal("something was deleted before the new term was checkpointed")
	}
	n.writer.Close()
	n.checkpoint()
	if n.ledger.awaitSweep(); files() != 6 {
		t.Fatal("a follower deleted from the shared store")
	}
	n.Lead(3, nil)
	eventually(t, "the orphan and the half-written pack are gone", func() bool { return files() == 4 })
	if n.raw(orphan) != nil {
		t.Fatal("the wrong object was deleted")
	}
}

func TestWhatAFailedWriteLeavesIsDiscardedWithoutWaitingForTheNextListing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	store, err := blobstore.NewFile(dir)
	check(t, err)
	n := startLeader(t, Config{Store: store, Shared: true, Tick: 300 * time.Millisecond}) // listings are 90 s apart
	n.ledger.awaitSweep()

	left, err := store.Create(t.Context(), n.name(n.writer.PendingPacks().Next), -1)
	check(t, err)
	defer left.Abort()
	outage := errors.New("unreachable")
	n.store.setDown(outage)
	wantErr(t, (<-n.send(noise(5000))).err, outage)
	n.checkpoint()
	eventually(t, "the unfinished object is gone", func() bool {
		entries, err := os.ReadDir(dir)
		return err == nil && len(entries) == 0
	})
}

func TestAFailedWriteThatReachesTheStoreLateIsSwept(t *testing.T) {
	t.Parallel()
	for name, hang := range map[string]time.Duration{"after a quick listing": 0, "after a listing that hung": 2 * time.Second} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := startLeader(t, Config{Shared: true, Tick: 300 * time.Millisecond}) // routine listings are 90 s apart
			n.ledger.awaitSweep()
			late, lists := n.writer.PendingPacks().Next, n.store.lists.Load()
			n.store.listHang.Store(int64(hang))
			outage := errors.New("unreachable")
			n.store.setDown(outage)
			wantErr(t, (<-n.send(noise(5000))).err, outage)
			n.store.setDown(nil)
			n.checkpoint()
			eventually(t, "the store is listed", func() bool { return n.store.lists.Load() > lists })
			n.ledger.awaitSweep()

			n.overwrite(n.name(late), []byte{1})
			n.awaitObjects(0)
		})
	}
}

func TestAStoreThatForbidsTidyingIsSweptAndNotListedWithoutEnd(t *testing.T) {
	t.Parallel()
	n := startNode(t, newLedger(), Config{Shared: true})
	n.store.untidy.Store(true)
	began := time.Now()
	n.writer = n.Lead(1, nil)
	for time.Since(began) < 100*n.cfg.Tick {
		n.ledger.drop(n.publish(noise(5000)))
		n.checkpoint()
		eventually(t, "the pack is swept", func() bool { return n.raw(claim.PackID{Term: 1, Seq: n.writer.PendingPacks().Next.Seq - 1}) == nil })
	}
	lists, due := n.store.lists.Load(), int64(2) // the first, and one more try
	for left, rest := int(time.Since(began)/n.cfg.Tick), followUpTicks; left >= rest; due++ {
		left, rest = left-rest, min(2*rest, sharedSurveyTicks)
	}
	if lists > due {
		t.Fatalf("%d listings, where %d were due", lists, due)
	}
}

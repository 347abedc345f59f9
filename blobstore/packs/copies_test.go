package packs

import (
	"bytes"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
)

func TestTwoLeadersOfOneTermShareNoName(t *testing.T) {
	t.Parallel()
	cfg := Config{Store: blobstore.NewMemory(), Shared: true}
	original, copied := startLeader(t, cfg), startLeader(t, cfg)
	mine, theirs := original.publish(noise(5000)), copied.publish(bytes.Repeat([]byte{1}, 5000))
	original.wantBody(mine, noise(5000))
	copied.wantBody(theirs, bytes.Repeat([]byte{1}, 5000))
}

// twins are two leaders whose next packs have one name, as after the cloning of a running machine.
func twins(t *testing.T, first, second Config) (a, b *node) {
	a, b = startLeader(t, first), startLeader(t, second)
	b.writer.mu.Lock()
	defer b.writer.mu.Unlock()
	b.writer.next = a.writer.PendingPacks().Next
	return a, b
}

func TestAPackIsNeverOverwritten(t *testing.T) {
	t.Parallel()
	cfg := Config{Store: blobstore.NewMemory(), Shared: true}
	a, b := twins(t, cfg, cfg)
	for _, size := range []int{5000, maxSharedBody + 1} {
		id := a.publish(noise(size))
		wantErr(t, (<-b.send(make([]byte, size))).err, blobstore.ErrExists)
		a.wantBody(id, noise(size))
	}
}

func TestAFollowerTakesAPackAgainOnlyIfItIsTheSame(t *testing.T) {
	t.Parallel()
	n := startLeader(t, Config{})
	id := n.publish(noise(5000))
	pack := n.ledger.place(id).Pack
	same := n.raw(pack)
	for _, sent := range [][]byte{same, same[:len(same)-1], append(n.raw(pack), 0), make([]byte, len(same))} {
		dst, err := n.accept(pack, -1)
		check(t, err)
		_, err = dst.Write(sent)
		check(t, err)
		if err := dst.Commit(); (err == nil) != bytes.Equal(sent, same) {
			t.Errorf("%d bytes gave error %v", len(sent), err)
		}
		dst.Abort()
		n.wantBody(id, noise(5000))
	}
}

func TestAnotherMessagesBodyAtTheSamePlaceIsDamageByEveryRoute(t *testing.T) {
	t.Parallel()
	for _, size := range []int{5000, maxSharedBody + 1} {
		a, b := twins(t, Config{Tick: time.Hour}, Config{})
		mine, theirs := a.ledger.blob(a.publish(noise(size))), b.ledger.blob(b.publish(make([]byte, size)))
		if mine.Place != theirs.Place {
			t.Fatalf("the places differ: %v and %v", mine.Place, theirs.Place)
		}
		pack := mine.Place.Pack
		a.overwrite(a.name(pack), b.raw(pack))

		_, err := a.read(mine)
		wantErr(t, err, ErrDamaged)
		wantErr(t, a.Export(t.Context(), pack, blobstore.NewMemory()), ErrDamaged)
		wantErr(t, Verify(bytes.NewReader(a.raw(pack)), pack, mine), ErrDamaged)
		check(t, Verify(bytes.NewReader(a.raw(pack)), pack, theirs))
		check(t, a.writer.rewrite([]claim.Blob{mine}, a.ledger, map[claim.PackID]sighting{}))
		if a.ledger.place(mine.ID) != mine.Place {
			t.Error("a repack made the wrong body good")
		}
	}
}

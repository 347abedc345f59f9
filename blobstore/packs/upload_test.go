package packs

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
)

func TestAnyBodyComesBackHoweverItIsWritten(t *testing.T) {
	t.Parallel()
	for _, pageBytes := range []int64{0, blockSize, WholePack} {
		n := startLeader(t, Config{PageBytes: pageBytes})
		random := rand.New(rand.NewPCG(1, uint64(pageBytes)))
		for _, size := range []int{0, 1, 512, 513, blockSize - 1, blockSize, blockSize + 1, maxSharedBody, maxSharedBody + 1, 5 * blockSize, 3<<20 + 7} {
			for _, declared := range []int{size, -1} {
				body, u := noise(size), n.begin(declared)
				for rest, most := body, 16<<random.IntN(17); len(rest) > 0; {
					wrote, err := u.Write(rest[:min(len(rest), 1+random.IntN(most))])
					check(t, err)
					rest = rest[wrote:]
				}
				o := <-finish(u)
				n.wantBody(n.commit(o), body)
				check(t, Verify(bytes.NewReader(n.raw(o.place.Pack)), o.place.Pack))
				if o.packSize != int64(size) {
					t.Fatalf("a pack of %d bytes is said to have %d", size, o.packSize)
				}
			}
		}
		n.awaitNothingHeld()
	}
}

func TestBodiesThatFinishDuringOneWriteShareTheNextPack(t *testing.T) {
	t.Parallel()
	n := startLeader(t, Config{})
	bodies := [][]byte{noise(5000), {}, noise(maxSharedBody), noise(70_000)}
	ids := n.publishTogether(bodies...)
	pack := n.ledger.place(ids[0]).Pack
	for i, id := range ids {
		n.wantBody(id, bodies[i])
		if got := n.ledger.place(id).Pack; got != pack {
			t.Errorf("body %d is in pack %v, not %v", i, got, pack)
		}
	}
	check(t, Verify(bytes.NewReader(n.raw(pack)), pack))
}

func TestStalledClientsHoldLittleAndStopNoOne(t *testing.T) {
	t.Parallel()
	n := startLeader(t, Config{})
	huge := n.begin(1 << 30)
	_, err := huge.Write([]byte{1})
	check(t, err)
	if held := level(&n.buffered); held > 1024 {
		t.Fatalf("one byte of a huge body takes %d", held)
	}
	huge.Abort()

	body := noise(maxSharedBody)
	var stalled []*Upload
	for range 2 * maxBufferedBytes / maxSharedBody {
		u := n.begin(len(body))
		_, err := u.Write(body[:len(body)-1])
		check(t, err)
		stalled = append(stalled, u)
	}
	if held := level(&n.held); held > maxHeldBytes+blockStride {
		t.Fatalf("stalled uploads hold %d bytes", held)
	}
	n.wantBody(n.publish(noise(9000)), noise(9000))
	for _, u := range stalled {
		_, err := u.Write(body[len(body)-1:])
		check(t, err)
		n.wantBody(n.commit(<-finish(u)), body)
	}
	n.awaitNothingHeld()
}

func TestASizeThatLiesFailsTheUpload(t *testing.T) {
	t.Parallel()
	n := startLeader(t, Config{})
	for _, sizes := range [][2]int{{10, 11}, {10, 9}, {3 << 20, 2 << 20}} {
		u := n.begin(sizes[0])
		_, _ = u.Write(noise(sizes[1]))
		if o := <-finish(u); o.err == nil {
			t.Errorf("%d bytes passed for %d", sizes[1], sizes[0])
		}
	}
	n.awaitNothingHeld()
	if pending := n.writer.PendingPacks(); len(pending.InUse) > 0 {
		t.Errorf("packs %v are still in use", pending.InUse)
	}
}

func TestAStoreThatHangsOrFailsFailsUploadsAndRecovers(t *testing.T) {
	t.Parallel()
	n := startLeader(t, Config{Patience: 300 * time.Millisecond})
	resume := n.store.hold()
	for _, done := range []<-chan outcome{n.send(noise(5000)), n.send(noise(6000)), n.send(noise(8 << 20))} {
		wantErr(t, (<-done).err, ErrSlow)
	}
	resume()

	outage := errors.New("no space left")
	n.store.setDown(outage)
	wantErr(t, (<-n.send(noise(5000))).err, outage)
	wantErr(t, (<-n.send(noise(8 << 20))).err, outage)
	n.awaitNothingHeld()

	n.store.setDown(nil)
	eventually(t, "uploads work again", func() bool { return (<-n.send(noise(5000))).err == nil })
}

func TestClosingTheWriterFailsWhatIsUnfinished(t *testing.T) {
	t.Parallel()
	n := startLeader(t, Config{})
	n.store.hold()
	late := n.begin(0)
	pending := []<-chan outcome{n.send(noise(5000)), n.send(noise(6000)), n.send(noise(maxSharedBody + 1))}
	n.writer.Close()
	for _, done := range append(pending, finish(late)) {
		wantErr(t, (<-done).err, ErrClosed)
	}
	_, err := n.writer.Begin(t.Context(), claim.ID{}, 1)
	wantErr(t, err, ErrClosed)
	n.awaitNothingHeld()
}

func TestAPackIsInUseUntilItsLastPlaceIsReleased(t *testing.T) {
	t.Parallel()
	n := startLeader(t, Config{})
	resume := n.store.hold()
	first := n.send([]byte{1})
	eventually(t, "the first pack is begun", func() bool { return len(n.writer.PendingPacks().InUse) == 1 })
	second, third := n.send([]byte{2}), n.send([]byte{3})
	resume()
	n.commit(<-first)
	last := <-third
	n.commit(<-second)
	if n.writer.PendingPacks().Excludes(last.place.Pack) {
		t.Fatal("the pack is retired with a place outstanding")
	}
	n.commit(last)
	if !n.writer.PendingPacks().Excludes(last.place.Pack) {
		t.Fatal("the pack is still in use")
	}
}

func TestReaderSeeks(t *testing.T) {
	t.Parallel()
	n := startLeader(t, Config{})
	body := noise(3*blockSize + 100)
	r, err := n.Open(t.Context(), n.ledger.blob(n.publish(body)))
	check(t, err)
	defer func() { _ = r.Close() }()
	for _, offset := range []int{len(body) - 1, 5, 2*blockSize - 3, blockSize, len(body)} {
		_, err := r.Seek(int64(offset-len(body)), io.SeekEnd)
		check(t, err)
		got, err := io.ReadAll(io.LimitReader(r, 1000))
		if err != nil || !slices.Equal(got, body[offset:min(offset+1000, len(body))]) {
			t.Fatalf("at %d: %d bytes and error %v", offset, len(got), err)
		}
	}
}

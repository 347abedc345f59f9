package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/cloakroom-mq/cloakroom/blobstore"
)

const (
	// largeSize needs three parts in the stores that upload in parts.
	largeSize = 17<<20 + 5
	// manyObjects passes the 1,000 entries of a page in an S3 listing.
	manyObjects = 1030
)

func returnsWhatWasWritten(s subject) {
	for _, size := range []int{0, 1, 4096, 64 << 10, 255 << 10, 1<<20 + 1} {
		name, data := fmt.Sprintf("size-%d", size), noise(size)
		s.put(name, data)
		s.wantRange(name, 0, -1, data)
		stored, err := s.store.Size(s.ctx, name)
		s.check(err)
		if listed := s.list(name)[name]; stored < int64(size) || listed != stored {
			s.Errorf("%d bytes have the size %d, and are listed as %d", size, stored, listed)
		}
	}
}

func readsRanges(s subject) {
	const size = 700_000
	data := noise(size)
	s.put("ranged", data)
	for _, offset := range []int64{0, 1, 64 << 10, 255 << 10, 300_001, size - 1, size, size + 1, 1 << 30} {
		for _, length := range []int64{-1, 0, 1, 70_000, 1 << 30} {
			want := data[min(offset, size):]
			if length >= 0 {
				want = want[:min(length, int64(len(want)))]
			}
			s.wantRange("ranged", offset, length, want)
		}
	}
}

func streamsLargeObjects(s subject) {
	data := noise(largeSize)
	for _, hint := range []int64{-1, 10, 1 << 40} {
		s.check(put(s.ctx, s.store, "large", data, hint))
		s.wantRange("large", 8<<20-10, 20, data[8<<20-10:][:20])
	}
	s.wantRange("large", 0, -1, data)
	s.put("whole-parts", data[:16<<20])
	s.wantRange("whole-parts", 15<<20, -1, data[15<<20:16<<20])
}

func (s subject) wantMissing(name string) {
	s.Helper()
	_, wholeErr := get(s.ctx, s.store, name, 0, -1)
	_, rangeErr := get(s.ctx, s.store, name, 100_000, 5)
	_, sizeErr := s.store.Size(s.ctx, name)
	for _, err := range []error{wholeErr, rangeErr, sizeErr} {
		if !errors.Is(err, blobstore.ErrNotFound) {
			s.Fatalf("%s: got error %v, want ErrNotFound", name, err)
		}
	}
}

func reportsMissingObjects(s subject) {
	s.wantMissing("never")
	s.check(s.store.Delete(s.ctx, "never"))
	s.put("once", noise(10))
	s.wantRange("once", 0, -1, noise(10))
	s.check(s.store.Delete(s.ctx, "once"))
	s.wantMissing("once")
	s.wantNames("")
}

func hidesUnfinishedObjects(s subject) {
	for _, size := range []int{10, largeSize} {
		w, err := begin(s.ctx, s.store, "unfinished", noise(size), -1)
		s.check(err)
		s.wantMissing("unfinished")
		s.wantNames("")
		w.Abort()
		s.wantMissing("unfinished")
		s.check(s.store.Tidy(s.ctx, "", func(name string) bool {
			s.Errorf("Abort left part of %s", name)
			return true
		}))
	}
}

func replacesAnObjectWhole(s subject) {
	first, second := noise(600_000), noise(1000)
	s.put("twice", first)
	aborted, err := begin(s.ctx, s.store, "twice", noise(700_000), -1)
	s.check(err)
	s.wantRange("twice", 0, -1, first)
	aborted.Abort()
	s.wantRange("twice", 0, -1, first)
	s.put("twice", second)
	s.wantRange("twice", 0, -1, second)
	s.wantNames("", "twice")
	s.check(s.store.Delete(s.ctx, "twice"))
	s.wantMissing("twice")
}

// creatingNew makes Create mean CreateNew.
type creatingNew struct{ blobstore.Store }

func (s creatingNew) Create(ctx context.Context, name string, sizeHint int64) (blobstore.Writer, error) {
	return blobstore.CreateNew(ctx, s.Store, name, sizeHint)
}

func createNewReplacesNothing(s subject) {
	first := noise(1000)
	s.put("plain", first)
	s.check(put(s.ctx, creatingNew{s.store}, "new", first, -1))
	for name, size := range map[string]int{"plain": 10, "new": 9 << 20} {
		if err := put(s.ctx, creatingNew{s.store}, name, noise(size), -1); !errors.Is(err, blobstore.ErrExists) {
			s.Errorf("%s: got error %v, want ErrExists", name, err)
		}
		s.wantRange(name, 0, -1, first)
	}
	s.check(s.store.Delete(s.ctx, "new"))
	s.check(put(s.ctx, creatingNew{s.store}, "new", noise(9<<20), -1))
	s.wantRange("new", 0, -1, noise(9<<20))
}

func createNewHasOneWinner(s subject) {
	if _, ok := s.store.(blobstore.ExclusiveStore); !ok {
		s.Skip("the store is no ExclusiveStore")
	}
	var racers errgroup.Group
	winners := make(chan int, 8)
	for size := range cap(winners) {
		racers.Go(func() error {
			err := put(s.ctx, creatingNew{s.store}, "prize", noise(size+1), -1)
			if err == nil {
				winners <- size + 1
			}
			return err
		})
	}
	if err := racers.Wait(); len(winners) != 1 {
		s.Fatalf("%d writers succeeded; the first error is %v", len(winners), err)
	}
	s.wantRange("prize", 0, -1, noise(<-winners))
}

func listsByPrefixAcrossPages(s subject) {
	var names []string
	var puts errgroup.Group
	puts.SetLimit(32)
	for i := range manyObjects {
		name := fmt.Sprintf("a.%04d", i)
		names = append(names, name)
		puts.Go(func() error { return put(s.ctx, s.store, name, []byte{1}, 1) })
	}
	s.check(puts.Wait())
	s.put("ab", nil)
	s.put("ba.1", nil)
	s.wantNames("a.", names...)
	s.wantNames("b", "ba.1")
	s.wantNames("c")
	for range s.store.List(s.ctx, "") {
		break // a listing that goes on after this panics
	}
}

func tidiesOnlyWhatIsAbandoned(s subject) {
	data := noise(largeSize)
	s.put("mine.done", data[:100])
	writers := map[string]blobstore.Writer{}
	for _, name := range []string{"mine.abandoned", "mine.busy", "theirs.busy"} {
		w, err := begin(s.ctx, s.store, name, data, -1)
		s.check(err)
		defer w.Abort()
		writers[name] = w
	}
	s.check(s.store.Tidy(s.ctx, "mine.", func(name string) bool { return name != "mine.busy" }))
	s.check(s.store.Tidy(s.ctx, "mine.", func(name string) bool {
		if name != "mine.busy" {
			s.Errorf("Tidy still finds %s", name)
		}
		return false
	}))
	for _, name := range []string{"mine.busy", "theirs.busy"} {
		s.check(writers[name].Commit())
		s.wantRange(name, 0, -1, data)
	}
	s.wantRange("mine.done", 0, -1, data[:100])
	s.wantNames("", "mine.busy", "mine.done", "theirs.busy")
}

func honoursContexts(s subject) {
	s.put("there", noise(10))
	ctx, cancel := context.WithCancel(s.ctx)
	w, err := begin(ctx, s.store, "late", noise(10), 10)
	cancel()
	s.check(err)
	defer w.Abort()

	errs := map[string]error{"Commit": w.Commit(), "Delete": s.store.Delete(ctx, "there"), "List": nil}
	_, errs["Read"] = get(ctx, s.store, "there", 0, -1)
	_, errs["Size"] = s.store.Size(ctx, "there")
	for _, err := range s.store.List(ctx, "") {
		errs["List"] = err
	}
	for method, err := range errs {
		if err == nil || errors.Is(err, blobstore.ErrNotFound) || errors.Is(err, blobstore.ErrDamaged) {
			s.Errorf("%s with an ended context gave error %v", method, err)
		}
	}
	s.wantNames("", "there")
}

func refusesBadNames(s subject) {
	for _, name := range []string{"", "..", "../escape", "a/b", "Upper", "a b", strings.Repeat("n", 201)} {
		if put(s.ctx, s.store, name, nil, 0) == nil || s.store.Delete(s.ctx, name) == nil {
			s.Errorf("the name %q was accepted", name)
		}
	}
}

func servesManyAtOnce(s subject) {
	common := noise(300_000)
	s.put("common", common)
	var users errgroup.Group
	for i := range 16 {
		users.Go(func() error {
			name, data := fmt.Sprintf("own-%d", i), noise(100_000+i)
			putErr := put(s.ctx, s.store, name, data, -1)
			own, ownErr := get(s.ctx, s.store, name, 0, -1)
			part, partErr := get(s.ctx, s.store, "common", int64(i)*10_000, -1)
			if err := errors.Join(putErr, ownErr, partErr, s.store.Delete(s.ctx, name)); err != nil {
				return err
			}
			if !bytes.Equal(own, data) || !bytes.Equal(part, common[i*10_000:]) {
				return fmt.Errorf("user %d read other bytes than were written", i)
			}
			return nil
		})
	}
	s.check(users.Wait())
	s.wantNames("", "common")
}

// Package storetest checks that a [blobstore.Store] keeps the promises on which a broker relies.
//
//	func TestConformance(t *testing.T) {
//		storetest.Run(t, func(t *testing.T) blobstore.Store { return openEmptyStore(t) })
//	}
package storetest

import (
	"bytes"
	"context"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cloakroom-mq/cloakroom/blobstore"
)

// Run runs the suite as subtests. open returns an empty store for each, which Run closes.
func Run(t *testing.T, open func(t *testing.T) blobstore.Store) {
	t.Helper()
	for _, c := range []struct {
		name string
		run  func(subject)
	}{
		{"ReturnsWhatWasWritten", returnsWhatWasWritten},
		{"ReadsRanges", readsRanges},
		{"StreamsLargeObjects", streamsLargeObjects},
		{"ReportsMissingObjects", reportsMissingObjects},
		{"HidesUnfinishedObjects", hidesUnfinishedObjects},
		{"ReplacesAnObjectWhole", replacesAnObjectWhole},
		{"CreateNewReplacesNothing", createNewReplacesNothing},
		{"CreateNewHasOneWinner", createNewHasOneWinner},
		{"ListsByPrefixAcrossPages", listsByPrefixAcrossPages},
		{"TidiesOnlyWhatIsAbandoned", tidiesOnlyWhatIsAbandoned},
		{"HonoursContexts", honoursContexts},
		{"RefusesBadNames", refusesBadNames},
		{"ServesManyAtOnce", servesManyAtOnce},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := subject{T: t, store: open(t), ctx: t.Context()}
			defer func() { s.check(s.store.Close()) }()
			c.run(s)
		})
	}
}

// A subject is a store under test. Its methods end the test on any error.
type subject struct {
	*testing.T
	store blobstore.Store
	ctx   context.Context
}

func (s subject) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// noise returns bytes that depend only on their number.
func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size), byte(size >> 8), byte(size >> 16)}).Read(data)
	return data
}

// begin writes data in uneven pieces from one buffer, which a store therefore must not keep.
func begin(ctx context.Context, store blobstore.Store, name string, data []byte, hint int64) (blobstore.Writer, error) {
	w, err := store.Create(ctx, name, hint)
	if err != nil {
		return nil, err
	}
	var buf []byte
	for piece := range slices.Chunk(data, 100_003) {
		buf = append(buf[:0], piece...)
		if _, err := w.Write(buf); err != nil {
			w.Abort()
			return nil, err
		}
	}
	clear(buf)
	return w, nil
}

func put(ctx context.Context, store blobstore.Store, name string, data []byte, hint int64) error {
	w, err := begin(ctx, store, name, data, hint)
	if err != nil {
		return err
	}
	defer w.Abort()
	return w.Commit()
}

func get(ctx context.Context, store blobstore.Store, name string, offset, length int64) ([]byte, error) {
	r, err := store.Read(ctx, name, offset, length)
	if err != nil {
		return nil, err
	}
	defer func() { _ = r.Close() }()
	return io.ReadAll(r)
}

func (s subject) put(name string, data []byte) {
	s.Helper()
	s.check(put(s.ctx, s.store, name, data, int64(len(data))))
}

func (s subject) wantRange(name string, offset, length int64, want []byte) {
	s.Helper()
	got, err := get(s.ctx, s.store, name, offset, length)
	if err != nil || !bytes.Equal(got, want) {
		s.Fatalf("Read(%s, %d, %d) gave %d bytes and error %v; want %d other bytes", name, offset, length, len(got), err, len(want))
	}
}

func (s subject) list(prefix string) map[string]int64 {
	s.Helper()
	sizes := map[string]int64{}
	for object, err := range s.store.List(s.ctx, prefix) {
		s.check(err)
		if _, twice := sizes[object.Name]; twice {
			s.Fatalf("List yields %s twice", object.Name)
		}
		sizes[object.Name] = object.Size
	}
	return sizes
}

func (s subject) wantNames(prefix string, want ...string) {
	s.Helper()
	if got := slices.Sorted(maps.Keys(s.list(prefix))); !slices.Equal(got, want) {
		s.Fatalf("List(%q) gave %d names %.200q; want %d, %.200q", prefix, len(got), got, len(want), want)
	}
}

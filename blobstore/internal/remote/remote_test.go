package remote

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cloakroom-mq/cloakroom/blobstore"
)

// A recording is an Upload that keeps what it is given.
type recording struct {
	mu       sync.Mutex
	parts    map[int][]byte
	object   []byte
	requests int
	aborted  bool
	refuse   error
}

func (r *recording) Whole(_ context.Context, body *io.SectionReader) (err error) {
	r.requests++
	r.object, err = io.ReadAll(body)
	return err
}

func (r *recording) Begin(context.Context) error { r.parts = map[int][]byte{}; return nil }

func (r *recording) Part(_ context.Context, n int, body *io.SectionReader) (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests++
	r.parts[n], err = io.ReadAll(body)
	return errors.Join(err, r.refuse)
}

func (r *recording) Complete(_ context.Context, parts int, _ int64) error {
	for n := range parts {
		r.object = append(r.object, r.parts[n]...)
	}
	return nil
}

func (r *recording) Abort(context.Context) error { r.aborted = true; return nil }

func upload(t *testing.T, spool *Spool, to *recording, data []byte, hint int64) error {
	w := spool.NewWriter(t.Context(), to, hint)
	defer w.Abort()
	if _, err := w.Write(data); err != nil {
		return err
	}
	return w.Commit()
}

func TestObjectsAreCutWithinTheServiceLimits(t *testing.T) {
	spool := &Spool{PartBytes: 10, MaxParts: 5}
	for _, c := range []struct{ size, hint, requests int }{{0, -1, 1}, {10, -1, 1}, {11, -1, 2}, {50, -1, 5}, {500, 500, 5}} {
		data, to := []byte(strings.Repeat("abcdefg", 100))[:c.size], &recording{}
		if err := upload(t, spool, to, data, int64(c.hint)); err != nil || !bytes.Equal(to.object, data) || to.requests != c.requests || to.aborted {
			t.Errorf("%+v: %d bytes in %d requests, error %v", c, len(to.object), to.requests, err)
		}
	}
	for _, to := range []*recording{{}, {refuse: errors.New("refused")}} {
		if err := upload(t, spool, to, make([]byte, 51), -1); err == nil || !to.aborted || to.object != nil {
			t.Errorf("an upload that cannot succeed gave error %v, aborted %t", err, to.aborted)
		}
	}
	if lent := spool.lent.Load(); lent != 0 {
		t.Errorf("%d buffers were not given back", lent)
	}
}

func TestStalledWritersBoundMemoryAndStopNoOne(t *testing.T) {
	spool := &Spool{PartBytes: 10, MaxParts: 5}
	for range 3 * partsInMemory {
		w := spool.NewWriter(t.Context(), &recording{}, -1)
		defer w.Abort()
		if _, err := w.Write([]byte("half")); err != nil {
			t.Fatal(err)
		}
	}
	data, to := []byte("goes by way of temporary files"), &recording{}
	if err := upload(t, spool, to, data, -1); err != nil || !bytes.Equal(to.object, data) || spool.lent.Load() != partsInMemory {
		t.Fatalf("got %q and error %v, with %d buffers lent", to.object, err, spool.lent.Load())
	}
}

func TestLocations(t *testing.T) {
	l, err := ParseLocation("s3://bucket/a/b/?region=x", "s3", "region")
	if err != nil || l.Folder != "a/b/" || l.String() != "s3://bucket/a/b" || l.Options.Get("region") != "x" {
		t.Errorf("got %#v, error %v", l, err)
	}
	for _, bad := range []string{"s3://", "s4://b", "s3://key:hunter2@b", "s3://key:hunter2/x@b", "s3://b?secret=hunter2", "s3://b:9000/x", "s3://b?%zhunter2"} {
		if _, err := ParseLocation(bad, "s3", "region"); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gave error %v", bad, err)
		}
	}
}

func TestOnlyWhatOutgrowsItsHeadNeedsTheSpillDirectory(t *testing.T) {
	spool, dir := &Spool{PartBytes: 1 << 20, MaxParts: 5}, t.TempDir()
	spool.lent.Store(partsInMemory)
	for _, c := range []struct {
		dir    string
		pieces int
		stored bool
	}{{dir, 5, true}, {dir + "/absent", 4, true}, {dir + "/absent", 5, false}} {
		to, data := &recording{}, []byte(strings.Repeat("abcdefg", headBytes))[:c.pieces*headBytes/4]
		w := spool.NewWriter(blobstore.WithSpillDir(t.Context(), c.dir), to, -1)
		for piece := range slices.Chunk(data, headBytes/4) {
			_, _ = w.Write(piece) // Commit reports it
		}
		if err := w.Commit(); (err == nil) != c.stored || bytes.Equal(to.object, data) != c.stored {
			t.Errorf("%+v: %d bytes were stored, with error %v", c, len(to.object), err)
		}
		w.Abort()
	}
}

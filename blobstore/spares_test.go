//go:build unix

package blobstore

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"
)

// A privateFolder is a store whose spares stay until a test lets them go.
type privateFolder struct {
	*fileStore
	t    *testing.T
	room atomic.Int64
}

func newPrivateFolder(t *testing.T, dir string) *privateFolder {
	t.Parallel()
	f := &privateFolder{t: t}
	f.room.Store(1 << 40)
	store, err := NewPrivateFile(dir, f.room.Load)
	f.must(err)
	t.Cleanup(func() { f.must(store.Close()) })
	f.fileStore = store.(*fileStore)
	f.setDemand(time.Now().Add(time.Hour), 1<<30)
	return f
}

func (f *privateFolder) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *privateFolder) setDemand(since time.Time, bytes int64) {
	f.spares.mu.Lock()
	defer f.spares.mu.Unlock()
	f.spares.windowBegan, f.spares.written = since, bytes
}

func bodyOf(name string, size int) []byte { return bytes.Repeat([]byte(name[:1]), size) }

func (f *privateFolder) put(name string, size int) os.FileInfo {
	f.t.Helper()
	w, err := f.CreateNew(f.t.Context(), name, int64(size))
	f.must(err)
	_, err = w.Write(bodyOf(name, size))
	f.must(errors.Join(err, w.Commit()))
	info, err := os.Stat(f.path(name))
	f.must(err)
	return info
}

func (f *privateFolder) expect(src io.ReadCloser, name string, size int) {
	f.t.Helper()
	got, err := io.ReadAll(src)
	if f.must(errors.Join(err, src.Close())); !bytes.Equal(got, bodyOf(name, size)) {
		f.t.Errorf("%s has %d bytes, such as %.10q", name, len(got), got)
	}
}

func (f *privateFolder) read(name string) io.ReadCloser {
	f.t.Helper()
	src, err := f.Read(f.t.Context(), name, 0, -1)
	f.must(err)
	return src
}

func (f *privateFolder) spareFiles() int {
	paths, err := filepath.Glob(f.path(sparePrefix + "*"))
	f.must(err)
	return len(paths)
}

func (f *privateFolder) awaitNoSpares() {
	f.t.Helper()
	for deadline := time.Now().Add(time.Minute); f.spareFiles() > 0; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.t.Fatal("the spares stay")
		}
	}
}

func TestAFileIsReusedOnceItsOldNameIsGoneForGoodAndKeepsNoOldByte(t *testing.T) {
	f := newPrivateFolder(t, t.TempDir())
	old := f.put("a", 9000)
	f.expect(f.read("a"), "a", 9000)
	f.must(f.Delete(t.Context(), "a"))
	if _, err := f.Read(t.Context(), "a", 0, -1); !errors.Is(err, ErrNotFound) {
		t.Errorf("reading a deleted object: %v", err)
	}
	if os.SameFile(old, f.put("b", 9000)) {
		t.Error("a file was overwritten before the folder had been synced")
	}
	if os.SameFile(old, f.put("c", 100)) {
		t.Error("a large file was spent on a small object")
	}
	if !os.SameFile(old, f.put("d", 5000)) {
		t.Error("the file was not reused")
	}
	f.expect(f.read("d"), "d", 5000)
}

func TestAFileThatIsBeingReadOrHasAnotherNameIsNeverOverwritten(t *testing.T) {
	f := newPrivateFolder(t, t.TempDir())
	f.put("a", 5000)
	f.put("b", 5000)
	reader, link := f.read("a"), filepath.Join(t.TempDir(), "copy")
	f.must(errors.Join(os.Link(f.path("b"), link), f.Delete(t.Context(), "a"), f.Delete(t.Context(), "b")))
	for _, name := range []string{"c", "d", "e"} {
		f.put(name, 5000)
	}
	f.expect(reader, "a", 5000)
	linked, err := os.Open(link)
	f.must(err)
	f.expect(linked, "b", 5000)
}

func TestSparesGoWithTheLoadWithTheDisksRoomAndAtTheEnd(t *testing.T) {
	f := newPrivateFolder(t, t.TempDir())
	for _, end := range []func(){
		func() { f.setDemand(time.Now().Add(-2*demandWindow), 1<<30) },
		func() { f.room.Store(0) },
		func() { f.must(f.Close()) },
	} {
		f.room.Store(1 << 40)
		f.setDemand(time.Now().Add(time.Hour), 1<<30)
		f.put("a", freeStepBytes+1)
		if f.must(f.Delete(t.Context(), "a")); f.spareFiles() != 1 {
			t.Fatal("no spare was kept")
		}
		end()
		f.awaitNoSpares()
	}
}

func TestSparesThatACrashLeftAreFreed(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, sparePrefix+"LEFT"), []byte("old"), 0o600); err != nil {
		t.Fatal(err)
	}
	newPrivateFolder(t, dir).awaitNoSpares()
}

func TestASlowDiskIsSyncedInLongerSteps(t *testing.T) {
	var p pace
	for _, each := range []struct {
		took time.Duration
		want int64
	}{{time.Second, 64 << 20}, {time.Millisecond, 4 << 20}, {time.Minute, 4 << 20}, {50 * time.Microsecond, 1 << 20}} {
		if p.noteSync(each.took); p.stepBytes() != each.want {
			t.Errorf("after a sync of %v, the step is %d", each.took, p.stepBytes())
		}
	}
}

package integration

import (
	"bytes"
	"context"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/integration/internal/daemon"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
)

// A sharedStore is a store for brokers to use, and for the test to look into.
type sharedStore struct {
	blobstore.Store
	t   *testing.T
	url string
}

func sharedFolder(t *testing.T) sharedStore {
	dir := filepath.Join(t.TempDir(), "shared blobs")
	store, err := blobstore.NewFile(dir)
	check(t, err)
	t.Cleanup(func() { _ = store.Close() })
	return sharedStore{store, t, (&url.URL{Scheme: "file", Path: filepath.ToSlash(dir)}).String()}
}

// packs returns the size of each, by name.
func (s sharedStore) packs() map[string]int64 {
	s.t.Helper()
	sizes := map[string]int64{}
	for object, err := range s.List(s.t.Context(), "pack.") {
		check(s.t, err)
		sizes[object.Name] = object.Size
	}
	return sizes
}

func (s sharedStore) unfinished() (names []string) {
	s.t.Helper()
	check(s.t, s.Tidy(s.t.Context(), "", func(name string) bool { names = append(names, name); return false }))
	return names
}

func (s sharedStore) awaitEmpty() {
	s.t.Helper()
	defer func() {
		if s.t.Failed() {
			s.t.Logf("the store has the packs %v, and the unfinished objects %q", s.packs(), s.unfinished())
		}
	}()
	eventually(s.t, "the store to be empty", func() bool { return len(s.packs()) == 0 && len(s.unfinished()) == 0 })
}

// secretMark is in every body of storedBodies, and in nothing else.
const secretMark = "<for your eyes only>"

// storedBodies has a body of each size that takes its own way into a store.
func storedBodies() (bodies []string) {
	for _, size := range []int{0, 5000, 300_000, 1, 2 << 20, 9 << 20, 4096} {
		bodies = append(bodies, secretMark+string(noise(size))+secretMark)
	}
	return bodies
}

// filesWith returns the files under dir that hold a text.
func filesWith(t *testing.T, dir, text string) (found []string) {
	t.Helper()
	check(t, filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		if bytes.Contains(data, []byte(text)) {
			found = append(found, path)
		}
		return err
	}))
	return found
}

// requireSuccess runs a command, and returns its output.
func requireSuccess(t testing.TB, args ...string) string {
	t.Helper()
	output, err := binary(t).Command(t.Context(), args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", args, err, output)
	}
	return string(output)
}

// requireFailure requires a command to fail with an output that has each word, and returns that.
func requireFailure(t *testing.T, args []string, words ...string) string {
	t.Helper()
	built := binary(t) // which may take longer than the command is given
	ctx, cancel := context.WithTimeout(t.Context(), daemon.Patience)
	defer cancel()
	output, err := built.Command(ctx, args...).CombinedOutput()
	if err == nil || ctx.Err() != nil {
		t.Fatalf("%q did not fail:\n%s", args, output)
	}
	for _, word := range words {
		if !strings.Contains(string(output), word) {
			t.Errorf("%q does not say %q:\n%s", args, word, output)
		}
	}
	return string(output)
}

func serveArgs(data string, flags ...string) []string {
	return append([]string{"serve", "--listen", "127.0.0.1:0", "--data", data}, flags...)
}

func newKeyFile(t testing.TB) string {
	path := filepath.Join(t.TempDir(), "blob.key")
	requireSuccess(t, "keygen", path)
	return path
}

// crashAndConsume kills a broker in the middle of an upload, and ends with the store empty.
func crashAndConsume(t *testing.T, store sharedStore, flags ...string) {
	d := binary(t).Start(t, append(flags, "--blob-store", store.url)...)
	c := dial(t, d.URL())
	queue, bodies := c.queue("q", nil), storedBodies()
	c.send(queue, bodies...)
	openRaw(t, d.URL()).write(announce(queue, 10<<30), wire.AppendBody(nil, 1, noise(10<<20), rawFrameMax))
	eventually(t, "part of the upload to be in the store", func() bool { return len(store.unfinished()) > 0 })

	d.Restart(t)
	eventually(t, "the abandoned upload to be discarded", func() bool { return len(store.unfinished()) == 0 })
	equal(t, "files with the middle of a large body", filesWith(t, d.Data, bodies[2][200_000:][:32]), nil)
	c = dial(t, d.URL())
	check(t, receive(t, c.consume(queue, nil), bodies...).Ack(true))
	store.awaitEmpty()
	check(t, d.Stop())
}

// shareWithAStranger starts an empty data directory on the store of a stopped broker, and lets it sweep.
func shareWithAStranger(t *testing.T, store sharedStore) {
	first := binary(t).Start(t, "--blob-store", store.url)
	c := dial(t, first.URL())
	queue, bodies := c.queue("q", nil), storedBodies()[:5]
	c.send(queue, bodies...)
	first.Restart(t) // its packs are now of a term that the other will pass
	check(t, first.Stop())
	theirs := store.packs()

	stranger := binary(t).Start(t, "--blob-store", store.url)
	for range 2 {
		c = dial(t, stranger.URL())
		c.send(c.queue("q", nil), string(noise(6000)))
		stranger.Restart(t)
	}
	dial(t, stranger.URL()).expect(queue, string(noise(6000)), string(noise(6000)))
	eventually(t, "the stranger to sweep its own packs", func() bool { return len(store.packs()) <= len(theirs) })
	equal(t, "the first broker's packs", store.packs(), theirs)

	first.Restart(t)
	dial(t, stranger.URL()).send(queue, bodies[2])
	dial(t, first.URL()).expect(queue, bodies...)
	eventually(t, "the first broker to sweep", func() bool { return len(store.packs()) <= 1 })
	dial(t, stranger.URL()).expect(queue, bodies[2])
	store.awaitEmpty()
}

package blobstore

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func TestALinkReplacesNothingAndKnowsItsOwnFirstTry(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	path := func(name string) string { return filepath.Join(dir, name) }
	for _, name := range []string{"first", "second", "resent"} {
		if err := os.WriteFile(path(name), []byte(name), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	err := errors.Join(linkNew(path("first"), path("a")), os.Link(path("resent"), path("b")), linkNew(path("resent"), path("b")))
	if err != nil {
		t.Fatal(err)
	}
	if err := linkNew(path("second"), path("a")); !errors.Is(err, fs.ErrExist) {
		t.Errorf("got error %v, want ErrExist", err)
	}
	text, _ := os.ReadFile(path("a"))
	if left, _ := os.ReadDir(dir); string(text) != "first" || len(left) != 3 {
		t.Errorf("the object reads %q, among %v", text, left)
	}
}

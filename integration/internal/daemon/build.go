package daemon

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Binary is the path of a built cloakroom command.
type Binary string

// Build compiles the command into dir. Call it from a running test, not before.
func Build(dir string) (Binary, error) {
	out, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("finding the module: %w", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(out)))
	if err := listSources(root); err != nil {
		return "", err
	}
	// Windows needs the suffix, and the other systems do not mind it.
	path := filepath.Join(dir, "cloakroom.exe")
	build := exec.Command("go", "build", "-buildvcs=false", "-o", path, "./cmd/cloakroom")
	build.Dir = root
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building cloakroom: %w\n%s", err, out)
	}
	return Binary(path), nil
}

// A Shared is one build for all tests of a package, made when the first needs it.
type Shared struct {
	once   sync.Once
	dir    string
	binary Binary
	err    error
}

// Binary ends the test if the build has failed.
func (s *Shared) Binary(t testing.TB) Binary {
	t.Helper()
	s.once.Do(func() {
		s.dir, s.err = os.MkdirTemp("", "cloakroom-build-")
		if s.err == nil {
			s.binary, s.err = Build(s.dir)
		}
	})
	if s.err != nil {
		t.Fatal(s.err)
	}
	return s.binary
}

// Remove is for when all tests have ended.
func (s *Shared) Remove() { _ = os.RemoveAll(s.dir) }

// listSources reads each source directory, so that `go test` drops its cached
// result when the broker changes. It cannot see what the compiler opens.
func listSources(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && strings.HasPrefix(entry.Name(), ".") {
			return filepath.SkipDir
		}
		return err
	})
}

// Command prepares one run of the binary, which ends with ctx at the latest.
func (b Binary) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, string(b), args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "CLOAKROOM_") })
	cmd.SysProcAttr = dieWithParent()
	return cmd
}

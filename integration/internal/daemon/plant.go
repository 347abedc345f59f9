package daemon

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Plant builds the command with one passage of one file replaced, to show that a test catches
// the bug. The checkout is not changed. The caller's package must lie two folders below the module's root.
func Plant(t testing.TB, file, sound, bug string) Binary {
	t.Helper()
	return Patch(t, Edit{file, sound, bug})
}

// An Edit replaces the one place where a file has Old.
type Edit struct{ File, Old, New string }

// Patch is Plant for any number of passages.
func Patch(t testing.TB, edits ...Edit) Binary {
	t.Helper()
	return Binary(buildPatched(t, edits, "./cmd/cloakroom", "build", "-buildvcs=false", "-ldflags=-s -w"))
}

// PatchTests is Patch for the tests of a package, given by its path from the module's root. It returns their program.
func PatchTests(t testing.TB, pkg string, edits ...Edit) string {
	t.Helper()
	return buildPatched(t, edits, pkg, "test", "-c", "-vet=off")
}

func buildPatched(t testing.TB, edits []Edit, pkg string, command ...string) string {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	root, err := filepath.Abs("../..")
	check(err)
	dir := t.TempDir()
	overlay, built := filepath.Join(dir, "overlay.json"), filepath.Join(dir, "cloakroom")
	patched := map[string]string{}
	for i, edit := range edits {
		original := filepath.Join(root, edit.File)
		source, err := os.ReadFile(cmp.Or(patched[original], original))
		check(err)
		if bytes.Count(source, []byte(edit.Old)) != 1 {
			t.Fatalf("%s no longer has %q once", edit.File, edit.Old)
		}
		patched[original] = filepath.Join(dir, fmt.Sprintf("patched%d.go", i))
		check(os.WriteFile(patched[original], bytes.Replace(source, []byte(edit.Old), []byte(edit.New), 1), 0o600))
	}
	replacements, err := json.Marshal(map[string]map[string]string{"Replace": patched})
	check(err)
	check(os.WriteFile(overlay, replacements, 0o600))
	build := exec.Command("go", append(command, "-overlay", overlay, "-o", built, pkg)...)
	build.Dir = root
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return built
}

package kv

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"testing"
)

func TestOnlyASparseFileIsLengthenedAheadAndAnyOtherCountsItsNextStep(t *testing.T) {
	if math.MaxInt == math.MaxInt32 {
		t.Skip("there is no address space to reserve")
	}
	ntfs, fat := mapping{lengthens: true, sparse: true}, mapping{lengthens: true}
	for name, c := range map[string]struct{ got, want int64 }{
		"a small sparse file's map": {int64(ntfs.reserve(1 << 20)), 16 << 30},
		"a large sparse file's map": {int64(ntfs.reserve(10 << 30)), 40 << 30},
		"a sparse file's step":      {ntfs.step(2 << 30), 0},
		"another file's map":        {int64(fat.reserve(1 << 20)), 0},
		"its step while it doubles": {fat.step(64 << 20), 64 << 20},
		"its step later":            {fat.step(3 << 30), 1 << 30},
	} {
		if c.got != c.want {
			t.Errorf("%s is %d, want %d", name, c.got, c.want)
		}
	}
}

// The test lengthens the file as bbolt does on Windows.
func TestALengthenedFileIsMeasuredByItsPagesAndCutBackOnce(t *testing.T) {
	const length = 64 << 20
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	path := filepath.Join(t.TempDir(), "state")
	lengthNow := func() int64 {
		info, err := os.Stat(path)
		must(err)
		return info.Size()
	}
	db, err := Open(path)
	must(err)
	db.Put([]byte("key"), []byte("value"))
	must(errors.Join(db.Freeze(), db.Write(), db.Close(), os.Truncate(path, length)))
	_, used := prepare(path, length)

	db, err = Open(path)
	must(err)
	db.file.mapping = mapping{lengthens: true}
	db.file.measureStep()
	if db.Growth() < length {
		t.Errorf("the file is said to grow by %d bytes", db.Growth())
	}
	must(db.Close())
	if lengthNow() != used || used > 1<<20 {
		t.Errorf("the closed file has %d bytes, of which %d are used", lengthNow(), used)
	}
	if value, err := Peek(path, []byte("key")); string(value) != "value" {
		t.Errorf("got %q and error %v", value, err)
	}
	// Replace closes a file twice, and by the second time another has its name.
	must(errors.Join(os.Truncate(path, length), db.file.close()))
	if lengthNow() != length {
		t.Error("the second close cut the file")
	}
}

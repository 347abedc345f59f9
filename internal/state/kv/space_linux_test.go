package kv

import (
	"os"
	"path/filepath"
	"testing"
)

func TestOnlyAFileWithNoNameLeftIsCutDown(t *testing.T) {
	const size = 40 << 20
	for linked, want := range map[bool]int64{true: size, false: 8 << 20} {
		path := filepath.Join(t.TempDir(), "old")
		f, err := os.Create(path)
		if err != nil || f.Truncate(size) != nil || linked && os.Link(path, path+".copy") != nil {
			t.Fatal("cannot make the file: ", err)
		}
		defer f.Close()
		free := holdBlocks(path)
		if err := os.Remove(path); err != nil {
			t.Fatal(err)
		}
		free()
		if info, err := f.Stat(); err != nil || info.Size() != want {
			t.Errorf("linked %t: got %v and %v, want %d bytes", linked, info, err, want)
		}
	}
}

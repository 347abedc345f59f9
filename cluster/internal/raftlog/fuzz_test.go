package raftlog

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func FuzzLoad(f *testing.F) {
	s, err := Open(f.TempDir(), func(error) {})
	for index := uint64(1); index <= 12 && err == nil; index++ {
		err = s.StoreLog(entryAt(index, 1000))
	}
	if err != nil || s.Close() != nil {
		f.Fatal(err)
	}
	sound, err := os.ReadFile(s.path)
	if err != nil {
		f.Fatal(err)
	}
	sound = append(bytes.TrimRight(sound, "\x00"), make([]byte, 2*pageBytes)...)
	path := filepath.Join(f.TempDir(), FileName)
	file, err := os.Create(path)
	if err != nil {
		f.Fatal(err)
	}
	defer file.Close()
	f.Add(uint8(4), uint16(10), []byte{1})
	f.Fuzz(func(t *testing.T, page uint8, at uint16, patch []byte) {
		broken := bytes.Clone(sound)
		copy(broken[(int(page)*pageBytes+int(at)%pageBytes)%len(broken):], patch)
		if _, err := file.WriteAt(broken, 0); err != nil {
			t.Fatal(err)
		}
		if c, err := load(path); err == nil && (c.run.first != 1 || c.run.last() != 12) || err != nil && !errors.Is(err, ErrDamaged) {
			t.Errorf("entries %d to %d were read, with error %v", c.run.first, c.run.last(), err)
		}
	})
}

package memwatch

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
)

func TestPagesOfAMappedFileDoNotCount(t *testing.T) {
	const size = 64 << 20
	file, err := os.Create(filepath.Join(t.TempDir(), "mapped"))
	if err != nil || file.Truncate(size) != nil {
		t.Fatal("cannot make the file: ", err)
	}
	defer file.Close()
	mapped, err := syscall.Mmap(int(file.Fd()), 0, size, syscall.PROT_READ, syscall.MAP_SHARED)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = syscall.Munmap(mapped) }()
	before := anonymousBytes()
	if bytes.IndexByte(mapped, 1) >= 0 || anonymousBytes()-before > size/2 {
		t.Errorf("reading the file added %d bytes", anonymousBytes()-before)
	}
	copied := bytes.Clone(mapped)
	if added := anonymousBytes() - before; added < size/2 {
		t.Errorf("copying it added only %d bytes", added)
	}
	runtime.KeepAlive(copied)
}

package kv

import (
	"context"
	"os"

	"go.etcd.io/bbolt"
	"golang.org/x/sys/unix"

	"github.com/cloakroom-mq/cloakroom/internal/system/durable"
)

// release takes a large file's pages out of the process's resident memory, which would otherwise
// grow with the backlog that is read. They stay in the system's cache. No commit may be under way.
func release(bolt *bbolt.DB) {
	const smallBytes = 32 << 20
	_ = bolt.View(func(tx *bbolt.Tx) error { // it is only advice
		if tx.Size() > smallBytes {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, bolt.Info().Data, uintptr(tx.Size()), unix.MADV_DONTNEED)
			// bbolt turns read-ahead off, but a backlog is read in order.
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, bolt.Info().Data, uintptr(tx.Size()), unix.MADV_NORMAL)
		}
		return nil
	})
}

func punchHole(f *os.File, offset, size int64) error {
	return unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, size)
}

// holdBlocks keeps the blocks of a file that is about to be replaced until free is called, which gives them
// back a little at a time.
// A file that still has a name by then, such as a hard link that an operator has made, is left whole.
func holdBlocks(path string) (free func()) {
	const stepBytes = 16 << 20
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return func() {} // it is then freed at once
	}
	return func() {
		defer f.Close()
		var stat unix.Stat_t
		if unix.Fstat(int(f.Fd()), &stat) == nil && stat.Nlink == 0 {
			durable.FreeSlowly(context.Background(), f, stat.Size, stepBytes)
		}
	}
}

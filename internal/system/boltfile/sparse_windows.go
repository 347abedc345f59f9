package boltfile

import (
	"os"

	"golang.org/x/sys/windows"
)

// MakeSparse reports whether the file's length now takes no room beyond what is written. On Windows
// bbolt makes a file as long as its map, which doubles up to 1 GiB and then grows by that much.
// NTFS and ReFS have sparse files, and FAT has none.
func MakeSparse(f *os.File) bool {
	var returned uint32
	return windows.DeviceIoControl(windows.Handle(f.Fd()), windows.FSCTL_SET_SPARSE, nil, 0, nil, 0, &returned, nil) == nil
}

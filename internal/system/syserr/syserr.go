// Package syserr says what an error from the operating system means. On Windows, syscall.ENOSPC and its
// kin are numbers that Go has made up, and match no error that the system returns.
package syserr

import (
	"errors"
	"runtime"
	"slices"
	"syscall"
)

// A Kind is the error numbers that have one meaning.
type Kind struct{ posix, windows []syscall.Errno }

// Windows' numbers are written out, so that every system compiles and tests them.
var (
	// Full is a disk or a quota with no room left.
	Full = Kind{[]syscall.Errno{syscall.ENOSPC, syscall.EDQUOT}, []syscall.Errno{
		39,   // ERROR_HANDLE_DISK_FULL
		112,  // ERROR_DISK_FULL
		1295, // ERROR_DISK_QUOTA_EXCEEDED
	}}
	// BadDisk is a device or a file system that cannot return or take the data.
	BadDisk = Kind{[]syscall.Errno{syscall.EIO}, []syscall.Errno{
		23,   // ERROR_CRC
		27,   // ERROR_SECTOR_NOT_FOUND
		30,   // ERROR_READ_FAULT
		323,  // ERROR_DATA_CHECKSUM_ERROR
		483,  // ERROR_DEVICE_HARDWARE_ERROR
		1117, // ERROR_IO_DEVICE
		1392, // ERROR_FILE_CORRUPT
		1393, // ERROR_DISK_CORRUPT
	}}
	// Busy is a lack of descriptors or memory, or a file that another program holds. It says nothing of the data.
	Busy = Kind{[]syscall.Errno{syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM}, []syscall.Errno{
		4,    // ERROR_TOO_MANY_OPEN_FILES
		8,    // ERROR_NOT_ENOUGH_MEMORY
		14,   // ERROR_OUTOFMEMORY
		32,   // ERROR_SHARING_VIOLATION
		1450, // ERROR_NO_SYSTEM_RESOURCES
		1455, // ERROR_COMMITMENT_LIMIT
	}}
	// AddressInUse is a port that another socket has.
	AddressInUse = Kind{[]syscall.Errno{syscall.EADDRINUSE}, []syscall.Errno{
		10048, // WSAEADDRINUSE
	}}
)

// Has reports whether err is of this kind, or wraps an error that is.
func (k Kind) Has(err error) bool { return k.hasOn(runtime.GOOS, err) }

func (k Kind) hasOn(system string, err error) bool {
	is := func(number syscall.Errno) bool { return errors.Is(err, number) }
	return slices.ContainsFunc(k.posix, is) || system == "windows" && slices.ContainsFunc(k.windows, is)
}

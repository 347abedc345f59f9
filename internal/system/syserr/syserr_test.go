package syserr

import (
	"errors"
	"io/fs"
	"syscall"
	"testing"
)

func TestANumberMeansWhatItDoesOnItsOwnSystem(t *testing.T) {
	const diskFull, crc = syscall.Errno(112), syscall.Errno(23) // on Linux, EHOSTDOWN and ENFILE
	for _, c := range []struct {
		system        string
		number        syscall.Errno
		full, badDisk bool
	}{
		{"windows", diskFull, true, false},
		{"windows", crc, false, true},
		{"linux", diskFull, false, false},
		{"linux", crc, false, false},
		{"linux", syscall.EDQUOT, true, false},
		{"linux", syscall.EIO, false, true},
	} {
		err := errors.Join(errors.New("first"), &fs.PathError{Op: "write", Err: c.number})
		if full, badDisk := Full.hasOn(c.system, err), BadDisk.hasOn(c.system, err); full != c.full || badDisk != c.badDisk {
			t.Errorf("error %d on %s: full %t, bad disk %t", c.number, c.system, full, badDisk)
		}
	}
}

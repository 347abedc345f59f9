package addrspace

import (
	"fmt"
	"os"
	"syscall"
)

// Free returns how many more bytes the process may map.
func Free() int64 {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_AS, &limit); err != nil || limit.Cur >= Unlimited {
		return Unlimited
	}
	var pages int64
	statm, _ := os.ReadFile("/proc/self/statm")
	if _, err := fmt.Sscan(string(statm), &pages); err != nil {
		return int64(limit.Cur) / 4 // without /proc, a careful guess
	}
	return max(int64(limit.Cur)-pages*int64(os.Getpagesize()), 0)
}

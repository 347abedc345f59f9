package memwatch

import (
	"fmt"
	"os"
	"syscall"

	"github.com/cloakroom-mq/cloakroom/internal/system/addrspace"
)

// arenaBytes is the step in which Go takes address space for its heap.
const arenaBytes = 64 << 20

// measure returns the resident memory that belongs to no file, and the size of the mappings that RLIMIT_DATA counts.
func measure() (anonymous, data int64) {
	var size, resident, shared, text, library int64
	statm, _ := os.ReadFile("/proc/self/statm")
	if _, err := fmt.Sscan(string(statm), &size, &resident, &shared, &text, &library, &data); err != nil {
		bytes := runtimeBytes() // there is no /proc, or no descriptor to spare
		return bytes, bytes
	}
	page := int64(os.Getpagesize())
	return (resident - shared) * page, data * page
}

func anonymousBytes() int64 {
	anonymous, _ := measure()
	return anonymous
}

// resourceLimit returns how much can be resident under `ulimit -d` and `ulimit -v`. Both count what is
// mapped, which is more: threads' stacks, and the runtime's tables. Heap that Go has mapped is used again.
// A quarter is left for more threads, for holes in the heap, and for the maps of files that grow.
func resourceLimit() int64 {
	rlimit, free := syscall.Rlimit{Cur: unlimited}, addrspace.Free()
	_ = syscall.Getrlimit(syscall.RLIMIT_DATA, &rlimit) // a failure leaves it unlimited
	if rlimit.Cur >= unlimited && free == addrspace.Unlimited {
		return unlimited
	}
	anonymous, data := measure()
	reusable := anonymous + goBytes("/memory/classes/heap/released:bytes")
	limit := int64(unlimited)
	if rlimit.Cur < unlimited {
		limit = max(int64(rlimit.Cur)-max(data-reusable, 0), int64(rlimit.Cur)/4) / 4 * 3
	}
	if free != addrspace.Unlimited {
		limit = min(limit, reusable+max(free/4*3, arenaBytes))
	}
	return limit
}

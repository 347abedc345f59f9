package kv

import (
	"math"
	"os"
	"runtime"

	"github.com/cloakroom-mq/cloakroom/internal/system/addrspace"
	"github.com/cloakroom-mq/cloakroom/internal/system/boltfile"
)

// A mapping is how a system maps a file.
//
// Growing bbolt's map waits for every reader, and a snapshot reads for a long time. So a large map
// is reserved at the start, which mostly costs only address space. On Windows bbolt also makes the
// file as long as the map. There it is made sparse first, and cut back when it is closed.
type mapping struct {
	lengthens bool // the file is as long as the map
	sparse    bool // length alone takes no room on the disk
}

// thisSystem is the mapping of a file that is not known to be sparse.
var thisSystem = mapping{lengthens: runtime.GOOS == "windows"}

// prepare readies the file at path to be opened for writing. It returns how many of its bytes are in use.
func prepare(path string, length int64) (m mapping, used int64) {
	m = thisSystem
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return m, length // bbolt meets the same error, and reports it
	}
	defer f.Close()
	m.sparse = boltfile.MakeSparse(f)
	// After a crash the length is that of the last map, and a multiple of that would grow with each crash.
	if latest, err := boltfile.Latest(f, pageSize); err == nil {
		return m, latest.Size()
	}
	return m, length
}

// reserve returns the size of the first map, or 0 to let it grow with the file.
func (m mapping) reserve(used int64) int {
	least := int64(64 << 30)
	if m.lengthens {
		least = 16 << 30 // which a program that knows no sparse files copies whole
	}
	if math.MaxInt == math.MaxInt32 || m.lengthens && !m.sparse {
		return 0
	}
	// Under a limit on address space the map starts smaller, with room for the file to double if that can be had.
	return int(max(addrspace.Share(max(least, 4*used), 8), addrspace.Share(2*used, 2)))
}

// step returns the room that a file of this length takes at once when it next grows, beyond what is written.
func (m mapping) step(length int64) int64 {
	if !m.lengthens || m.sparse {
		return 0
	}
	return min(length, 1<<30)
}

// measureStep notes the file's next step, for the disk alarm.
func (f *file) measureStep() {
	if !f.mapping.lengthens {
		return
	}
	if info, err := f.raw.Stat(); err == nil {
		f.step.Store(f.mapping.step(info.Size()))
	}
}

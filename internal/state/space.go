package state

import (
	"path/filepath"
	"time"

	"github.com/shirou/gopsutil/v4/disk"
)

const (
	// The file is compacted if it has this much free, and that is most of it.
	compactFreeBytes = 48 << 20
	// A file with more than this in use is compacted only after a wait, as it is probably being drained.
	compactAtOnceBytes = 16 << 20
	compactPatience    = time.Minute
	// compactMarginBytes is what a compaction must leave free on the disk.
	compactMarginBytes = 32 << 20
)

// compact does a step towards giving the disk back once a backlog has gone, and reports whether
// there is more to do at once. It takes the lock.
func (m *Machine) compact() (more bool) {
	m.checkpoints.writing.Lock()
	defer m.checkpoints.writing.Unlock()
	if m.Failure() != nil || !m.worthCompacting() {
		m.db.StopCompacting()
		return false
	}
	// The old file is still whole after a failure, such as a full disk, and the next checkpoint tries again.
	smaller, idle, err := m.db.Compact()
	if smaller != nil {
		_ = m.replace(smaller, func() error { return nil }) // reported by Failed
	}
	return m.noteDamage(err) == nil && smaller == nil && !idle
}

func (m *Machine) worthCompacting() bool {
	c := &m.checkpoints
	live, free := m.db.Usage()
	if free < compactFreeBytes || live > free {
		c.sparseSince = time.Time{}
		return false
	}
	if c.sparseSince.IsZero() {
		c.sparseSince = time.Now()
	}
	if live > compactAtOnceBytes && time.Since(c.sparseSince) < compactPatience {
		return false
	}
	if m.db.Compacting() {
		return true
	}
	usage, err := disk.Usage(filepath.Dir(c.path))
	return err != nil || usage.Free > uint64(live)+compactMarginBytes
}

// ReleaseSpace gives the file's free pages back to a disk that is nearly full. It takes the lock.
func (m *Machine) ReleaseSpace() {
	m.checkpoints.writing.Lock()
	defer m.checkpoints.writing.Unlock()
	if m.Failure() == nil {
		_ = m.noteDamage(m.db.PunchHoles()) // where there are no holes, only compaction gives space back
	}
}

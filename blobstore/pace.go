package blobstore

import (
	"sync/atomic"
	"time"
)

const (
	// A disk that syncs in under quickSync is asked to after each syncStepBytes. One that takes n
	// times as long gets n times the bytes, so that a writer never spends most of its time on syncs.
	syncStepBytes = 1 << 20
	quickSync     = 300 * time.Microsecond
	maxSyncSteps  = 64
)

// A pace says how far a writer may run ahead of the disk. An fsync of any file waits for all that is in
// the disk's cache, so a large object is synced as it goes, and the log's fsyncs meet little of it.
type pace struct {
	quickest atomic.Int64 // of the folder's syncs, which have next to nothing to write; 0 before the first
}

func (p *pace) noteSync(took time.Duration) {
	if least := p.quickest.Load(); least == 0 || int64(took) < least {
		p.quickest.CompareAndSwap(least, max(int64(took), 1)) // a later sync makes up for a lost race
	}
}

func (p *pace) stepBytes() int64 {
	return syncStepBytes * min(1+p.quickest.Load()/int64(quickSync), maxSyncSteps)
}

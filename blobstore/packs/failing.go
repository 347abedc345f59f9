package packs

import (
	"github.com/cloakroom-mq/cloakroom/internal/system/syserr"
)

// maxFailedWrites is how many packs in a row a leader's own store may fail to take.
const maxFailedWrites = 3

// Failing yields the cause when this node leads, its own store hangs or keeps failing, and another
// voter could do better. The log shows no such fault if the blobs have a disk of their own.
func (m *Manager) Failing() <-chan error { return m.failing }

// noteWrite passes over a lack of room or of descriptors, which the next leader would soon meet too.
func (w *Writer) noteWrite(err error) {
	switch {
	case err == nil:
		w.failedWrites.Store(0)
	case syserr.Full.Has(err), syserr.Busy.Has(err):
	case w.failedWrites.Add(1) >= maxFailedWrites:
		w.reportFailing(err)
	}
}

func (w *Writer) reportFailing(cause error) {
	if len(w.m.members().Voters) > 1 && w.ctx.Err() == nil {
		select {
		case w.m.failing <- cause:
		default:
		}
	}
}

package cluster

import (
	"time"

	"github.com/cloakroom-mq/cloakroom/cluster/internal/raftlog"
	"github.com/cloakroom-mq/cloakroom/cluster/internal/transport"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

// noteRest follows each note of a committed entry, so that a busy node writes few.
const noteRest = 10 * time.Millisecond

// keepNoting has the node know after a crash what it had applied. No confirm waits for it.
func (n *Node) keepNoting() {
	apply := n.applier.Load()
	for wakeup.Sleep(n.ctx, noteRest) {
		select {
		case <-apply.advanced:
		case <-n.ctx.Done():
			return
		}
		last := apply.committed.Load()
		_ = n.log.NoteCommitted(last.Index, last.Term) // a failing disk shows in the log's own writes
	}
}

// Committed does not vouch for the log up to the state's last entry: a snapshot's state can be ahead of its
// mark, over entries that never committed.
func (l local) Committed() []transport.Point {
	index, term, commit := l.Settled()
	apply := l.applier.Load()
	points := []transport.Point{*apply.loaded.Load(), *apply.committed.Load(), {Index: index, Term: term}}
	if commit > index {
		if entry, held := l.log.Entry(commit); held {
			points = append(points, transport.Point{Index: commit, Term: entry.Term})
		}
	}
	return points
}

// TermStarts reads the log only up to a committed entry that it holds, since all before that one match too.
func (l local) TermStarts() []raftlog.TermStart {
	var through uint64
	for _, p := range l.Committed() {
		if entry, held := l.log.Entry(p.Index); held && entry.Term == p.Term {
			through = max(through, p.Index)
		}
	}
	return l.log.TermStarts(through)
}

func (l local) ExpectSnapshot(index uint64, starts []raftlog.TermStart) {
	l.expected.Store(&raftlog.Snapshot{Index: index, Terms: starts})
}

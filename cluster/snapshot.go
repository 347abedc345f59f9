package cluster

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/cloakroom-mq/cloakroom/cluster/internal/raftlog"
)

const snapshotID = "state"

// snapshotStore is a raft.SnapshotStore that stores only a mark. The data is the state machine's own.
type snapshotStore struct {
	log     *raftlog.Store
	applier *applier

	mu      sync.Mutex
	sending []uint64 // the marks of the snapshots being sent; the log after them is still needed
}

func newSnapshotStore(log *raftlog.Store, applier *applier) *snapshotStore {
	return &snapshotStore{log: log, applier: applier}
}

func (s *snapshotStore) meta() *raft.SnapshotMeta {
	mark := s.log.Snapshot()
	return &raft.SnapshotMeta{
		Version: raft.SnapshotVersionMax, ID: snapshotID, Index: mark.Index, Term: mark.Term,
		Configuration: mark.Members, ConfigurationIndex: mark.MembersIndex,
	}
}

func (s *snapshotStore) List() ([]*raft.SnapshotMeta, error) {
	if meta := s.meta(); meta.Index > 0 {
		return []*raft.SnapshotMeta{meta}, nil
	}
	return nil, nil
}

// Open streams the last checkpoint. It may be ahead of the mark, which is safe: it holds only
// committed entries, and the follower skips them when they come again.
func (s *snapshotStore) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	meta := s.meta()
	if id != snapshotID { // Raft reads back what it has just installed
		return meta, io.NopCloser(io.MultiReader()), nil
	}
	release := s.pin(meta.Index)
	_, size, data, err := s.applier.machine.Snapshot()
	if err != nil {
		release()
		return nil, nil, s.unreadable(err)
	}
	meta.Size = size
	return meta, &outgoing{ReadCloser: data, store: s, release: release}, nil
}

// unreadable deposes a leader that cannot read its own state. It could never bring a follower up to
// date, and another node may have a sound copy.
func (s *snapshotStore) unreadable(cause error) error {
	err := fmt.Errorf("read the state for a follower: %w", cause)
	if n := s.applier.node; len(voters(n.Members())) > 2 && n.endLeadership() {
		n.logger.Error("stepping aside as leader", "error", err)
	}
	return err
}

func (s *snapshotStore) pin(index uint64) (release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sending = append(s.sending, index)
	return sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		at := slices.Index(s.sending, index)
		s.sending = slices.Delete(s.sending, at, at+1)
	})
}

// oldestPin returns the oldest mark being sent, if that is below limit.
func (s *snapshotStore) oldestPin(limit uint64) uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Min(append([]uint64{limit}, s.sending...))
}

type outgoing struct {
	io.ReadCloser
	store   *snapshotStore
	release func()
}

func (o *outgoing) Read(p []byte) (int, error) {
	n, err := o.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = o.store.unreadable(err)
	}
	return n, err
}

func (o *outgoing) Close() error {
	o.release()
	return o.ReadCloser.Close()
}

func (s *snapshotStore) Create(_ raft.SnapshotVersion, index, term uint64, members raft.Configuration, membersIndex uint64, _ raft.Transport) (raft.SnapshotSink, error) {
	return &sink{store: s, mark: raftlog.Snapshot{Index: index, Term: term, Members: members, MembersIndex: membersIndex}}, nil
}

// A sink that is closed unwritten marks a local checkpoint. One that is written to is a snapshot
// from the leader, which streams straight into the state machine with no copy on the disk.
type sink struct {
	store    *snapshotStore
	mark     raftlog.Snapshot
	pipe     *io.PipeWriter
	restored chan error
}

func (s *sink) ID() string { return "received" }

func (s *sink) Write(p []byte) (int, error) {
	if s.pipe == nil {
		var data *io.PipeReader
		data, s.pipe = io.Pipe()
		s.restored, s.mark.Installed = make(chan error, 1), true
		go func() { // Close and Cancel wait for it
			var err error
			s.mark.Applied, err = s.store.applier.restore(s.mark.Index, data)
			if err == nil {
				_, err = io.Copy(io.Discard, data)
			}
			_ = data.CloseWithError(err)
			s.restored <- err
		}()
	}
	return s.pipe.Write(p)
}

func (s *sink) Close() (err error) {
	if s.pipe != nil {
		_ = s.pipe.Close()
		err = <-s.restored
	} else if s.mark.Applied, err = s.store.applier.machine.Checkpoint(); err != nil {
		err = fmt.Errorf("checkpoint: %w", err)
	}
	if err != nil {
		return err
	}
	s.mark.Terms = s.termStarts()
	return s.store.log.SetSnapshot(s.mark)
}

// termStarts returns the terms up to the mark: the leader's with its snapshot, and else the log's own.
func (s *sink) termStarts() []raftlog.TermStart {
	if !s.mark.Installed {
		return s.store.log.TermStarts(s.mark.Index)
	}
	if expected := s.store.applier.node.expected.Load(); expected != nil && expected.Index == s.mark.Index {
		return expected.Terms
	}
	return nil
}

func (s *sink) Cancel() error {
	if s.pipe != nil {
		_ = s.pipe.CloseWithError(io.ErrUnexpectedEOF)
		<-s.restored
	}
	return nil
}

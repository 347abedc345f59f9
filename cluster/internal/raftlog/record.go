package raftlog

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"github.com/hashicorp/raft"
)

const (
	recordKey = "node"
	// A record has the later version while it names a tail file. The first release would pass over
	// that file, and so must refuse the log.
	plainRecordVersion = 1
	recordVersion      = 2

	// Raft's own names.
	termKey     = "CurrentTerm"
	voteTermKey = "LastVoteTerm"
	voteKey     = "LastVoteCand"
)

// ErrNewerFormat means that a later release wrote the log. The file is left untouched.
var ErrNewerFormat = errors.New("written by a newer release of Cloakroom; run that release")

// Identity says which node of which cluster a directory belongs to.
type Identity struct {
	Node    string `json:"node"`
	Cluster string `json:"cluster"`
	// Admitted is set once a leader has confirmed the membership. From then on, being absent from
	// the cluster means having been removed.
	Admitted bool `json:"admitted"`
	// Refound asks the next start to make this node the cluster's only member.
	Refound bool `json:"refound"`
}

// A Snapshot marks the index up to which the state machine's own files stand in for the log.
type Snapshot struct {
	Index uint64 `json:"index"`
	Term  uint64 `json:"term"`
	// Applied is the state machine's durable index when the mark was made.
	Applied      uint64             `json:"applied"`
	Members      raft.Configuration `json:"members"`
	MembersIndex uint64             `json:"members_index"`
	// Installed means that the state came from elsewhere, so entries up to Index may be stale.
	Installed bool `json:"installed"`
	// Terms are the latest that began up to Index. The first release kept none.
	Terms []TermStart `json:"terms,omitempty"`
}

// record is all that is not an entry. Being one value that must exist, no part of it can go
// missing unnoticed.
type record struct {
	Identity Identity          `json:"identity"`
	Snapshot Snapshot          `json:"snapshot"`
	Numbers  map[string]uint64 `json:"numbers"`
	Values   map[string][]byte `json:"values"`
	Pledged  int               `json:"pledged,omitempty"`
	Diverged string            `json:"diverged,omitempty"`
	// Tail is the id of the tail file, or 0 if all entries are in this one.
	Tail uint64 `json:"tail,omitempty"`
}

func newRecord() record {
	return record{Numbers: map[string]uint64{}, Values: map[string][]byte{}}
}

func writeRecord(to raft.StableStore, r record) error {
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	value := append([]byte{plainRecordVersion}, text...)
	if r.Tail != 0 {
		value[0] = recordVersion
	}
	return to.Set([]byte(recordKey), binary.BigEndian.AppendUint32(value, checksum(value)))
}

func readRecord(from raft.StableStore) (record, error) {
	r := newRecord()
	value, err := from.Get([]byte(recordKey))
	if err != nil {
		return r, fmt.Errorf("the node's record: %w", err)
	}
	end := len(value) - 4
	if end < 1 || checksum(value[:end]) != binary.BigEndian.Uint32(value[end:]) {
		return r, errors.New("the node's record fails its checksum")
	}
	if value[0] > recordVersion {
		return r, ErrNewerFormat
	}
	err = json.Unmarshal(value[1:end], &r)
	return r, err
}

func (s *Store) current() record {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.record
}

func (s *Store) update(change func(*record)) error {
	return s.write(func() error {
		next := s.current()
		next.Numbers, next.Values = maps.Clone(next.Numbers), maps.Clone(next.Values)
		change(&next)
		if err := writeRecord(s.backend, next); err != nil {
			return err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.record = next
		return nil
	})
}

// Identity returns the node's identity, which is zero in a new store.
func (s *Store) Identity() Identity { return s.current().Identity }

// SetIdentity stores the node's identity.
func (s *Store) SetIdentity(id Identity) error {
	return s.update(func(r *record) { r.Identity = id })
}

// Pledged returns the format level below which no build may run on this log, or 0.
func (s *Store) Pledged() int { return s.current().Pledged }

// Pledge stores that level, unless there is a higher one.
func (s *Store) Pledge(level int) error {
	return s.update(func(r *record) { r.Pledged = max(r.Pledged, level) })
}

// Diverged returns how the node was found to have parted from its cluster, or "".
func (s *Store) Diverged() string { return s.current().Diverged }

// SetDiverged stores that finding.
func (s *Store) SetDiverged(cause string) error {
	return s.update(func(r *record) { r.Diverged = cause })
}

// Term returns Raft's current term.
func (s *Store) Term() uint64 { return s.current().Numbers[termKey] }

// SetTerm stores Raft's current term. Raft must not be running.
func (s *Store) SetTerm(term uint64) error {
	return s.update(func(r *record) { r.Numbers[termKey] = term })
}

// Snapshot returns the latest mark. Its Index is 0 if there is none.
func (s *Store) Snapshot() Snapshot { return s.current().Snapshot }

// SetSnapshot stores a mark, unless there is a later one.
func (s *Store) SetSnapshot(mark Snapshot) error {
	err := s.update(func(r *record) {
		if mark.Index >= r.Snapshot.Index {
			r.Snapshot = mark
		}
	})
	if err != nil {
		return err
	}
	return s.dropStale()
}

// dropStale deletes the entries below an installed snapshot. Raft would keep them, though they may
// never have been committed, and would replicate them if this node came to lead.
func (s *Store) dropStale() error {
	if mark := s.Snapshot(); mark.Installed {
		return s.DeleteRange(0, mark.Index)
	}
	return nil
}

// Get implements raft.StableStore.
func (s *Store) Get(key []byte) ([]byte, error) { return s.current().Values[string(key)], nil }

// GetUint64 implements raft.StableStore.
func (s *Store) GetUint64(key []byte) (uint64, error) { return s.current().Numbers[string(key)], nil }

// Set implements raft.StableStore.
func (s *Store) Set(key, value []byte) error {
	return s.updateElection(func(r *record) { r.Values[string(key)] = value })
}

// updateElection first waits for an early append. A leader stores a new term before it answers
// any other, and from then on its answers say that it holds its entries.
func (s *Store) updateElection(change func(*record)) error {
	s.appending.Lock()
	defer s.appending.Unlock()
	return s.update(change)
}

// SetUint64 implements raft.StableStore. Raft panics if it cannot store a term, so that error goes
// to the store's owner alone. No vote or entry can be stored after it.
func (s *Store) SetUint64(key []byte, value uint64) error {
	err := s.updateElection(func(r *record) {
		// Raft stores a vote in two steps. A crash between them must not revive the last candidate.
		if string(key) == voteTermKey {
			delete(r.Values, voteKey)
		}
		r.Numbers[string(key)] = value
	})
	if string(key) == termKey {
		return nil
	}
	return err
}

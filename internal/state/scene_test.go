package state

import (
	"path/filepath"
	"reflect"
	"testing"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/journal"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// A scene is a machine with the queues "a" and "b", which a test drives command by command.
type scene struct {
	*Machine
	t     *testing.T
	path  string
	clock int64
	a, b  uint64
}

func newScene(t *testing.T) *scene { return newSceneAt(t, BuildLevel) }

func newSceneAt(t *testing.T, level Level) *scene {
	s := &scene{t: t, path: filepath.Join(t.TempDir(), "state.db"), clock: 1000}
	s.reopen()
	t.Cleanup(func() { _ = s.Close() }) // some tests poison the machine
	s.must(&RaiseLevel{To: level})
	s.must(&Define{VHosts: []VHostDef{{Name: "/"}}, Queues: []QueueDef{{VHost: "/", Name: "a"}, {VHost: "/", Name: "b"}}})
	s.a, s.b = s.VHosts["/"].Queues["a"].ID, s.VHosts["/"].Queues["b"].ID
	return s
}

func (s *scene) reopen() {
	var err error
	if s.Machine != nil {
		err = s.Close()
	}
	if err == nil {
		s.Machine, err = Open(s.path)
	}
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *scene) do(c Command) Result {
	s.t.Helper()
	if remove, ok := c.(*Remove); ok && remove.Budget == 0 {
		remove.SetBudget(s.Machine)
	}
	if err := s.apply(s.Applied()+1, 1, [][]byte{AppendCommand(nil, c, s.clock)}); err != nil {
		s.t.Fatal(err)
	}
	return s.result
}

func (s *scene) must(c Command) Result {
	s.t.Helper()
	r := s.do(c)
	if r.Err != nil {
		s.t.Fatal(r.Err)
	}
	return r
}

func (s *scene) expect(what string, got, want any) {
	s.t.Helper()
	if !reflect.DeepEqual(got, want) {
		s.t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

// tidy moves the clock, and cleans up until nothing more is due.
func (s *scene) tidy(after int64) {
	s.clock += after
	for at, ok := s.NextTidy(); ok && at <= s.clock; at, ok = s.NextTidy() {
		s.must(&Tidy{})
	}
}

// records counts the keys of some tables.
func (s *scene) records(tables ...byte) (count int) {
	s.Lock()
	defer s.Unlock()
	for _, table := range tables {
		s.db.Scan([]byte{table}, 1, func(_, _ []byte) bool { count++; return true })
	}
	return count
}

func (s *scene) lengths() []int64 {
	return []int64{s.Queues[s.a].Messages.Count, s.Queues[s.b].Messages.Count}
}

func putting(envelope message.Envelope, queues ...uint64) Put {
	p := Put{Envelope: envelope.Append(nil)}
	for _, id := range queues {
		p.Targets = append(p.Targets, Target{Queue: id})
	}
	return p
}

func publishing(queues ...uint64) *Change {
	return &Change{Puts: []Put{putting(message.Envelope{}, queues...)}}
}

func blobNumbered(n int) NewBlob {
	id, pack := claim.ID{1, byte(n), byte(n >> 8)}, claim.PackID{Term: 1, Seq: uint64(n)}
	return NewBlob{Blob: claim.Blob{ID: id, Place: claim.Place{Pack: pack, Size: 10}}, PackSize: 10, VHost: 1}
}

// checkingIn publishes a message whose body is a new blob.
func checkingIn(blob NewBlob, queues ...uint64) *Change {
	return &Change{Blobs: []NewBlob{blob}, Puts: []Put{putting(message.Envelope{Claimed: true, Claims: blob.ID[:]}, queues...)}}
}

func taking(from, seq uint64) Take { return Take{Queue: from, Positions: []queue.Position{{Seq: seq}}} }

func journalling(from, seq uint64) *Change {
	t := taking(from, seq)
	t.Consumed, t.JournalAll, t.Retention = true, true, journal.Retention{MaxAgeMillis: 500, MaxBytes: 1 << 20, MaxBlobBytes: 1 << 20}
	return &Change{Takes: []Take{t}}
}

func (s *scene) apply(index, term uint64, commands [][]byte) error {
	s.Lock()
	defer s.Unlock()
	_, err := s.Apply(index, term, commands)
	return err
}

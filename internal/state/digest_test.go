package state

import (
	"math/rand/v2"
	"testing"

	"github.com/cloakroom-mq/cloakroom/internal/message"
)

func (s *scene) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *scene) digest() uint64 {
	s.t.Helper()
	_, digest, err := s.Digest()
	s.check(err)
	return digest
}

// install replaces the state with another replica's, as a follower that is far behind does.
func (s *scene) install(from *scene) {
	s.t.Helper()
	from.checkpoint()
	_, _, data, err := from.Snapshot()
	s.check(err)
	defer data.Close()
	s.check(s.Restore(data))
}

// anyCommand touches records that are written at once, and those that wait for a checkpoint.
func (s *scene) anyCommand(random *rand.Rand, step int) Command {
	last := s.Queues[s.a].Messages.LastSeq
	recent := last - min(last, random.Uint64N(5))
	switch random.IntN(12) {
	case 0:
		return checkingIn(blobNumbered(step), s.a, s.b)
	case 1, 2:
		return &Change{Takes: []Take{taking(s.a, recent)}}
	case 3, 4:
		return journalling(s.a, recent)
	case 5:
		return &Purge{Queue: s.b}
	case 6:
		return &Tidy{}
	case 7:
		return &TendJournal{VHost: "/", Queue: "a", Cursor: string(rune('a' + random.IntN(9))), CursorID: recent}
	case 8:
		put := putting(message.Envelope{}, s.a)
		put.MessageID, put.Targets[0].DedupWindow = []byte{byte(random.IntN(4))}, 300
		return &Change{Puts: []Put{put}}
	}
	change := publishing(s.a, s.b)
	change.Producer, change.Number = ProducerID("user", string(rune('a'+random.IntN(3)))), 1+random.Uint64N(uint64(step)+1)
	return change
}

func TestReplicasHaveOneDigestWhateverTheirFilesWentThrough(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	steady, restarted, installed, inMemory := newScene(t), newScene(t), newScene(t), newScene(t)
	inMemory.path = ""
	inMemory.reopen()
	inMemory.install(steady)
	replicas := []*scene{steady, restarted, installed, inMemory}
	step := 0
	run := func(steps int) {
		for range steps {
			step++
			command := steady.anyCommand(random, step)
			for _, r := range replicas {
				r.clock += 20
				r.do(command)
			}
		}
	}
	seen := map[uint64]bool{}
	for range 12 {
		run(15)
		restarted.reopen()
		run(15)
		installed.install(restarted)
		run(15)
		for _, r := range replicas {
			r.must(&Compare{})
		}
		index, want := inMemory.Applied(), inMemory.digest()
		run(5) // what follows the entry must not count
		for i, r := range replicas {
			r.checkpoint()
			if got := r.Digests()[index]; got != want {
				t.Fatalf("after entry %d replica %d has the digest %x, want %x", index, i, got, want)
			}
		}
		steady.expect("the digest is new", seen[want], false)
		seen[want] = true
	}
}

func TestOneDifferentRecordChangesTheDigest(t *testing.T) {
	for name, spoil := range map[string]func(*scene){
		"an extra record":   func(s *scene) { s.db.Put([]byte("zz"), nil) },
		"a missing record":  func(s *scene) { s.db.Delete(nameKey(tableVHost, "/")) },
		"a wrong count":     func(s *scene) { s.Queues[s.a].Messages.Count++; s.rewriteQueue(s.Queues[s.a]) },
		"a different value": func(s *scene) { store(s.Machine, nameKey(tableVHost, "/"), VHostDef{Name: "other"}) },
	} {
		s := newScene(t)
		s.checkpoint()
		before := s.digest()
		s.Lock()
		spoil(s)
		s.Unlock()
		if s.digest() == before {
			t.Errorf("%s goes unnoticed", name)
		}
	}
}

func TestDigestsAreBoundedAndGoWithTheStateThatTheyWereOf(t *testing.T) {
	s := newScene(t)
	for range keptDigests + 2 {
		s.must(&Compare{})
		s.checkpoint()
	}
	s.expect("digests", len(s.Digests()), keptDigests)
	s.expect("the latest", s.Digests()[s.Applied()], s.digest())
	s.install(newScene(t))
	s.expect("digests after a snapshot", len(s.Digests()), 0)
}

package state

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/state/kv"
)

func (s *scene) checkpoint() {
	s.t.Helper()
	index, err := s.Checkpoint()
	s.expect("the checkpoint's error", err, nil)
	s.expect("its index", index, s.Applied())
}

func (s *scene) streamed() []byte {
	s.t.Helper()
	s.checkpoint()
	_, size, data, err := s.Snapshot()
	s.expect("the snapshot's error", err, nil)
	defer data.Close()
	stream, err := io.ReadAll(data)
	s.expect("the stream's error", err, nil)
	s.expect("its size", int64(len(stream)), size)
	return stream
}

func (s *scene) publishBytes(body []byte) {
	s.t.Helper()
	s.must(&Change{Puts: []Put{putting(message.Envelope{Body: body}, s.a)}})
}

func TestARestoredSnapshotReplacesAllAndSurvivesReopening(t *testing.T) {
	leader, follower := newScene(t), newScene(t)
	leader.must(publishing(leader.a))
	leader.must(checkingIn(blobNumbered(1), leader.a))
	follower.must(publishing(follower.b))
	_, _, stalled, err := follower.Snapshot()
	follower.expect("a snapshot that nobody reads", err, nil)
	defer stalled.Close()

	stream := leader.streamed()
	if follower.Restore(bytes.NewReader(stream[:len(stream)-1])) == nil {
		t.Fatal("a truncated snapshot was accepted")
	}
	follower.expect("after the refusal", follower.lengths(), []int64{0, 1})
	follower.expect("Restore", follower.Restore(bytes.NewReader(stream)), nil)
	follower.expect("the queues", follower.lengths(), []int64{2, 0})
	follower.reopen()
	follower.expect("the state", follower.streamed(), stream)
}

func TestAStateOfALaterFormatIsRefusedUntouched(t *testing.T) {
	later, other := newScene(t), newScene(t)
	later.Lock()
	later.meta.Format++
	later.Unlock()
	later.must(publishing(later.a))
	if err := other.Restore(bytes.NewReader(later.streamed())); !errors.Is(err, kv.ErrLaterFormat) {
		t.Errorf("Restore = %v", err)
	}
	other.reopen()
	other.expect("the queues", other.lengths(), []int64{0, 0})

	later.expect("Close", later.Close(), nil)
	before, _ := os.ReadFile(later.path)
	later.expect("CheckFormat refuses it", errors.Is(CheckFormat(later.path), kv.ErrLaterFormat), true)
	if _, err := Open(later.path); err == nil || !strings.Contains(err.Error(), later.path+" has format") {
		t.Errorf("Open = %v", err)
	}
	if after, _ := os.ReadFile(later.path); !bytes.Equal(before, after) {
		t.Error("the file has changed")
	}
}

func TestDamageFoundByASnapshotStopsTheMachine(t *testing.T) {
	s, body := newScene(t), []byte("a body that is easy to find")
	s.publishBytes(body)
	s.checkpoint()
	image, _ := os.ReadFile(s.path)
	file, err := os.OpenFile(s.path, os.O_WRONLY, 0)
	s.expect("opening", err, nil)
	defer file.Close()
	_, err = file.WriteAt([]byte("A"), int64(bytes.Index(image, body)))
	s.expect("writing", err, nil)

	if _, _, _, err := s.Snapshot(); !errors.Is(err, kv.ErrDamaged) {
		t.Fatalf("Snapshot = %v", err)
	}
	<-s.Failed()
	if err := s.apply(s.Applied()+1, 1, nil); !errors.Is(err, kv.ErrDamaged) {
		t.Errorf("Apply = %v", err)
	}
}

func TestUnwrittenStateIsBoundedAndItsSpaceComesBack(t *testing.T) {
	s, body := newScene(t), make([]byte, 1<<20)
	for range compactFreeBytes>>20 + 8 {
		s.publishBytes(body)
		s.Lock()
		dirty := s.db.Dirty()
		s.Unlock()
		if dirty > maxDirtyBytes+2*len(body) {
			t.Fatalf("%d bytes are unwritten", dirty)
		}
	}
	s.must(publishing(s.b))
	s.checkpoint()
	s.must(&Purge{Queue: s.a})
	s.tidy(0)
	s.checkpoint()
	s.compact()
	if info, err := os.Stat(s.path); err != nil || info.Size() > 8<<20 {
		t.Fatalf("the file has %d bytes, %v", info.Size(), err)
	}
	s.must(publishing(s.b))
	s.reopen()
	s.expect("the queues", s.lengths(), []int64{0, 2})
}

func TestABackupHoldsThePacksThatItNames(t *testing.T) {
	s := newScene(t)
	s.must(checkingIn(blobNumbered(1), s.a))
	s.must(checkingIn(blobNumbered(2), s.b))
	s.must(&Change{Takes: []Take{taking(s.a, 1)}})
	var held []claim.PackID
	b, err := s.Backup(func(id claim.PackID) { held = append(held, id) })
	s.expect("Backup", err, nil)
	defer b.Close()
	s.expect("the packs held", held, []claim.PackID{blobNumbered(2).Place.Pack})

	want := slices.Clone(s.streamed())
	s.must(&Change{Takes: []Take{taking(s.b, 1)}})
	s.checkpoint()
	var got bytes.Buffer
	s.expect("Stream", b.Stream(&got), nil)
	s.expect("the backup", got.Bytes(), want)
}

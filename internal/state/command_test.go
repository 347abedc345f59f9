package state

import (
	"bytes"
	"reflect"
	"strings"
	"testing"

	"github.com/cloakroom-mq/cloakroom/internal/varint"
	"github.com/cloakroom-mq/cloakroom/journal"
	"github.com/cloakroom-mq/cloakroom/queue"
)

func changeWithEveryField() *Change {
	p := queue.Position{Due: 1, Seq: 2, Priority: 3}
	return &Change{
		Whole: true, Producer: []byte("p"), Number: 4, Blobs: []NewBlob{blobNumbered(5)},
		Puts: []Put{{Envelope: []byte("e"), Size: 6, Attempts: 7, MessageID: []byte("id"), Targets: []Target{
			{Queue: 8, Priority: 9, Due: 10, ExpiresAt: 11, DedupWindow: 12, Limited: true, MaxCount: 13, MaxBytes: 14}, {Queue: 15, Replaces: 22},
		}}},
		Takes: []Take{{
			Queue: 16, Positions: []queue.Position{p}, Consumed: true, JournalAll: true, ConsumedBy: []byte("u"), Discard: Expired,
			Retention: journal.Retention{MaxAgeMillis: 17, MaxBytes: 18, MaxBlobBytes: 19},
		}},
		Edits: []Edit{{Queue: 20, Position: p, Attempts: 21, Envelope: []byte("f")}},
	}
}

func decodeChange(into *Change, encoded []byte) error {
	r := varint.NewReader(encoded)
	return into.decode(&r)
}

func TestAChangeComesBackWholeAndACutOneIsAnError(t *testing.T) {
	want, got := changeWithEveryField(), &Change{}
	encoded := want.append(nil)
	for n := range encoded {
		if decodeChange(got, encoded[:n]) == nil {
			t.Errorf("%d of %d bytes were accepted", n, len(encoded))
		}
	}
	if err := decodeChange(got, encoded); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestACommandOfALaterReleaseStopsTheMachine(t *testing.T) {
	s := newScene(t)
	err := s.apply(3, 1, [][]byte{{200, 0}, AppendCommand(nil, publishing(s.a), 0)})
	if err == nil || !strings.Contains(err.Error(), "later release") {
		t.Errorf("got %v", err)
	}
	s.expect("applied", s.Applied(), uint64(2))
	s.expect("lengths", s.lengths(), []int64{0, 0})
}

// Whatever decodes must encode to a form that decodes to the same, or replicas could differ.
func FuzzCommand(f *testing.F) {
	for _, c := range []Command{
		changeWithEveryField(), &Define{Queues: []QueueDef{{VHost: "/", Name: "\xff"}}}, &Remove{Queues: []uint64{1}},
		&Purge{Queue: 1, Keep: []queue.Position{{Seq: 1}}}, &Promote{Queue: 1}, &Offer{Queue: 1, Seq: 2},
		&TendJournal{Cursor: "c", Take: []uint64{1}}, &Upload{Blob: blobNumbered(1)}, &Relocate{}, &SetPendingPacks{}, &Tidy{}, &Withdraw{},
		&NoteDiscards{Notes: []DiscardNote{{Records: []Discard{{Reason: Unroutable}}}}},
	} {
		f.Add(AppendCommand(nil, c, 1))
	}
	reencode := func(encoded []byte) ([]byte, error) {
		r := varint.NewReader(encoded)
		c, now := new(Machine).blank(kind(r.Byte())), r.Int()
		var err error
		switch c := c.(type) {
		case nil:
			return nil, varint.ErrMalformed
		case *Change:
			err = c.decode(&r)
		default:
			err = decoding.Unmarshal(r.Rest(), c)
		}
		return AppendCommand(nil, c, now), err
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		first, err := reencode(encoded)
		if err != nil {
			return
		}
		if second, err := reencode(first); err != nil || !bytes.Equal(first, second) {
			t.Errorf("%x became %x, %v", first, second, err)
		}
	})
}

package state

import (
	"math/rand/v2"
	"testing"

	"github.com/cloakroom-mq/cloakroom/internal/wire"
)

func carried(place, arrivedAt uint64) uint64 { return arrivedAt<<wire.CarrySeqBits | place }

func TestReceiptsHaveExactlyWhatWasAddedInAnyOrder(t *testing.T) {
	t.Parallel()
	const places = 500
	var r receipts
	added := map[int]bool{}
	for _, place := range rand.New(rand.NewPCG(1, 2)).Perm(places) {
		r.add(carried(uint64(place), uint64(1000+place/7)))
		added[place] = true
		for other := range places {
			if has := r.has(carried(uint64(other), uint64(1000+other/7))); has != added[other] {
				t.Fatalf("after %d, has(%d) is %t", place, other, has)
			}
		}
	}
	if len(r.Spans) != 1 {
		t.Errorf("%d spans are left, want 1", len(r.Spans))
	}
}

func TestASourceThatWasPutBackHasItsNewMessagesStored(t *testing.T) {
	t.Parallel()
	var r receipts
	for place := range uint64(100) {
		r.add(carried(place, 1000))
	}
	for place := uint64(40); place < 120; place++ {
		if r.has(carried(place, 2000)) {
			t.Fatalf("the new message at %d is taken for the old one", place)
		}
		r.add(carried(place, 2000))
	}
}

func TestReceiptsKeepTheLatestSpansWhereverTheyLie(t *testing.T) {
	t.Parallel()
	const count = 3 * keptSpans
	var r receipts
	for i := uint64(count); i > 0; i-- {
		r.add(carried(2*i, 1))
	}
	if len(r.Spans) > 2*keptSpans {
		t.Errorf("%d spans are kept", len(r.Spans))
	}
	for i := uint64(1); i <= keptSpans; i++ {
		if !r.has(carried(2*i, 1)) || r.has(carried(2*i+1, 1)) {
			t.Fatalf("the receipts are wrong about %d or the next", 2*i)
		}
	}
}

package state

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/cloakroom-mq/cloakroom/internal/message"
)

func (s *scene) usage() Usage { return s.Usage(s.VHosts["/"]) }

func (s *scene) limitBytes(value int64) {
	s.must(&Define{Limits: []Limit{{VHost: "/", Name: MaxBytes, Value: value}}})
}

func (s *scene) isOverQuota(c Command) bool { return errors.Is(s.do(c).Err, ErrOverQuota) }

// withID is a publish whose id the queue remembers for 100 ms.
func withID(to uint64, id string) *Change {
	properties := message.Properties{MessageID: []byte(id)}
	put := putting(message.Envelope{Properties: properties.Append(nil)}, to)
	put.MessageID, put.Targets[0].DedupWindow = properties.MessageID, 100
	return &Change{Metered: true, Puts: []Put{put}}
}

func TestAMessageIDCountsOnceUntilItsRecordGoes(t *testing.T) {
	s := newScene(t)
	ids := func() int64 { return s.usage().MessageIDs / MessageIDBytes }
	for _, id := range []string{"consumed", "rejected", "purged", "purged"} {
		s.must(withID(s.a, id))
	}
	s.must(withID(s.b, "deleted"))
	consumed := taking(s.a, 1)
	consumed.Consumed = true
	s.must(&Change{Takes: []Take{consumed, taking(s.a, 2)}})
	s.must(&Purge{Queue: s.a})
	s.clock += 50
	s.must(withID(s.a, "purged"))
	s.reopen()
	s.expect("ids and timers", []int64{ids(), int64(s.records(tableTimer))}, []int64{3, 3})

	next := withID(s.a, "next")
	s.limitBytes(s.usage().Total() + Weight(next.Puts[0].Envelope) + MessageIDBytes - 1)
	s.expect("refused", s.isOverQuota(next), true)
	s.must(&Remove{Queues: []uint64{s.b}})
	s.tidy(50)
	s.expect("ids", ids(), int64(1))
	s.tidy(50)
	s.reopen()
	s.expect("ids", ids(), int64(0))
}

func TestAHandlerOfAFullVirtualHostLeavesIDsWithinTheReserve(t *testing.T) {
	s := newScene(t)
	s.must(withID(s.a, "00000"))
	s.limitBytes(0)
	var seq uint64
	for refused := false; !refused && seq < 10_000; {
		seq++
		c := withID(s.a, fmt.Sprintf("%05d", seq))
		c.Whole, c.Takes = true, []Take{taking(s.a, seq)}
		c.Takes[0].Consumed = true
		refused = s.isOverQuota(c)
	}
	s.expect("ids", s.usage().MessageIDs, Reserve(0)+MessageIDBytes)
}

func TestProducersCountPastTheirAllowanceUntilTheyAreForgotten(t *testing.T) {
	s := newScene(t)
	counted := func() int64 { return s.producerBytes.sums[s.VHosts["/"].ID] }
	for _, id := range [][]byte{ProducerID("ann", "p"), SequenceID("/", "s"), CarrierID("/", "ann", "source", 1)} {
		before, c := counted(), publishing(s.a)
		c.Producer, c.Number = id, 1
		s.must(c)
		s.expect("a new producer counts", counted() > before, true)
	}
	before, refused := counted(), publishing(s.a)
	refused.Producer, refused.Number, refused.Puts[0].Targets[0].Limited = ProducerID("ann", "p"), 2, true
	s.must(refused)
	s.expect("a refusal counts", counted() > before, true)
	before = counted()
	s.must(refused)
	s.expect("its repeat does not", counted(), before)
	s.expect("usage", s.usage().Producers, int64(0))

	s.limitBytes(1000)
	long := strings.Repeat("x", 30_000) // so that a few hundred are enough
	for i := 0; i < 300 && !s.isOverQuota(&Seal{Sequence: SequenceID("/", fmt.Sprint(long, i))}); {
		i++
	}
	s.reopen()
	s.expect("usage", s.usage().Producers > 1000 && s.usage().Producers < 70_000, true)
	for _, id := range [][]byte{SequenceID("/", "new"), CarrierID("/", "ann", "new", 1)} {
		s.expect("refused", s.isOverQuota(&Change{Metered: true, Producer: id, Number: 1}), true)
	}
	s.tidy(sequenceMillis)
	s.reopen()
	s.expect("records", s.records(tableProducer, tableProducerBytes), 0)
}

func TestWhatLevel1StoredCountsOnceTheLevelIsRaised(t *testing.T) {
	fill := func(s *scene) Usage {
		s.must(&Define{
			Exchanges: []Exchange{{VHost: "/", Name: "x", Type: "direct"}}, Policies: []Policy{{VHost: "/", Name: "p"}},
			Bindings: []Binding{{VHost: "/", Source: "x", Destination: "a", Key: "key"}},
		})
		s.must(&TendJournal{VHost: "/", Queue: "a", Cursor: "c"})
		for _, id := range []string{"first", "second"} {
			c := withID(s.a, id)
			c.Metered = false
			s.must(c)
		}
		s.reopen()
		s.must(&RaiseLevel{To: Level2})
		return s.usage()
	}
	s := newSceneAt(t, level1)
	upgraded := fill(s)
	s.expect("usage", upgraded, fill(newScene(t)))
	s.expect("definitions and ids", []int64{upgraded.Definitions, upgraded.MessageIDs}, []int64{6*DefinitionBytes + 9, 2 * MessageIDBytes})
}

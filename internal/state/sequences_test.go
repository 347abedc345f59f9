package state

import "testing"

var testSequence = SequenceID("/", "s")

func inSequence(n, to uint64) *Change {
	c := publishing(to)
	c.Producer, c.Number = testSequence, n
	return c
}

func TestASequenceStoresNothingPastARefusal(t *testing.T) {
	s := newScene(t)
	s.must(inSequence(1, s.a))
	second := inSequence(2, 0)
	second.Puts[0].Targets = []Target{{Queue: s.a}, {Queue: s.b, Limited: true}}
	s.expect("full queues", len(s.must(second).Full), 1)
	s.expect("the third is refused", s.do(inSequence(3, s.a)).Err != nil, true)
	s.reopen()
	second.Puts[0].Targets[1].MaxCount = 10
	for range 2 {
		s.must(inSequence(1, s.a))
		s.must(second)
		s.must(&Change{Producer: testSequence, Number: 3}) // which no queue takes
		s.must(inSequence(4, s.a))
		s.expect("lengths", s.lengths(), []int64{3, 1})
	}
}

func TestASealedSequenceTakesOnlyTheNumberThatItLacked(t *testing.T) {
	s := newScene(t)
	s.must(inSequence(1, s.a))
	s.expect("the seal", s.must(&Seal{Sequence: testSequence}).Count, int64(2))
	s.reopen()
	s.must(inSequence(2, s.a))
	s.expect("the third is refused", s.do(inSequence(3, s.a)).Err != nil, true)
	s.expect("a second seal", s.must(&Seal{Sequence: testSequence}).Count, int64(2))
	s.expect("messages", s.lengths()[0], int64(2))
}

func TestARetiredSequenceIsForgottenAfterAnHour(t *testing.T) {
	s := newScene(t)
	s.must(inSequence(1, s.a))
	s.tidy(2 * producerMillis)
	s.must(&Seal{Sequence: testSequence, Retire: true})
	s.tidy(producerMillis - 1)
	s.reopen()
	s.expect("records", s.records(tableProducer), 1)
	s.tidy(1)
	s.expect("records", s.records(tableProducer), 0)
}

func TestASequenceIsRememberedForAYearIfItHasStoredAnything(t *testing.T) {
	s := newScene(t)
	s.must(inSequence(1, s.a))
	s.must(&Seal{Sequence: SequenceID("/", "empty")})
	s.tidy(sequenceMillis - 1)
	s.reopen()
	s.expect("records", s.records(tableProducer), 1)
	s.must(inSequence(1, s.a))
	s.expect("messages", s.lengths()[0], int64(1))
	s.tidy(1)
	s.expect("records", s.records(tableProducer, tableTimer), 0)
}

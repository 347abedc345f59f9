package state

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

func numbered(n, to uint64) *Change {
	c := publishing(to)
	c.Producer, c.Number = ProducerID("guest", "p"), n
	return c
}

func TestEachNumberOfAProducerIsStoredOnceInAnyOrder(t *testing.T) {
	s, random, stored := newScene(t), rand.New(rand.NewPCG(1, 1)), map[uint64]bool{}
	for i := range uint64(600) {
		n := 1 + random.Uint64N(i/2+5)
		c := numbered(n, s.a)
		if refused := random.IntN(4) == 0; refused { // which must not count as seen
			c.Puts[0].Targets[0].Limited = true
		} else {
			stored[n] = true
		}
		s.must(c)
		s.expect(fmt.Sprint("messages after number ", n), s.lengths()[0], int64(len(stored)))
		if i%200 == 0 {
			s.reopen()
		}
	}
}

func TestAProducerIsForgottenOnlyAfterItsLastUse(t *testing.T) {
	s := newScene(t)
	s.must(numbered(1, s.a))
	s.tidy(producerMillis - 1)
	s.must(numbered(producerWindow+1, s.a))
	s.tidy(producerMillis - 1)
	s.expect("a number too old to know is refused", s.do(numbered(1, s.a)).Err != nil, true)
	s.reopen()
	s.tidy(1)
	s.expect("records", s.records(tableProducer, tableTimer), 0)
}

func TestAResendGoesOnlyToTheQueuesThatLackIt(t *testing.T) {
	s, c := newScene(t), numbered(1, 0)
	c.Puts[0].Targets = []Target{{Queue: s.a}, {Queue: s.b, Limited: true}}
	s.expect("refused before", s.must(c).Full[0].Again, false)
	s.must(&Change{Takes: []Take{taking(s.a, 1)}})
	s.reopen()
	s.expect("refused before", s.must(c).Full[0].Again, true)
	s.expect("lengths while one is full", s.lengths(), []int64{0, 0})
	c.Puts[0].Targets[1].MaxCount = 10
	for range 2 {
		s.expect("refusals", len(s.must(c).Full), 0)
		s.expect("lengths once there is room", s.lengths(), []int64{0, 1})
	}
	s.tidy(producerMillis)
	s.expect("records", s.records(tableProducer, tablePartial, tableTimer), 0)
}

func TestAProducerOutlastsAnOutageOfAnyLength(t *testing.T) {
	s := newScene(t)
	s.must(numbered(1, s.a))
	s.clock += 100 * producerMillis
	s.must(&Tidy{KeepProducersUntil: s.clock + 1})
	s.must(numbered(1, s.a))
	s.expect("messages", s.lengths()[0], int64(1))
	s.tidy(1)
	s.expect("records", s.records(tableProducer, tableTimer), 0)
}

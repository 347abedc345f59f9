package state

import (
	"fmt"
	"testing"
)

// paid applies a removal, and requires that it spends no more than it states.
func (s *scene) paid(c *Remove) {
	s.t.Helper()
	c.SetBudget(s.Machine)
	stated := c.Cost(s.Machine).Plus(Cost{Bytes: int64(len(marshal(c)))})
	if spent := s.must(c).Spent; !stated.Covers(spent) || spent.Records > 2*removalSlice {
		s.t.Fatalf("a removal spent %+v, and stated %+v", spent, stated)
	}
}

// dismantle finishes what is condemned, with a restart after the first slice.
func (s *scene) dismantle() {
	s.t.Helper()
	s.expect("something is condemned", s.Dismantling(), true)
	s.paid(s.NextRemoval())
	s.reopen()
	for next := s.NextRemoval(); next != nil; next = s.NextRemoval() {
		s.paid(next)
	}
	s.tidy(0)
	s.reopen()
}

func (s *scene) bindMany(source, destination string) {
	d := &Define{}
	for i := range removalSlice + 1000 {
		d.Bindings = append(d.Bindings, Binding{VHost: "/", Source: source, Destination: destination, Key: fmt.Sprint(i)})
	}
	s.must(d)
}

func TestAQueueOrAnExchangeWithManyBindingsGoesInSlicesThroughARestart(t *testing.T) {
	s := newScene(t)
	s.must(&Define{Exchanges: []Exchange{{VHost: "/", Name: "x", Type: "direct"}}})
	s.bindMany("amq.direct", "a")
	s.bindMany("x", "b")
	s.must(publishing(s.a))
	s.expect("a refusal condemns nothing", s.do(&Remove{Queues: []uint64{s.a}, IfEmpty: true}).Err != nil && !s.Dismantling(), true)
	s.paid(&Remove{Queues: []uint64{s.a}, Exchanges: []Name{{VHost: "/", Name: "x"}}})
	s.dismantle()
	s.expect("queues, exchanges and bindings", []int{s.records(tableQueue), s.records(tableExchange), s.records(tableBinding, tableCondemned)}, []int{1, 0, 0})
	s.expect("discards", s.discarded(Purged), int64(1))
}

func TestALongChainOfAutoDeleteExchangesGoesInSlices(t *testing.T) {
	const length = 450
	s, d := newScene(t), &Define{Bindings: []Binding{{VHost: "/", Source: "0", Destination: "a"}}}
	for i := range length {
		d.Exchanges = append(d.Exchanges, Exchange{VHost: "/", Name: fmt.Sprint(i), Type: "fanout", AutoDelete: true})
		if i > 0 {
			d.Bindings = append(d.Bindings, Binding{VHost: "/", Source: fmt.Sprint(i), Destination: fmt.Sprint(i - 1), ToExchange: true})
		}
	}
	s.must(d)
	s.paid(&Remove{Queues: []uint64{s.a}})
	s.dismantle()
	s.expect("records", s.records(tableExchange, tableBinding, tableCondemned), 0)
}

func TestALargeVirtualHostGoesInSlicesAndLeavesNothing(t *testing.T) {
	s, d := newScene(t), &Define{}
	for i := range 1000 {
		name := fmt.Sprint(i)
		d.Queues = append(d.Queues, QueueDef{VHost: "/", Name: name})
		d.Exchanges = append(d.Exchanges, Exchange{VHost: "/", Name: name, Type: "direct"})
		d.Policies = append(d.Policies, Policy{VHost: "/", Name: name})
		d.Bindings = append(d.Bindings, Binding{VHost: "/", Source: "amq.topic", Destination: name, ToExchange: true})
	}
	s.must(d)
	s.bindMany("amq.direct", "a")
	s.must(checkingIn(blobNumbered(1), s.a, s.b))
	s.must(journalling(s.a, 1))
	s.must(identified(s.b))
	s.paid(&Remove{VHosts: []string{"/"}})
	s.dismantle()
	for table := byte(tableMeta + 1); table != 0; table++ {
		if table != tableDiscardTotals && table != tableSetting {
			s.expect("records in table "+string(table), s.records(table), 0)
		}
	}
	s.expect("discards", s.discarded(Purged), int64(2))
}

package state

import (
	"fmt"
	"testing"
)

// storeImport stores all but the first slice of many bindings to the queues a and b, and returns that.
func (s *scene) storeImport(bindings int) *Define {
	d := &Define{Exchanges: []Exchange{{VHost: "/", Name: "x", Type: "direct"}}}
	for i := range bindings {
		d.Bindings = append(d.Bindings, Binding{VHost: "/", Source: "x", Destination: string(rune('a' + i%2)), Key: fmt.Sprint(i)})
	}
	slices := d.Slices()
	for _, slice := range slices[1:] {
		s.must(&Import{ID: 7, Store: slice})
	}
	s.reopen()
	return slices[0]
}

func (s *scene) nextImport() *Import {
	s.Lock()
	defer s.Unlock()
	return s.NextImport()
}

func TestAnImportThatWasNotDecidedLeavesNothing(t *testing.T) {
	s := newScene(t)
	s.storeImport(3000)
	s.expect("something to apply", s.nextImport() != nil, false)
	s.expect("undecided", s.UndecidedImports(), []uint64{7})
	s.must(&Import{ID: 7, Abandon: true})
	s.tidy(0)
	s.expect("records", s.records(tableExchange, tableBinding, tableImport, tableImportSlice), 0)
}

func TestADecidedImportEndsThroughARestartAndADeletion(t *testing.T) {
	s := newScene(t)
	s.must(&Import{ID: 7, Decide: s.storeImport(3000)})
	s.reopen()
	s.must(&Remove{Queues: []uint64{s.b}})
	for next := s.nextImport(); next != nil; next = s.nextImport() {
		s.expect("the slice is covered", next.Cost().Covers(s.must(next).Spent), true)
	}
	s.expect("records", []int{s.records(tableBinding), s.records(tableImport, tableImportSlice)}, []int{1500, 0})
}

package exchange

// edge is a binding in a Graph.
type edge struct {
	Binding
	target *target
	// next is the destination, if that is an exchange.
	next *node
	// places holds the edge's position in each list that it belongs to.
	places [roles]int
	// epoch is that of the last Route in which one of its headers matched, if it needs only one.
	epoch uint64
}

type edgeKey struct {
	source, destination string
	toExchange          bool
	key, identity       string
}

func keyOf(b Binding) edgeKey {
	return edgeKey{b.Source, b.Destination, b.ToExchange, b.Key, b.Identity}
}

// role says which of an edge's three lists is meant.
type role int

const (
	inSource role = iota
	inTarget
	inIndex
	roles
)

// edgeList is a set with constant-time changes that is as fast to scan as a slice.
type edgeList []*edge

func (l *edgeList) add(e *edge, r role) {
	e.places[r] = len(*l)
	*l = append(*l, e)
}

func (l *edgeList) remove(e *edge, r role) {
	list, last := *l, len(*l)-1
	moved := list[last]
	moved.places[r] = e.places[r]
	list[e.places[r]] = moved
	list[last] = nil
	*l = list[:last]
}

// bindings runs backwards, because removing an edge then moves only one that
// has been yielded already.
func (l *edgeList) bindings(yield func(Binding) bool) {
	for i := len(*l) - 1; i >= 0; i = min(i, len(*l)) - 1 {
		if !yield((*l)[i].Binding) {
			return
		}
	}
}

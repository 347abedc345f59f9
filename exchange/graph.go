package exchange

import "iter"

// Kind is an exchange's rule for matching messages with bindings.
type Kind string

// The kinds of exchange, named as in AMQP.
const (
	Direct  Kind = "direct"
	Fanout  Kind = "fanout"
	Topic   Kind = "topic"
	Headers Kind = "headers"
	// ConsistentHash gives each message to one binding, whose key is its weight.
	ConsistentHash Kind = "x-consistent-hash"
)

// Kinds returns every kind that this package defines.
func Kinds() []Kind { return []Kind{Direct, Fanout, Headers, Topic, ConsistentHash} }

// Header is one condition of a binding on a headers exchange.
type Header struct {
	Name string
	// Value is in the caller's canonical form, and is compared for equality.
	Value string
	// AnyValue asks only that the header be present.
	AnyValue bool
}

// Binding leads from an exchange to a queue or to another exchange. Its first
// five fields tell it apart from other bindings. A Graph keeps its slices, so
// they must not be changed afterwards.
type Binding struct {
	Source      string
	Destination string
	ToExchange  bool
	Key         string
	// Identity is the canonical form of the binding's arguments.
	Identity string
	// Arguments is carried for the caller and never read.
	Arguments []byte
	// Headers must all hold for a headers exchange to match, or one of them if
	// MatchAny is set.
	Headers  []Header
	MatchAny bool
}

// Size returns the length of its names and arguments.
func (b *Binding) Size() int {
	return len(b.Source) + len(b.Destination) + len(b.Key) + len(b.Arguments)
}

// Graph holds the exchanges and bindings of one virtual host. The default
// exchange, "", is built in: it has no bindings and no alternate, and routes to
// the queue that the key names.
//
// A Graph is not safe for concurrent use, not even by calls to Route alone,
// which marks what it has visited in place.
type Graph struct {
	exchanges map[string]*node
	targets   map[targetKey]*target
	edges     map[edgeKey]*edge
	// edgeBytes sums the Size of the edges.
	edgeBytes int64
	// epoch numbers the calls to Route, so that no mark ever needs clearing.
	epoch uint64
}

// node is an exchange.
type node struct {
	name string
	out  edgeList
	// index is nil for the default exchange.
	index index
	mark  mark
}

type targetKey struct {
	name       string
	toExchange bool
}

// target is the destination of at least one binding.
type target struct {
	in edgeList
	// epoch is that of the last Route whose result holds this queue.
	epoch uint64
}

// NewGraph returns a Graph that has only the default exchange.
func NewGraph() *Graph {
	return &Graph{
		exchanges: map[string]*node{"": {}},
		targets:   map[targetKey]*target{},
		edges:     map[edgeKey]*edge{},
	}
}

// Declare adds an exchange, unless one has that name already. An exchange of a
// kind that this package does not define matches as a direct one.
func (g *Graph) Declare(name string, kind Kind) {
	if g.exchanges[name] == nil {
		g.exchanges[name] = &node{name: name, index: newIndex(kind)}
	}
}

// Delete removes an exchange with any bindings that still lead from or to it.
// The default exchange stays.
func (g *Graph) Delete(name string) {
	if name == "" {
		return
	}
	for b := range g.From(name) {
		g.Unbind(b)
	}
	for b := range g.To(name, true) {
		g.Unbind(b)
	}
	delete(g.exchanges, name)
}

// Bind adds a binding and reports whether it did. It does not if the binding
// exists, or if an exchange at either end is undeclared or the default one.
func (g *Graph) Bind(b Binding) bool {
	source := g.bindable(b.Source)
	if source == nil || g.Has(b) {
		return false
	}
	e := &edge{Binding: b}
	if b.ToExchange {
		e.next = g.bindable(b.Destination)
		if e.next == nil {
			return false
		}
	}
	key := targetKey{b.Destination, b.ToExchange}
	e.target = g.targets[key]
	if e.target == nil {
		e.target = &target{}
		g.targets[key] = e.target
	}
	g.edges[keyOf(b)] = e
	g.edgeBytes += int64(e.Size())
	e.target.in.add(e, inTarget)
	source.out.add(e, inSource)
	source.index.add(e)
	return true
}

func (g *Graph) bindable(name string) *node {
	if name == "" {
		return nil
	}
	return g.exchanges[name]
}

// Unbind removes a binding and reports whether it existed.
func (g *Graph) Unbind(b Binding) bool {
	key := keyOf(b)
	e := g.edges[key]
	if e == nil {
		return false
	}
	delete(g.edges, key)
	g.edgeBytes -= int64(e.Size())
	source := g.exchanges[b.Source]
	source.index.remove(e)
	source.out.remove(e, inSource)
	e.target.in.remove(e, inTarget)
	if len(e.target.in) == 0 {
		delete(g.targets, targetKey{b.Destination, b.ToExchange})
	}
	return true
}

// Bindings returns how many there are, and the sum of their sizes.
func (g *Graph) Bindings() (count, bytes int64) { return int64(len(g.edges)), g.edgeBytes }

// Has reports whether the binding exists.
func (g *Graph) Has(b Binding) bool { return g.edges[keyOf(b)] != nil }

// From yields the bindings of an exchange, in no fixed order. The loop may
// unbind the binding that it was just given.
func (g *Graph) From(source string) iter.Seq[Binding] { return g.from(source).bindings }

// To yields the bindings that lead to a queue or an exchange, as From does.
func (g *Graph) To(destination string, toExchange bool) iter.Seq[Binding] {
	return g.to(destination, toExchange).bindings
}

// CountFrom returns the number of bindings that From yields.
func (g *Graph) CountFrom(source string) int { return len(*g.from(source)) }

// CountTo returns the number of bindings that To yields.
func (g *Graph) CountTo(destination string, toExchange bool) int {
	return len(*g.to(destination, toExchange))
}

func (g *Graph) from(source string) *edgeList {
	if n := g.exchanges[source]; n != nil {
		return &n.out
	}
	return new(edgeList)
}

func (g *Graph) to(destination string, toExchange bool) *edgeList {
	if t := g.targets[targetKey{destination, toExchange}]; t != nil {
		return &t.in
	}
	return new(edgeList)
}

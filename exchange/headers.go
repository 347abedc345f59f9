package exchange

import (
	"cmp"
	"slices"
)

// headersIndex first finds the conditions that a message meets, and from them the bindings. Those that
// need any one condition hang on each of theirs. Those that need all are in a trie of conditions, in
// which a message goes only along the ones that it meets.
//
// As in RabbitMQ, a binding with no condition matches every message under "all", and none under "any".
type headersIndex struct {
	conditions map[Header]*condition
	options    map[*edge][]*option
	root       headersNode
	nodes      map[headersBranch]*headersNode

	// Reused from one message to the next.
	met     []*condition
	pending []*headersNode
}

// A condition is shared by all the bindings that have it.
type condition struct {
	Header
	users   int
	options []*option
	// epoch is that of the last Route whose message met it.
	epoch uint64
}

// An option is one way for a binding to match that needs any one condition.
type option struct {
	edge      *edge
	condition *condition
	place     int // in condition.options
}

type headersBranch struct {
	parent    *headersNode
	condition *condition
}

type headersNode struct {
	headersBranch
	place    int // in parent.children
	children []*headersNode
	edges    edgeList
}

func newHeadersIndex() *headersIndex {
	return &headersIndex{conditions: map[Header]*condition{}, options: map[*edge][]*option{}, nodes: map[headersBranch]*headersNode{}}
}

// conditionsOf puts them in one order, so that bindings which share some also share a path in the trie.
func conditionsOf(e *edge) []Header {
	headers := slices.Clone(e.Headers)
	for i, h := range headers {
		if h.AnyValue {
			headers[i].Value = ""
		}
	}
	slices.SortStableFunc(headers, func(a, b Header) int { return cmp.Compare(a.Name, b.Name) })
	return headers
}

func (x *headersIndex) use(h Header) *condition {
	c := x.conditions[h]
	if c == nil {
		c = &condition{Header: h}
		x.conditions[h] = c
	}
	c.users++
	return c
}

func (x *headersIndex) letGo(c *condition) {
	c.users--
	if c.users == 0 {
		delete(x.conditions, c.Header)
	}
}

func (x *headersIndex) add(e *edge) {
	if e.MatchAny {
		for _, h := range conditionsOf(e) {
			c := x.use(h)
			o := &option{e, c, len(c.options)}
			c.options, x.options[e] = append(c.options, o), append(x.options[e], o)
		}
		return
	}
	n := &x.root
	for _, h := range conditionsOf(e) {
		branch := headersBranch{n, x.use(h)}
		if x.nodes[branch] == nil {
			x.nodes[branch] = &headersNode{headersBranch: branch, place: len(n.children)}
			n.children = append(n.children, x.nodes[branch])
		}
		n = x.nodes[branch]
	}
	n.edges.add(e, inIndex)
}

func (x *headersIndex) remove(e *edge) {
	if e.MatchAny {
		for _, o := range x.options[e] {
			moveLast(&o.condition.options, o.place).place = o.place
			x.letGo(o.condition)
		}
		delete(x.options, e)
		return
	}
	n := &x.root
	for _, h := range conditionsOf(e) {
		n = x.nodes[headersBranch{n, x.conditions[h]}]
	}
	n.edges.remove(e, inIndex)
	for ; n.parent != nil; n = n.parent {
		x.letGo(n.condition)
		if len(n.edges) == 0 && len(n.children) == 0 {
			delete(x.nodes, n.headersBranch)
			moveLast(&n.parent.children, n.place).place = n.place
		}
	}
}

// moveLast removes an item by putting the last in its place, and returns the one that was last.
func moveLast[T any](list *[]*T, place int) *T {
	moved := *last(*list)
	(*list)[place] = moved
	*last(*list) = nil
	*list = (*list)[:len(*list)-1]
	return moved
}

func (x *headersIndex) match(q *query, found []*edge) []*edge {
	x.findMet(q)
	for _, c := range x.met {
		for _, o := range c.options {
			if o.edge.epoch != q.epoch {
				o.edge.epoch = q.epoch
				found = append(found, o.edge)
			} else if !q.spend(1) {
				return found
			}
		}
	}
	x.pending = append(x.pending[:0], &x.root)
	for len(x.pending) > 0 && !q.exhausted() {
		n := pop(&x.pending)
		found = append(found, n.edges...)
		x.descend(q, n)
	}
	return found
}

// findMet, like descend, goes through the shorter of its two lists and looks each item up in the other.
func (x *headersIndex) findMet(q *query) {
	x.met = x.met[:0]
	if len(x.conditions) == 0 {
		return
	}
	meet := func(c *condition) {
		if c != nil {
			c.epoch, x.met = q.epoch, append(x.met, c)
		}
	}
	headers := q.headers()
	if len(x.conditions) <= len(headers) {
		for _, c := range x.conditions {
			q.spend(lookupSteps(c.Value))
			if value, ok := headers[c.Name]; ok && (c.AnyValue || value == c.Value) {
				meet(c)
			}
		}
	} else {
		for name, value := range headers {
			q.spend(1 + lookupSteps(value))
			meet(x.conditions[Header{Name: name, Value: value}])
			meet(x.conditions[Header{Name: name, AnyValue: true}])
		}
	}
	// The order of a map must not show in a trace.
	slices.SortFunc(x.met, func(a, b *condition) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Value, b.Value)) })
	q.spend(len(x.met))
}

func (x *headersIndex) descend(q *query, n *headersNode) {
	q.spend(min(len(n.children), len(x.met)))
	if len(n.children) <= len(x.met) {
		for _, child := range n.children {
			if child.condition.epoch == q.epoch {
				x.pending = append(x.pending, child)
			}
		}
		return
	}
	for _, c := range x.met {
		if child := x.nodes[headersBranch{n, c}]; child != nil {
			x.pending = append(x.pending, child)
		}
	}
}

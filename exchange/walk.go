package exchange

// walk is the state of one Route: a depth-first search on explicit stacks.
//
// Whether an exchange needs its alternate is known only when all that it leads
// to has been tried, and exchanges in a ring lead to each other. So the search
// finds strongly connected components as it goes (Gabow's path-based method),
// here called rings; a lone exchange is a ring of one. A ring that is explored
// and has reached no queue adds its members' alternates as further hops.
type walk struct {
	graph    *Graph
	query    query
	resolver Resolver
	result   *Result

	path      []frame
	hops      []*node // exchanges that the frames on the path have yet to try
	open      []*node // members of the unfinished rings, in order of arrival
	rings     []ring
	waiting   []*node // the open exchanges not yet asked for an alternate
	handovers []handover
	matches   []*edge
	named     map[string]struct{} // unbound queues that the default exchange chose
}

// mark is what a walk knows of an exchange, if epoch is the Graph's.
type mark struct {
	epoch   uint64
	place   int // in walk.open
	matched bool
	closed  bool
	reached bool // it led to a queue; set when closed
}

type frame struct {
	node *node
	hops int // where its own part of walk.hops begins
}

type ring struct {
	first   int // where its members begin in walk.open
	reached bool
}

// handover records that an exchange gave the message to its alternate.
type handover struct{ from, to *node }

func (w *walk) run(start *node) {
	w.enter(start)
	for len(w.path) > 0 {
		top := *last(w.path)
		if len(w.hops) > top.hops {
			w.follow(pop(&w.hops))
			continue
		}
		if r := *last(w.rings); r.first == top.node.mark.place {
			if !r.reached && w.handOver(r) {
				continue
			}
			w.closeRing()
		}
		pop(&w.path)
	}
}

func (w *walk) follow(n *node) {
	switch {
	case n.mark.epoch != w.graph.epoch:
		w.enter(n)
	case n.mark.closed:
		w.reach(n.mark.reached)
	default:
		// The path has come back to n: all from there to here is one ring.
		for last(w.rings).first > n.mark.place {
			w.reach(pop(&w.rings).reached)
		}
	}
}

func (w *walk) reach(reached bool) {
	if reached && len(w.rings) > 0 {
		last(w.rings).reached = true
	}
}

func (w *walk) enter(n *node) {
	n.mark = mark{epoch: w.graph.epoch, place: len(w.open)}
	w.rings = append(w.rings, ring{first: len(w.open)})
	w.open = append(w.open, n)
	w.path = append(w.path, frame{n, len(w.hops)})
	if n.index == nil {
		n.mark.matched = w.matchQueueNames()
	} else {
		w.waiting = append(w.waiting, n)
		n.mark.matched = w.matchBindings(n)
	}
	if !n.mark.matched {
		w.trace(Step{Exchange: n.name, Event: EventNoMatch})
	}
}

func (w *walk) matchBindings(n *node) bool {
	w.matches = w.matches[:0]
	if !w.query.exhausted() {
		w.matches = n.index.match(&w.query, w.matches)
	}
	w.result.Work += len(w.matches)
	for _, e := range w.matches {
		if w.result.Trace {
			w.trace(matchStep(n, e))
		}
		if e.ToExchange {
			w.hops = append(w.hops, e.next)
			continue
		}
		w.reach(true)
		if e.target.epoch != w.graph.epoch {
			e.target.epoch = w.graph.epoch
			w.result.Queues = append(w.result.Queues, e.Destination)
		}
	}
	return len(w.matches) > 0
}

func matchStep(n *node, e *edge) Step {
	step := Step{Exchange: n.name, Event: EventMatch, Key: e.Key, Destination: e.Destination, ToExchange: e.ToExchange}
	if h, ok := n.index.(*hashIndex); ok {
		step.HashedBy = h.by.String()
	}
	return step
}

// matchQueueNames is the default exchange.
func (w *walk) matchQueueNames() (matched bool) {
	// One key at the first exchange cannot repeat a queue, and is the common case.
	alone := len(w.query.Keys) == 1 && len(w.path) == 1
	for _, key := range w.query.Keys {
		if !w.resolver.HasQueue(key) {
			continue
		}
		matched = true
		w.trace(Step{Event: EventMatch, Key: key, Destination: key})
		if alone || w.claimQueue(key) {
			w.result.Queues = append(w.result.Queues, key)
		}
	}
	if len(w.named) > 0 {
		clear(w.named)
	}
	w.reach(matched)
	return matched
}

// claimQueue reports whether the queue is not in the result yet, and notes that it now is.
func (w *walk) claimQueue(name string) bool {
	if t := w.graph.targets[targetKey{name: name}]; t != nil {
		fresh := t.epoch != w.graph.epoch
		t.epoch = w.graph.epoch
		return fresh
	}
	if w.named == nil {
		w.named = map[string]struct{}{}
	}
	_, seen := w.named[name]
	w.named[name] = struct{}{}
	return !seen
}

// handOver adds the alternates of the ring's members that were not asked
// before, and reports whether there are any.
func (w *walk) handOver(r ring) bool {
	before := len(w.hops)
	for len(w.waiting) > 0 && (*last(w.waiting)).mark.place >= r.first {
		n := pop(&w.waiting)
		if n.mark.matched {
			w.trace(Step{Exchange: n.name, Event: EventDeadEnd})
		}
		name, ok := w.resolver.Alternate(n.name)
		if !ok {
			continue
		}
		alternate := w.graph.exchanges[name]
		if alternate == nil {
			w.warn(Warning{MissingAlternate, n.name, name}, EventMissingAlternate)
			continue
		}
		w.trace(Step{Exchange: n.name, Event: EventAlternate, Destination: name, ToExchange: true})
		w.handovers = append(w.handovers, handover{n, alternate})
		w.hops = append(w.hops, alternate)
	}
	return len(w.hops) > before
}

// closeRing finishes the innermost ring. A handover that stayed inside it is a
// loop; the latest one is reported, because it closed the loop.
func (w *walk) closeRing() {
	r := pop(&w.rings)
	for warned := false; len(w.handovers) > 0 && last(w.handovers).from.mark.place >= r.first; {
		if h := pop(&w.handovers); !warned && !h.to.mark.closed {
			warned = true
			w.warn(Warning{Loop, h.from.name, h.to.name}, EventLoop)
		}
	}
	for len(w.waiting) > 0 && (*last(w.waiting)).mark.place >= r.first {
		pop(&w.waiting)
	}
	for _, n := range w.open[r.first:] {
		n.mark.closed, n.mark.reached = true, r.reached
	}
	w.open = w.open[:r.first]
	w.reach(r.reached)
}

func (w *walk) warn(warning Warning, event Event) {
	w.result.Warnings = append(w.result.Warnings, warning)
	w.trace(Step{Exchange: warning.Exchange, Event: event, Destination: warning.Alternate, ToExchange: true})
}

func (w *walk) trace(s Step) {
	if w.result.Trace {
		w.result.Steps = append(w.result.Steps, s)
	}
}

func last[T any](stack []T) *T { return &stack[len(stack)-1] }

func pop[T any](stack *[]T) T {
	top := *last(*stack)
	*stack = (*stack)[:len(*stack)-1]
	return top
}

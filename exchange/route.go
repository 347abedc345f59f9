package exchange

// Message is what routing needs to know of a message.
type Message struct {
	// Keys holds the routing key, then those of the CC and BCC headers.
	Keys []string
	// Headers returns their values by name, in the canonical form that bindings use. Route
	// calls it once at most. It may be nil if the message has no headers.
	Headers func() map[string]string
	// These are the properties that a consistent-hash exchange can hash.
	MessageID, CorrelationID []byte
	Timestamp                uint64
}

// Resolver answers the questions whose answers are kept outside a Graph. Its
// methods must not route in that Graph or change it.
type Resolver interface {
	// Alternate returns the exchange's effective alternate, which need not exist.
	Alternate(exchange string) (name string, ok bool)
	// HasQueue reports whether the default exchange can route to this name.
	HasQueue(name string) bool
}

// Outcome sums up how routing ended.
type Outcome string

// A message that reached any queue is Routed, whatever else it met. Of the other
// outcomes, MissingAlternate goes before Loop, and Loop before Unroutable.
const (
	Routed           Outcome = "routed"
	Unroutable       Outcome = "unroutable"
	MissingAlternate Outcome = "missing-alternate"
	Loop             Outcome = "loop"
	// OverLimit means that the search was given up after MaxRouteSteps. The Result names no queue.
	OverLimit Outcome = "over-limit"
)

// Warning reports an alternate that does not exist, or that closes a loop.
type Warning struct {
	// Outcome is MissingAlternate or Loop.
	Outcome             Outcome
	Exchange, Alternate string
}

// Event says what happened at a Step.
type Event string

// The events of a trace.
const (
	// EventMatch: a binding of the exchange matched and led to Destination.
	EventMatch Event = "match"
	// EventNoMatch: none of the exchange's bindings matched.
	EventNoMatch Event = "no-match"
	// EventDeadEnd: bindings matched, but none of them led to a queue.
	EventDeadEnd Event = "dead-end"
	// EventAlternate: the exchange handed the message to Destination.
	EventAlternate Event = "alternate"
	// EventMissingAlternate: its alternate, Destination, does not exist.
	EventMissingAlternate Event = "missing-alternate"
	// EventLoop: handing the message to Destination closed a loop.
	EventLoop Event = "loop"
)

// Step is one thing that happened to a message at an exchange.
type Step struct {
	Exchange string `json:"exchange"`
	Event    Event  `json:"event"`
	// Key is the binding's key, for EventMatch.
	Key         string `json:"key"`
	Destination string `json:"destination"`
	ToExchange  bool   `json:"to_exchange"`
	// HashedBy says what a consistent-hash exchange has picked the binding by.
	HashedBy string `json:"hashed_by,omitempty"`
}

// Result is the answer of Route. The zero value is ready for use. Passing the
// same Result again overwrites it, and spares every allocation.
type Result struct {
	// Queues names each queue once.
	Queues   []string
	Outcome  Outcome
	Warnings []Warning
	// Steps is filled, in order, only if the caller has set Trace.
	Steps []Step
	Trace bool
	// Work is what the search took, which is the steps that MaxRouteSteps limits, and one for each binding that matched.
	Work int

	walk walk
}

// Route finds the queues for a message that is published to an exchange. An
// exchange that does not exist routes nothing.
func (g *Graph) Route(exchange string, m Message, r Resolver, into *Result) {
	into.Queues, into.Warnings, into.Steps = into.Queues[:0], into.Warnings[:0], into.Steps[:0]
	into.Work = 0
	if start := g.exchanges[exchange]; start != nil {
		g.epoch++
		w := &into.walk
		w.graph, w.query, w.resolver, w.result = g, query{Message: m, epoch: g.epoch}, r, into
		w.run(start)
		// A Result that is kept must not keep the message alive.
		w.query = query{steps: w.query.steps}
		into.Work += w.query.steps
		if w.query.exhausted() {
			into.Queues, into.Warnings, into.Outcome = into.Queues[:0], into.Warnings[:0], OverLimit
			return
		}
	}
	into.Outcome = into.outcome()
}

func (r *Result) outcome() Outcome {
	if len(r.Queues) > 0 {
		return Routed
	}
	outcome := Unroutable
	for _, w := range r.Warnings {
		if outcome != MissingAlternate {
			outcome = w.Outcome
		}
	}
	return outcome
}

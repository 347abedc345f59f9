package exchange

import (
	"hash/fnv"
	"math"
	"strconv"
)

// A consistent-hash exchange gives each message to one binding, by rendezvous hashing: every binding draws a
// lot from the message's key and its own destination, scaled by its weight, and the lowest lot wins. So the
// choice depends only on which bindings exist, and a binding that comes or goes moves only the keys that it wins.
//
// Users rely on a key keeping its queue from one release to the next, so the arithmetic here must never change.

// The properties that an exchange can hash.
const (
	PropertyMessageID     = "message_id"
	PropertyCorrelationID = "correlation_id"
	PropertyTimestamp     = "timestamp"
)

// HashBy says what of a message a consistent-hash exchange hashes. Its zero value is the routing key.
type HashBy struct {
	// At most one of these is set.
	Header, Property string
}

// String describes it for people.
func (by HashBy) String() string {
	switch {
	case by.Header != "":
		return "header " + by.Header
	case by.Property != "":
		return "property " + by.Property
	}
	return "routing key"
}

// SetHashBy does nothing to an exchange of another kind.
func (g *Graph) SetHashBy(name string, by HashBy) {
	if h := g.hashIndexOf(name); h != nil {
		h.by = by
	}
}

func (g *Graph) hashIndexOf(name string) *hashIndex {
	n := g.exchanges[name]
	if n == nil {
		return nil
	}
	h, _ := n.index.(*hashIndex)
	return h
}

// Weight reads the key of a binding from a consistent-hash exchange.
func Weight(key string) (weight int64, ok bool) {
	weight, err := strconv.ParseInt(key, 10, 64)
	return weight, err == nil && weight >= 1
}

// Shares returns a function that gives the fraction of all keys that a binding of the exchange gets.
// It returns nil unless that is a consistent-hash exchange.
func (g *Graph) Shares(name string) func(Binding) float64 {
	h := g.hashIndexOf(name)
	if h == nil {
		return nil
	}
	// Bindings to one destination draw the same lots, so the heaviest always beats the others.
	heaviest, total := map[*target]int{}, 0.0
	for i, e := range h.edges {
		if best, seen := heaviest[e.target]; !seen || h.entrants[i].weight > h.entrants[best].weight {
			heaviest[e.target] = i
		}
	}
	for _, i := range heaviest {
		total += h.entrants[i].weight
	}
	shares := make(map[edgeKey]float64, len(heaviest))
	for _, i := range heaviest {
		shares[keyOf(h.edges[i].Binding)] = h.entrants[i].weight / total
	}
	return func(b Binding) float64 { return shares[keyOf(b)] }
}

type hashIndex struct {
	by    HashBy
	edges edgeList
	// entrants runs parallel to edges, so that a draw reads one array.
	entrants []entrant
}

type entrant struct {
	seed   uint64
	weight float64
}

// lotsPerStep is how many lots take about as long as a look-up.
const lotsPerStep = 8

func (h *hashIndex) add(e *edge) {
	seed := hashOf(e.Destination)
	if e.ToExchange {
		seed = ^seed
	}
	weight, ok := Weight(e.Key)
	if !ok { // the exchange was made anew with this kind, after the binding had been checked
		weight = 1
	}
	h.edges.add(e, inIndex)
	h.entrants = append(h.entrants, entrant{seed, float64(weight)})
}

func (h *hashIndex) remove(e *edge) {
	h.entrants[e.places[inIndex]] = *last(h.entrants)
	pop(&h.entrants)
	h.edges.remove(e, inIndex)
}

func (h *hashIndex) match(q *query, found []*edge) []*edge {
	if len(h.edges) == 0 {
		return found
	}
	text := h.textOf(q)
	if !q.spend(lookupSteps(text) + len(h.edges)/lotsPerStep) {
		return found
	}
	key, winner, lowest := hashOf(text), 0, math.Inf(1)
	for i, e := range h.entrants {
		// u is uniform between 0 and 1. The lot is -ln(u)/weight, which is at least (1-u)/weight.
		u := (float64(scramble(key+e.seed)>>12) + 0.5) / (1 << 52)
		if 1-u > lowest*e.weight {
			continue
		}
		if lot := -math.Log(u) / e.weight; lot < lowest {
			winner, lowest = i, lot
		}
	}
	return append(found, h.edges[winner])
}

// textOf is empty for a message that lacks what is hashed, so all such messages go one way.
func (h *hashIndex) textOf(q *query) string {
	switch {
	case h.by.Header != "":
		return q.headers()[h.by.Header]
	case h.by.Property == PropertyMessageID:
		return string(q.MessageID)
	case h.by.Property == PropertyCorrelationID:
		return string(q.CorrelationID)
	case h.by.Property == PropertyTimestamp:
		return strconv.FormatUint(q.Timestamp, 10)
	case len(q.Keys) == 0:
		return ""
	}
	return q.Keys[0]
}

func hashOf(text string) uint64 {
	h := fnv.New64a()
	_, _ = h.Write([]byte(text)) // a hash takes anything
	return scramble(h.Sum64())
}

// scramble is SplitMix64's finaliser: each bit of x changes about half of the result's.
func scramble(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

package api

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// A step is a message that a search has found. It has either a sighting or a discard.
type step struct {
	sighting *view.Sighting
	discard  *view.Discard
	// id is the message's, and cause that of the message whose handler sent it.
	id, cause string
	rank      rank
}

// A rank orders steps. It stays the same while a message moves on, so a page can begin at one.
type rank struct {
	// arrival is 0 for a message that an earlier release stored. at is a time, if that has to decide.
	arrival uint64
	at      int64
	// behind counts the steps by which it has been put back, to follow its cause.
	behind int
}

func (r rank) compare(other rank) int {
	return cmp.Or(cmp.Compare(r.arrival, other.arrival), cmp.Compare(r.at, other.at), cmp.Compare(r.behind, other.behind))
}

func rankOf(arrival uint64, at int64) rank {
	if arrival == 0 {
		return rank{at: at}
	}
	return rank{arrival: arrival}
}

func sightingStep(s *view.Sighting, arrival uint64) step {
	m := &s.Message
	header, _ := m.Properties.Headers.Get(message.HeaderReceivedID)
	cause, _ := header.Text()
	return step{sighting: s, id: m.Properties.MessageID, cause: cause, rank: rankOf(arrival, cmp.Or(m.ArrivedAt, m.ConsumedAt))}
}

func discardStep(d *view.Discard) step {
	s := step{discard: d, id: d.MessageID, cause: d.ReceivedID, rank: rankOf(d.Arrival, d.At)}
	if d.Kind == view.KindExchange { // messages that enter no queue can share an arrival
		s.rank.at = d.At
	}
	return s
}

// place returns the virtual host and the name of the step's queue or exchange.
func (s *step) place() (vhost, name string) {
	if s.discard != nil {
		return s.discard.VHost, s.discard.Name
	}
	return s.sighting.VHost, s.sighting.Queue
}

// inOrder sorts steps by their arrival, but puts none before the first that has the id of its cause.
func inOrder(steps []step) []step {
	byRank := func(a, b step) int {
		aHost, aName := a.place()
		bHost, bName := b.place()
		return cmp.Or(a.rank.compare(b.rank), cmp.Compare(aHost, bHost), cmp.Compare(aName, bName))
	}
	slices.SortStableFunc(steps, byRank)
	firsts := map[string]*step{}
	for i := range slices.Backward(steps) {
		firsts[steps[i].id] = &steps[i]
	}
	delete(firsts, "")
	visited := map[*step]bool{} // which also ends a ring of causes
	var followCause func(s *step)
	followCause = func(s *step) {
		cause := firsts[s.cause]
		if visited[s] || cause == nil || s.cause == s.id {
			return
		}
		visited[s] = true
		followCause(cause)
		if s.rank.compare(cause.rank) <= 0 {
			s.rank = cause.rank
			s.rank.behind++
		}
	}
	for i := range steps {
		followCause(&steps[i])
	}
	slices.SortStableFunc(steps, byRank)
	return steps
}

// A bookmark is where a page begins: after so many of the steps that have a rank.
type bookmark struct {
	rank
	passed int
}

const bookmarkFormat = "%d_%d_%d_%d"

func (c *Call) bookmark() (b bookmark) {
	if text := c.query().Get("after"); text != "" {
		if _, err := fmt.Sscanf(text, bookmarkFormat, &b.arrival, &b.at, &b.behind, &b.passed); err != nil || b.passed < 0 {
			c.invalid("after", text, "the next of the page before")
		}
	}
	return b
}

// firstAt returns the index of the first of the sorted steps whose rank is not below r.
func firstAt(steps []step, r rank) int {
	i, _ := slices.BinarySearchFunc(steps, r, func(s step, r rank) int { return s.rank.compare(r) })
	return i
}

func pageOf(steps []step, after bookmark, limit int) view.Found {
	found := view.Found{Queues: []view.Sighting{}, Journals: []view.Sighting{}, Discards: []view.Discard{}, Total: len(steps)}
	start := firstAt(steps, after.rank)
	for n := 0; n < after.passed && start < len(steps) && steps[start].rank == after.rank; n++ {
		start++
	}
	end := min(start+limit, len(steps))
	for i, s := range steps[start:end] {
		number := start + i + 1
		switch {
		case s.discard != nil:
			s.discard.Step = number
			found.Discards = append(found.Discards, *s.discard)
		case s.sighting.Message.Ref != "":
			s.sighting.Step = number
			found.Queues = append(found.Queues, *s.sighting)
		default:
			s.sighting.Step = number
			found.Journals = append(found.Journals, *s.sighting)
		}
	}
	if end < len(steps) {
		last := steps[end-1].rank
		found.Next = new(fmt.Sprintf(bookmarkFormat, last.arrival, last.at, last.behind, end-firstAt(steps, last)))
	}
	return found
}

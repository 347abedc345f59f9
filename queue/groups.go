package queue

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/varint"
)

// The messages of a queue with groups stand where they would anyway. An index beside them links those of each
// group in order of arrival, and gives a turn to each that may go out: the first of its group, or one that has none.
//
//	turns    1: a1   2: b1   3: x             a1 ─▶ a2 ─▶ a3        b1 ─▶ b2
//
// When a1 leaves, a2 gets turn 4. So dispatch reads only messages that can go out, however long one group is, and
// groups take turns. Every change touches a few records that it finds by their keys, however many groups there are.
// A message that waits for a retry keeps its link and has no turn, which holds back its group alone.
//
// The sections, under the index's own key prefix:
//
//	groups  group id         how many, the first and the last, whether the first has failed
//	links   seq              its group, its place in the queue, its neighbours, its turn
//	turns   ^priority, turn  seq
const (
	sectionGroups = 'g'
	sectionLinks  = 'l'
	sectionTurns  = 't'
)

// A Group is the messages of a queue that have one key.
type Group struct {
	ID    GroupID
	Count int64
	// Failing means that its first message has failed an attempt.
	Failing bool
	// FirstSeq and lastSeq are sequence numbers.
	FirstSeq, lastSeq uint64
}

// A link is one message in the index. Its neighbours are sequence numbers, and they and its turn are 0 for none.
type link struct {
	Position
	group          GroupID
	previous, next uint64
	turn           uint64
}

func (s *Store) groupKey(g *Grouping, id GroupID) []byte {
	return append(s.sectionKey(g.Prefix, sectionGroups), id...)
}

func (s *Store) linkKey(g *Grouping, seq uint64) []byte {
	return binary.BigEndian.AppendUint64(s.sectionKey(g.Prefix, sectionLinks), seq)
}

func (s *Store) turnKey(g *Grouping, priority uint8, turn uint64) []byte {
	return appendOrder(s.sectionKey(g.Prefix, sectionTurns), Position{Priority: priority, Seq: turn})
}

func decodeGroup(id GroupID, value []byte) Group {
	r := varint.NewReader(value)
	group := Group{ID: id, Count: r.Int(), FirstSeq: r.Uint(), lastSeq: r.Uint()}
	r.Flags(&group.Failing)
	return group
}

// group returns an empty one if there is none.
func (s *Store) group(g *Grouping, id GroupID) Group {
	return decodeGroup(id, s.tx.Get(s.groupKey(g, id)))
}

func (s *Store) putGroup(g *Grouping, group Group) {
	s.value = varint.AppendUint(varint.AppendUint(varint.AppendInts(s.value[:0], group.Count), group.FirstSeq), group.lastSeq)
	s.value = varint.AppendFlags(s.value, group.Failing)
	s.tx.Put(s.groupKey(g, group.ID), s.value)
}

func (g *Grouping) setFailing(group *Group, failing bool) {
	switch {
	case failing && !group.Failing:
		g.Failing++
	case !failing && group.Failing:
		g.Failing--
	}
	group.Failing = failing
}

func (s *Store) link(g *Grouping, seq uint64) (_ link, ok bool) {
	value := s.tx.Get(s.linkKey(g, seq))
	r := varint.NewReader(value)
	l := link{Position: Position{Seq: seq, Priority: r.Byte(), Due: r.Int()}, previous: r.Uint(), next: r.Uint(), turn: r.Uint()}
	l.group = GroupID(r.Rest())
	return l, value != nil
}

func (s *Store) encodeLink(l link) []byte {
	s.value = varint.AppendInts(append(s.value[:0], l.Priority), l.Due)
	s.value = varint.AppendUint(varint.AppendUint(varint.AppendUint(s.value, l.previous), l.next), l.turn)
	s.value = append(s.value, l.group...)
	return s.value
}

// giveTurn is for a link that has none, and is about to be stored. It gets one if it is first and due.
func (s *Store) giveTurn(g *Grouping, l *link) {
	if l.previous == 0 && l.Due == 0 {
		g.LastTurn++
		l.turn, s.value = g.LastTurn, varint.AppendUint(s.value[:0], l.Seq)
		s.tx.Add(s.turnKey(g, l.Priority, l.turn), s.value)
	}
}

func (s *Store) addLink(g *Grouping, l link) {
	s.giveTurn(g, &l)
	s.tx.Add(s.linkKey(g, l.Seq), s.encodeLink(l))
}

func (s *Store) deleteLink(g *Grouping, l link) {
	s.tx.Delete(s.linkKey(g, l.Seq))
	if l.turn != 0 {
		s.tx.Delete(s.turnKey(g, l.Priority, l.turn))
	}
}

// setNext and setPrevious change one neighbour of a linked message.
func (s *Store) setNext(g *Grouping, seq, next uint64) {
	l, _ := s.link(g, seq)
	l.next = next
	s.tx.Put(s.linkKey(g, seq), s.encodeLink(l))
}

func (s *Store) setPrevious(g *Grouping, seq, previous uint64) link {
	l, _ := s.link(g, seq)
	l.previous = previous
	s.giveTurn(g, &l)
	s.tx.Put(s.linkKey(g, seq), s.encodeLink(l))
	return l
}

// enterIndex is for a message that has been stored. If it has failed before, it takes over from the one at replaces.
func (s *Store) enterIndex(q *Summary, m Message, replaces uint64) {
	g := q.Grouping
	if m.Attempts > 0 && replaces != 0 {
		if old, linked := s.link(g, replaces); linked {
			s.takeOver(g, old, m.Position)
			return
		}
	}
	if isRetry(m) || m.Due == 0 && g.Backlog == nil {
		s.join(q, m)
	}
}

func isRetry(m Message) bool { return m.Due != 0 && m.Attempts > 0 }

// join makes m the last of its group, unless it has failed before and some there have arrived after it.
func (s *Store) join(q *Summary, m Message) {
	g := q.Grouping
	l := link{Position: m.Position, group: g.By.idOf(m.Envelope)}
	if l.group != "" {
		group := s.group(g, l.group)
		if m.Attempts > 0 && group.Count > 0 {
			if next, found := s.firstAfter(q, group, m.Arrival); found {
				s.insertBefore(g, group, l, next)
				return
			}
		}
		if group.Count == 0 {
			g.Groups++
			group.FirstSeq = m.Seq
			g.setFailing(&group, m.Attempts > 0)
		} else {
			s.setNext(g, group.lastSeq, m.Seq)
		}
		l.previous, group.lastSeq = group.lastSeq, m.Seq
		group.Count++
		s.putGroup(g, group)
	}
	s.addLink(g, l)
}

// maxPassed bounds the search for a failed message's place. It stands behind no more than so many of its group, or last.
const maxPassed = 64

// firstAfter finds the first message of a group that came later than an arrival.
func (s *Store) firstAfter(q *Summary, group Group, arrival uint64) (l link, found bool) {
	cameLater := func(seq uint64) bool {
		l, _ = s.link(q.Grouping, seq)
		m, _ := s.Get(q, l.Position)
		return m.Arrival > arrival
	}
	if !cameLater(group.lastSeq) {
		return l, false
	}
	for seq, passed := group.FirstSeq, 0; !cameLater(seq) && passed < maxPassed; passed++ {
		seq = l.next
	}
	return l, true
}

// insertBefore links a message that has failed ahead of next, which loses its turn if it has one.
func (s *Store) insertBefore(g *Grouping, group Group, l, next link) {
	l.previous, l.next = next.previous, next.Seq
	if l.previous == 0 {
		group.FirstSeq = l.Seq
		g.setFailing(&group, true)
	} else {
		s.setNext(g, l.previous, l.Seq)
	}
	if next.turn != 0 {
		s.tx.Delete(s.turnKey(g, next.Priority, next.turn))
	}
	next.previous, next.turn = l.Seq, 0
	s.tx.Put(s.linkKey(g, next.Seq), s.encodeLink(next))
	group.Count++
	s.putGroup(g, group)
	s.addLink(g, l)
}

// takeOver gives a message that has failed, and now stands at p, the place in its group that it had.
func (s *Store) takeOver(g *Grouping, old link, p Position) {
	s.deleteLink(g, old)
	s.addLink(g, link{Position: p, group: old.group, previous: old.previous, next: old.next})
	if old.group == "" {
		return
	}
	group := s.group(g, old.group)
	if old.previous == 0 {
		group.FirstSeq = p.Seq
		g.setFailing(&group, true)
	} else {
		s.setNext(g, old.previous, p.Seq)
	}
	if old.next == 0 {
		group.lastSeq = p.Seq
	} else {
		s.setPrevious(g, old.next, p.Seq)
	}
	s.putGroup(g, group)
}

// leaveIndex is for a message that has been deleted. It may have had no link, or have handed it on.
func (s *Store) leaveIndex(g *Grouping, seq uint64) {
	l, linked := s.link(g, seq)
	if !linked {
		return
	}
	s.deleteLink(g, l)
	if l.group == "" {
		return
	}
	group, next := s.group(g, l.group), link{}
	group.Count--
	if l.next == 0 {
		group.lastSeq = l.previous
	} else {
		next = s.setPrevious(g, l.next, l.previous)
	}
	if l.previous == 0 {
		group.FirstSeq = l.next
		g.setFailing(&group, next.Due != 0)
	} else {
		s.setNext(g, l.previous, l.next)
	}
	if group.Count > 0 {
		s.putGroup(g, group)
		return
	}
	g.Groups--
	s.tx.Delete(s.groupKey(g, group.ID))
}

// noteFailure is for a message that has failed an attempt, and keeps its place.
func (s *Store) noteFailure(g *Grouping, seq uint64) {
	if l, _ := s.link(g, seq); l.group != "" && l.previous == 0 {
		group := s.group(g, l.group)
		g.setFailing(&group, true)
		s.putGroup(g, group)
	}
}

// maxLinkedBytes ends a slice of the backlog early, since linking searches each message's headers.
const maxLinkedBytes = 2 << 20

// LinkBacklog reads up to limit deferred messages and links up to limit due ones, if the queue has a Backlog.
func (s *Store) LinkBacklog(q *Summary, limit int) {
	g := q.Grouping
	if g.Backlog != nil && !g.Backlog.RetriesLinked {
		s.joinUnlinked(q, s.nextRetries(q, limit))
	}
	if g.Backlog != nil && g.Backlog.RetriesLinked {
		s.joinUnlinked(q, s.nextDue(q, limit))
	}
}

func (s *Store) joinUnlinked(q *Summary, messages []Message) {
	for _, m := range messages {
		if _, linked := s.link(q.Grouping, m.Seq); !linked {
			s.join(q, m)
		}
	}
}

// nextRetries moves the Backlog on past what it has read.
func (s *Store) nextRetries(q *Summary, limit int) (retries []Message) {
	b := q.Grouping.Backlog
	b.RetriesLinked = true
	bytes := 0
	s.Deferred(q, b.RetriesFrom, func(m Message) bool {
		if limit == 0 || bytes >= maxLinkedBytes {
			b.RetriesFrom, b.RetriesLinked = m.Position, false
			return false
		}
		limit, bytes = limit-1, bytes+len(m.Envelope)
		if isRetry(m) {
			retries = append(retries, m)
		}
		return true
	})
	return retries
}

// nextDue merges the priorities by their sequence numbers, and moves the Backlog on past what it returns.
func (s *Store) nextDue(q *Summary, limit int) (due []Message) {
	b, each := q.Grouping.Backlog, max(1, limit/max(1, len(q.Levels)))
	readTo := q.LastSeq // in every priority
	for _, level := range q.Levels {
		left, bytes := each, 0
		s.Due(q, Position{Priority: level.Priority, Seq: b.LinkedSeq + 1}, func(m Message) bool {
			if m.Priority != level.Priority {
				return false
			}
			if left == 0 || bytes >= maxLinkedBytes/len(q.Levels) {
				readTo = min(readTo, m.Seq-1)
				return false
			}
			due, left, bytes = append(due, m), left-1, bytes+len(m.Envelope)
			return true
		})
	}
	slices.SortFunc(due, func(a, b Message) int { return cmp.Compare(a.Seq, b.Seq) })
	limit = min(limit, countWithin(due, maxLinkedBytes))
	if len(due) > limit {
		readTo = min(readTo, due[limit].Seq-1)
	}
	b.LinkedSeq = readTo
	if readTo == q.LastSeq {
		q.Grouping.Backlog = nil
	}
	return slices.DeleteFunc(due, func(m Message) bool { return m.Seq > readTo })
}

// countWithin returns how many of the messages it takes to reach so many bytes, or all of them.
func countWithin(messages []Message, bytes int) (count int) {
	for ; count < len(messages) && bytes > 0; count++ {
		bytes -= len(messages[count].Envelope)
	}
	return count
}

// turns visits those of one priority in order, starting at from, until visit returns false.
func (s *Store) turns(g *Grouping, priority uint8, from uint64, visit func(turn, seq uint64) bool) {
	s.tx.Scan(s.turnKey(g, priority, from), sectionBytes+1, func(key, value []byte) bool {
		r := varint.NewReader(value)
		return visit(keySeq(key), r.Uint())
	})
}

// Groups visits the queue's groups in order of their ids, starting at from, until visit returns false.
func (s *Store) Groups(g *Grouping, from GroupID, visit func(Group) bool) {
	s.tx.Scan(s.groupKey(g, from), sectionBytes, func(key, value []byte) bool { return visit(decodeGroup(GroupID(key[sectionBytes:]), value)) })
}

// FirstOf returns a group as it is now, with its first message, and reports whether it still has any.
func (s *Store) FirstOf(q *Summary, id GroupID) (_ Group, first Message, ok bool) {
	group := s.group(q.Grouping, id)
	if l, linked := s.link(q.Grouping, group.FirstSeq); linked {
		first, ok = s.Get(q, l.Position)
	}
	return group, first, ok
}

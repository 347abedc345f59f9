package queue

// A stray is a message that went out before the queue had its present index of groups, and so need not be the first of
// its group. The first then waits until all the strays of that group have been settled or handed back.

// strays is what a line knows of them. Its zero value has yet to look for any.
type strays struct {
	// unread has the delivered messages whose groups are yet to be looked up. Nothing goes out meanwhile.
	unread []Position
	groups map[uint64]GroupID // by sequence number
	counts map[GroupID]int
	// blocked has the first message of each group that waits for strays, or for a reader that may have some.
	blocked map[GroupID]uint64
}

// straysPerRound bounds the messages that one round reads to learn their groups.
const straysPerRound = 1024

// readStrays does a slice of that, and reports whether all are known.
func (q *Queue) readStrays() bool {
	s := &q.line.strays
	if s.groups == nil {
		s.groups, s.counts, s.blocked = map[uint64]GroupID{}, map[GroupID]int{}, map[GroupID]uint64{}
		for seq, h := range q.held {
			if h.reader != nil {
				s.unread = append(s.unread, Position{Seq: seq, Priority: h.priority})
			}
		}
	}
	left := max(0, len(s.unread)-straysPerRound)
	for _, p := range s.unread[left:] {
		_, known := s.groups[p.Seq]
		if m, ok := q.Message(p); ok && q.IsHeld(p) && !known {
			if id := q.stored.Grouping.By.idOf(m.Envelope); id != "" {
				s.groups[p.Seq] = id
				s.counts[id]++
			}
		}
	}
	s.unread = s.unread[:left]
	if left == 0 {
		s.unread = nil
	}
	return left == 0
}

// hasUnreadStrays reports whether another round would come further with them.
func (q *Queue) hasUnreadStrays() bool {
	g := q.stored.Grouping
	return len(q.line.strays.unread) > 0 && q.suspended == 0 && g != nil && g.Prefix == q.line.prefix
}

// noteReclaimed is for a message that an earlier leader has delivered, perhaps before there were groups.
func (s *strays) noteReclaimed(p Position) {
	if s.groups != nil {
		s.unread = append(s.unread, p)
	}
}

// forgetStray is for a message that is no longer held.
func (l *line) forgetStray(seq uint64) {
	s := &l.strays
	id, isStray := s.groups[seq]
	if !isStray {
		return
	}
	delete(s.groups, seq)
	s.counts[id]--
	if s.counts[id] == 0 {
		delete(s.counts, id)
		l.unblock(id)
	}
}

// block takes a message whose turn has come out of the line, if another of its group is out, and reports whether it has.
// An absent reader may have a stray. That matters only for one that has been out itself, since the others are in doubt too.
func (q *Queue) block(m Message, hasBeenOut bool) bool {
	l, g, doubted := &q.line, q.stored.Grouping, hasBeenOut && q.InDoubt()
	if len(l.strays.counts) == 0 && !doubted {
		return false
	}
	linked, _ := q.store.link(g, m.Seq)
	mayHaveMore := linked.next != 0 || g.Backlog != nil
	if linked.group == "" || l.strays.counts[linked.group] == 0 && (!doubted || !mayHaveMore) {
		return false
	}
	at, returned := l.returned[m.Seq]
	if !returned {
		at = place{Position: m.Position, after: linked.turn - 1, passedOver: true}
		l.setAside(at)
	}
	l.waiting.Delete(at)
	l.strays.blocked[linked.group] = m.Seq
	return true
}

// unblock gives the first of a group its place back.
func (l *line) unblock(id GroupID) {
	if at, aside := l.returned[l.strays.blocked[id]]; aside {
		l.waiting.Set(at)
	}
	delete(l.strays.blocked, id)
}

// unblockAll has each looked at again when its turn comes.
func (l *line) unblockAll() {
	for id := range l.strays.blocked {
		l.unblock(id)
	}
}

// resetStrays is for a queue that may deliver without its index, or has another.
func (l *line) resetStrays() {
	if l.strays.groups != nil {
		l.unblockAll()
		l.strays = strays{}
	}
}

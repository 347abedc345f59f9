package modeltest

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

// The model is the documented behaviour, in plain lists that it searches whole. Times are
// milliseconds, and a rule of 0 is not set.

type rules struct {
	ttl, dedup                   int64
	maxLength                    int
	overflow                     string
	maxPriority                  uint8
	deadLetterTo                 string
	delays                       []int64
	limit                        int64
	journal                      bool
	journalAge, journalBlobBytes int64
}

type note struct {
	body, id           string
	priority           uint8
	tag                uint32
	journal, noJournal bool
	failures           int
	// trail lists the queues that it has left since a consumer last had a hand in that.
	trail []string

	// Its standing in one queue.
	level                     uint8
	order                     int
	due, arrivedAt, expiresAt int64
	attempts                  int64
	idUntil                   int64 // the end of the window that it began, if any
	held                      bool
	delivered, suspect        bool
	lost                      bool // with a connection, and no consumer has failed it since
}

type copyOfNote struct {
	note
	lookupID uint64
	at       int64
	stripped bool
}

func (n *note) blobBytes() int64 {
	if len(n.body) < inlineThreshold {
		return 0
	}
	return int64(len(n.body))
}

type line struct {
	rules
	name     string
	notes    []*note
	seen     map[string]int64 // the ids of consumed messages
	entries  []copyOfNote
	lookupID uint64
	// cursor is the spy's place, and nil until it first comes. missed counts the entries removed ahead of it.
	cursor       *uint64
	missed       int64
	sharedLossAt int64
}

type model struct {
	now   int64
	order int
	lines map[string]*line
}

func (m *model) declare(name string, r rules) {
	m.lines[name] = &line{rules: r, name: name, seen: map[string]int64{}}
}

func (m *model) names() []string { return slices.Sorted(maps.Keys(m.lines)) }

func (l *line) where(wanted func(*note) bool) []*note {
	found := slices.DeleteFunc(slices.Clone(l.notes), func(n *note) bool { return !wanted(n) })
	slices.SortFunc(found, func(a, b *note) int {
		if a.due != 0 {
			return cmp.Or(cmp.Compare(a.due, b.due), cmp.Compare(a.order, b.order))
		}
		return cmp.Or(cmp.Compare(b.level, a.level), cmp.Compare(a.order, b.order))
	})
	return found
}

func (l *line) ready() []*note    { return l.where(func(n *note) bool { return n.due == 0 && !n.held }) }
func (l *line) deferred() []*note { return l.where(func(n *note) bool { return n.due != 0 }) }
func (l *line) unacked() []*note  { return l.where(func(n *note) bool { return n.held }) }

func (l *line) remove(n *note) {
	l.notes = slices.DeleteFunc(l.notes, func(other *note) bool { return other == n })
}

func (l *line) hasRoom() bool { return l.maxLength == 0 || len(l.notes)-len(l.unacked()) < l.maxLength }
func (l *line) full() bool    { return l.overflow != "drop-head" && !l.hasRoom() }

// add puts a copy of n at the back of l. One that would expire while deferred is due then.
func (m *model) add(l *line, n note) {
	if n.expiresAt != 0 {
		n.due = min(n.due, n.expiresAt)
	}
	if n.due <= m.now {
		n.due = 0
	}
	m.order++
	n.level, n.order, n.arrivedAt, n.held, n.suspect = min(n.priority, cmp.Or(l.maxPriority, math.MaxUint8)), m.order, m.now, false, false
	l.notes = append(l.notes, &n)
}

func (m *model) addAfresh(l *line, n note, trail []string) {
	n.due, n.expiresAt, n.attempts, n.idUntil, n.delivered, n.trail = 0, 0, 0, 0, false, trail
	n.lost = false
	m.add(l, n)
}

func (m *model) publish(l *line, n note) (confirmed bool) {
	switch {
	case l.seen[n.id] > m.now || slices.ContainsFunc(l.notes, func(o *note) bool { return o.id == n.id && o.idUntil > m.now }):
		return true
	case l.full():
		if l.overflow == "reject-publish-dlx" {
			m.deadLetter(l, &n, false)
		}
		return false
	}
	if l.dedup > 0 {
		n.idUntil = m.now + l.dedup
	}
	m.add(l, n)
	return true
}

func (m *model) deadLetter(from *line, n *note, byConsumer bool) (routed bool) {
	from.remove(n)
	trail := append(slices.Clone(n.trail), from.name)
	if byConsumer {
		trail = nil
	}
	to := m.lines[from.deadLetterTo]
	if to == nil || slices.Contains(trail, to.name) {
		return false
	}
	m.addAfresh(to, *n, trail)
	return true
}

func (m *model) consume(l *line, n *note) {
	l.remove(n)
	l.seen[n.id] = max(l.seen[n.id], n.idUntil)
	if n.journal || l.journal && !n.noJournal {
		l.lookupID++
		l.entries = append(l.entries, copyOfNote{note: *n, lookupID: l.lookupID, at: m.now})
	}
}

func (l *line) countsAttempts() bool { return l.limit > 0 || l.delays != nil }

// lose is for the first time that n is lost with a connection, which held so many messages.
func (m *model) lose(l *line, n *note, held int) {
	if held == 1 && m.now-l.sharedLossAt > 1000 {
		m.fail(l, n, true)
		return
	}
	n.held, l.sharedLossAt = false, m.now
	if l.countsAttempts() {
		n.lost = true
		n.failures++
	}
}

func (m *model) fail(l *line, n *note, lost bool) {
	n.held = false
	if !l.countsAttempts() {
		return
	}
	n.lost = lost
	n.attempts++
	n.failures++
	switch {
	case l.limit > 0 && n.attempts > l.limit:
		if !m.deadLetter(l, n, true) {
			if m.lines[l.name+".error"] == nil {
				m.declare(l.name+".error", rules{})
			}
			m.addAfresh(m.lines[l.name+".error"], *n, nil)
		}
	case l.delays != nil && (n.expiresAt == 0 || n.expiresAt > m.now):
		l.remove(n)
		n.due = m.now + l.delays[min(int(n.attempts), len(l.delays))-1]
		m.add(l, *n)
	}
}

// doomed returns the ready messages that must leave now, in order.
func (l *line) doomed(now int64) []*note {
	var stale, expired, rest []*note
	for _, n := range l.ready() {
		switch {
		case l.ttl > 0 && n.arrivedAt+l.ttl <= now:
			stale = append(stale, n)
		case n.expiresAt != 0 && n.expiresAt <= now:
			expired = append(expired, n)
		default:
			rest = append(rest, n)
		}
	}
	slices.SortStableFunc(expired, func(a, b *note) int { return cmp.Compare(a.expiresAt, b.expiresAt) })
	excess := 0
	if l.overflow == "drop-head" && l.maxLength > 0 {
		excess = max(0, len(rest)-l.maxLength)
	}
	slices.SortFunc(rest, func(a, b *note) int {
		if l.maxPriority > 0 && a.level != b.level {
			return cmp.Compare(a.level, b.level)
		}
		return cmp.Compare(a.order, b.order)
	})
	return slices.Concat(stale, expired, rest[:excess])
}

// settle does what time and the limits call for, in rounds, as what moves in one may push others out.
func (m *model) settle() {
	for {
		var moves []func()
		for _, name := range m.names() {
			l := m.lines[name]
			for _, n := range l.deferred() {
				if n.due <= m.now {
					moves = append(moves, func() { l.remove(n); m.add(l, *n) })
				}
			}
			for _, n := range l.doomed(m.now) {
				moves = append(moves, func() { m.deadLetter(l, n, false) })
			}
			l.trim(m.now)
		}
		if len(moves) == 0 {
			return
		}
		for _, move := range moves {
			move()
		}
	}
}

func (l *line) trim(now int64) {
	l.entries = slices.DeleteFunc(l.entries, func(e copyOfNote) bool {
		unread := l.cursor != nil && e.lookupID > *l.cursor
		if l.journalAge == 0 {
			return !unread && e.at+24*60*60*1000 <= now
		}
		old := e.at+l.journalAge <= now
		if old && unread {
			l.missed++
		}
		return old
	})
	var kept int64
	for i := range slices.Backward(l.entries) {
		if e := &l.entries[i]; !e.stripped && e.blobBytes() > 0 {
			kept += e.blobBytes()
			e.stripped = l.journalBlobBytes > 0 && kept > l.journalBlobBytes
		}
	}
}

// nextEvent returns the first time up to limit at which a message falls due or expires.
func (m *model) nextEvent(limit int64) int64 {
	for _, l := range m.lines {
		for _, n := range l.notes {
			for _, at := range []int64{n.due, n.expiresAt, n.arrivedAt + l.ttl} {
				if at > m.now {
					limit = min(limit, at)
				}
			}
		}
	}
	return limit
}

func (m *model) liveBlobs() int64 {
	bodies := map[string]bool{}
	for _, l := range m.lines {
		for _, n := range l.notes {
			bodies[n.body] = n.blobBytes() > 0
		}
		for _, e := range l.entries {
			bodies[e.body] = bodies[e.body] || e.blobBytes() > 0 && !e.stripped
		}
	}
	maps.DeleteFunc(bodies, func(_ string, isBlob bool) bool { return !isBlob })
	return int64(len(bodies))
}

package accounting

import (
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/queue"
)

const groupHeader = "group"

// A membership is a copy's place in its group, as the ledger works it out from the messages alone.
type membership struct {
	key string // empty for none
	// rank is the sequence number with which it first became due, or 0 until then.
	rank   uint64
	failed bool
}

func membershipOf(m queue.Message, envelope message.Envelope) membership {
	v, _ := envelope.Parsed().Headers.Get(groupHeader)
	member := membership{failed: m.Attempts > 0}
	member.key, _ = v.Text()
	if m.Due == 0 {
		member.rank = m.Seq
	}
	return member
}

// keepRanks gives each retry that one command has stored the rank of the copy that it replaces.
func (l *ledger) keepRanks(before page) {
	replaced := missingFrom(l.page, before)
	for at, c := range l.page.copies {
		if _, known := before.copies[at]; known || !c.member.failed {
			continue
		}
		c.member.rank = at.seq
		for _, old := range replaced {
			if old.copyID == c.copyID && old.member.rank != 0 {
				c.member.rank = min(c.member.rank, old.member.rank)
			}
		}
		l.page.copies[at] = c
	}
}

// requireFirstOfItsGroup checks a delivery from a queue that has had groups all along. No other of the group can then be out.
func (l *ledger) requireFirstOfItsGroup(id copyID) {
	q := l.books.Queues[id.queue]
	if q == nil {
		return
	}
	v, _ := id.message.properties.Headers.Get(groupHeader)
	key, _ := v.Text()
	if _, grouped := q.Arguments.Get("x-group-by"); !grouped || key == "" {
		return
	}
	var first stored
	behind := 0
	for _, c := range l.page.copies {
		if c.queue == id.queue && c.member.key == key && c.member.rank != 0 {
			behind++
			if first.message == nil || c.member.rank < first.member.rank {
				first = c
			}
		}
	}
	if first.message != id.message {
		l.run.fail("%v is delivered from %s ahead of %v, which is before it in its group", id.message, q.Name, first.message)
	}
	if behind > 1 {
		l.total["first of its group"]++
	}
}

// requireGroupsCounted compares the index of a queue's groups with its messages.
func (l *ledger) requireGroupsCounted(q *state.Queue) {
	g := q.Messages.Grouping
	if g == nil || g.Backlog != nil {
		return
	}
	keys := map[string]bool{}
	var members, linked int64
	for _, c := range l.page.copies {
		if c.queue == q.ID && c.member.key != "" && (c.member.rank != 0 || c.member.failed) {
			keys[c.member.key] = true
			members++
		}
	}
	l.books.Messages.Groups(g, "", func(group queue.Group) bool { linked += group.Count; return true })
	if g.Groups != int64(len(keys)) || linked != members {
		l.run.fail("queue %s counts %d messages in %d groups, and has %d in %d", q.Name, linked, g.Groups, members, len(keys))
	}
}

package session

import (
	"cmp"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// A delivery is a message or a journal entry that is out with a consumer.
type delivery struct {
	tag      uint64
	consumer *consumer // nil marks a gap in unacked
	at       int64

	queue    *leader.Queue
	position queue.Position
	// For a journal entry, in place of the two above.
	journal  *leader.Journal
	lookupID uint64
}

// isVoid reports whether the delivery has gone to others while its node was absent. Its tag is still valid.
func (d *delivery) isVoid() bool { return d.queue == nil && d.journal == nil }

// unacked holds a channel's open deliveries, in order of their tags.
type unacked struct {
	deliveries []delivery
	gaps       int
	most       int // that the array has held
}

// smallUnacked is how many deliveries a channel keeps room for, however few it has.
const smallUnacked = 32

func (u *unacked) len() int { return len(u.deliveries) - u.gaps }

func (u *unacked) add(d delivery) {
	u.deliveries = append(u.deliveries, d)
	u.most = max(u.most, len(u.deliveries))
}

func byTag(a, b delivery) int { return cmp.Compare(a.tag, b.tag) }

// take removes the delivery with the tag and, if multiple, those before it. Multiple with the tag 0
// means all. It appends them to into, and takes none if the tag is not open.
func (u *unacked) take(tag uint64, multiple bool, into []delivery) []delivery {
	last, found := len(u.deliveries)-1, true
	if tag != 0 || !multiple {
		last, found = slices.BinarySearchFunc(u.deliveries, delivery{tag: tag}, byTag)
		found = found && u.deliveries[last].consumer != nil
	}
	if !found {
		return into
	}
	first := last
	if multiple {
		first = 0
	}
	for i := first; i <= last; i++ {
		if d := &u.deliveries[i]; d.consumer != nil {
			into = append(into, *d)
			*d = delivery{tag: d.tag}
			u.gaps++
		}
	}
	u.compact()
	return into
}

func (u *unacked) compact() {
	if u.gaps == len(u.deliveries) {
		u.deliveries, u.gaps = u.deliveries[:0], 0
	}
	for len(u.deliveries) > 0 && u.deliveries[0].consumer == nil {
		u.deliveries, u.gaps = u.deliveries[1:], u.gaps-1
	}
	if u.gaps > len(u.deliveries)/2 {
		u.closeGaps()
	}
	if u.most > smallUnacked && len(u.deliveries) < u.most/8 {
		u.deliveries, u.most = append([]delivery(nil), u.deliveries...), len(u.deliveries)
	}
}

func (u *unacked) closeGaps() {
	u.deliveries, u.gaps = slices.DeleteFunc(u.deliveries, func(d delivery) bool { return d.consumer == nil }), 0
}

// restore puts back deliveries that were taken.
func (u *unacked) restore(taken []delivery) {
	if len(taken) > 0 {
		u.closeGaps()
		u.deliveries = append(u.deliveries, taken...)
		u.most = max(u.most, len(u.deliveries))
		slices.SortFunc(u.deliveries, byTag)
	}
}

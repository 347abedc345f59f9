package link

import (
	"context"

	"github.com/cloakroom-mq/cloakroom/internal/wire"
)

// PlaceOf returns that of an open delivery of a feed from Hold.
func PlaceOf(f Feed, tag uint64) wire.Place {
	h := f.(*holder)
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.open[tag].place
}

// Reclaims reports whether a new consumer of a queue is given a place, which it then hands back.
func (d *Dialer) Reclaims(ctx context.Context, queue string, place wire.Place) (bool, error) {
	h := holder{dialer: d, source: Source{Queue: queue, Prefetch: 1}}
	s, tags, err := h.reclaim(ctx, []wire.Place{place})
	if err != nil {
		return false, err
	}
	return len(tags) > 0, s.conn.Close()
}

package relay

import (
	"maps"
	"slices"
)

// Drain has the node take no new clients and give its consumers nothing new, or else resume.
func (h *Host) Drain(draining bool) {
	h.draining.Store(draining)
	h.Held()
}

// Draining reports whether the node is.
func (h *Host) Draining() bool { return h.draining.Load() }

// Held returns how many deliveries the consumers of a draining node hold. ok is false while that is not known.
func (h *Host) Held() (held int, ok bool) {
	h.drainMu.Lock()
	defer h.drainMu.Unlock()
	if t := h.current.Load(); t != nil {
		return t.drain(h.draining.Load())
	}
	h.mu.Lock()
	sessions := slices.Collect(maps.Keys(h.sessions))
	h.mu.Unlock()
	return 0, !slices.ContainsFunc(sessions, (*Session).mayHold)
}

// mayHold reports whether the client has a delivery whose outcome no leader is known to have stored.
func (s *Session) mayHold() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, ch := range s.channels {
		for _, d := range ch.deliveries {
			if !d.consumer.NoAck && (d.state != settled || d.order > ch.storedOrder) {
				return true
			}
		}
	}
	return false
}

package session

import (
	"maps"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
)

// Channels and consumers are counted by about the memory that they hold.
const (
	channelWeight  = 2 << 10
	consumerWeight = 512
	// maxConsumerArgumentBytes is twice what all the arguments that mean something here can take together.
	maxConsumerArgumentBytes = 8 << 10

	// maxHoldingBytes bounds a session's channels and consumers. Once all sessions hold
	// maxSharedHoldingBytes, each may hold only freeHoldingBytes.
	maxHoldingBytes       = 32 << 20
	maxSharedHoldingBytes = 64 << 20
	freeHoldingBytes      = 128 << 10

	// spareBytes is what a session's channels keep in all of their last publishes' buffers, and
	// maxChannelSpareBytes what one of them does.
	spareBytes           = 64 << 10
	maxChannelSpareBytes = 16 << 10
)

// holdings is the weight of a session's channels and consumers. The lock guards it.
type holdings struct {
	bytes int
	// lingering are cancelled consumers that their unacknowledged deliveries keep in memory.
	lingering []*consumer
	sweepAt   int // the length of lingering at which to look through it again
}

func (s *Session) addHolding(bytes int) {
	s.holdings.bytes += bytes
	s.r.holdingBytes += bytes
}

// checkHoldings fails if the session has no room for so many more bytes.
func (s *Session) checkHoldings(bytes int, kind refusal.Kind) error {
	over := func() error {
		switch held := s.holdings.bytes + bytes; {
		case held > maxHoldingBytes:
			return refusal.Errorf(kind, "this connection's channels and consumers have reached their limit of %d MiB", maxHoldingBytes>>20)
		case held > freeHoldingBytes && s.r.holdingBytes+bytes > maxSharedHoldingBytes:
			return refusal.Errorf(kind, "the channels and consumers of all connections have reached their limit of %d MiB, and this one has its own %d KiB",
				maxSharedHoldingBytes>>20, freeHoldingBytes>>10)
		}
		return nil
	}
	if over() == nil {
		return nil
	}
	s.sweepLingering()
	return over()
}

// weigh counts the arguments twice, as they came and as settings.
func (r *ConsumeRequest) weigh() int {
	return consumerWeight + len(r.Tag) + len(r.Queue) + 2*len(r.Arguments)
}

func (r *ConsumeRequest) checkSize() error {
	if len(r.Arguments) > maxConsumerArgumentBytes {
		return refusal.Errorf(refusal.Invalid,
			"the consumer's arguments take %d bytes, and the limit is %d KiB", len(r.Arguments), maxConsumerArgumentBytes>>10)
	}
	return nil
}

func (ch *Channel) addConsumer(c *consumer) {
	if ch.consumers == nil {
		ch.consumers = map[string]*consumer{}
	}
	ch.consumers[c.tag] = c
	ch.mostConsumers = max(ch.mostConsumers, len(ch.consumers))
	ch.session.addHolding(c.weight)
}

func (ch *Channel) removeConsumer(c *consumer) {
	const smallMap = 8
	delete(ch.consumers, c.tag)
	if ch.mostConsumers > smallMap && len(ch.consumers) < ch.mostConsumers/4 { // a map never shrinks
		ch.consumers, ch.mostConsumers = maps.Collect(maps.All(ch.consumers)), len(ch.consumers)
	}
	s := ch.session
	if c.Unacked() == 0 {
		s.addHolding(-c.weight)
		return
	}
	s.holdings.lingering = append(s.holdings.lingering, c)
	if len(s.holdings.lingering) > s.holdings.sweepAt {
		s.sweepLingering()
	}
}

func (s *Session) sweepLingering() {
	h := &s.holdings
	h.lingering = slices.DeleteFunc(h.lingering, func(c *consumer) bool {
		if c.Unacked() == 0 {
			s.addHolding(-c.weight)
		}
		return c.Unacked() == 0
	})
	h.sweepAt = 2 * len(h.lingering)
}

// spareLimit returns how large the buffers of a publish may be for its channel to keep them.
func (s *Session) spareLimit() int {
	return min(spareBytes/max(len(s.channels), 1), maxChannelSpareBytes)
}

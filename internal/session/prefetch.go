package session

// A prefetch for each consumer means two things to clients. To RabbitMQ's it is for the consumers that
// follow. Celery, under any broker of another name, sends it to raise the prefetch of those it has.
// So a higher one waits a moment, and reaches live consumers only if no new consumer has come for it.

// prefetchWaitMillis is that moment.
const prefetchWaitMillis = 1000

// prefetching is a channel's prefetch for each consumer.
type prefetching struct {
	count int // 0 for no limit
	// raiseAt is when count is to reach the live consumers, or 0.
	raiseAt int64
	// forLive means that the last count was meant for live consumers, so the next need not wait.
	forLive bool
}

// Prefetch limits unacknowledged deliveries: for each consumer or, if shared, for all of them together.
func (ch *Channel) Prefetch(count int, shared bool) error {
	return ch.do(func() error {
		if shared {
			ch.sharedPrefetch = count
			ch.wake()
			return nil
		}
		p := &ch.prefetch
		p.count, ch.prefetchIsFresh = count, true
		for _, c := range ch.consumers {
			if p.raiseAt == 0 {
				c.earlierPrefetch = c.Prefetch
			}
			if lowers := count != 0 && (c.Prefetch == 0 || count < c.Prefetch); lowers || p.forLive {
				c.setPrefetch(count)
			}
		}
		if len(ch.consumers) > 0 && !p.forLive && p.raiseAt == 0 {
			ch.raisePrefetchSoon()
		}
		ch.wake()
		return nil
	})
}

// raisePrefetchIfDue is called at the times given to watchTimeout.
func (ch *Channel) raisePrefetchIfDue(now int64) {
	p := &ch.prefetch
	switch {
	case p.raiseAt == 0:
	case p.raiseAt > now:
		ch.watchTimeout(p.raiseAt)
	default:
		p.raiseAt, p.forLive = 0, true
		for _, c := range ch.consumers {
			c.setPrefetch(p.count)
		}
		ch.wake()
	}
}

// keepPrefetchForNewConsumer leaves the live consumers as they were before a prefetch that has just come.
func (ch *Channel) keepPrefetchForNewConsumer() {
	p := &ch.prefetch
	if !ch.prefetchIsFresh && p.raiseAt == 0 {
		return
	}
	for _, c := range ch.consumers {
		c.setPrefetch(c.earlierPrefetch)
		c.wake()
	}
	ch.prefetchIsFresh, p.raiseAt, p.forLive = false, 0, false
}

func (ch *Channel) raisePrefetchSoon() {
	ch.prefetch.raiseAt = ch.l.Now() + prefetchWaitMillis
	ch.watchTimeout(ch.prefetch.raiseAt)
}

func (c *consumer) setPrefetch(count int) {
	if c.Prefetch != count && c.ch.witness != nil {
		c.ch.witness.Prefetched(c.tag, count)
	}
	c.Prefetch = count
}

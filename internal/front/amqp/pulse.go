package amqp

import (
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

// A pulse sends a connection's heartbeats, and notices a client that has gone silent. The reader
// reads through it, so that only time spent waiting for the client counts as silence.
type pulse struct {
	socket io.Reader
	// reads counts the starts and ends of reads, so it is odd during one.
	reads atomic.Uint64

	mu          sync.Mutex
	timer       *time.Timer // nil unless running
	lastReads   uint64
	silentTicks int
	// unreadTicks counts down from the last tick before which the broker did not read at all.
	unreadTicks int
}

const ticksPerInterval, patienceTicks = 2, 4

func (p *pulse) Read(buf []byte) (int, error) {
	p.reads.Add(1)
	defer p.reads.Add(1)
	return p.socket.Read(buf)
}

// start calls beat twice in each interval, and expire after two intervals of silence. An interval of 0 means neither.
// A failed beat expires too: while the broker is not reading, it is the only sign that the client has gone.
func (p *pulse) start(interval time.Duration, beat func() error, expire func(error)) {
	if interval == 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.timer = time.AfterFunc(interval/ticksPerInterval, func() {
		if silent, running := p.tick(interval / ticksPerInterval); silent >= patienceTicks {
			expire(fmt.Errorf("missed heartbeats from the client, whose interval is %s", interval))
		} else if running {
			if err := beat(); err != nil {
				expire(err)
			}
		}
	})
}

func (p *pulse) tick(next time.Duration) (silentTicks int, running bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer == nil {
		return 0, false
	}
	p.timer.Reset(next)
	p.unreadTicks = max(p.unreadTicks-1, 0)
	switch reads := p.reads.Load(); {
	case reads != p.lastReads:
		p.lastReads, p.silentTicks = reads, 0
	case reads%2 == 1:
		p.silentTicks++
	default:
		p.unreadTicks = ticksPerInterval
	}
	return p.silentTicks, true
}

// leftUnread reports whether the broker has lately gone for half an interval without reading.
func (p *pulse) leftUnread() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.unreadTicks > 0
}

func (p *pulse) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer != nil {
		p.timer.Stop()
		p.timer = nil
	}
}

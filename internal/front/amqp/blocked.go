package amqp

import (
	"container/list"
	"context"
	"sync"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/reply"
)

// The pauses between probes of a blocked publisher double from the first to the longest.
const firstProbePause, longestProbePause = 125 * time.Millisecond, time.Second

var errCrowdedOut = reply.Errorf(reply.ConnectionForced,
	"publishers are blocked, and the node needs its last connections for consumers: connect again later")

// heedAlarm tells a publisher of an alarm and, unless its acks are needed, reads no more until that is over.
func (c *conn) heedAlarm() error {
	for {
		alarm, wait := c.session.Alarm()
		if alarm == nil {
			return nil
		}
		c.announce(alarm)
		if !wait {
			return nil
		}
		if err := c.sitOut(alarm); err != nil {
			return err
		}
	}
}

// sitOut waits for the end of an alarm, or of the connection. The end of a client's stream stands behind
// all that is unread, and may never even arrive. But a closed socket answers any frame with a reset, which
// fails the next write. So the client gets heartbeats, whether or not it has asked for them.
func (c *conn) sitOut(alarm *leader.Alarm) error {
	defer c.crowd.block(c)()
	for pause := firstProbePause; ; pause = min(2*pause, longestProbePause) {
		select {
		case <-alarm.Lasting.Done():
			return nil
		case <-c.ctx.Done():
			return context.Cause(c.ctx)
		case <-time.After(pause):
			c.out.probe()
		}
	}
}

// Stalled is for a publisher that had sent too much to the leader before it heard of an alarm.
func (c *conn) Stalled(alarm *leader.Alarm) error {
	c.announce(alarm)
	c.out.probe()
	return context.Cause(c.ctx)
}

func (c *conn) announce(alarm *leader.Alarm) {
	if alarm == c.alarm || !c.wantsBlocks {
		return
	}
	if c.stopUnblock != nil {
		c.stopUnblock()
	}
	c.out.send(0, &wire.ConnectionBlocked{Reason: alarm.Reason})
	sent := make(chan struct{})
	stop := context.AfterFunc(alarm.Lasting, func() {
		defer close(sent)
		c.out.send(0, &wire.ConnectionUnblocked{})
	})
	c.alarm, c.stopUnblock = alarm, func() {
		if !stop() {
			<-sent
		}
	}
}

// A crowd keeps blocked publishers from taking the last file descriptors, which the consumers that
// could end the alarm need. It closes the latest to be blocked first. It is safe for concurrent use.
type crowd struct {
	// room is how many descriptors clients may have before blocked ones must make way.
	room int

	mu      sync.Mutex
	taken   int
	blocked list.List // of *conn, oldest first
}

// roomForClients leaves the node descriptors for its files, its peers and HTTP, and a tenth of its connections.
func roomForClients(descriptors int) int {
	const ownDescriptors = 48
	return min(max(descriptors-max(ownDescriptors, descriptors/8), descriptors/4), maxConnections/10*9)
}

// join counts a new connection until leave is called.
func (cr *crowd) join() (leave func()) {
	cr.mu.Lock()
	defer cr.mu.Unlock()
	cr.taken++
	if cr.taken > cr.room && cr.blocked.Len() > 0 {
		cr.blocked.Remove(cr.blocked.Back()).(*conn).Disconnect(errCrowdedOut)
	}
	return func() {
		cr.mu.Lock()
		defer cr.mu.Unlock()
		cr.taken--
	}
}

// block notes that a connection is blocked until unblock is called, or ends it if there is no room for that.
func (cr *crowd) block(c *conn) (unblock func()) {
	cr.mu.Lock()
	defer cr.mu.Unlock()
	if cr.taken > cr.room {
		c.Disconnect(errCrowdedOut)
		return func() {}
	}
	place := cr.blocked.PushBack(c)
	return func() {
		cr.mu.Lock()
		defer cr.mu.Unlock()
		cr.blocked.Remove(place) // does nothing if join has removed it
	}
}

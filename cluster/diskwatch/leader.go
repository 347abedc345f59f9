package diskwatch

import (
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/cloakroom-mq/cloakroom/cluster"
	"github.com/cloakroom-mq/cloakroom/internal/system/memwatch"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

const (
	// Service is the name under which peers reach [Watcher.ServePeer]. It streams standings, big-endian.
	Service = "disk"

	reportInterval = time.Second
	// A voter that has been silent for this long counts as neither low nor roomy.
	silenceLimit = 5 * time.Second
)

// A standing is all that a node tells its leader.
type standing struct {
	Disk   Reading
	Memory memwatch.Reading
}

// Alarms are a leader's. Each method takes the reason for its alarm, or "" for none.
type Alarms interface {
	SetAlarm(reason string)
	SetMemoryAlarm(reason string)
}

// ServePeer reports to a leader until that hangs up, or ctx ends.
func (w *Watcher) ServePeer(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	for ctx.Err() == nil {
		disk, changed := w.Reading()
		memory, memoryChanged := w.config.Memory.Reading()
		if conn.SetWriteDeadline(time.Now().Add(silenceLimit)) != nil || binary.Write(conn, binary.BigEndian, standing{disk, memory}) != nil {
			return
		}
		select {
		case <-changed:
		case <-memoryChanged:
		case <-time.After(reportInterval):
		case <-ctx.Done():
		}
	}
}

// A report is a voter's reading, or its silence.
type report struct {
	voter    string
	standing standing
	heard    bool
}

// Lead keeps a leader's alarms true until stop is called. It sets them once before it returns.
func (w *Watcher) Lead(node *cluster.Node, alarms Alarms, resign func()) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var tasks sync.WaitGroup
	reports, readings, followed := make(chan report), map[string]Reading{}, map[string]bool{}
	memories := map[string]memwatch.Reading{}
	var changed, memoryChanged <-chan struct{}
	decide := func() {
		memories[node.ID()], memoryChanged = w.config.Memory.Reading()
		readings[node.ID()], changed = w.Reading()
		voters := slices.DeleteFunc(node.Members(), func(m cluster.Member) bool { return !m.Voter })
		for _, voter := range voters {
			if voter.ID != node.ID() && !followed[voter.ID] {
				followed[voter.ID] = true
				tasks.Go(func() { follow(ctx, node, voter.ID, reports) })
			}
		}
		reason, stepAside := verdict(node.ID(), voters, readings)
		alarms.SetAlarm(reason)
		alarms.SetMemoryAlarm(memoryVerdict(voters, memories))
		w.publishMemory(memories)
		if stepAside {
			w.config.Logger.Error("stepping aside as leader: the disk is full")
			resign()
			cancel()
		}
	}
	decide()
	tasks.Go(func() {
		for ; ctx.Err() == nil; decide() {
			select {
			case r := <-reports:
				readings[r.voter], memories[r.voter] = r.standing.Disk, r.standing.Memory
				if !r.heard {
					delete(memories, r.voter)
					delete(readings, r.voter)
					delete(followed, r.voter)
				}
			case <-changed:
			case <-memoryChanged:
			case <-time.After(reportInterval): // the voters may have changed
			case <-ctx.Done():
				return
			}
		}
	})
	return func() {
		cancel()
		tasks.Wait()
		w.publishMemory(nil)
	}
}

// follow passes on a voter's readings for as long as they come, and then its silence.
func follow(ctx context.Context, node *cluster.Node, voter string, reports chan<- report) {
	send := func(r report) {
		select {
		case reports <- r:
		case <-ctx.Done():
		}
	}
	dialing, cancel := context.WithTimeout(ctx, silenceLimit)
	defer cancel()
	if conn, err := node.Dial(dialing, voter, Service); err == nil {
		stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
		var r standing
		for conn.SetReadDeadline(time.Now().Add(silenceLimit)) == nil && binary.Read(conn, binary.BigEndian, &r) == nil {
			send(report{voter, r, true})
		}
		stop()
		_ = conn.Close() // it was only read
	}
	wakeup.Sleep(ctx, reportInterval)
	send(report{voter: voter})
}

// verdict returns the reason to block publishers, if there is one, and whether self should stop leading.
func verdict(self string, voters []cluster.Member, readings map[string]Reading) (reason string, stepAside bool) {
	roomy := 0
	for _, voter := range voters {
		if r, heard := readings[voter.ID]; heard && r.Level == Roomy {
			roomy++
		}
	}
	spare := roomy > len(voters)/2
	for _, voter := range voters {
		r := readings[voter.ID]
		if r.Level == Roomy || r.Level == Full && spare && voter.ID != self {
			continue
		}
		reason = "low on disk"
		if len(voters) > 1 {
			reason = fmt.Sprintf("node %.150s is low on disk", voter.Address) // a reason has at most 255 bytes
		}
		return fmt.Sprintf("%s: %s free, and the limit is %s", reason, size(r.Free), size(r.Limit)), spare && readings[self].Level == Full
	}
	return "", false
}

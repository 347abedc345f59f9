//go:build linux && disks

package faults

import (
	"errors"
	"net/http"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/integration/internal/daemon"
)

const httpPublish = `{"routing_key":"kept","payload":"x","payload_encoding":"string","properties":{}}`

func expectBlocking(t *testing.T, notices <-chan amqp.Blocking, active bool) amqp.Blocking {
	t.Helper()
	notice := await(t, "connection.blocked or unblocked", notices)
	if notice.Active != active {
		t.Fatalf("got %+v", notice)
	}
	return notice
}

// takeReady consumes what is ready in a queue, without the publish that a drain needs.
func (l *ledger) takeReady(t *testing.T, d *daemon.Daemon, queue string) {
	t.Helper()
	_, ch := dial(t, d)
	q, err := ch.QueueDeclarePassive(queue, true, false, false, false, nil)
	check(t, err)
	check(t, l.consume(ch, queue, func(*amqp.Delivery) bool { q.Messages--; return q.Messages <= 0 }))
	check(t, ch.Close())
}

func TestPublishersAreBlockedBeforeTheDiskFillsUntilConsumersFreeIt(t *testing.T) {
	t.Parallel()
	for name, size := range map[string]int{"inline": 4000, "shared packs": 64 << 10, "whole packs": 2 << 20} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			disk, l := newDisk(t, 160<<20), newLedger()
			d := startOn(t, disk.data())
			conn, ch := dial(t, d, "kept", "passing")
			notices := conn.NotifyBlocked(make(chan amqp.Blocking, 64))
			// A third stays, which is too much for the state to be compacted at once.
			stop := l.flood(ch, func(n int) (string, int) { return keepOneIn(3, n), size })
			contains(t, expectBlocking(t, notices, true).Reason, "low on disk")

			expectHTTP(t, d, http.StatusInsufficientStorage, http.MethodPost, "/api/exchanges/%2F/amq.default/publish", httpPublish)
			expectHTTP(t, d, http.StatusInsufficientStorage, http.MethodPost, "/api/blobs/%2F", "a blob")
			expectHTTP(t, d, http.StatusOK, http.MethodGet, "/readyz", "")
			if disk.free() < 1<<20 {
				t.Errorf("only %d bytes are free", disk.free())
			}
			sent := l.copy().last // of which the last few have not been read
			l.takeReady(t, d, "passing")
			expectBlocking(t, notices, false)
			if strings.Contains(d.Logs(), "the disk is full") {
				t.Error("the broker has filled the disk while it was freeing space")
			}
			eventually(t, "the publisher to go on", func() bool { return l.confirms() > sent })
			hangUp(conn) // it may be blocked again
			stop()
			l.takeReady(t, d, "kept")
			l.settle(t, d, "passing", "kept")
		})
	}
}

func TestADiskThatAnotherProgramFillsIsWaitedOut(t *testing.T) {
	t.Parallel()
	disk, l := newDisk(t, 256<<20), newLedger()
	d := startOn(t, disk.data())
	conn, ch := dial(t, d, "kept", "passing")
	stop := l.flood(ch, mixed(4000, 4000, 4000, 20_000))
	l.awaitMore(t, 500)
	release := disk.crowd(0)
	_, err := d.WaitLog("the disk is full")
	check(t, err)
	expectHTTP(t, d, http.StatusOK, http.MethodGet, "/healthz", "")
	release()
	if conn.IsClosed() {
		t.Fatal("the publisher was disconnected")
	}
	l.awaitMore(t, 1000)
	stop()
	d.Restart(t)
	l.settle(t, d, "kept", "passing")
}

func TestABrokerOnAFullDiskStopsAndLaterStartsWithEverything(t *testing.T) {
	t.Parallel()
	disk, l := newDisk(t, 256<<20), newLedger()
	// With the alarm out of the way, the log and the state both meet the end of the disk.
	d := startOn(t, disk.data(), "--disk-free-limit=1")
	_, ch := dial(t, d, "kept")
	release := disk.crowd(24 << 20)
	stop := l.flood(ch, all("kept", 4000))
	eventually(t, "a full disk", func() bool { return disk.free() < 1<<20 })
	check(t, d.Signal(syscall.SIGTERM))
	if _, ended := errors.AsType[*exec.ExitError](d.Wait()); !ended && !strings.Contains(d.Logs(), "msg=stopped") {
		t.Fatal("the broker did not stop")
	}
	stop()
	release()
	d.Restart(t)
	l.settle(t, d, "kept")
}

func TestAFailedSyncIsNeverConfirmed(t *testing.T) {
	t.Parallel()
	for name, size := range map[string]int{"inline": 100, "packs": 20_000} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, binary(t))
			r.Restart(t)
			_, ch := dial(t, r.Daemon, "kept")
			_, other := dial(t, r.Daemon)
			stop := r.ledger.flood(ch, all("kept", size))
			r.ledger.awaitMore(t, 300)
			r.disk.fail()
			if confirm, err := other.PublishWithDeferredConfirm("", "kept", false, false, amqp.Publishing{}); err == nil && confirm.Wait() {
				t.Error("a publish was confirmed by a dead disk")
			}
			if r.Wait() == nil {
				t.Error("the broker ended with status 0")
			}
			stop()
			contains(t, r.Logs(), r.Data)
			r.disk.remount()
			check(t, r.recover())
		})
	}
}

func TestALeaderWithABadDiskStepsAside(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(*disk, *daemon.Daemon) (mend func()){
		"hung": func(d *disk, _ *daemon.Daemon) func() { return d.hang() },
		"full": func(d *disk, _ *daemon.Daemon) func() { return d.crowd(0) },
		"failing": func(d *disk, node *daemon.Daemon) func() {
			d.fail()
			return func() { node.Kill(); d.remount(); node.Restart(d.t) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			disk, l := newDisk(t, 256<<20), newLedger()
			g := startGroup(t, disk.data(), t.TempDir(), t.TempDir())
			conn, ch := dial(t, g[0], "kept", "passing")
			stop := l.flood(ch, mixed(100, 100, 5000))
			l.awaitMore(t, 200)
			mend := spoil(disk, g[0])

			heir := g[1:].leader(t)
			hangUp(conn)
			stop()
			eventually(t, "the new leader to confirm", func() bool {
				before := l.confirms()
				if conn, ch, err := connect(heir.URL()); err == nil {
					defer hangUp(conn)
					l.send(t.Context(), ch, 100, mixed(100, 5000))
				}
				return l.confirms() == before+100
			})
			mend()
			g.awaitHealth(t)
			l.settle(t, g[0], "kept", "passing")
		})
	}
}

func TestAFollowerThatIsLowOnDiskBlocksTheCluster(t *testing.T) {
	t.Parallel()
	disk, l := newDisk(t, 128<<20), newLedger()
	g := startGroup(t, t.TempDir(), t.TempDir(), disk.data())
	conn, ch := dial(t, g.leader(t), "kept")
	notices := conn.NotifyBlocked(make(chan amqp.Blocking, 64))
	stop := l.flood(ch, all("kept", 10))
	release := disk.crowd(20 << 20)
	contains(t, expectBlocking(t, notices, true).Reason, g[2].Address)
	release()
	expectBlocking(t, notices, false)
	l.awaitMore(t, 1)
	stop()
	l.settle(t, g[0], "kept")
}

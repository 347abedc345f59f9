//go:build linux && disks

package faults

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cloakroom-mq/cloakroom/integration/internal/daemon"
)

var (
	cuts = flag.Int("cuts", 2, "how many power cuts each moment gets")
	seed = flag.Uint64("seed", 1, "the seed of their timing")
)

// A rig is a broker on a disk whose power can be cut.
type rig struct {
	*daemon.Daemon
	t      *testing.T
	disk   *disk
	ledger *ledger
	random *rand.Rand
}

func newRig(t *testing.T, b daemon.Binary) *rig {
	r := &rig{t: t, disk: newDisk(t, 256<<20), ledger: newLedger(), random: rand.New(rand.NewPCG(*seed, 0))}
	r.Daemon = b.Prepare(t)
	r.Data = r.disk.data()
	return r
}

// cut cuts the power at a random time within span, and boots the disk again.
func (r *rig) cut(span time.Duration) {
	time.Sleep(time.Duration(r.random.Int64N(int64(span))))
	_ = r.Signal(unix.SIGKILL) // fails only if the broker has just stopped
	r.disk.fail()
	r.Kill()
	r.disk.remount()
}

// watch returns a wait for something to happen, from now on, to a file in a folder of the data directory.
func (r *rig) watch(folder, name string, event uint32) (wait func()) {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	check(r.t, err)
	events := os.NewFile(uintptr(fd), "inotify")
	_, err = unix.InotifyAddWatch(fd, filepath.Join(r.Data, folder), event)
	check(r.t, err)
	return func() {
		defer events.Close()
		check(r.t, events.SetReadDeadline(time.Now().Add(daemon.Patience)))
		for buffer, n := make([]byte, 64<<10), 0; !bytes.Contains(buffer[:n], []byte(name)); {
			n, err = events.Read(buffer)
			check(r.t, err)
		}
	}
}

// mixed keeps every eighth message, and shares its pack or page with others that pass through.
func mixed(sizes ...int) plan {
	return func(n int) (string, int) { return keepOneIn(8, n), sizes[n/8%len(sizes)] }
}

func keepOneIn(period, number int) string {
	if number%period == 0 {
		return "kept"
	}
	return "passing"
}

// load publishes and consumes until the broker dies. Its result waits for that.
func (r *rig) load(p plan) (wait func()) {
	_, in := dial(r.t, r.Daemon, "kept", "passing")
	_, out := dial(r.t, r.Daemon)
	var consuming sync.WaitGroup
	consuming.Go(func() { _ = r.ledger.consume(in, "passing", nil) })
	stop := r.ledger.flood(out, p)
	r.ledger.awaitMore(r.t, 100)
	return func() { stop(); consuming.Wait() }
}

// recover starts the broker again, and reports what it has lost.
func (r *rig) recover() error {
	check(r.t, r.Launch())
	if err := r.WaitReady(); err != nil {
		return err
	}
	r.ledger.drain(r.t, r.Daemon, "kept", "passing")
	return r.ledger.balance()
}

// Each moment brings a running broker to some work, and cuts the power during it.
var moments = map[string]func(r *rig){
	"any moment": func(r *rig) {
		defer r.load(mixed(0, 100, 3000, 5000, 3000, 40_000, 100, 1000, 300_000))()
		r.cut(400 * time.Millisecond)
	},
	"a checkpoint": func(r *rig) {
		defer r.load(mixed(100, 3000))()
		r.watch(".", "state.db", unix.IN_MODIFY)()
		r.cut(3 * time.Millisecond)
	},
	// On a disk of this size the log is trimmed after every 4 MiB, right behind a checkpoint.
	"trimming": func(r *rig) {
		defer r.load(mixed(4000))()
		r.ledger.awaitMore(r.t, 2000)
		r.watch(".", "state.db", unix.IN_MODIFY)()
		r.cut(30 * time.Millisecond)
	},
	"sweeping": func(r *rig) {
		defer r.load(func(n int) (string, int) { return keepOneIn(200, n), 16 << 10 })()
		r.watch("blobs", "_spare_", unix.IN_MOVED_TO)()
		r.cut(2 * time.Millisecond)
	},
	"reusing a pack's file": func(r *rig) {
		defer r.load(func(n int) (string, int) { return keepOneIn(200, n), 16 << 10 })()
		r.watch("blobs", "_spare_", unix.IN_MOVED_FROM)()
		r.cut(10 * time.Millisecond)
	},
	// With messages this small, only a drain writes entries into raft.db.
	"draining the tail file": func(r *rig) {
		defer r.load(mixed(0, 100, 200))()
		r.watch(".", "raft.db", unix.IN_MODIFY)()
		r.cut(3 * time.Millisecond)
	},
	"replacing the tail file after a crash": func(r *rig) {
		wait := r.load(mixed(0, 100, 200))
		r.Kill()
		wait()
		replacing := r.watch(".", "raft.tail", [...]uint32{unix.IN_DELETE, unix.IN_CREATE}[r.random.IntN(2)])
		check(r.t, r.Launch())
		replacing()
		r.cut(10 * time.Millisecond)
	},
	"dropping the tail file at a stop": func(r *rig) {
		_, ch := dial(r.t, r.Daemon, "kept")
		r.ledger.fill(r.t, ch, 100, all("kept", 100))
		check(r.t, ch.Close())
		dropping := r.watch(".", "raft.", [...]uint32{unix.IN_MODIFY, unix.IN_DELETE}[r.random.IntN(2)])
		check(r.t, r.Signal(unix.SIGTERM))
		dropping()
		r.cut(2 * time.Millisecond)
	},
	"repacking": func(r *rig) {
		_, ch := dial(r.t, r.Daemon, "kept", "passing")
		r.ledger.fill(r.t, ch, 800, mixed(16<<10))
		rewriting := r.watch("blobs", "pack.", unix.IN_CREATE|unix.IN_MOVED_TO)
		r.ledger.drain(r.t, r.Daemon, "passing")
		rewriting()
		r.cut(20 * time.Millisecond)
	},
	"compacting": func(r *rig) {
		_, ch := dial(r.t, r.Daemon, "kept", "passing")
		r.ledger.fill(r.t, ch, 20_000, mixed(4000))
		copying := r.watch(".", "state.db.new", unix.IN_CREATE)
		r.ledger.drain(r.t, r.Daemon, "passing")
		copying()
		r.cut(60 * time.Millisecond)
	},
}

func TestAPowerCutLosesNoConfirmedMessage(t *testing.T) {
	t.Parallel()
	for name, moment := range moments {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, binary(t))
			r.Restart(t)
			for range *cuts {
				moment(r)
				check(t, r.recover())
			}
			check(t, r.Stop())
			run(t, 0, "verify", r.Data)
			t.Logf("%d cuts, %d confirmed messages", *cuts, r.ledger.confirms())
		})
	}
}

func TestAPowerCutDuringTheFirstStartLeavesADirectoryThatStarts(t *testing.T) {
	t.Parallel()
	r := newRig(t, binary(t))
	steps := []string{"lock", "raft.db.new", "raft.db\x00", "state.db.new", "state.db\x00", "blobs", "blob-home", "raft.tail"}
	for round := range *cuts * len(steps) {
		r.Data = filepath.Join(r.disk.mount, fmt.Sprint(round))
		check(t, os.Mkdir(r.Data, 0o700))
		reached := r.watch(".", steps[round%len(steps)], unix.IN_CREATE|unix.IN_MOVED_TO)
		check(t, r.Launch())
		reached()
		r.cut(2 * time.Millisecond)

		r.Restart(t)
		_, ch := dial(t, r.Daemon, "kept")
		r.ledger.fill(t, ch, 2, func(n int) (string, int) { return "kept", 5000 * (n % 2) })
		r.cut(1)
		check(t, r.recover())
		r.Kill()
	}
}

func TestAPowerCutDuringASnapshotInstallLeavesAFollowerThatCatchesUp(t *testing.T) {
	t.Parallel()
	r := newRig(t, binary(t))
	secret := secretFlag(t)
	leader := startOn(t, newDisk(t, 256<<20).data(), secret, daemon.Founder)
	_, ch := dial(t, leader, "kept", "passing")
	r.ledger.fill(t, ch, 5000, mixed(4000, 4000, 4000, 5000))
	r.Flags = []string{secret, "--join", leader.Address}
	for round := range *cuts {
		check(t, os.RemoveAll(r.Data))
		check(t, os.Mkdir(r.Data, 0o700))
		// The first file of that name is the empty state of a new node.
		empty := r.watch(".", "blobs", unix.IN_CREATE)
		check(t, leader.Signal(unix.SIGSTOP))
		check(t, r.Launch())
		empty()
		installing := r.watch(".", "state.db", [...]uint32{unix.IN_CREATE, unix.IN_MOVED_TO}[round%2])
		check(t, leader.Signal(unix.SIGCONT))
		installing()
		r.cut([...]time.Duration{50 * time.Millisecond, 2 * time.Millisecond}[round%2])
		r.Restart(t)
		group{leader, r.Daemon}.awaitHealth(t)
		if round+1 < *cuts {
			run(t, 0, "cluster", "remove", r.Address, "--url", leader.URL())
			r.Kill()
		}
	}
	// All that follows comes from the follower's disk.
	leader.Kill()
	r.cut(1)
	run(t, 0, "cluster", "recover", "--yes", "--data", r.Data)
	r.Flags = []string{secret}
	check(t, r.recover())
}

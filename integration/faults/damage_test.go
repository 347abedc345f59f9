package faults

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/cloakroom-mq/cloakroom/integration/internal/daemon"
)

const problemsFound = 7 // the exit status

// markOf returns some bytes that only the body of one message has, provided that bodies are at most 4 KiB.
func markOf(number int) []byte { return bodyOf(number, 32) }

// expectRefusal requires a broker to stop at its start, and to name the file and the remedy.
func expectRefusal(t *testing.T, d *daemon.Daemon, file string) {
	t.Helper()
	before := len(d.Logs())
	check(t, d.Launch())
	if d.Wait() == nil {
		t.Fatal("the broker ended with status 0")
	}
	contains(t, d.Logs()[before:], file, "restore a backup")
}

func TestALoneNodeParksAMessageWhoseBodyIsDamaged(t *testing.T) {
	t.Parallel()
	const size = 3 << 20 // a pack for each body
	spoilers := []func(path string){
		func(path string) { flipIn(t, path, bodyOf(1, size)[100:132]) },
		func(path string) { flipIn(t, path, bodyOf(2, size)[size-32:]) }, // found only once most has been sent
		func(path string) { check(t, os.Truncate(path, size/2)) },
		func(path string) { check(t, os.Truncate(path, 0)) },
		func(path string) { check(t, os.Remove(path)) },
	}
	d, l := binary(t).Start(t), newLedger()
	_, ch := dial(t, d, "q")
	l.fill(t, ch, len(spoilers)+1, all("q", size))
	check(t, d.Stop())
	contains(t, run(t, 0, "verify", d.Data), "6 packs", "6 messages")
	packs := packsOf(t, d)[:len(spoilers)]
	for i, spoil := range spoilers {
		spoil(packs[i])
		packs[i] = filepath.Base(packs[i])
		delete(l.owed, i+1)
	}
	before := files(t, d.Data)
	contains(t, run(t, problemsFound, "verify", "--data", d.Data), packs...)
	if !maps.EqualFunc(files(t, d.Data), before, bytes.Equal) {
		t.Error("verify changed the directory")
	}

	d.Restart(t)
	contains(t, run(t, 1, "verify", d.Data), "in use")
	backup := filepath.Join(t.TempDir(), "backup")
	contains(t, run(t, problemsFound, "backup", backup, "--url", d.URL()), "4 damaged and 1 missing")
	restored := filepath.Join(t.TempDir(), "restored")
	contains(t, run(t, 0, "restore", backup, "--data", restored), "4 damaged and 1 missing")

	for _, d := range []*daemon.Daemon{d, startOn(t, restored)} {
		l := l.copy()
		if l.settle(t, d, "q"); l.received != 1 {
			t.Fatalf("%d messages were delivered", l.received)
		}
		_, ch = dial(t, d, "q.error")
		for range spoilers {
			parked := get(t, ch, "q.error")
			number, _ := strconv.Atoi(parked.MessageId)
			if contains(t, fmt.Sprint(parked.Headers["x-body-damaged"]), "pack is"); len(parked.Body) > 0 || number > len(spoilers) {
				t.Errorf("message %d was parked with %d bytes", number, len(parked.Body))
			}
		}
	}
}

// crashed returns a stopped broker that has some messages in its state, and all of them in its log.
func crashed(t *testing.T) (*daemon.Daemon, *ledger) {
	d, l := binary(t).Start(t), newLedger()
	_, ch := dial(t, d, "q")
	l.fill(t, ch, 40, all("q", 1000))
	check(t, d.Stop())
	d.Restart(t)
	_, ch = dial(t, d)
	for range 5 {
		l.fill(t, ch, 1, all("q", 1000))
	}
	d.Kill()
	return d, l
}

func TestALoneNodeRefusesADamagedLogOrState(t *testing.T) {
	t.Parallel()
	d, l := crashed(t)
	// The last message of all is in the tail file alone, where its damage must not pass for a torn end.
	for name, number := range map[string]int{"raft.db": 20, "state.db": 20, "raft.tail": 45} {
		path := filepath.Join(d.Data, name)
		sound, err := os.ReadFile(path)
		check(t, err)
		mark := markOf(number)
		if !bytes.Contains(sound, mark) { // the end of a sector has cut it in two
			mark = bodyOf(number, 64)[32:]
		}
		for _, spoil := range []func(){
			func() { flipIn(t, path, mark) },
			func() { check(t, os.Truncate(path, int64(bytes.Index(sound, mark)))) },
			func() { check(t, os.Truncate(path, 0)) },
		} {
			spoil()
			contains(t, run(t, problemsFound, "verify", d.Data), path, "restore a backup")
			expectRefusal(t, d, path)
			check(t, os.WriteFile(path, sound, 0o600))
		}
	}
	d.Restart(t)
	l.settle(t, d, "q")
}

func TestRandomFlipsAreRefusedOrLoseNothing(t *testing.T) {
	t.Parallel()
	d, l := crashed(t)
	sound, random, refused := files(t, d.Data), rand.New(rand.NewPCG(1, 1)), 0
	for round := range 12 {
		path := filepath.Join(d.Data, [...]string{"raft.db", "state.db"}[round%2])
		broken := bytes.Clone(sound[path])
		for range 3 {
			at := random.IntN(len(bytes.TrimRight(broken, "\x00")))
			if round%4 < 2 {
				at = at&^4095 + random.IntN(64) // where a page has its structure
			}
			broken[at] ^= 1 << random.IntN(8)
		}
		check(t, os.WriteFile(path, broken, 0o600))
		before := len(d.Logs())
		if check(t, d.Launch()); d.WaitReady() == nil {
			l.copy().settle(t, d, "q")
		} else {
			refused++
			contains(t, d.Logs()[before:], path)
		}
		d.Kill()
		for path, data := range sound {
			check(t, os.WriteFile(path, data, 0o600))
		}
	}
	if refused == 0 {
		t.Error("no flip was refused")
	}
}

func TestAClusterHealsItsPacks(t *testing.T) {
	t.Parallel()
	g, l := startGroup(t, t.TempDir(), t.TempDir(), t.TempDir()), newLedger()
	leader := g.leader(t)
	_, ch := dial(t, leader, "q")
	l.fill(t, ch, 3, all("q", 2<<20))
	var sound [][]byte
	for _, path := range packsOf(t, leader) {
		data, err := os.ReadFile(path)
		check(t, err)
		sound = append(sound, data)
	}
	whole := func(d *daemon.Daemon, pack int) {
		t.Helper()
		eventually(t, "a sound pack", func() bool {
			paths := packsOf(t, d)
			data, _ := os.ReadFile(paths[min(pack, len(paths)-1)])
			return len(paths) == len(sound) && bytes.Equal(data, sound[pack])
		})
	}
	for _, d := range g {
		eventually(t, "every pack on every node", func() bool { return len(packsOf(t, d)) == len(sound) })
	}

	flipIn(t, packsOf(t, leader)[0], bodyOf(1, 2<<20)[1<<20:][:32])
	if !bytes.Equal(get(t, ch, "q").Body, bodyOf(1, 2<<20)) {
		t.Fatal("a damaged body was delivered")
	}
	whole(leader, 0)

	// Nothing reads these, so only the scrub can find them.
	flipIn(t, packsOf(t, g[1])[1], markOf(2))
	check(t, os.Truncate(packsOf(t, g[2])[2], 1<<20))
	check(t, os.Remove(packsOf(t, g[2])[0]))
	whole(g[1], 1)
	whole(g[2], 2)
	whole(g[2], 0)
	check(t, ch.Close())
	l.settle(t, leader, "q")
}

func TestALeaderWithADamagedStateStopsAndSpreadsNothing(t *testing.T) {
	t.Parallel()
	g, l := startGroup(t, t.TempDir(), t.TempDir(), t.TempDir()), newLedger()
	bad := g.leader(t)
	others := g.without(bad)
	_, ch := dial(t, bad, "q")
	l.fill(t, ch, 100, all("q", 1000))
	state := filepath.Join(bad.Data, "state.db")
	run(t, 0, "backup", filepath.Join(t.TempDir(), "backup"), "--url", bad.URL()) // for its checkpoint
	if flipIn(t, state, markOf(50)) == 0 {
		t.Fatal("the message is not in the state")
	}
	_ = l.consume(ch, "q", nil) // it ends with the broker
	if bad.Wait() == nil {
		t.Fatal("the broker ended with status 0")
	}
	contains(t, bad.Logs(), state+" is damaged", "join again")
	heir := others.leader(t)
	expectRefusal(t, bad, state)

	run(t, 0, "cluster", "remove", bad.Address, "--url", heir.URL())
	check(t, os.RemoveAll(bad.Data))
	bad.Flags = []string{bad.Flags[0], "--join", heir.Address}
	bad.Restart(t)
	g.awaitHealth(t)
	l.settle(t, bad, "q")
}

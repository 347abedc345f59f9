package packs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
)

// A group is nodes that share a ledger and talk over loopback. Node "a" leads.
type group struct {
	t      *testing.T
	ledger *ledger
	nodes  map[string]*node

	mu        sync.Mutex
	voters    []string
	addresses map[string]string
	cut       map[string]bool
	refused   map[string]int        // dials that failed, by the node that dialled
	conns     map[string][]net.Conn // by the node at either end
}

type groupPeers struct {
	*group
	self string
}

func (p groupPeers) Members() Members {
	p.mu.Lock()
	defer p.mu.Unlock()
	members := Members{Self: p.self, Leader: "a", Voters: p.voters}
	for id := range p.addresses {
		if !slices.Contains(p.voters, id) {
			members.NonVoters = append(members.NonVoters, id)
		}
	}
	return members
}

func (p groupPeers) Dial(_ context.Context, member string) (net.Conn, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cut[member] || p.cut[p.self] || p.addresses[member] == "" {
		p.refused[p.self]++
		return nil, errors.New("unreachable")
	}
	conn, err := net.Dial("tcp", p.addresses[member])
	if err == nil {
		p.conns[member], p.conns[p.self] = append(p.conns[member], conn), append(p.conns[p.self], conn)
	}
	return conn, err
}

func startGroup(t *testing.T, cfg Config, voters ...string) *group {
	t.Parallel()
	g := &group{t: t, ledger: newLedger(), nodes: map[string]*node{}, voters: voters,
		addresses: map[string]string{}, cut: map[string]bool{}, refused: map[string]int{}, conns: map[string][]net.Conn{}}
	for _, id := range voters {
		g.add(id, cfg)
	}
	g.nodes["a"].writer = g.nodes["a"].Lead(1, nil)
	return g
}

func (g *group) add(id string, cfg Config) *node {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(g.t, err)
	cfg.Peers = groupPeers{g, id}
	n := startNode(g.t, g.ledger, cfg)
	n.Serve(listener)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.nodes[id], g.addresses[id] = n, listener.Addr().String()
	return n
}

func (g *group) setCut(cut bool, ids ...string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, id := range ids {
		g.cut[id] = cut
		for _, conn := range g.conns[id] {
			_ = conn.Close()
		}
	}
}

func (g *group) awaitCopies(id claim.PackID, want []byte, on ...string) {
	g.t.Helper()
	for _, name := range on {
		eventually(g.t, "node "+name+" has the pack", func() bool { return bytes.Equal(g.nodes[name].raw(id), want) })
	}
}

// noBackground keeps catching up from hiding what a test is about.
var noBackground = Config{Tick: time.Hour}

func TestAPackIsOnAMajorityWhenItIsDoneAndEveryNodeSweepsIt(t *testing.T) {
	g := startGroup(t, Config{}, "a", "b", "c")
	a := g.nodes["a"]
	for _, size := range []int{5000, 9 << 20} {
		o := <-a.send(noise(size))
		check(t, o.err)
		pack := a.raw(o.place.Pack)
		if !bytes.Equal(g.nodes["b"].raw(o.place.Pack), pack) && !bytes.Equal(g.nodes["c"].raw(o.place.Pack), pack) {
			t.Fatal("done, and no follower has the pack")
		}
		id := a.commit(o)
		g.awaitCopies(o.place.Pack, pack, "b", "c")
		g.ledger.drop(id)
	}
	a.checkpoint()
	for _, n := range g.nodes {
		n.awaitObjects(0)
	}
}

func TestWithoutAMajorityNothingIsDone(t *testing.T) {
	g := startGroup(t, Config{Patience: 400 * time.Millisecond}, "a", "b", "c")
	g.setCut(true, "b")
	g.nodes["c"].store.setDown(errors.New("disk full"))
	for _, done := range []<-chan outcome{g.nodes["a"].send(noise(5000)), g.nodes["a"].send(noise(3 << 20))} {
		wantErr(t, (<-done).err, ErrSlow)
	}
}

func TestAPackWhoseStreamsBrokeIsSentAgain(t *testing.T) {
	g := startGroup(t, noBackground, "a", "b", "c")
	a, body := g.nodes["a"], noise(6<<20)
	u := a.begin(len(body))
	_, err := u.Write(body[:3<<20])
	check(t, err)
	g.setCut(true, "b", "c")
	_, err = u.Write(body[3<<20:])
	check(t, err)
	done := finish(u)
	g.setCut(false, "c")
	id := a.commit(<-done)
	g.setCut(true, "a")
	g.nodes["c"].wantBody(id, body)
}

func TestAHungFollowerHoldsUpNoOneAndCatchesUp(t *testing.T) {
	g := startGroup(t, Config{Patience: time.Hour}, "a", "b", "c")
	a, c := g.nodes["a"], g.nodes["c"]
	resume := c.store.hold()
	ids := []claim.ID{a.publish(noise(2 * maxPeerBacklog))}
	for i := range 20 {
		ids = append(ids, a.publish(noise(100_000+i)))
	}
	if backlog := level(&a.links.to(a.Manager, "c").backlog); backlog > maxPeerBacklog+2*sharedPackBytes {
		t.Fatalf("the hung follower holds %d bytes", backlog)
	}
	a.awaitNothingHeld()
	resume()
	c.awaitObjects(len(ids))
	eventually(t, "the follower's backlog is freed", func() bool { return level(&a.links.to(a.Manager, "c").backlog) == 0 })
}

func TestANodeThatLacksAPackServesItFromAPeer(t *testing.T) {
	g := startGroup(t, noBackground, "a", "b", "c")
	a, c := g.nodes["a"], g.nodes["c"]
	g.setCut(true, "c")
	c.store.hold()
	id := a.publish(noise(3 << 20))
	blob := g.ledger.blob(id)
	if _, err := c.read(blob); err == nil || isFinal(err) {
		t.Fatalf("with its peers out of reach, it got error %v", err)
	}
	g.setCut(false, "c")
	g.setCut(true, "a")
	c.wantBody(id, noise(3<<20))

	g.setCut(false, "a")
	_, err := c.read(claim.Blob{Place: claim.Place{Pack: claim.PackID{Term: 1, Seq: 99}, Size: 1}})
	wantErr(t, err, ErrMissing)
}

func TestDamageIsHealedOnReading(t *testing.T) {
	g := startGroup(t, noBackground, "a", "b")
	a, b, body := g.nodes["a"], g.nodes["b"], noise(3<<20)
	id := a.publish(body)
	pack := g.ledger.place(id).Pack
	good := a.raw(pack)
	a.flipBit(pack, 1<<20)
	a.wantBody(id, body)
	g.awaitCopies(pack, good, "a")

	a.flipBit(pack, 1<<20)
	b.flipBit(pack, 2<<20)
	a.wantBody(id, body) // each block is sound somewhere

	b.flipBit(pack, 1<<20)
	_, err := a.read(g.ledger.blob(id))
	wantErr(t, err, ErrDamaged)
}

func TestDamageThatNoOneReadsIsHealedByTheScrub(t *testing.T) {
	g := startGroup(t, Config{}, "a", "b")
	a, b := g.nodes["a"], g.nodes["b"]
	pack := g.ledger.place(a.publish(noise(5000))).Pack
	b.flipBit(pack, 3)
	g.awaitCopies(pack, a.raw(pack), "b")
	eventually(t, "the repair is counted", func() bool { return b.Stats() == Stats{Damaged: 1, Healed: 1} })
}

func TestAChangeOfVotersWaitsForThePacks(t *testing.T) {
	g := startGroup(t, Config{}, "a")
	a := g.nodes["a"]
	live := g.ledger.place(a.publish(noise(5000))).Pack
	unnamed := <-a.send(noise(6000))
	b := g.add("b", Config{})
	b.store.setDown(errors.New("not yet"))
	eventually(t, "the new node reports what it lacks", func() bool { return b.Stats().Missing == 1 })
	refused := func(why string) {
		t.Helper()
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		if _, err := a.Guard(ctx, []string{"a", "b"}); err == nil {
			t.Fatalf("the change was allowed while %s", why)
		}
	}
	refused("a live pack has one copy")
	b.store.setDown(nil)
	g.awaitCopies(live, a.raw(live), "b")
	refused("a pack that is about to be named has one copy")

	a.commit(unnamed)
	release, err := a.Guard(t.Context(), []string{"a", "b"})
	check(t, err)
	defer release()
	if o := <-a.send(noise(2 << 20)); o.err != nil || b.raw(o.place.Pack) == nil {
		t.Fatalf("during the change, a pack was done without the new majority (error %v)", o.err)
	}
}

func TestAFollowerKeepsAPackThatTheLeaderPins(t *testing.T) {
	g := startGroup(t, Config{}, "a", "b")
	a, b := g.nodes["a"], g.nodes["b"]
	pinned, other := a.publish(noise(5000)), a.publish(noise(6000))
	blob := g.ledger.blob(pinned)
	a.Pin(blob.Place.Pack)
	g.ledger.drop(pinned) // as a delivery without acks does, or a repack
	g.ledger.drop(other)
	check(t, a.store.Delete(t.Context(), a.name(blob.Place.Pack)))
	a.checkpoint()
	eventually(t, "the follower has swept", func() bool { objects, _ := b.stored(); return objects < 2 })
	if body, err := a.read(blob); err != nil || !bytes.Equal(body, noise(5000)) {
		t.Fatalf("a leader that lacks the pack read %d bytes, and error %v", len(body), err)
	}
	a.Unpin(blob.Place.Pack)
	b.awaitObjects(0)
}

func TestAStreamFromAHungLeaderDoesNotKeepAPackAway(t *testing.T) {
	g := startGroup(t, Config{}, "a", "b", "c")
	a, c := g.nodes["a"], g.nodes["c"]
	g.setCut(true, "c")
	o := <-a.send(noise(5000))
	check(t, o.err)
	hung, err := net.Dial("tcp", g.addresses["c"])
	check(t, err)
	defer hung.Close()
	_, err = fmt.Fprintf(hung, "PUT %s%s HTTP/1.1\r\nHost: peer\r\nContent-Length: 9999\r\n\r\n", packsPath, c.name(o.place.Pack))
	check(t, err)
	eventually(t, "the stream has begun", func() bool { return c.isIncoming(o.place.Pack) })
	a.commit(o)
	g.setCut(true, "a")
	g.setCut(false, "c")
	g.awaitCopies(o.place.Pack, a.raw(o.place.Pack), "c")
}

func TestABadSectorIsDamage(t *testing.T) {
	g := startGroup(t, Config{}, "a", "b")
	b := g.nodes["b"]
	g.nodes["a"].publish(noise(5000))
	b.store.rotten.Store(true)
	eventually(t, "the pack is replaced", func() bool { return b.Stats().Healed > 0 })

	lone := startLeader(t, noBackground)
	blob := lone.ledger.blob(lone.publish(noise(5000)))
	lone.store.rotten.Store(true)
	_, err := lone.read(blob)
	wantErr(t, err, ErrDamaged)
}

func TestDamageThatAPeerFetchesIsKnownToItsHolder(t *testing.T) {
	g := startGroup(t, noBackground, "a")
	a := g.nodes["a"]
	pack := g.ledger.place(a.publish(noise(5000))).Pack
	a.flipBit(pack, 1000)
	wantErr(t, g.add("b", noBackground).fetch(pack), ErrDamaged)
	eventually(t, "the holder counts the pack as lacking", func() bool { lacking, _ := a.Lacking(); return lacking == 1 })
}

func TestALeaderWhoseStoreHangsOrKeepsFailingSaysSo(t *testing.T) {
	a := startGroup(t, Config{Patience: 200 * time.Millisecond}, "a", "b", "c").nodes["a"]
	resume := a.store.hold()
	wantErr(t, (<-a.send(noise(5000))).err, ErrSlow)
	wantErr(t, <-a.Failing(), ErrSlow)
	resume()
	broken := errors.New("read-only file system")
	a.store.setDown(broken)
	for range maxFailedWrites {
		wantErr(t, (<-a.send(noise(5000))).err, broken)
	}
	wantErr(t, <-a.Failing(), broken)
}

func TestAPutThatIsGivenUpStoresNothing(t *testing.T) {
	g := startGroup(t, noBackground, "a", "b")
	a, b := g.nodes["a"], g.nodes["b"]
	for seq, size := range []int64{-1, 1 << 20} {
		id := claim.PackID{Term: 1, Seq: uint64(seq + 1)}
		dst, err := a.links.to(a.Manager, "b").put(t.Context(), id, size)
		check(t, err)
		_, err = dst.Write(noise(1<<20 - 1))
		check(t, err)
		eventually(t, "the stream has begun", func() bool { return b.isIncoming(id) })
		dst.Abort()
		eventually(t, "the stream has ended", func() bool { return !b.isIncoming(id) })
		if b.raw(id) != nil || a.links.to(a.Manager, "b").isDown() {
			t.Errorf("with the size %d, the peer has stored a part, or counts as down", size)
		}
	}
}

func TestARangeThatABrokenConnectionCutsShortIsNotDamage(t *testing.T) {
	g := startGroup(t, noBackground, "a", "b")
	a := g.nodes["a"]
	pack := g.ledger.place(a.publish(noise(1 << 20))).Pack
	src, err := a.links.to(a.Manager, "b").get(t.Context(), pack, 1, -1)
	check(t, err)
	defer src.Close()
	g.setCut(true, "b")
	if _, err := readFull(src, make([]byte, 2<<20)); err == nil || errors.Is(err, io.EOF) || isFinal(err) {
		t.Errorf("the read ended with %v", err)
	}
}

package packs

import (
	"context"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
)

func TestAPackThatIsProvablyNowhereHoldsUpNoChangeOfVoters(t *testing.T) {
	g := startGroup(t, Config{}, "a", "b")
	a := g.nodes["a"]
	lost := g.ledger.place(a.publish(noise(5000))).Pack
	g.setCut(true, "b")
	for _, n := range g.nodes {
		check(t, n.store.Delete(t.Context(), n.name(lost)))
	}
	if lacking, err := a.Lacking(); lacking != 1 || err != nil {
		t.Errorf("the node lacks %d packs (error %v), want 1", lacking, err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := a.Guard(ctx, []string{"a"}); err == nil {
		t.Fatal("a member that may have the only copy was allowed to leave")
	}
	g.setCut(false, "b")
	ctx, cancel = context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	release, err := a.Guard(ctx, []string{"a"})
	check(t, err)
	release()
}

func TestADeadVoterIsWaitedForOnceHoweverManyPacksThereAre(t *testing.T) {
	g := startGroup(t, noBackground, "a", "b", "c")
	a := g.nodes["a"]
	g.setCut(true, "c")
	for seq := range uint64(maxAsked + 1) {
		id := claim.PackID{Term: 1, Seq: seq + 1}
		a.overwrite(a.name(id), nil)
		g.nodes["b"].overwrite(a.name(id), nil)
		g.ledger.add(claim.New(time.Now()), claim.Place{Pack: id, Size: 1}, 1)
	}
	release, err := a.Guard(t.Context(), []string{"a", "b", "c"})
	check(t, err)
	release()
	g.mu.Lock()
	defer g.mu.Unlock()
	if dials := g.refused["a"]; dials != 1 {
		t.Errorf("the dead voter was dialled %d times", dials)
	}
}

func TestAPeerThatFailedIsReadFromLast(t *testing.T) {
	a := startGroup(t, noBackground, "a", "b", "c").nodes["a"]
	link := a.links.to(a.Manager, "b")
	link.mu.Lock()
	link.failedAt = time.Now().Add(-time.Minute)
	link.mu.Unlock()
	if sources, _ := a.sources(); sources[0] != "c" {
		t.Errorf("the sources are %q", sources)
	}
}

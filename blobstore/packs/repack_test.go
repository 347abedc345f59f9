package packs

import (
	"testing"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
)

func TestStragglersAreRepackedAndKeepTheirClaims(t *testing.T) {
	t.Parallel()
	n := startNode(t, newLedger(), Config{})
	n.writer = n.Lead(1, nil)
	live, liveBytes := map[claim.ID][]byte{}, int64(0)
	for pack := range 6 {
		var bodies [][]byte
		for i := range 10 {
			bodies = append(bodies, noise(50_000+10*pack+i))
		}
		for i, id := range n.publishTogether(bodies...) {
			if i <= pack {
				live[id], liveBytes = bodies[i], liveBytes+int64(len(bodies[i]))
			} else {
				n.ledger.drop(id)
			}
		}
	}
	n.writer.Close()
	n.writer = n.Lead(2, n.ledger)
	eventually(t, "stored bytes are near the live bytes", func() bool {
		n.checkpoint()
		_, stored := n.stored()
		return stored < liveBytes*12/10+10_000
	})
	for id, body := range live {
		n.wantBody(id, body)
	}
}

func TestStragglersShareNoPackWithFreshBodies(t *testing.T) {
	t.Parallel()
	n := startLeader(t, Config{})
	var due []claim.PackID
	var stragglers []claim.ID
	for i := range 5 {
		ids := n.publishTogether(noise(5000+i), noise(50_000))
		n.ledger.drop(ids[1])
		due, stragglers = append(due, n.ledger.place(ids[0]).Pack), append(stragglers, ids[0])
	}
	before, _ := n.store.counts()
	resume := n.store.hold()
	fresh := []<-chan outcome{n.send(noise(6000))}
	eventually(t, "a pack is being written", func() bool { waiting, _ := n.store.counts(); return waiting > before })
	fresh = append(fresh, n.send(noise(7000)))
	rewritten := make(chan error)
	go func() { rewritten <- n.writer.rewriteAll(due, n.ledger, map[claim.PackID]sighting{}) }()
	eventually(t, "the rewrite has a pack of its own", func() bool { waiting, _ := n.store.counts(); return waiting > before+1 })
	resume()
	check(t, <-rewritten)
	pack := n.ledger.place(stragglers[0]).Pack
	for i, id := range stragglers {
		if n.wantBody(id, noise(5000+i)); n.ledger.place(id).Pack != pack {
			t.Fatal("the stragglers are not together")
		}
	}
	for _, done := range fresh {
		if o := <-done; o.err != nil || o.place.Pack == pack {
			t.Fatalf("a fresh body went to %+v, with error %v", o.place, o.err)
		}
	}
}

func TestManyTinyPacksAreMerged(t *testing.T) {
	t.Parallel()
	n := startLeader(t, Config{})
	ids := make([]claim.ID, 2*maxGathered)
	for i := range ids {
		ids[i] = n.publish(noise(20 + i%50))
	}
	n.writer.Close()
	n.writer = n.Lead(2, n.ledger)
	eventually(t, "two packs are left", func() bool {
		n.checkpoint()
		objects, _ := n.stored()
		return objects == 2
	})
	for i, id := range ids {
		n.wantBody(id, noise(20+i%50))
	}
}

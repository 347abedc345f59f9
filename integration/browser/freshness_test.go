//go:build browser

package browser

import (
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
)

func TestALostMajorityIsToldAndOutlived(t *testing.T) {
	t.Parallel()
	c := brokertest.NewCluster(t, 3)
	survivor := c.Leader()
	p := asGuest(t, c.HTTP[survivor])
	p.sees("Nothing needs attention", "follower", "The leader's disk", "Blob store", "Journal entries")
	c.Stop((survivor + 1) % 3)
	c.Stop((survivor + 2) % 3)

	p.sees("The cluster has no leader", "reaches 1 of 3 voters", "Out of date")
	equal(t, "the nodes that are down", len(p.texts(".trouble .badge.bad")), 2)
	equal(t, "regions that pass for current", p.texts("main :is(.live, .chart):not(.stale)"), []string{})
	p.misses("Nothing needs attention")
	p.misses("keeps everything in memory")

	p.visit("queues")
	p.sees("This could not be loaded", "The cluster has no leader")
	p.do(chromedp.Reload())
	p.sees("reaches 1 of 3 voters")
	c.Restart((survivor + 1) % 3)
	p.sees("No queues yet")
	p.misses("no leader")
}

func TestAHungNodeIsNoticedAndGetsNoCancelledPublish(t *testing.T) {
	t.Parallel()
	s := newProxiedScene(t, client.Queue{Name: "work", Journal: true})
	s.visit("queue", "name", "work")
	s.click("Publish")
	s.fill("Body", "never mind")
	wake := s.hang()
	s.click("Publish")
	s.has("form[aria-busy]")
	s.press(kb.Escape)
	s.sees("Cancelled. Nothing was changed.", "The broker is not answering", "Out of date")

	s.send("work", "", client.WithType("Meanwhile"))
	wake()
	s.sees("Meanwhile")
	s.misses("Out of date")
	s.misses("not answering")
	equal(t, "the messages", s.texts(".summary strong"), []string{"Meanwhile"})
}

func TestOnePartThatFailsIsMarkedAndASpyIsNotLive(t *testing.T) {
	t.Parallel()
	s := newProxiedScene(t, client.Queue{Name: "work", Journal: true})
	s.send("work", "", client.WithType("Parcel"))
	s.broker.Receive("work")
	s.visit("spy", "name", "work")
	s.sees("Parcel", "Live")
	s.spoil("GET /console/api/journals", badGateway)
	s.sees("Interrupted", "Out of date", "Parcel")
	s.mend()
	s.sees("Live")

	s.click("Pause")
	s.direct.api("DELETE", "journals/%2F/work", "")
	s.misses("Parcel")
}

func TestListsFollowTheQueueWhileTickedOrFiltered(t *testing.T) {
	t.Parallel()
	s := newScene(t, client.Queue{Name: "work"})
	s.send("work", "old", client.WithType("Parcel"))
	s.visit("queue", "name", "work", "by", "type", "q", "Parcel")
	s.click("Choose Parcel", "Purge", "Purge")
	s.sees("Purged 1 message.", "No message matches")
	s.send("work", "fresh", client.WithType("Parcel"))
	s.sees("fresh")

	s.click("Parcel")
	s.sees("Envelope")
	s.broker.Receive("work")
	s.sees("It has moved on")
}

func TestATraceFollowsTheTopology(t *testing.T) {
	t.Parallel()
	s := newScene(t, client.Exchange{Name: "front"}, client.Queue{Name: "orders"}, client.Binding{Exchange: "front", Key: "k", Queue: "orders"})
	s.visit("map", "from", "front", "key", "k")
	s.sees("It reaches orders")
	s.api("DELETE", "queues/%2F/orders", "")
	s.sees("It reaches no queue")
	s.has(".canvas svg:not(:has(.queue))")
}

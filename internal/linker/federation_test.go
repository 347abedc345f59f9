package linker_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cloakroom-mq/cloakroom/internal/linker/linktest"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

const topic = `^amq\.topic$`

// awaitKeys waits until links have so many bindings with a key at a site's amq.topic.
func awaitKeys(at linktest.Site, key string, want int) {
	at.T.Helper()
	linktest.Eventually(at.T, func() string {
		all := at.Do("GET", "/api/exchanges/%2F/amq.topic/bindings/source?columns=destination,routing_key", "")
		if strings.Count(all, fmt.Sprintf(` A","routing_key":%q`, key)) != want || strings.Contains(all, ` B"`) {
			return fmt.Sprintf("want %d bindings of links with the key %q, and have %s", want, key, all)
		}
		return ""
	})
}

func TestAPolicyPicksUpstreamsByAPattern(t *testing.T) {
	t.Parallel()
	a := newSite(t)
	for _, name := range []string{"eu-1", "eu-2", "us-1"} {
		a.Set("federation-upstream", name, `{"uri": "amqp://", "exchange": %q}`, name)
	}
	const path, policy = "/api/policies/%2F/federate", `{"pattern": "^amq.topic$", "definition": {"federation-upstream-pattern": %q}}`
	if status, answer := a.Call("PUT", path, fmt.Sprintf(policy, "(")); status != 400 || !strings.Contains(answer, "missing closing )") {
		t.Errorf("a malformed pattern got %d %s", status, answer)
	}
	a.Do("PUT", path, fmt.Sprintf(policy, "^eu-"))
	if links := a.AwaitLinks(2, view.LinkRunning); links[0].Upstream != "eu-1" || links[1].Upstream != "eu-2" {
		t.Errorf("got %+v", links)
	}
	if problems := a.Do("GET", "/api/attention", ""); strings.Contains(problems, view.ProblemMissingUpstream) {
		t.Errorf("got %s", problems)
	}
}

func TestOnlyWhatIsBoundCrossesAndItWaitsWhileTheLinkIsDown(t *testing.T) {
	t.Parallel()
	up, down := newSite(t), newSite(t)
	cable := linktest.NewCable(t, up.Address())
	down.Declare("gone", nil, "stale")
	down.Set("federation-upstream", "up", `{"uri": %q, "reconnect-delay": 1}`, up.At(cable.Address()).URL)
	down.Federate("exchanges", topic)
	waitsIn := down.AwaitLinks(1, view.LinkRunning)[0].From.WaitsIn
	down.Declare("r", nil, "eu.*")
	awaitKeys(up, "eu.*", 1)

	cable.Unplug()
	down.AwaitLinks(1, view.LinkFailed)
	up.Publish("amq.topic", "us.order", numbered(100, 5, 5)...)
	up.Publish("amq.topic", "eu.order", numbered(0, 10, 5)...)
	up.AwaitReady(waitsIn, 10)
	down.Do("DELETE", "/api/queues/%2F/gone", "")
	cable.Mend()
	down.ExpectNumbered("r", 10)
	awaitKeys(up, "stale", 0)

	down.Do("DELETE", "/api/queues/%2F/r", "")
	awaitKeys(up, "eu.*", 0)
	down.Do("DELETE", "/api/policies/%2F/federate", "")
	up.AwaitText("/api/queues", "[]")
}

func TestARingGivesEachBrokerOneCopyWithinItsHops(t *testing.T) {
	t.Parallel()
	for hops, reached := range map[int]int{1: 2, 2: 3, 10: 3} {
		t.Run(fmt.Sprint(hops), func(t *testing.T) {
			t.Parallel()
			ring := []linktest.Site{newSite(t), newSite(t), newSite(t)}
			for i, s := range ring {
				s.Do("PUT", "/api/cluster-name", `{"name": "same"}`)
				s.Declare("r", nil, "k")
				s.Set("federation-upstream", "before", `{"uri": %q, "max-hops": %d}`, ring[(i+2)%3].URL, hops)
				s.Federate("exchanges", "topic") // which also matches what the links declare
			}
			for _, s := range ring {
				awaitKeys(s, "k", reached-1)
			}
			ring[0].Publish("amq.topic", "k", numbered(0, 3, 5)...)
			for i := range ring { // each link in turn has passed on, or dropped, all that it was given
				ring[i].AwaitDrained(ring[(i+1)%3].AwaitLinks(1, view.LinkRunning)[0].From.WaitsIn)
			}
			for i, s := range ring {
				if got := s.Ready("r"); got != 3 && i < reached || got != 0 && i >= reached {
					t.Errorf("broker %d has %d messages", i, got)
				}
				s.Do("DELETE", "/api/queues/%2F/r", "")
			}
			for _, s := range ring {
				awaitKeys(s, "k", 0)
			}
		})
	}
}

func TestAFederatedQueueTakesMessagesOnlyForItsConsumers(t *testing.T) {
	t.Parallel()
	a, b := newSite(t), newSite(t)
	a.Declare("a", nil)
	b.Declare("b", nil)
	a.Publish("", "a", numbered(0, 50, 5)...)
	for name, pair := range map[string][2]linktest.Site{"b": {a, b}, "a": {b, a}} {
		pair[0].Set("federation-upstream", "other", `{"uri": %q}`, pair[1].URL)
		pair[0].Set("federation-upstream-set", "peers", `[{"upstream": "other", "queue": %q}]`, name)
		pair[0].Do("PUT", "/api/policies/%2F/p", `{"pattern": "", "apply-to": "queues", "definition": {"federation-upstream-set": "peers"}}`)
	}
	a.AwaitLinks(1, view.LinkRunning)
	b.AwaitLinks(1, view.LinkRunning)
	a.AwaitReady("a", 50)
	b.AwaitText("/api/federation-links", `"queue":"b","upstream_queue":"a","status":"running"`)
	b.ExpectNumbered("b", 50)

	a.AwaitText("/api/consumers", "[]")
	b.Publish("", "b", numbered(0, 1, 5)...)
	if way := fmt.Sprint(a.Take("a", 1)[0].Headers["x-received-from"]); !strings.Contains(way, "queue:b") || strings.Contains(way, "guest") {
		t.Errorf("it has come from %s", way)
	}
	b.Do("DELETE", "/api/parameters/federation-upstream-set/%2F/peers", "")
	b.AwaitText("/api/attention", "names the federation-upstream-set 'peers', which does not exist")
}

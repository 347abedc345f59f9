package brokertest

import (
	"cmp"
	"net/http"
	"net/http/cookiejar"
	"strings"
	"testing"

	"github.com/cloakroom-mq/cloakroom/client"
)

// browser has a console session at one node.
type browser struct {
	t      *testing.T
	base   string
	client http.Client
}

func logIn(t *testing.T, base string) *browser {
	b := &browser{t: t, base: base}
	b.client.Jar, _ = cookiejar.New(nil)
	b.client.Transport = &http.Transport{DisableKeepAlives: true}
	if status := b.status(http.MethodPost, "/console/session", `{"name":"guest","password":"guest"}`); status != http.StatusNoContent {
		t.Fatalf("the login got %d", status)
	}
	return b
}

func (b *browser) status(method, path, body string) int {
	request, _ := http.NewRequestWithContext(b.t.Context(), method, b.base+path, strings.NewReader(body))
	response, err := b.client.Do(request)
	if err != nil {
		b.t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode
}

// isIn passes over the answers of a node that has yet to hear of the leader.
func (b *browser) isIn() bool {
	for {
		if status := b.status(http.MethodGet, "/console/api/whoami", ""); status != http.StatusServiceUnavailable {
			return status == http.StatusOK
		}
	}
}

func TestTheSecretIsReplacedOneNodeAtATime(t *testing.T) {
	t.Parallel()
	c := NewCluster(t, 3)
	old, next := c.members[0].config.ClusterSecret, []byte("the next secret of this test")
	sender, sent := c.Client(), 0
	// A body of this size goes through the blob store, whose copies have streams of their own.
	send := func() {
		err := cmp.Or(sender.Declare(t.Context(), client.Queue{Name: "q"}), sender.Send(t.Context(), client.ToQueue("q"), make([]byte, 8<<10)))
		if err != nil {
			t.Fatal(err)
		}
		sent++
	}
	// While each node is away, the other two must confirm together, whichever secrets they have.
	roll := func(beside []byte) {
		for i, m := range c.members {
			c.Stop(i)
			send()
			m.config.ClusterSecret, m.config.OldClusterSecret = next, beside
			c.Restart(i)
			c.WaitReady()
		}
	}
	before := logIn(t, c.HTTP[0])
	roll(old)
	between := logIn(t, c.HTTP[0])
	if !before.isIn() {
		t.Error("a session has ended while the nodes still have its secret")
	}
	roll(nil)
	if before.isIn() || !between.isIn() {
		t.Errorf("without the old secret, a session from it works: %v, and one from the new: %v", before.isIn(), between.isIn())
	}
	if count, err := sender.Count(t.Context(), "q"); err != nil || count != sent {
		t.Errorf("the queue has %d of %d: %v", count, sent, err)
	}
}

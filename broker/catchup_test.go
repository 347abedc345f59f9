package broker

import (
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloakroom-mq/cloakroom/client"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// probe returns why a health check fails, or "".
func probe(t *testing.T, n *node, path string) string {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+n.Addr().String()+path, nil)
	must(t, err)
	request.Close = true
	answer, err := http.DefaultClient.Do(request)
	must(t, err)
	defer answer.Body.Close()
	var health view.Health
	must(t, json.NewDecoder(answer.Body).Decode(&health))
	if (answer.StatusCode == http.StatusOK) != (health.Reason == "") {
		t.Fatalf("%s gave status %d with %+v", path, answer.StatusCode, health)
	}
	return health.Reason
}

func TestANodeIsCaughtUpOnlyWithAVoteTheLogAndThePacks(t *testing.T) {
	t.Parallel()
	const path = "/readyz/caught-up"
	first := startMember(t, Config{})
	eventually(t, "a lone node to pass", func() bool { return probe(t, first, path) == "" })
	second := startMember(t, Config{Join: first.Addr().String()})
	third := startMember(t, Config{Join: first.Addr().String(), DataDir: t.TempDir()})
	for _, n := range []*node{second, third} {
		eventually(t, "a joiner to catch up", func() bool { return probe(t, n, path) == "" })
		for _, m := range first.Member().Members() {
			if m.ID == n.Member().ID() && !m.Voter {
				t.Error("a learner passed")
			}
		}
	}

	// A file in its folder's place keeps the third node from storing packs.
	blobs := filepath.Join(third.config.DataDir, "blobs")
	must(t, errors.Join(os.Remove(blobs), os.WriteFile(blobs, nil, 0o600)))
	c := dial(t, first)
	must(t, c.Declare(t.Context(), client.Queue{Name: "q"}))
	must(t, c.Send(t.Context(), client.ToQueue("q"), make([]byte, 50_000)))
	eventually(t, "the probe to miss the pack", func() bool { return strings.Contains(probe(t, third, path), "yet to fetch 1 packs") })
	if reason := probe(t, third, "/readyz"); reason != "" {
		t.Errorf("the node takes no clients: %s", reason)
	}
	must(t, errors.Join(os.Remove(blobs), os.Mkdir(blobs, 0o700)))
	eventually(t, "the pack to be fetched", func() bool { return probe(t, third, path) == "" })

	// The state's lock keeps it from applying.
	third.state.Lock()
	sendErr := c.Send(t.Context(), client.ToQueue("q"), nil)
	err := third.judgeCatchUp(true)
	third.state.Unlock()
	must(t, sendErr)
	if err == nil || !strings.Contains(err.Error(), "entries behind") {
		t.Errorf("a node that cannot apply got the verdict %v", err)
	}
}

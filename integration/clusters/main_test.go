//go:build unix

package clusters

import (
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/integration/internal/daemon"
)

// patience is long because a new node replays the whole log, which a busy machine does slowly.
const patience = 5 * time.Minute

var sharedBuild daemon.Shared

func TestMain(m *testing.M) {
	defer sharedBuild.Remove()
	m.Run()
}

func binary(t testing.TB) daemon.Binary { return sharedBuild.Binary(t) }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func within(limit time.Duration, holds func() bool) bool {
	for deadline := time.Now().Add(limit); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	if !within(patience, holds) {
		t.Fatalf("waited in vain for %s", what)
	}
}

package broker

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/client"
)

func TestALeaderThatCannotStoreBodiesStepsAside(t *testing.T) {
	t.Parallel()
	var log transcript
	dir := t.TempDir()
	first := startMember(t, Config{DataDir: dir, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	c := dial(t, first)
	must(t, c.Declare(t.Context(), client.Queue{Name: "q"}))
	startMember(t, Config{Join: first.Addr().String()})
	eventually(t, "the joiner's vote", func() bool {
		members := first.Member().Members()
		return len(members) == 2 && members[1].Voter
	})
	must(t, os.RemoveAll(filepath.Join(dir, "blobs")))
	eventually(t, "the leader to step aside", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_ = c.Send(ctx, client.ToQueue("q"), make([]byte, 50_000)) // it cannot succeed
		return log.has("bodies cannot be stored")
	})
}

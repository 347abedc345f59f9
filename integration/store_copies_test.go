package integration

import (
	"os"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/integration/internal/daemon"
)

const refusedAsCopy = "Of two copies only the one that ran last can go on"

// copyOf returns a node that is not running, on a copy of another's directory.
func copyOf(t *testing.T, d *daemon.Daemon) *daemon.Daemon {
	copied := binary(t).Prepare(t, d.Flags...)
	check(t, os.CopyFS(copied.Data, os.DirFS(d.Data)))
	return copied
}

func TestOnlyTheCopyThatRanLastGoesOnInASharedFolder(t *testing.T) {
	t.Parallel()
	onlyTheLastCopyGoesOn(t, sharedFolder(t))
}

func onlyTheLastCopyGoesOn(t *testing.T, store sharedStore) {
	original := binary(t).Start(t, "--blob-store", store.url)
	c := dial(t, original.URL())
	queue, early, late := c.queue("q", nil), string(noise(5000)), string(noise(6000))
	c.send(queue, early)
	check(t, original.Stop())
	old := copyOf(t, original)

	original.Restart(t)
	dial(t, original.URL()).send(queue, late)
	requireFailure(t, serveArgs(old.Data, old.Flags...), refusedAsCopy, original.Data)
	original.Kill()
	requireFailure(t, serveArgs(old.Data, old.Flags...), refusedAsCopy)
	requireFailure(t, []string{"blobs", "move", "--data", old.Data, "--from", store.url, "--to", "local"}, refusedAsCopy)

	crashed := copyOf(t, original)
	crashed.Restart(t)
	requireFailure(t, serveArgs(original.Data, original.Flags...), refusedAsCopy)
	c = dial(t, crashed.URL())
	equal(t, "the bodies are intact", string(c.take(queue).Body)+string(c.take(queue).Body) == early+late, true)

	// The remedy, used while the other copy still runs.
	adopt := []string{"blobs", "adopt", "--data", old.Data, "--blob-store", store.url}
	requireFailure(t, adopt, "--yes")
	eventually(t, "the adoption", func() bool {
		out, err := binary(t).Command(t.Context(), append(adopt, "--yes")...).CombinedOutput()
		if err != nil && !strings.Contains(string(out), "try again") { // the other copy may take the same stamp first
			t.Fatalf("%v: %s", err, out)
		}
		return err == nil
	})
	_ = c.Publish("", queue, false, false, amqp.Publishing{Body: noise(7000)}) // the node may have stopped already
	equal(t, "the other copy fails", crashed.Wait() != nil, true)
	equal(t, "it says why", strings.Contains(crashed.Logs(), refusedAsCopy), true)
	old.Restart(t)
	c = dial(t, old.URL())
	fresh := c.queue("fresh", nil)
	c.send(fresh, late)
	c.expect(fresh, late)
}

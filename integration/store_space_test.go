//go:build stores

package integration

import (
	"os"
	"path/filepath"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/integration/internal/daemon"
)

func TestStoreSpaceSettlesUnderLoadAndThroughCrashes(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"plain": nil, "encrypted": {"--blob-key-file", newKeyFile(t)}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const bodyBytes = 16 << 10
			d := binary(t).Start(t, flags...)
			c := dial(t, d.URL())
			busy, idle := c.queue("busy", nil), c.queue("idle", nil)
			pool := noise(1 << 20)
			var stragglers []string
			// burst passes bodies through the busy queue. One in each "every" stays behind in the idle one.
			burst := func(count, every int) {
				var passing []string
				var last *amqp.DeferredConfirmation
				for i := range count {
					queue, bodies := busy, &passing
					if every > 0 && i%every == 0 {
						queue, bodies = idle, &stragglers
					}
					body := pool[len(stragglers)*100+i:][:bodyBytes]
					*bodies = append(*bodies, string(body))
					var err error
					last, err = c.PublishWithDeferredConfirm("", queue, false, false, amqp.Publishing{Body: body})
					check(t, err)
				}
				await(t, "the last confirm", signalled(last.Done()))
				c.expect(busy, passing...)
			}
			for round := range 2 {
				burst(2000, 10)
				live := len(stragglers) * bodyBytes
				eventually(t, "stored bytes to fall under twice the live bytes", func() bool {
					burst(5, 0)
					return packUse(t, d) < 2*live
				})
				if round == 0 {
					burst(500, 10)
				}
				d.Restart(t)
				c = dial(t, d.URL())
			}
			c.expect(idle, stragglers...)
			awaitEmptyStore(t, d)
		})
	}
}

// packUse leaves out spare files. They amount to the last seconds' writes, and go only when those stop.
func packUse(t *testing.T, d *daemon.Daemon) (bytes int) {
	paths, err := filepath.Glob(filepath.Join(d.Data, "blobs", "pack.*"))
	check(t, err)
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil { // or else it has just been swept
			bytes += int(info.Size())
		}
	}
	if bytes == 0 {
		t.Fatal("there is no pack")
	}
	return bytes
}

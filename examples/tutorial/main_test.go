package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
)

func TestAScanIsFiledOnceTheArchiveExists(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	b := brokertest.New(t) // a real broker, in memory
	c, archive := b.Client(), filepath.Join(t.TempDir(), "archive")
	must(c.Declare(t.Context(), scans))
	b.Consume(c, filing, fileIn(archive))

	content := strings.Repeat("pixel", 1<<20)
	must(c.Send(t.Context(), client.ToQueue(scans.Name), Scan{"page.tiff", client.Text(content)}))
	b.WaitIdle(scans.Name) // the first attempt has failed
	must(os.Mkdir(archive, 0o700))
	b.Advance(10 * time.Second) // takes no time
	b.WaitIdle(scans.Name)

	filed, err := os.ReadFile(filepath.Join(archive, "page.tiff"))
	must(err)
	if string(filed) != content {
		t.Errorf("the file's %d bytes are not the scan's %d", len(filed), len(content))
	}
}

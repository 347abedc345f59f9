package scale

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/client"
)

type noughtsAt struct{}

func (noughtsAt) ReadAt(p []byte, _ int64) (int, error) {
	clear(p)
	return len(p), nil
}

func BenchmarkShovelOfAHugeBody(b *testing.B) {
	const size = 4 << 30
	from, to := start(b), start(b)
	c := from.dial()
	check(b, c.Declare(b.Context(), client.Queue{Name: "q"}))
	body, err := c.Put(b.Context(), io.NewSectionReader(noughtsAt{}, 0, size), 0)
	check(b, err)
	check(b, c.Send(b.Context(), client.ToQueue("q"), body))

	reportFrom, reportTo, began := from.watchMemory(), to.watchMemory(), time.Now()
	from.request("PUT", "/api/parameters/shovel/%2F/s", fmt.Sprintf(`{"value": {"src-uri": "amqp://", "src-queue": "q", "dest-uri": %q, "dest-queue": "q"}}`, to.URL()))
	for !strings.Contains(string(from.request("GET", "/api/shovels", "")), `"forwarded":1,`) {
		if time.Since(began) > 5*time.Minute {
			b.Fatalf("the body has not crossed: %s", from.request("GET", "/api/shovels", ""))
		}
		time.Sleep(50 * time.Millisecond)
	}
	b.ReportMetric(size/1e6/time.Since(began).Seconds(), "MB/s")
	if queue := string(to.request("GET", "/api/queues/%2F/q", "")); !strings.Contains(queue, fmt.Sprintf(`"message_bytes":%d,`, size)) {
		b.Fatalf("the queue there is %s", queue)
	}
	reportFrom("source-MiB", 100)
	reportTo("destination-MiB", 100)
}

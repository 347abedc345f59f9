package scale

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/client"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/bench"
)

// underPolicy is the Go client, on queues that a policy has journal every message, or none.
type underPolicy struct {
	rig     rig
	journal bool
}

func (u underPolicy) Open(ctx context.Context, name string, queues int) (bench.Route, error) {
	u.rig.request(http.MethodPut, "/api/policies/%2F/all", fmt.Sprintf(`{"pattern": "", "apply-to": "queues", "definition": {"journal": %v}}`, u.journal))
	return bench.GoClient{URL: u.rig.URL()}.Open(ctx, name, queues)
}

// The workload "small" runs with and without a policy that journals every message, by turns.
func BenchmarkJournalRate(b *testing.B) {
	const rounds, each, least = 3, 3 * time.Second, 0.7
	r := start(b)
	small, err := bench.Workloads("small")
	check(b, err)
	result, err := bench.Comparison{
		Contenders: []bench.Contender{{Name: "plain", Driver: underPolicy{r, false}}, {Name: "journalled", Driver: underPolicy{r, true}}},
		Rounds:     rounds, Duration: each, Progress: b.Logf,
	}.Run(b.Context(), small[0])
	check(b, err)
	var journals []struct{}
	if check(b, json.Unmarshal(r.request(http.MethodGet, "/api/journals", ""), &journals)); len(journals) != rounds {
		b.Fatalf("%d runs were journalled, want %d", len(journals), rounds)
	}
	plain, journalled := result.Figures[0].Median, result.Figures[1].Median
	b.ReportMetric(plain, "plain/s")
	b.ReportMetric(journalled, "journalled/s")
	if b.ReportMetric(journalled/plain, "ratio"); journalled/plain < least {
		b.Errorf("journalling keeps %.2f of the rate, want %v", journalled/plain, least)
	}
}

// An HTTP request finds the 100 entries with a tag, evenly spread among a million with other tags.
func BenchmarkJournalFilter(b *testing.B) {
	const entries, tags, matches = 1_000_000, 10_000, 100
	r := start(b)
	check(b, r.dial().Declare(b.Context(), client.Queue{Name: "q", Journal: true}))
	deliveries, err := r.plainChannel().Consume("q", "", true, false, false, false, nil)
	check(b, err)
	go func() {
		for range deliveries { // consuming is all that it takes
		}
	}()
	r.fill("q", entries, 256, func(i int) []client.SendOption { return []client.SendOption{client.WithAppSpecific(uint32(i % tags))} })
	for journal, count := r.dial().Journal("q"), 0; count < entries; time.Sleep(10 * time.Millisecond) {
		count, err = journal.Count(b.Context())
		check(b, err)
	}
	var times []float64
	for _, tag := range []string{"0", "1", "42", "777", "2500", "5000", "7500", "9000", "9999"} {
		began := time.Now()
		answer := r.request(http.MethodGet, "/api/journals/%2F/q?limit=1000&app_specific="+tag, "")
		times = append(times, millis(time.Since(began)))
		var page struct{ Messages []struct{} }
		if check(b, json.Unmarshal(answer, &page)); len(page.Messages) != matches {
			b.Fatalf("tag %s matched %d entries, want %d", tag, len(page.Messages), matches)
		}
	}
	slices.Sort(times)
	b.ReportMetric(times[len(times)/2], "median-ms")
	r.under(slices.Max(times), 20, "worst-ms")
}

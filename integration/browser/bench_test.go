//go:build browser

package browser

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
)

const manyQueues, manyMessages = 10_000, 1_000_000

// whenDrawn resolves to the time of the first frame in which the page has all its data.
const whenDrawn = `new Promise((resolve) => {
	const check = () => document.querySelector("nav a") && !document.querySelector("[aria-busy]")
		? setTimeout(() => resolve(performance.now())) : requestAnimationFrame(check);
	requestAnimationFrame(check);
})`

// BenchmarkPages reports for each page the median time from a click on its link until it is drawn
// with all its data, and the same from a reload of the tab.
func BenchmarkPages(b *testing.B) {
	p := crowdedBroker(b)
	_, err := chromedp.Call(p.ctx, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: "window.drawn = " + whenDrawn})
	p.check(err)
	for _, c := range []struct{ name, link, shows string }{
		{"overview", link(""), "1,000,000 ready"},
		{"queues", link("queues"), "of 10,002"},
		{"queues-sorted", link("queues", "sort", "messages_ready", "reverse", "true"), "1,000,000"},
		{"queues-searched", link("queues", "q", "77"), "queue-0077"},
		{"queue", link("queue", "name", "deep"), "Page 1"},
		{"map", link("map"), "The neighbourhood of"},
		{"map-of-a-queue", link("map", "queue", "queue-5000"), "queue-5000"},
		{"exchange", link("exchange", "name", "hub"), "of 10,000"},
		{"policy-preview", link("policy", "name", "all"), "10,002 queues"},
		{"spy", link("spy", "name", "consumed"), "100000"},
	} {
		b.Run(c.name, func(b *testing.B) {
			p := &tab{b, p.ctx, p.base}
			var clicks, reloads []float64
			for b.Loop() {
				p.visit("definitions")
				clicks = append(clicks, eval[float64](p, `async (_, hash) => {
					const start = performance.now();
					location.hash = hash;
					await new Promise((resolve) => addEventListener("hashchange", resolve, { once: true }));
					return await `+whenDrawn+` - start;
				}`, c.link))
				p.sees(c.shows)
				p.do(chromedp.Reload())
				reloads = append(reloads, eval[float64](p, `() => window.drawn`))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(slices.Sorted(slices.Values(clicks))[len(clicks)/2], "ms/click")
			b.ReportMetric(slices.Sorted(slices.Values(reloads))[len(reloads)/2], "ms/reload")
		})
	}
}

func crowdedBroker(b *testing.B) *tab {
	broker := brokertest.New(b, brokertest.OnDisk())
	s := &scene{asGuest(b, broker.HTTP), broker, broker.Client()}
	s.visit("definitions")
	var queues, bindings []string
	for i := range manyQueues {
		queues = append(queues, fmt.Sprintf(`{"name":"queue-%04d","durable":true}`, i))
		bindings = append(bindings, fmt.Sprintf(`{"source":"hub","destination":"queue-%04[1]d","destination_type":"queue","routing_key":"key.%[1]d"}`, i))
	}
	s.api("POST", "definitions/%2F", `{"exchanges":[{"name":"hub","type":"topic","durable":true}],"queues":[`+
		strings.Join(queues, ",")+`],"bindings":[`+strings.Join(bindings, ",")+`]}`)
	s.check(s.client.Declare(b.Context(), client.Queue{Name: "deep"}, client.Queue{Name: "consumed", Journal: true}))
	s.api("PUT", "policies/%2F/all", `{"pattern":".","definition":{"max-priority":9}}`)
	stop := broker.Consume(s.client, client.Consumer{Queue: "consumed", Prefetch: 2000}, client.HandleAny(ignore))
	s.flood("consumed", manyMessages/10)
	broker.WaitIdle("consumed")
	stop()
	s.flood("deep", manyMessages)
	return s.tab
}

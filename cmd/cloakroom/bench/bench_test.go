package bench

import (
	"slices"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
)

func TestEveryWorkloadGivesAFigure(t *testing.T) {
	b := brokertest.New(t)
	all, err := Workloads()
	if err != nil || len(all) != 9 {
		t.Fatalf("%d workloads: %v", len(all), err)
	}
	for _, w := range all {
		driver := GoClient{Dialer: b.Dialer(), URL: b.URL, QueueType: "quorum"}
		if figure, err := w.measure(t.Context(), driver, 5*time.Millisecond); figure <= 0 || err != nil {
			t.Errorf("%s: %v %s, %v", w.Name, figure, w.Unit, err)
		}
	}
}

func TestALostDoubledOrDamagedMessageGivesNoFigure(t *testing.T) {
	bodies := newBodies(100)
	whole, damaged := bodies.template, slices.Clone(bodies.template)
	damaged[50]++
	for name, c := range map[string]struct {
		came [][]byte
		good bool
	}{
		"whole":     {[][]byte{whole, whole}, true},
		"lost":      {[][]byte{whole}, false},
		"doubled":   {[][]byte{whole, whole, whole}, false},
		"damaged":   {[][]byte{whole, damaged}, false},
		"shortened": {[][]byte{whole, whole[:4]}, false},
	} {
		s := newSink(bodies, false)
		for _, body := range c.came {
			s.take(t.Context(), client.Bytes(body))
		}
		if err := s.verdict(2); (err == nil) != c.good {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestTheLeadOnLatencyIsTheInverse(t *testing.T) {
	for unit, want := range map[Unit]string{Messages: "8.0 (0.25x)", Latency: "8.0 (4.00x)"} {
		if row := (Result{Unit: unit, Figures: []Figure{{Median: 2}, {Median: 8}}}).Row(); row[3] != want {
			t.Errorf("%s: got %q", unit, row)
		}
	}
}

package exchange_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/cloakroom-mq/cloakroom/exchange"
)

type noAlternates struct{}

func (noAlternates) Alternate(string) (string, bool) { return "", false }
func (noAlternates) HasQueue(string) bool            { return false }

// weighted is a binding written as "queue=weight".
func weighted(text string) exchange.Binding {
	queue, weight, _ := strings.Cut(text, "=")
	return exchange.Binding{Source: "x", Destination: queue, Key: weight}
}

func hashing(bindings ...string) *exchange.Graph {
	g := exchange.NewGraph()
	g.Declare("x", exchange.ConsistentHash)
	for _, text := range bindings {
		g.Bind(weighted(text))
	}
	return g
}

func winners(g *exchange.Graph, keys int) (queues []string) {
	var result exchange.Result
	for i := range keys {
		g.Route("x", exchange.Message{Keys: []string{fmt.Sprint(i), "cc"}}, noAlternates{}, &result)
		queues = append(queues, strings.Join(result.Queues, "+"))
	}
	return queues
}

func TestKeysAreSharedOutByWeight(t *testing.T) {
	const keys = 20_000
	g, counts := hashing("a=1", "b=2", "c=1", "c=5"), map[string]float64{}
	for _, queue := range winners(g, keys) {
		counts[queue]++
	}
	for text, want := range map[string]float64{"a=1": 0.125, "b=2": 0.25, "c=5": 0.625} {
		b := weighted(text)
		if got, stated := counts[b.Destination]/keys, g.Shares("x")(b); math.Abs(got-want) > 0.01 || stated != want {
			t.Errorf("%s gets %v, is said to get %v, and should get %v", text, got, stated, want)
		}
	}
}

func TestABindingMovesOnlyItsOwnKeys(t *testing.T) {
	const keys = 5000
	g := hashing("a=1", "b=1", "c=1")
	before := winners(g, keys)
	g.Bind(weighted("d=1"))
	with := winners(g, keys)
	g.Unbind(weighted("a=1"))
	for i, after := range winners(g, keys) {
		if with[i] != before[i] && with[i] != "d" || after != with[i] && with[i] != "a" || after == "a" {
			t.Fatalf("key %d went to %s, then %s, then %s", i, before[i], with[i], after)
		}
	}
	if !slices.Equal(winners(hashing("c=1", "a=1", "b=1"), keys), before) {
		t.Error("the order of the bindings matters")
	}
}

func TestAKeyKeepsItsQueueInEveryRelease(t *testing.T) {
	if got := strings.Join(winners(hashing("a=1", "b=2", "c=3"), 40), ""); got != "bccbcbbbbcacbbcacbbcccbbaccbcbabccbcbccc" {
		t.Errorf("the keys go to %s", got)
	}
}

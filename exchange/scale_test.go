package exchange

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

type noAlternates struct{}

func (noAlternates) Alternate(string) (string, bool) { return "", false }
func (noAlternates) HasQueue(string) bool            { return false }

// routeCounting routes through one exchange, and returns the steps that it took.
func routeCounting(g *Graph, m Message) (*Result, int) {
	var r Result
	g.Route("x", m, noAlternates{}, &r)
	return &r, r.walk.query.steps
}

func graphOf(kind Kind, count int, binding func(i int) Binding) *Graph {
	g := NewGraph()
	g.Declare("x", kind)
	for i := range count {
		b := binding(i)
		b.Source, b.Destination = "x", fmt.Sprint("q", i)
		g.Bind(b)
	}
	return g
}

func TestHeaderBindingsThatDoNotMatchCostNothing(t *testing.T) {
	is := func(name string, value int) Header { return Header{Name: name, Value: fmt.Sprint(value)} }
	has := func(name string) Header { return Header{Name: name, Value: "void", AnyValue: true} }
	m := Message{Headers: func() map[string]string {
		return map[string]string{"a": "0", "id": "7", "h7": "", "low": "7", "high": "0"}
	}}
	for name, binding := range map[string]func(i int) Binding{
		"one header":     func(i int) Binding { return Binding{Headers: []Header{is("id", i)}} },
		"a shared first": func(i int) Binding { return Binding{Headers: []Header{is("a", 0), is("id", i)}} },
		"a grid":         func(i int) Binding { return Binding{Headers: []Header{is("low", i%200), is("high", i/200)}} },
		"any":            func(i int) Binding { return Binding{Headers: []Header{is("a", 1), is("id", i)}, MatchAny: true} },
		"void":           func(i int) Binding { return Binding{Headers: []Header{has("a"), has(fmt.Sprint("h", i))}} },
	} {
		g := graphOf(Headers, 30_000, binding)
		if r, steps := routeCounting(g, m); !slices.Equal(r.Queues, []string{"q7"}) || steps > 30 {
			t.Errorf("%s: got %.5q in %d steps", name, r.Queues, steps)
		}
		for b := range g.From("x") {
			g.Unbind(b)
		}
		if x := g.exchanges["x"].index.(*headersIndex); len(x.conditions)+len(x.options)+len(x.nodes)+len(x.root.children) > 0 {
			t.Errorf("%s: unbinding left something in the index", name)
		}
	}
}

func TestASearchEndsAtItsLimit(t *testing.T) {
	// spell makes a word for each bit of i.
	spell := func(i int, zero, one string) string {
		return strings.NewReplacer("0", zero, "1", one).Replace(fmt.Sprintf("%014b", i))
	}
	hostile := graphOf(Topic, 10_000, func(i int) Binding { return Binding{Key: spell(i, "#.a.", "#.*.") + "b"} })
	plain := graphOf(Topic, 10_000, func(i int) Binding { return Binding{Key: fmt.Sprint("#.", i, ".*.#")} })
	long := strings.Repeat("a.", 120) + "7.c"
	for name, c := range map[string]struct {
		graph *Graph
		keys  []string
		want  Outcome
	}{
		"hostile patterns":         {hostile, []string{long}, OverLimit},
		"a huge list of keys":      {plain, slices.Repeat([]string{long}, 5000), OverLimit},
		"a huge key":               {plain, []string{strings.Repeat("7.8.9.", 20_000)}, OverLimit},
		"plain patterns":           {plain, []string{long}, Routed},
		"many keys of a few words": {plain, slices.Repeat([]string{"eu.7.new"}, 5000), Routed},
	} {
		r, steps := routeCounting(c.graph, Message{Keys: c.keys})
		if r.Outcome != c.want || (len(r.Queues) > 0) != (c.want == Routed) || steps > MaxRouteSteps+100 {
			t.Errorf("%s: %s to %d queues in %d steps, want %s", name, r.Outcome, len(r.Queues), steps, c.want)
		}
	}
}

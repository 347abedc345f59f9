package exchange_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cloakroom-mq/cloakroom/exchange"
)

// TestMain makes the property tests repeatable. The command line can override it.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "500"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// model routes in the slowest and plainest way.
type model struct {
	kinds      map[string]exchange.Kind
	bindings   []exchange.Binding
	alternates map[string]string
}

type sample struct {
	keys    []string
	headers map[string]string
}

func split(key string) []string {
	if key == "" {
		return nil
	}
	return strings.Split(key, ".")
}

func topicMatches(pattern, key []string) bool {
	switch {
	case len(pattern) == 0:
		return len(key) == 0
	case pattern[0] == "#":
		return topicMatches(pattern[1:], key) || len(key) > 0 && topicMatches(pattern, key[1:])
	default:
		return len(key) > 0 && (pattern[0] == "*" || pattern[0] == key[0]) && topicMatches(pattern[1:], key[1:])
	}
}

func (m *model) matches(b exchange.Binding, s sample) bool {
	switch m.kinds[b.Source] {
	case exchange.Direct:
		return slices.Contains(s.keys, b.Key)
	case exchange.Topic:
		return slices.ContainsFunc(s.keys, func(key string) bool { return topicMatches(split(b.Key), split(key)) })
	case exchange.Headers:
		held := 0
		for _, h := range b.Headers {
			if value, ok := s.headers[h.Name]; ok && (h.AnyValue || value == h.Value) {
				held++
			}
		}
		return b.MatchAny && held > 0 || !b.MatchAny && held == len(b.Headers)
	default:
		return true
	}
}

// spread returns all that a message reaches from an exchange, if those in gaveUp
// have handed it to their alternates.
func (m *model) spread(from string, s sample, gaveUp map[string]bool) (exchanges, queues map[string]bool) {
	exchanges, queues = map[string]bool{}, map[string]bool{}
	var visit func(string)
	visit = func(name string) {
		if _, exists := m.kinds[name]; !exists || exchanges[name] {
			return
		}
		exchanges[name] = true
		for _, key := range s.keys {
			if name == "" && (topology{}).HasQueue(key) {
				queues[key] = true
			}
		}
		for _, b := range m.bindings {
			switch {
			case b.Source != name || !m.matches(b, s):
			case b.ToExchange:
				visit(b.Destination)
			default:
				queues[b.Destination] = true
			}
		}
		if gaveUp[name] {
			visit(m.alternates[name])
		}
	}
	visit(from)
	return exchanges, queues
}

// route lets exchanges give up in rounds. One does so when it reaches no queue,
// and nothing that it leads to could still help, except its own ring.
func (m *model) route(start string, s sample) ([]string, exchange.Outcome) {
	gaveUp := map[string]bool{}
	leadsTo := func(from, to string) bool {
		exchanges, _ := m.spread(from, s, gaveUp)
		return exchanges[to]
	}
	canGiveUp := func(name string) bool {
		_, has := m.alternates[name]
		return has && !gaveUp[name]
	}
	for {
		reached, queues := m.spread(start, s, gaveUp)
		next := maps.Clone(gaveUp)
		for name := range reached {
			below, found := m.spread(name, s, gaveUp)
			helps := func(other string) bool { return canGiveUp(other) && !leadsTo(other, name) }
			if canGiveUp(name) && len(found) == 0 && !slices.ContainsFunc(slices.Collect(maps.Keys(below)), helps) {
				next[name] = true
			}
		}
		if len(next) > len(gaveUp) {
			gaveUp = next
			continue
		}
		if len(queues) > 0 {
			return slices.Sorted(maps.Keys(queues)), exchange.Routed
		}
		outcome := exchange.Unroutable
		for name := range gaveUp {
			if _, exists := m.kinds[m.alternates[name]]; !exists {
				return nil, exchange.MissingAlternate
			}
			if leadsTo(m.alternates[name], name) {
				outcome = exchange.Loop
			}
		}
		return nil, outcome
	}
}

func describe(bindings []exchange.Binding) []string {
	var lines []string
	for _, b := range bindings {
		lines = append(lines, fmt.Sprint(b))
	}
	slices.Sort(lines)
	return lines
}

// machine makes the same random changes to a Graph and to the model.
type machine struct {
	model
	top    topology
	result exchange.Result
	kind   *rapid.Generator[exchange.Kind]
}

func exchangeNames() []string { return []string{"a", "b", "c", "d", "e", "f"} }

func drawExchange(t *rapid.T) string { return rapid.SampledFrom(exchangeNames()).Draw(t, "exchange") }

func drawKey(t *rapid.T) string {
	word := rapid.SampledFrom([]string{"q1", "q2", "*", "#", ""})
	return strings.Join(rapid.SliceOfN(word, 0, 3).Draw(t, "key"), ".")
}

func drawHeaders(t *rapid.T) map[string]string {
	return rapid.MapOf(rapid.SampledFrom([]string{"h", "i", "j"}), rapid.SampledFrom([]string{"1", "2", ""})).Draw(t, "headers")
}

func (m *machine) declare(t *rapid.T, name string) {
	m.kinds[name] = m.kind.Draw(t, "kind")
	m.top.Declare(name, m.kinds[name])
}

func (m *machine) redeclare(t *rapid.T) {
	name := drawExchange(t)
	m.top.Delete(name)
	m.bindings = slices.DeleteFunc(m.bindings, func(b exchange.Binding) bool {
		return b.Source == name || b.Destination == name
	})
	m.declare(t, name)
}

func (m *machine) bind(t *rapid.T) {
	b := exchange.Binding{Source: drawExchange(t), Key: drawKey(t), MatchAny: rapid.Bool().Draw(t, "any")}
	b.Destination = rapid.SampledFrom(append(exchangeNames(), "q1", "q3")).Draw(t, "destination")
	b.ToExchange = !m.top.HasQueue(b.Destination)
	headers := drawHeaders(t)
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		b.Headers = append(b.Headers, exchange.Header{Name: name, Value: headers[name], AnyValue: headers[name] == ""})
	}
	b.Identity = fmt.Sprint(b.Headers, b.MatchAny)
	fresh := !slices.Contains(describe(m.bindings), fmt.Sprint(b))
	if m.top.Bind(b) != fresh {
		t.Fatalf("Bind(%v) did not answer %v", b, fresh)
	}
	if fresh {
		m.bindings = append(m.bindings, b)
	}
}

func (m *machine) unbind(t *rapid.T) {
	if len(m.bindings) == 0 {
		return
	}
	i := rapid.IntRange(0, len(m.bindings)-1).Draw(t, "binding")
	if b := m.bindings[i]; !m.top.Unbind(b) || m.top.Unbind(b) {
		t.Fatalf("%v was not unbound exactly once", b)
	}
	m.bindings = slices.Delete(m.bindings, i, i+1)
}

func (m *machine) setAlternate(t *rapid.T) {
	m.alternates[drawExchange(t)] = rapid.SampledFrom(append(exchangeNames(), "", "gone")).Draw(t, "alternate")
}

func (m *machine) check(t *rapid.T) {
	s := sample{rapid.SliceOfN(rapid.Custom(drawKey), 1, 3).Draw(t, "keys"), drawHeaders(t)}
	start := rapid.SampledFrom(append(exchangeNames(), "")).Draw(t, "start")
	m.top.Route(start, exchange.Message{Keys: s.keys, Headers: func() map[string]string { return s.headers }}, m.top, &m.result)
	slices.Sort(m.result.Queues)
	if queues, outcome := m.route(start, s); !slices.Equal(m.result.Queues, queues) || m.result.Outcome != outcome {
		t.Fatalf("got %s %v, want %s %v", m.result.Outcome, m.result.Queues, outcome, queues)
	}

	from := slices.DeleteFunc(slices.Clone(m.bindings), func(b exchange.Binding) bool { return b.Source != start })
	if got := slices.Collect(m.top.From(start)); !slices.Equal(describe(got), describe(from)) || m.top.CountFrom(start) != len(from) {
		t.Fatalf("From: got %v, want %v", got, from)
	}
	to := slices.DeleteFunc(slices.Clone(m.bindings), func(b exchange.Binding) bool { return b.Destination != start })
	if got := slices.Collect(m.top.To(start, true)); !slices.Equal(describe(got), describe(to)) || m.top.CountTo(start, true) != len(to) {
		t.Fatalf("To: got %v, want %v", got, to)
	}
}

func TestRoutingAgreesWithANaiveModel(t *testing.T) {
	for name, kinds := range map[string][]exchange.Kind{
		"every kind":      {exchange.Direct, exchange.Fanout, exchange.Topic, exchange.Headers},
		"tangled fanouts": {exchange.Fanout},
		"topics":          {exchange.Topic},
	} {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			m := &machine{top: newTopology(), kind: rapid.SampledFrom(kinds)}
			m.model = model{kinds: map[string]exchange.Kind{"": exchange.Direct}, alternates: m.top.alternates}
			for _, name := range exchangeNames() {
				m.declare(t, name)
			}
			t.Repeat(map[string]func(*rapid.T){
				"bind": m.bind, "bind again": m.bind, "bind more": m.bind, "unbind": m.unbind,
				"redeclare": m.redeclare, "alternate": m.setAlternate, "": m.check,
			})
		}))
	}
}

package engine

import (
	"cmp"
	"maps"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// edgesPerNode bounds a map's edges by its limit on nodes.
const edgesPerNode = 10

// A Place is a queue or an exchange in a virtual host.
type Place struct{ Kind, Name string }

func (p Place) compare(other Place) int {
	return cmp.Or(cmp.Compare(p.Kind, other.Kind), cmp.Compare(p.Name, other.Name))
}

// A way is an edge before its ends have indexes.
type way struct {
	kind      string
	from, to  Place
	key       string
	arguments field.Table
}

// Map returns up to limit objects of a virtual host with the ways between them: those within depth
// steps of around, up or down the stream, or if that is nil, any.
func (o Operator) Map(vhostName string, around *Place, depth, limit int) (view.Map, error) {
	var v *vhost
	var places []Place
	ways, err := withLock(o, Management, func() (ways []way, err error) {
		if v, err = o.vhost(vhostName, Monitoring); err != nil {
			return nil, err
		}
		switch {
		case around == nil:
			places = v.places()
		case !v.has(*around):
			return nil, state.NotFound(around.Kind, around.Name, vhostName)
		}
		return v.ways(), nil
	})
	if err != nil {
		return view.Map{}, err
	}
	slices.SortFunc(ways, func(a, b way) int {
		return cmp.Or(a.from.compare(b.from), a.to.compare(b.to), cmp.Compare(a.kind, b.kind), cmp.Compare(a.key, b.key))
	})
	if around != nil {
		places = neighbourhood(ways, *around, depth)
	} else {
		places = wholeMap(ways, places)
	}
	m := draw(ways, places, limit)
	holes, err := o.Holes(vhostName)
	if err != nil {
		return view.Map{}, err
	}
	byPlace := map[Place][]string{}
	for _, h := range holes {
		if p := (Place{h.Kind, h.Name}); !slices.Contains(byPlace[p], h.Problem) {
			byPlace[p] = append(byPlace[p], h.Problem)
		}
	}
	return withLock(o, Management, func() (view.Map, error) {
		for i := range m.Nodes {
			m.Nodes[i].Holes = byPlace[Place{m.Nodes[i].Kind, m.Nodes[i].Name}]
			v.describe(&m.Nodes[i])
		}
		return m, nil
	})
}

func (v *vhost) has(p Place) bool {
	return p.Kind == view.KindQueue && v.Queues[p.Name] != nil || p.Kind == view.KindExchange && v.Exchanges[p.Name] != nil
}

func (v *vhost) places() (places []Place) {
	for name := range v.Exchanges {
		if name != "" && !v.isUnusedBuiltin(name) {
			places = append(places, Place{view.KindExchange, name})
		}
	}
	for name := range v.Queues {
		places = append(places, Place{view.KindQueue, name})
	}
	return places
}

// ways leaves out the default exchange, which leads to every queue.
func (v *vhost) ways() (ways []way) {
	for name := range paced(v.e, maps.Keys(v.Exchanges)) {
		from := Place{view.KindExchange, name}
		ways = slices.Grow(ways, v.Graph.CountFrom(name))
		for b := range paced(v.e, v.Graph.From(name)) {
			ways = append(ways, way{"binding", from, Place{view.KindOf(b.ToExchange), b.Destination}, b.Key, b.Arguments})
		}
		if alternate, ok := v.Alternate(name); ok && !v.e.stopped() {
			ways = append(ways, way{kind: "alternate", from: from, to: Place{view.KindExchange, alternate}})
		}
	}
	for q := range paced(v.e, v.liveQueues()) {
		name, s := q.Name, &q.settings
		if s.DeadLetterExchange == nil {
			continue
		}
		w := way{kind: "dead-letter", from: Place{view.KindQueue, name}, to: Place{view.KindExchange, *s.DeadLetterExchange}}
		if s.DeadLetterKey != nil {
			w.key = *s.DeadLetterKey
			if w.to.Name == "" {
				w.to = Place{view.KindQueue, w.key}
			}
		}
		ways = append(ways, w)
	}
	return ways
}

// neighbourhood returns places by their distance from the centre. It never turns round, or a queue
// would bring in every other queue of its exchange.
func neighbourhood(ways []way, centre Place, depth int) []Place {
	down, up := map[Place][]Place{}, map[Place][]Place{}
	for _, w := range ways {
		down[w.from], up[w.to] = append(down[w.from], w.to), append(up[w.to], w.from)
	}
	distance := map[Place]int{centre: 0}
	for _, next := range [...]map[Place][]Place{down, up} {
		seen, frontier := map[Place]bool{centre: true}, []Place{centre}
		for step := 1; step <= depth && len(frontier) > 0; step++ {
			var reached []Place
			for _, from := range frontier {
				for _, p := range next[from] {
					if !seen[p] {
						seen[p], reached = true, append(reached, p)
						distance[p] = min(step, cmp.Or(distance[p], step))
					}
				}
			}
			frontier = reached
		}
	}
	return slices.SortedFunc(maps.Keys(distance), func(a, b Place) int { return cmp.Or(cmp.Compare(distance[a], distance[b]), a.compare(b)) })
}

// wholeMap adds what ways lead to and does not exist, and puts exchanges first.
func wholeMap(ways []way, places []Place) []Place {
	for _, w := range ways {
		if w.kind != "binding" {
			places = append(places, w.from, w.to)
		}
	}
	slices.SortFunc(places, Place.compare)
	return slices.Compact(places)
}

func draw(ways []way, places []Place, limit int) view.Map {
	m, index := view.Map{Nodes: []view.MapNode{}, Edges: []view.MapEdge{}, Truncated: len(places) > limit}, map[Place]int{}
	for i, p := range places[:min(len(places), limit)] {
		index[p], m.Nodes = i, append(m.Nodes, view.MapNode{Kind: p.Kind, Name: p.Name})
	}
	for _, w := range ways {
		from, hasFrom := index[w.from]
		to, hasTo := index[w.to]
		switch {
		case !hasFrom || !hasTo:
		case len(m.Edges) == edgesPerNode*limit:
			m.Truncated = true
		default:
			m.Edges = append(m.Edges, view.MapEdge{Kind: w.kind, From: from, To: to, RoutingKey: w.key, Arguments: w.arguments})
		}
	}
	return m
}

func (v *vhost) describe(n *view.MapNode) {
	switch {
	case !v.has(Place{n.Kind, n.Name}):
		n.Missing = true
	case n.Kind == view.KindExchange:
		n.Type = v.Exchanges[n.Name].Type
	default:
		var depth view.Depth
		q := v.queue(n.Name)
		q.addDepth(&depth)
		n.Type, n.Messages, n.Consumers = q.settings.Type, depth.Messages, len(q.consumers)
	}
}

package admin

import (
	"cmp"
	"maps"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// edgesPerNode bounds a map's edges by its limit on nodes.
const edgesPerNode = 10

func comparePlaces(a, b leader.Place) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
}

// A way is an edge before its ends have indexes.
type way struct {
	kind      string
	from, to  leader.Place
	key       string
	arguments field.Table
}

// Map returns up to limit objects of a virtual host with the ways between them: those within depth
// steps of around, up or down the stream, or if that is nil, any.
func (o Operator) Map(vhostName string, around *leader.Place, depth, limit int) (view.Map, error) {
	var v *leader.VHost
	var places []leader.Place
	ways, err := withLock(o, access.Management, func() (ways []way, err error) {
		if v, err = o.vhost(vhostName, access.Monitoring); err != nil {
			return nil, err
		}
		switch {
		case around == nil:
			places = placesOf(v)
		case !v.Has(*around):
			return nil, state.NotFound(around.Kind, around.Name, vhostName)
		}
		return o.ways(v), nil
	})
	if err != nil {
		return view.Map{}, err
	}
	slices.SortFunc(ways, func(a, b way) int {
		return cmp.Or(comparePlaces(a.from, b.from), comparePlaces(a.to, b.to), cmp.Compare(a.kind, b.kind), cmp.Compare(a.key, b.key))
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
	byPlace := map[leader.Place][]string{}
	for _, h := range holes {
		if p := (leader.Place{Kind: h.Kind, Name: h.Name}); !slices.Contains(byPlace[p], h.Problem) {
			byPlace[p] = append(byPlace[p], h.Problem)
		}
	}
	return withLock(o, access.Management, func() (view.Map, error) {
		for i := range m.Nodes {
			m.Nodes[i].Holes = byPlace[leader.Place{Kind: m.Nodes[i].Kind, Name: m.Nodes[i].Name}]
			describe(v, &m.Nodes[i])
		}
		return m, nil
	})
}

func placesOf(v *leader.VHost) (places []leader.Place) {
	for name := range v.Exchanges {
		if name != "" && !isUnusedBuiltin(v, name) {
			places = append(places, leader.Place{Kind: view.KindExchange, Name: name})
		}
	}
	for name := range v.Queues {
		places = append(places, leader.Place{Kind: view.KindQueue, Name: name})
	}
	return places
}

// ways leaves out the default exchange, which leads to every queue.
func (o Operator) ways(v *leader.VHost) (ways []way) {
	for name := range leader.Paced(o.l, maps.Keys(v.Exchanges)) {
		from := leader.Place{Kind: view.KindExchange, Name: name}
		ways = slices.Grow(ways, v.Graph.CountFrom(name))
		for b := range leader.Paced(o.l, v.Graph.From(name)) {
			ways = append(ways, way{"binding", from, leader.Place{Kind: view.KindOf(b.ToExchange), Name: b.Destination}, b.Key, b.Arguments})
		}
		if alternate, ok := v.Alternate(name); ok && !o.l.Stopped() {
			ways = append(ways, way{kind: "alternate", from: from, to: leader.Place{Kind: view.KindExchange, Name: alternate}})
		}
	}
	for q := range leader.Paced(o.l, v.LiveQueues()) {
		name, s := q.Name, &q.Settings
		if s.DeadLetterExchange == nil {
			continue
		}
		w := way{kind: "dead-letter", from: leader.Place{Kind: view.KindQueue, Name: name}, to: leader.Place{Kind: view.KindExchange, Name: *s.DeadLetterExchange}}
		if s.DeadLetterKey != nil {
			w.key = *s.DeadLetterKey
			if w.to.Name == "" {
				w.to = leader.Place{Kind: view.KindQueue, Name: w.key}
			}
		}
		ways = append(ways, w)
	}
	return ways
}

// neighbourhood returns places by their distance from the centre. It queue.Never turns round, or a queue
// would bring in every other queue of its exchange.
func neighbourhood(ways []way, centre leader.Place, depth int) []leader.Place {
	down, up := map[leader.Place][]leader.Place{}, map[leader.Place][]leader.Place{}
	for _, w := range ways {
		down[w.from], up[w.to] = append(down[w.from], w.to), append(up[w.to], w.from)
	}
	distance := map[leader.Place]int{centre: 0}
	for _, next := range [...]map[leader.Place][]leader.Place{down, up} {
		seen, frontier := map[leader.Place]bool{centre: true}, []leader.Place{centre}
		for step := 1; step <= depth && len(frontier) > 0; step++ {
			var reached []leader.Place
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
	return slices.SortedFunc(maps.Keys(distance), func(a, b leader.Place) int { return cmp.Or(cmp.Compare(distance[a], distance[b]), comparePlaces(a, b)) })
}

// wholeMap adds what ways lead to and does not exist, and puts exchanges first.
func wholeMap(ways []way, places []leader.Place) []leader.Place {
	for _, w := range ways {
		if w.kind != "binding" {
			places = append(places, w.from, w.to)
		}
	}
	slices.SortFunc(places, comparePlaces)
	return slices.Compact(places)
}

func draw(ways []way, places []leader.Place, limit int) view.Map {
	m, index := view.Map{Nodes: []view.MapNode{}, Edges: []view.MapEdge{}, Truncated: len(places) > limit}, map[leader.Place]int{}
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

func describe(v *leader.VHost, n *view.MapNode) {
	switch {
	case !v.Has(leader.Place{Kind: n.Kind, Name: n.Name}):
		n.Missing = true
	case n.Kind == view.KindExchange:
		n.Type = v.Exchanges[n.Name].Type
	default:
		var depth view.Depth
		q := v.Queue(n.Name)
		q.AddDepth(&depth)
		n.Type, n.Messages, n.Consumers = q.Settings.Type, depth.Messages, len(q.Consumers())
	}
}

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

// edgesPerNode bounds the bindings that a map lists, by its limit on nodes.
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
	share     float64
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
		ofLinks, ways := o.linkWays(v)
		switch {
		case around == nil:
			places = append(placesOf(v), ofLinks...)
		case !v.Has(*around):
			return nil, state.NotFound(around.Kind, around.Name, vhostName)
		}
		return append(o.ways(v), ways...), nil
	})
	if err != nil {
		return view.Map{}, err
	}
	slices.SortFunc(ways, func(a, b way) int {
		return cmp.Or(comparePlaces(a.from, b.from), comparePlaces(a.to, b.to), cmp.Compare(a.kind, b.kind), cmp.Compare(a.key, b.key))
	})
	links := linksOf(ways)
	if around != nil {
		places = links.neighbourhood(*around, depth)
	} else {
		places = links.whole(places, limit)
	}
	m := draw(ways, links, places, limit)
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
		o.describeLinks(v, &m)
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
		shareOf := v.Graph.Shares(name)
		for b := range leader.Paced(o.l, v.Graph.From(name)) {
			w := way{kind: "binding", from: from, to: leader.Place{Kind: view.KindOf(b.ToExchange), Name: b.Destination}, key: b.Key, arguments: b.Arguments}
			if shareOf != nil {
				w.share = shareOf(b)
			}
			ways = append(ways, w)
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

// draw gives every two places that are joined an edge, however many bindings there are between others.
func draw(ways []way, links links, places []leader.Place, limit int) view.Map {
	m := view.Map{Nodes: []view.MapNode{}, Edges: []view.MapEdge{}, Hidden: max(0, len(places)-limit), Truncated: len(places) > limit}
	places = places[:len(places)-m.Hidden]
	index := map[leader.Place]int{}
	for i, p := range places {
		index[p] = i
	}
	isHidden := func(p leader.Place) bool { _, drawn := index[p]; return !drawn }
	for _, p := range places {
		hidden := slices.DeleteFunc(links.neighbours(p), func(other leader.Place) bool { return !isHidden(other) })
		m.Nodes = append(m.Nodes, view.MapNode{Kind: p.Kind, Name: p.Name, Hidden: len(hidden)})
	}
	ways = slices.DeleteFunc(ways, func(w way) bool { return isHidden(w.from) || isHidden(w.to) })
	bundles, share := bundlesOf(ways), len(ways)
	if len(ways) > edgesPerNode*limit {
		share = max(1, edgesPerNode*limit/len(bundles))
	}
	for _, bundle := range bundles {
		for _, w := range bundle[:min(len(bundle), share)] {
			m.Edges = append(m.Edges, view.MapEdge{Kind: w.kind, From: index[w.from], To: index[w.to], RoutingKey: w.key, Arguments: w.arguments, Share: w.share})
		}
		if len(bundle) > share {
			m.Edges[len(m.Edges)-1].More, m.Truncated = len(bundle)-share, true
		}
	}
	return m
}

// bundlesOf splits sorted ways into those of one kind between the same two places.
func bundlesOf(ways []way) (bundles [][]way) {
	for len(ways) > 0 {
		first := ways[0]
		end := slices.IndexFunc(ways, func(w way) bool { return w.from != first.from || w.to != first.to || w.kind != first.kind })
		if end < 0 {
			end = len(ways)
		}
		bundles, ways = append(bundles, ways[:end]), ways[end:]
	}
	return bundles
}

func describe(v *leader.VHost, n *view.MapNode) {
	switch {
	case !v.Has(leader.Place{Kind: n.Kind, Name: n.Name}):
		n.Missing = true
	case n.Kind == view.KindExchange:
		n.Type, n.Internal = v.Exchanges[n.Name].Type, v.Exchanges[n.Name].Internal
	default:
		var depth view.Depth
		q := v.Queue(n.Name)
		q.AddDepth(&depth)
		n.Type, n.Messages, n.Consumers = q.Settings.Type, depth.Messages, len(q.Consumers())
	}
}

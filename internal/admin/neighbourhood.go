package admin

import (
	"cmp"
	"maps"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/leader"
)

// links says which places are joined. Each list has alternates and dead letters first, since a limit must not cut
// off the few ways that catch what all the others miss.
type links struct {
	down, up map[leader.Place][]leader.Place
}

// linksOf takes sorted ways.
func linksOf(ways []way) links {
	l := links{map[leader.Place][]leader.Place{}, map[leader.Place][]leader.Place{}}
	bundles := bundlesOf(ways)
	for _, bindings := range [...]bool{false, true} {
		for _, bundle := range bundles {
			if w := bundle[0]; (w.kind == "binding") == bindings {
				l.down[w.from], l.up[w.to] = append(l.down[w.from], w.to), append(l.up[w.to], w.from)
			}
		}
	}
	return l
}

// neighbours returns each once, in a slice of its own.
func (l links) neighbours(p leader.Place) []leader.Place {
	all := slices.Concat(l.down[p], l.up[p])
	slices.SortFunc(all, comparePlaces)
	return slices.Compact(all)
}

// neighbourhood returns the places within depth steps of the centre. It never turns round, or a queue would
// bring in every other queue of its exchange.
//
// A place ranks behind the one that leads to it, and behind its earlier siblings. So any first part of the
// result hangs together, and a crowd on one side leaves room for what is on the other.
func (l links) neighbourhood(centre leader.Place, depth int) []leader.Place {
	ranks := ranksFrom(centre, l.down, depth)
	for p, rank := range ranksFrom(centre, l.up, depth) {
		if other, both := ranks[p]; !both || rank < other {
			ranks[p] = rank
		}
	}
	return slices.SortedFunc(maps.Keys(ranks), func(a, b leader.Place) int { return cmp.Or(cmp.Compare(ranks[a], ranks[b]), comparePlaces(a, b)) })
}

func ranksFrom(centre leader.Place, next map[leader.Place][]leader.Place, depth int) map[leader.Place]int {
	ranks, frontier := map[leader.Place]int{centre: 0}, []leader.Place{centre}
	for step := 0; step < depth && len(frontier) > 0; step++ {
		var reached []leader.Place
		for _, from := range frontier {
			rank := ranks[from]
			for _, p := range next[from] {
				if _, seen := ranks[p]; !seen {
					rank++
					ranks[p], reached = rank, append(reached, p)
				}
			}
		}
		frontier = reached
	}
	return ranks
}

// whole adds what ways lead to and does not exist, and puts exchanges first. If that is more than the limit,
// it starts instead with the neighbourhoods of the places that have the most neighbours.
func (l links) whole(places []leader.Place, limit int) []leader.Place {
	const depth = 3
	places = slices.AppendSeq(slices.AppendSeq(places, maps.Keys(l.down)), maps.Keys(l.up))
	slices.SortFunc(places, comparePlaces)
	places = slices.Compact(places)
	if len(places) <= limit {
		return places
	}
	degree := func(p leader.Place) int { return len(l.down[p]) + len(l.up[p]) }
	slices.SortStableFunc(places, func(a, b leader.Place) int { return cmp.Compare(degree(b), degree(a)) })
	var ordered []leader.Place
	taken := map[leader.Place]bool{}
	for _, seed := range places {
		near := []leader.Place{seed}
		if !taken[seed] && len(ordered) < limit {
			near = l.neighbourhood(seed, depth)
		}
		for _, p := range near {
			if !taken[p] {
				taken[p], ordered = true, append(ordered, p)
			}
		}
	}
	return ordered
}

package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// unroutableMemory is how long an exchange needs attention after its last unroutable message.
const unroutableMemory = time.Hour

// Holes lists the places in the topology where a message can be lost.
func (o Operator) Holes(vhostName string) ([]view.Problem, error) {
	vhosts, err := withLock(o, Management, func() ([]*vhost, error) { return o.scope(vhostName) })
	if err != nil {
		return nil, err
	}
	var problems []view.Problem
	for _, v := range vhosts {
		holes, err := withLock(o, Management, func() ([]view.Problem, error) { return v.holes(), nil })
		if err != nil {
			return nil, err
		}
		slices.SortStableFunc(holes, byObject)
		problems = append(problems, holes...)
	}
	return problems, nil
}

func byObject(a, b view.Problem) int {
	return cmp.Or(cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
}

func (v *vhost) holes() (problems []view.Problem) {
	queueless := map[string]bool{}
	holes := v.Graph.Holes(v)
	for _, h := range holes {
		if h.Kind == exchange.HoleNoQueue {
			queueless[h.Exchange] = true
		}
	}
	harmless := v.harmless(queueless)
	for _, h := range holes {
		if h.Kind == exchange.HoleNoQueue && harmless[h.Exchange] || h.Kind == exchange.HoleDeadEnd && harmless[h.Destination] {
			continue
		}
		p := view.Problem{Problem: string(h.Kind), VHost: v.Name, Kind: view.KindExchange, Name: h.Exchange, Destination: h.Destination}
		switch h.Kind {
		case exchange.HoleMissingAlternate:
			p.Text = fmt.Sprintf("Exchange '%s' has the alternate '%s', which does not exist.", h.Exchange, h.Destination)
		case exchange.HoleLoop:
			p.Text = fmt.Sprintf("The alternates of exchange '%s' lead through '%s' back to it.", h.Exchange, h.Destination)
		case exchange.HoleDeadEnd:
			p.Text = fmt.Sprintf("Exchange '%s' is bound with the key '%s' to '%s', which leads to no queue.", h.Exchange, h.Key, h.Destination)
		case exchange.HoleNoQueue:
			p.Text = fmt.Sprintf("Nothing leads from exchange '%s' to a queue.", h.Exchange)
			if v.isUnusedBuiltin(h.Exchange) {
				continue
			}
		}
		problems = append(problems, p)
	}
	problems = append(problems, v.undecidedHoles()...)
	for q := range paced(v.e, v.liveQueues()) {
		if p, ok := q.deadLetterHole(queueless); ok {
			problems = append(problems, p)
		}
	}
	return problems
}

// harmless returns the exchanges that lead to no queue, and yet lose nothing. Frameworks bind the fanout exchange of each type
// of message to those of its base types, whether or not anyone subscribes to these. All that comes there is a spare copy.
func (v *vhost) harmless(queueless map[string]bool) map[string]bool {
	harmless := map[string]bool{}
	fed := v.fedBySpareCopies(queueless)
	var losing []string
	for name := range queueless {
		harmless[name] = isNotice(name) || v.traffic[name] == nil && fed[name]
		for b := range v.Graph.To(name, true) {
			harmless[name] = harmless[name] && v.Exchanges[b.Source].Kind() == exchange.Fanout
		}
		if !harmless[name] {
			losing = append(losing, name)
		}
	}
	for name := range v.Exchanges {
		if alternate, ok := v.Alternate(name); ok && harmless[alternate] {
			harmless[alternate] = false
			losing = append(losing, alternate)
		}
	}
	for i := 0; i < len(losing); i++ { // what such an exchange passes on is no spare copy
		for b := range v.Graph.From(losing[i]) {
			if harmless[b.Destination] && !isNotice(b.Destination) {
				harmless[b.Destination] = false
				losing = append(losing, b.Destination)
			}
		}
	}
	return harmless
}

// fedBySpareCopies returns the queueless exchanges that are downstream of one which has a queue.
func (v *vhost) fedBySpareCopies(queueless map[string]bool) map[string]bool {
	fed := map[string]bool{}
	var todo []string
	for name := range queueless {
		for b := range v.Graph.To(name, true) {
			fed[name] = fed[name] || !queueless[b.Source]
		}
		if fed[name] {
			todo = append(todo, name)
		}
	}
	for i := 0; i < len(todo); i++ {
		for b := range v.Graph.From(todo[i]) {
			if !fed[b.Destination] {
				fed[b.Destination] = true
				todo = append(todo, b.Destination)
			}
		}
	}
	return fed
}

// isNotice knows the exchanges at which MassTransit announces faults and progress to whoever may care. The message
// that failed is in its error queue.
func isNotice(exchange string) bool {
	return slices.ContainsFunc([]string{"MassTransit:Fault", "MassTransit:ReceiveFault", "MassTransit.Courier.Contracts:RoutingSlip"},
		func(prefix string) bool { return strings.HasPrefix(exchange, prefix) })
}

// isUnusedBuiltin spares operators the exchanges that they never asked for.
func (v *vhost) isUnusedBuiltin(name string) bool {
	return state.Builtin(name) != nil && v.Graph.CountFrom(name)+v.Graph.CountTo(name, true) == 0 && v.traffic[name] == nil
}

func (q *liveQueue) deadLetterHole(queueless map[string]bool) (p view.Problem, ok bool) {
	to, key := q.settings.DeadLetterExchange, q.settings.DeadLetterKey
	switch {
	case to == nil:
		return p, false
	case q.vhost.Exchanges[*to] == nil:
		p = q.problem(view.ProblemMissingDeadLetter, 0, "Queue '%s' dead-letters to exchange '%s', which does not exist.", q.Name, *to)
	case queueless[*to]:
		p = q.problem(view.ProblemDeadLetterNowhere, 0, "Queue '%s' dead-letters to exchange '%s', which leads to no queue.", q.Name, *to)
	case key != nil && !q.vhost.canRoute(*to, *key):
		p = q.problem(view.ProblemDeadLetterNowhere, 0, "Queue '%s' dead-letters to exchange '%s', which has no route for the key '%s'.", q.Name, *to, *key)
	default:
		return p, false
	}
	p.Destination = *to
	return p, true
}

// canRoute reports whether a message with the key would reach a queue, or might if it had the right headers.
func (v *vhost) canRoute(from, key string) bool {
	asked := false
	m := exchange.Message{Keys: []string{key}, Headers: func() map[string]string { asked = true; return nil }}
	v.Graph.Route(from, m, v, &v.e.routed)
	return asked || len(v.e.routed.Queues) > 0
}

// Problems lists what needs attention: first what has befallen messages, and then the holes.
func (o Operator) Problems(vhostName string) ([]view.Problem, error) {
	parked, err := queueListing(o, func(problems []view.Problem, q *liveQueue) []view.Problem {
		if q.ready() == 0 || !q.isParking() {
			return problems
		}
		return append(problems, q.problem(view.ProblemParked, q.ready(), "Queue '%s' holds parked messages: look at them, then redrive or delete them.", q.Name))
	}).unordered().run(o, vhostName)
	if err != nil {
		return nil, err
	}
	overtaken, err := journalListing(o, (*vhost).appendOvertaken).unordered().run(o, vhostName)
	if err != nil {
		return nil, err
	}
	problems, err := withLock(o, Management, func() ([]view.Problem, error) {
		problems := slices.DeleteFunc(o.e.stuck(), func(p view.Problem) bool { return !o.covers(vhostName, p.VHost) })
		for at, tally := range o.tallies(vhostName) {
			if count := tally.Faults[exchange.Unroutable]; count > 0 && !isNotice(at.Name) && o.e.now()-tally.UnroutableAt < unroutableMemory.Milliseconds() {
				problems = append(problems, view.Problem{
					Problem: view.ProblemUnroutable, VHost: at.vhost.Name, Kind: view.KindExchange, Name: at.Name, Count: count,
					Text: fmt.Sprintf("Exchange '%s' could not route some messages. The latest had the key '%s'.", cmp.Or(at.Name, "amq.default"), tally.UnroutableKey),
				})
			}
		}
		return problems, nil
	})
	if err != nil {
		return nil, err
	}
	problems = slices.Concat(problems, parked, overtaken)
	slices.SortFunc(problems, func(a, b view.Problem) int { return cmp.Or(cmp.Compare(b.Problem, a.Problem), byObject(a, b)) })
	holes, err := o.Holes(vhostName)
	return append(problems, holes...), err
}

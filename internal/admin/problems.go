package admin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// unroutableMemory is how long an exchange needs attention after its last unroutable message.
const unroutableMemory = time.Hour

// Holes lists the places in the topology where a message can be lost.
func (o Operator) Holes(vhostName string) ([]view.Problem, error) {
	vhosts, err := withLock(o, access.Management, func() ([]*leader.VHost, error) { return o.scope(vhostName) })
	if err != nil {
		return nil, err
	}
	var problems []view.Problem
	for _, v := range vhosts {
		holes, err := withLock(o, access.Management, func() ([]view.Problem, error) { return o.holes(v), nil })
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

func (o Operator) holes(v *leader.VHost) (problems []view.Problem) {
	queueless := map[string]bool{}
	holes := v.Graph.Holes(v)
	for _, h := range holes {
		if h.Kind == exchange.HoleNoQueue {
			queueless[h.Exchange] = true
		}
	}
	harmless := harmlessAmong(v, queueless)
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
			if isUnusedBuiltin(v, h.Exchange) {
				continue
			}
		}
		problems = append(problems, p)
	}
	problems = append(problems, undecidedHoles(v)...)
	for q := range leader.Paced(o.l, v.LiveQueues()) {
		if p, ok := deadLetterHole(q, queueless); ok {
			problems = append(problems, p)
		}
	}
	return problems
}

// harmlessAmong returns the exchanges that lead to no queue, and yet lose nothing. Frameworks bind the fanout exchange of each type
// of message to those of its base types, whether or not anyone subscribes to these. All that comes there is a spare copy.
func harmlessAmong(v *leader.VHost, queueless map[string]bool) map[string]bool {
	harmless := map[string]bool{}
	fed := fedBySpareCopies(v, queueless)
	var losing []string
	for name := range queueless {
		harmless[name] = isNotice(name) || v.Traffic[name] == nil && fed[name]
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
func fedBySpareCopies(v *leader.VHost, queueless map[string]bool) map[string]bool {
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
func isUnusedBuiltin(v *leader.VHost, name string) bool {
	return state.Builtin(name) != nil && v.Graph.CountFrom(name)+v.Graph.CountTo(name, true) == 0 && v.Traffic[name] == nil
}

func deadLetterHole(q *leader.Queue, queueless map[string]bool) (p view.Problem, ok bool) {
	to, key := q.Settings.DeadLetterExchange, q.Settings.DeadLetterKey
	switch {
	case to == nil:
		return p, false
	case q.Host.Exchanges[*to] == nil:
		p = problemOf(q, view.ProblemMissingDeadLetter, 0, "Queue '%s' dead-letters to exchange '%s', which does not exist.", q.Name, *to)
	case queueless[*to]:
		p = problemOf(q, view.ProblemDeadLetterNowhere, 0, "Queue '%s' dead-letters to exchange '%s', which leads to no queue.", q.Name, *to)
	case key != nil && !canRoute(q.Host, *to, *key):
		p = problemOf(q, view.ProblemDeadLetterNowhere, 0, "Queue '%s' dead-letters to exchange '%s', which has no route for the key '%s'.", q.Name, *to, *key)
	default:
		return p, false
	}
	p.Destination = *to
	return p, true
}

// canRoute reports whether a message with the key would reach a queue, or might if it had the right headers.
func canRoute(v *leader.VHost, from, key string) bool {
	var routed exchange.Result
	asked := false
	m := exchange.Message{Keys: []string{key}, Headers: func() map[string]string { asked = true; return nil }}
	v.Graph.Route(from, m, v, &routed)
	return asked || len(routed.Queues) > 0
}

// Problems lists what needs attention: first what has befallen messages, and then the holes.
func (o Operator) Problems(vhostName string) ([]view.Problem, error) {
	parked, err := queueListing(o, func(problems []view.Problem, q *leader.Queue) []view.Problem {
		problems = appendPaused(problems, q)
		if q.Ready().Count == 0 || !q.IsParking() {
			return problems
		}
		return append(problems, problemOf(q, view.ProblemParked, q.Ready().Count, "Queue '%s' holds parked messages: look at them, then redrive or delete them.", q.Name))
	}).unordered().run(o, vhostName)
	if err != nil {
		return nil, err
	}
	overtaken, err := journalListing(o, o.appendOvertaken).unordered().run(o, vhostName)
	if err != nil {
		return nil, err
	}
	problems, err := withLock(o, access.Management, func() ([]view.Problem, error) {
		problems := slices.DeleteFunc(o.a.stuck(), func(p view.Problem) bool { return !o.covers(vhostName, p.VHost) })
		problems = append(problems, o.visibleNearLimits(vhostName)...)
		for at, tally := range o.tallies(vhostName) {
			if count := tally.Faults[exchange.Unroutable]; count > 0 && !isNotice(at.Name) && o.l.Now()-tally.UnroutableAt < unroutableMemory.Milliseconds() {
				problems = append(problems, view.Problem{
					Problem: view.ProblemUnroutable, VHost: at.VHost.Name, Kind: view.KindExchange, Name: at.Name, Count: count,
					Text: fmt.Sprintf("Exchange '%s' could not route some messages. The latest had the key '%s'.", cmp.Or(at.Name, "amq.default"), tally.UnroutableKey),
				})
			}
		}
		return problems, nil
	})
	if err != nil {
		return nil, err
	}
	stopped, err := o.stoppedSchedules(vhostName)
	if err != nil {
		return nil, err
	}
	ofLinks, err := o.linkProblems(vhostName)
	if err != nil {
		return nil, err
	}
	problems = slices.Concat(problems, ofLinks, parked, overtaken, stopped)
	slices.SortFunc(problems, func(a, b view.Problem) int { return cmp.Or(cmp.Compare(b.Problem, a.Problem), byObject(a, b)) })
	holes, err := o.Holes(vhostName)
	return append(problems, holes...), err
}

func problemOf(q *leader.Queue, kind string, count int64, format string, args ...any) view.Problem {
	return view.Problem{Problem: kind, VHost: q.VHost, Kind: view.KindQueue, Name: q.Name, Count: count, Text: fmt.Sprintf(format, args...)}
}

// undecidedHoles lists the objects that may lack a policy which was meant for them.
func undecidedHoles(v *leader.VHost) (problems []view.Problem) {
	for o, policy := range v.Undecided() {
		problems = append(problems, view.Problem{
			Problem: view.ProblemUndecidedPolicy, VHost: v.Name, Kind: o.Kind, Name: o.Name,
			Text: fmt.Sprintf("The pattern of policy '%s' cannot be decided for %s '%s', and so does not select it: simplify the pattern.", policy, o.Kind, o.Name),
		})
	}
	return problems
}

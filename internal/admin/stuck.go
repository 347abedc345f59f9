package admin

import (
	"slices"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// A message is stuck once a consumer has held it this long, or it has been redelivered this often.
const (
	stuckAfter        = 30 * time.Minute
	stuckRedeliveries = 20
)

// stuck returns a problem for each queue that has stuck messages.
func (a *Admin) stuck() (problems []view.Problem) {
	found := map[*leader.Queue]int{}
	for q, p := range a.Sessions.HeldSince(a.Leader.Now() - stuckAfter.Milliseconds()) {
		if _, ok := found[q]; !ok {
			problem := problemOf(q, view.ProblemHeld, 0, "Queue '%s' has messages that consumers have held for over 30 minutes with no ack.", q.Name)
			problem.Ref = string(refTo(q.ID, p))
			found[q], problems = len(problems), append(problems, problem)
		}
		problems[found[q]].Count++
	}
	for q := range a.Leader.Queues() {
		if looping := q.RedeliveredAtLeast(stuckRedeliveries); len(looping) > 0 {
			problem := problemOf(q, view.ProblemRedelivered, int64(len(looping)),
				"Queue '%s' has messages that have been redelivered %d times or more. A delivery limit would park them.", q.Name, stuckRedeliveries)
			problem.Ref = string(refTo(q.ID, slices.MinFunc(looping, queue.Position.Compare)))
			problems = append(problems, problem)
		}
	}
	return problems
}

// logStuck warns once of each queue, and again only after it has been free of the problem.
func (a *Admin) logStuck() {
	reported := map[view.Problem]bool{}
	for _, p := range a.stuck() {
		key := view.Problem{Problem: p.Problem, VHost: p.VHost, Name: p.Name}
		reported[key] = true
		if !a.reported[key] {
			a.Leader.Config.Logger.Warn("stuck messages", "problem", p.Problem, "vhost", p.VHost, "queue", p.Name, "count", p.Count, "ref", p.Ref)
		}
	}
	a.reported = reported
}

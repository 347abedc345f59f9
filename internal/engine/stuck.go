package engine

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// A message is stuck once a consumer has held it this long, or it has been redelivered this often.
const (
	stuckAfter        = 30 * time.Minute
	stuckRedeliveries = 20
	// watchedRedeliveries bounds the messages of one queue whose redeliveries are counted.
	watchedRedeliveries = 256
)

func (q *liveQueue) noteRedelivery(m queue.Message) {
	w := &q.e.watch
	counts := w.redeliveries[q]
	if counts == nil {
		if w.redeliveries == nil {
			w.redeliveries = map[*liveQueue]map[queue.Position]int64{}
		}
		counts = map[queue.Position]int64{}
		w.redeliveries[q] = counts
	}
	if count, known := counts[m.Position]; known || len(counts) < watchedRedeliveries {
		counts[m.Position] = max(count+1, m.Attempts)
	}
}

// stuck returns a problem for each queue that has stuck messages, and forgets the messages that are gone.
func (e *Engine) stuck() []view.Problem {
	return append(e.heldTooLong(), e.redeliveredTooOften()...)
}

func (e *Engine) heldTooLong() (problems []view.Problem) {
	since, found := e.now()-stuckAfter.Milliseconds(), map[*liveQueue]int{}
	for _, s := range e.sessions {
		for ch := range s.channels {
			for _, d := range ch.unacked.deliveries { // oldest first
				if d.at > since {
					break
				}
				if d.queue == nil || d.queue.gone {
					continue
				}
				if _, ok := found[d.queue]; !ok {
					found[d.queue] = len(problems)
					problems = append(problems, d.queue.problem(view.ProblemHeld, 0,
						"Queue '%s' has messages that consumers have held for over 30 minutes with no ack.", d.queue.Name))
					problems[len(problems)-1].Ref = string(refTo(d.queue.ID, d.position))
				}
				problems[found[d.queue]].Count++
			}
		}
	}
	return problems
}

func (e *Engine) redeliveredTooOften() (problems []view.Problem) {
	for q, counts := range e.watch.redeliveries {
		var looping []queue.Position
		maps.DeleteFunc(counts, func(p queue.Position, count int64) bool {
			if q.gone {
				return true
			}
			_, exists := e.m.Messages.Get(&q.Messages, p)
			if exists && count >= stuckRedeliveries && q.stateOf(p) != "" {
				looping = append(looping, p)
			}
			return !exists
		})
		if len(counts) == 0 {
			delete(e.watch.redeliveries, q)
		}
		if len(looping) > 0 {
			problem := q.problem(view.ProblemRedelivered, int64(len(looping)),
				"Queue '%s' has messages that have been redelivered %d times or more. A delivery limit would park them.", q.Name, stuckRedeliveries)
			problem.Ref = string(refTo(q.ID, slices.MinFunc(looping, queue.Position.Compare)))
			problems = append(problems, problem)
		}
	}
	return problems
}

func (q *liveQueue) problem(kind string, count int64, format string, args ...any) view.Problem {
	return view.Problem{Problem: kind, VHost: q.VHost, Kind: view.KindQueue, Name: q.Name, Count: count, Text: fmt.Sprintf(format, args...)}
}

// logStuck warns once of each queue, and again only after it has been free of the problem.
func (e *Engine) logStuck() {
	reported := map[view.Problem]bool{}
	for _, p := range e.stuck() {
		key := view.Problem{Problem: p.Problem, VHost: p.VHost, Name: p.Name}
		reported[key] = true
		if !e.watch.reported[key] {
			e.config.Logger.Warn("stuck messages", "problem", p.Problem, "vhost", p.VHost, "queue", p.Name, "count", p.Count, "ref", p.Ref)
		}
	}
	e.watch.reported = reported
}

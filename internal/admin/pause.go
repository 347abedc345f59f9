package admin

import (
	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// Pause stops a queue's deliveries, or lets them go on. That affects all of its consumers, so it needs
// the same permission as deleting it.
func (s *Session) Pause(name string, paused bool) error {
	return s.Do(func() error {
		q, err := s.viewQueue(name, access.Configure)
		if err != nil {
			return err
		}
		what := "queue resumed"
		if paused {
			what = "queue paused"
		}
		_, err = s.AwaitChange(&state.Pause{Queue: q.ID, Paused: paused}, what, "queue", name)
		return err
	})
}

// appendPaused adds a problem for a queue whose pause keeps messages waiting, since a pause is easily forgotten.
func appendPaused(problems []view.Problem, q *leader.Queue) []view.Problem {
	if q.PausedAt == 0 || q.Ready().Count == 0 {
		return problems
	}
	return append(problems, problemOf(q, view.ProblemPaused, q.Ready().Count, "Queue '%s' is paused, and its messages wait until it is resumed.", q.Name))
}

package admin

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// overtakenMemory is how long a cursor's loss needs attention even though its spy has moved on.
const overtakenMemory = 24 * time.Hour

// findCursors is FindJournal that also finds a journal of which only the cursors are left.
func (s *Session) findCursors(queue string, u access.Use) (*leader.Journal, error) {
	j, err := s.FindJournal(queue, u)
	if refusal.Is(err, refusal.NotFound) && s.VHost().Journals[queue] != nil {
		return s.VHost().Journal(queue), nil
	}
	return j, err
}

// Cursors lists the cursors of the named queue's journal.
func (s *Session) Cursors(queue string) ([]view.Cursor, error) {
	return leader.Ask(s.Do, func() ([]view.Cursor, error) {
		if _, err := s.findCursors(queue, access.Read); err != nil {
			return nil, err
		}
		return showCursors(s.VHost(), queue), nil
	})
}

// DeleteCursor forgets a cursor, and cancels the spies that use it. Retention may then take what
// the cursor was keeping, so it needs the same permission as a purge.
func (s *Session) DeleteCursor(queue, name string) error {
	return s.Do(func() error {
		j, err := s.findCursors(queue, access.Configure)
		if err != nil {
			return err
		}
		if !j.Entries().HasCursor(name) {
			return refusal.Errorf(refusal.NotFound, "no cursor '%s' in the journal of queue '%s'", name, queue)
		}
		command := j.Command()
		command.DeleteCursor = name
		_, err = s.AwaitChange(command, "cursor deleted", "queue", queue, "cursor", name)
		return err
	})
}

func spiesOn(v *leader.VHost, queue string) (byCursor map[string]int, all int) {
	if j := v.OpenJournal(queue); j != nil {
		return j.Spies()
	}
	return nil, 0
}

func showCursors(v *leader.VHost, queue string) (shown []view.Cursor) {
	stored := v.Journals[queue]
	if stored == nil || len(stored.Entries.Cursors) == 0 {
		return nil
	}
	spies, _ := spiesOn(v, queue)
	entries := &stored.Entries
	for _, name := range slices.Sorted(maps.Keys(entries.Cursors)) {
		loss := entries.Losses[name]
		shown = append(shown, view.Cursor{
			Name: name, LookupID: entries.Cursors[name], Lag: entries.Lag(name), Spies: spies[name],
			Missed: loss.Entries, MissedBodies: loss.Bodies, MissedAt: loss.At,
		})
		if q := v.Queues[queue]; q != nil && q.Stream {
			shown[len(shown)-1].Offset = new(q.AsStream().Offset(entries.Cursors[name]))
		}
	}
	return shown
}

// appendOvertaken adds one problem for all the cursors of j that have lost something lately, or
// whose spies have yet to come to their loss. It names the one that has lost most.
func (o Operator) appendOvertaken(v *leader.VHost, problems []view.Problem, j *state.Journal) []view.Problem {
	losses := j.Entries.Losses
	var names []string
	for name, loss := range losses {
		if j.Entries.Cursors[name] < loss.LastID || o.l.Now()-loss.At < overtakenMemory.Milliseconds() {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return problems
	}
	lost := func(name string) int64 { return losses[name].Entries + losses[name].Bodies }
	worst := slices.MinFunc(names, func(a, b string) int { return cmp.Or(cmp.Compare(lost(b), lost(a)), cmp.Compare(a, b)) })
	text := fmt.Sprintf("Retention has overtaken cursor '%s' in the journal of queue '%s'. Entries missed: %d. Bodies missed: %d.",
		worst, j.Queue, losses[worst].Entries, losses[worst].Bodies)
	if len(names) > 1 {
		text += fmt.Sprintf(" Other cursors overtaken: %d.", len(names)-1)
	}
	return append(problems, view.Problem{
		Problem: view.ProblemCursorOvertaken, VHost: v.Name, Kind: view.KindQueue, Name: j.Queue, Count: lost(worst), Text: text,
	})
}

package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// overtakenMemory is how long a cursor's loss needs attention even though its spy has moved on.
const overtakenMemory = 24 * time.Hour

// findCursors is findJournal that also finds a journal of which only the cursors are left.
func (s *Session) findCursors(queue string, a access) (*liveJournal, error) {
	j, err := s.findJournal(queue, a)
	if err != nil && refusal.From(err).Kind == refusal.NotFound && s.vhost.Journals[queue] != nil {
		return s.e.journal(s.vhost.VHost, queue), nil
	}
	return j, err
}

// Cursors lists the cursors of the named queue's journal.
func (s *Session) Cursors(queue string) ([]view.Cursor, error) {
	if err := s.enter(); err != nil {
		return nil, err
	}
	defer s.e.leave()
	if _, err := s.findCursors(queue, permitRead); err != nil {
		return nil, err
	}
	return s.vhost.showCursors(queue), nil
}

// DeleteCursor forgets a cursor, and cancels the spies that use it. Retention may then take what
// the cursor was keeping, so it needs the same permission as a purge.
func (s *Session) DeleteCursor(queue, name string) error {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.e.leave()
	j, err := s.findCursors(queue, permitConfigure)
	if err != nil {
		return err
	}
	if !j.entries().HasCursor(name) {
		return refusal.Errorf(refusal.NotFound, "no cursor '%s' in the journal of queue '%s'", name, queue)
	}
	command := j.command()
	command.DeleteCursor = name
	_, err = s.change(command, "cursor deleted", "queue", queue, "cursor", name)
	return err
}

func (v *vhost) showCursors(queue string) (shown []view.Cursor) {
	stored := v.Journals[queue]
	if stored == nil || len(stored.Entries.Cursors) == 0 {
		return nil
	}
	spies := map[string]int{}
	if j := v.e.journals[state.Name{VHost: v.Name, Name: queue}]; j != nil {
		for _, s := range j.spies {
			spies[s.consumer.settings.Cursor]++
		}
	}
	entries := &stored.Entries
	for _, name := range slices.Sorted(maps.Keys(entries.Cursors)) {
		loss := entries.Losses[name]
		shown = append(shown, view.Cursor{
			Name: name, LookupID: entries.Cursors[name], Lag: entries.Lag(name), Spies: spies[name],
			Missed: loss.Entries, MissedBodies: loss.Bodies, MissedAt: loss.At,
		})
	}
	return shown
}

// appendOvertaken adds one problem for all the cursors of j that have lost something lately, or
// whose spies have yet to come to their loss. It names the one that has lost most.
func (v *vhost) appendOvertaken(problems []view.Problem, j *state.Journal) []view.Problem {
	losses := j.Entries.Losses
	var names []string
	for name, loss := range losses {
		if j.Entries.Cursors[name] < loss.LastID || v.e.now()-loss.At < overtakenMemory.Milliseconds() {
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

package leader

import (
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// awaitDefinition commits definitions, all or none, and waits until they all exist.
func (l *Leader) awaitDefinition(c *state.Define) error {
	defer l.releasePacks(c)
	if err := l.awaitSchedulesReady(c); err != nil {
		return err
	}
	slices := c.Slices()
	if len(slices) == 1 {
		_, err := l.awaitInTurn(c)
		return err
	}
	l.lastImport++
	id := l.proposals.log.Term()<<32 | l.lastImport
	var err error
	for _, slice := range slices[1:] {
		if err == nil {
			_, err = l.awaitResult(&state.Import{ID: id, Store: slice}, true)
		}
	}
	if err == nil {
		_, err = l.awaitResult(&state.Import{ID: id, Decide: slices[0]}, true)
	}
	if err != nil {
		l.Propose(&state.Import{ID: id, Abandon: true}, Op{})
		return err
	}
	return l.Await(func() bool { return !l.State.Importing(id) })
}

// goOnImporting applies the next slice of what has been decided, by this leader or an earlier one.
func (l *Leader) goOnImporting() {
	if l.importing || !l.State.Importing(0) {
		return
	}
	l.importing = true
	l.inLine(func() {
		l.Propose(l.State.NextImport(), Op{Bulk: true, Done: func(*state.Result) { l.importing = false }})
	})
}

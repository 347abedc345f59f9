package engine

import "github.com/cloakroom-mq/cloakroom/internal/state"

// define commits definitions, all or none, and waits until they all exist.
func (e *Engine) define(c *state.Define) error {
	slices := c.Slices()
	if len(slices) == 1 {
		_, err := e.executeInTurn(c)
		return err
	}
	e.lastImport++
	id := e.proposals.log.Term()<<32 | e.lastImport
	var err error
	for _, slice := range slices[1:] {
		if err == nil {
			_, err = e.awaitResult(&state.Import{ID: id, Store: slice}, true)
		}
	}
	if err == nil {
		_, err = e.awaitResult(&state.Import{ID: id, Decide: slices[0]}, true)
	}
	if err != nil {
		e.propose(&state.Import{ID: id, Abandon: true}, op{})
		return err
	}
	return e.await(func() bool { return !e.m.Importing(id) })
}

// goOnImporting applies the next slice of what has been decided, by this leader or an earlier one.
func (e *Engine) goOnImporting() {
	if e.importing || !e.m.Importing(0) {
		return
	}
	e.importing = true
	e.inLine(func() {
		e.propose(e.m.NextImport(), op{bulk: true, done: func(*state.Result) { e.importing = false }})
	})
}

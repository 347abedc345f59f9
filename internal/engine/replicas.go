package engine

import "github.com/cloakroom-mq/cloakroom/internal/state"

// RaiseLevel moves the state to a higher format level. Every member must have pledged it during this engine's term.
func (e *Engine) RaiseLevel(to state.Level) error {
	e.m.Lock()
	defer e.leave()
	_, err := e.execute(&state.RaiseLevel{To: to})
	return err
}

// CompareReplicas has every replica take a digest of its state at one entry.
func (e *Engine) CompareReplicas() error {
	e.m.Lock()
	defer e.leave()
	_, err := e.execute(&state.Compare{})
	return err
}

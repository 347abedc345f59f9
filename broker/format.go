package broker

import (
	"path/filepath"

	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// checkFormat refuses the state of a later release before the log is opened, which writes to the log.
func (c Config) checkFormat() error {
	if c.InMemory {
		return nil
	}
	return state.CheckFormat(filepath.Join(c.DataDir, state.FileName))
}

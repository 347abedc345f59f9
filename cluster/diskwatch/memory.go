package diskwatch

import (
	"fmt"
	"maps"

	"github.com/cloakroom-mq/cloakroom/cluster"
	"github.com/cloakroom-mq/cloakroom/internal/system/memwatch"
)

// memoryVerdict returns the reason for a memory alarm, if there is one. Every voter holds all
// definitions and applies every entry, so one that is short stops them for all.
func memoryVerdict(voters []cluster.Member, readings map[string]memwatch.Reading) string {
	for _, voter := range voters {
		switch r := readings[voter.ID]; {
		case !r.Alarm:
		case len(voters) == 1:
			return "low on memory: " + r.Describe()
		default:
			return fmt.Sprintf("node %.100s is low on memory: %s", voter.Address, r.Describe())
		}
	}
	return ""
}

func (w *Watcher) publishMemory(readings map[string]memwatch.Reading) {
	w.memories.Store(new(maps.Clone(readings)))
}

// MemoryOf returns a voter's latest report. Only the leader has them.
func (w *Watcher) MemoryOf(id string) (r memwatch.Reading, heard bool) {
	if readings := w.memories.Load(); readings != nil {
		r, heard = (*readings)[id]
	}
	return r, heard
}

package state

import "fmt"

// A Level says which commands, fields and records a cluster uses, and what they mean. It is part of
// the state, so every replica applies an entry by the same level, whichever build it runs.
//
// A state starts at the first level, and only a RaiseLevel changes that. A leader proposes nothing
// that needs a higher level than the state's, and raises it only once every member's build has it.
type Level int

const (
	// level1 is what the first release wrote. Its entries may still be in a log, so apply keeps their meaning.
	level1 Level = 1
	// Level2 accounts for every message, and is the lowest at which a leader serves.
	Level2 Level = 2
	// BuildLevel is the highest that this build knows.
	BuildLevel = Level2
)

// Level returns the level at which the next command applies.
func (m *Machine) Level() Level { return m.meta.Format }

// FormatLevel is Level for a caller that does not hold the lock.
func (m *Machine) FormatLevel() int { return int(m.level.Load()) }

func (m *Machine) publishLevel() { m.level.Store(int64(m.meta.Format)) }

// A RaiseLevel moves the state to a higher level. There is no way back.
type RaiseLevel struct {
	To Level `cbor:"1,keyasint"`
}

func (*RaiseLevel) kind() kind { return kindRaiseLevel }

func (c *RaiseLevel) apply(m *Machine) error {
	if c.To > BuildLevel {
		m.fail(fmt.Errorf("the cluster has format level %d, and this build knows up to %d: run a later release", c.To, BuildLevel))
		return nil
	}
	if m.Level() < Level2 && c.To >= Level2 {
		m.markDeduplicating()
		m.markConsumed()
		m.countUsage()
	}
	m.meta.Format = max(m.meta.Format, c.To)
	m.publishLevel()
	return nil
}

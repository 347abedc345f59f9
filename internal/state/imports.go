package state

import (
	"maps"
	"slices"
)

// A Define that is too large for one command is still whole or nothing. Its slices are first stored,
// where they have no effect. One command then decides it, by applying the first slice, and from there on
// any leader applies the others, one by one.

// An importing is the progress of one such Define.
type importing struct {
	ID uint64 `cbor:"1,keyasint"`
	// Stored counts the slices, and Applied those of them that are done.
	Stored  uint64 `cbor:"2,keyasint"`
	Applied uint64 `cbor:"3,keyasint"`
	Decided bool   `cbor:"4,keyasint"`
}

// An Import takes one step of a large Define. With none of Store, Decide and Abandon, it applies the next slice.
type Import struct {
	// ID is the leader's choice, and is never used again.
	ID      uint64  `cbor:"1,keyasint"`
	Store   *Define `cbor:"2,keyasint,omitempty"`
	Decide  *Define `cbor:"3,keyasint,omitempty"`
	Abandon bool    `cbor:"4,keyasint,omitempty"`

	next Cost // of the slice that it applies, which only the leader states
}

func (*Import) kind() kind { return kindImport }

// Cost returns the most that applying c can cost, beside c's own bytes.
func (c *Import) Cost() Cost {
	cost := c.next.Plus(Cost{Records: 3})
	if c.Decide != nil {
		cost = cost.Plus(c.Decide.Cost())
	}
	return cost
}

func (c *Import) apply(m *Machine) error {
	progress := m.imports[c.ID]
	progress.ID = c.ID
	switch {
	case c.Store != nil:
		store(m, numberKey(tableImportSlice, c.ID, progress.Stored), c.Store)
		progress.Stored++
	case c.Decide != nil:
		if err := c.Decide.apply(m); err != nil {
			return err
		}
		progress.Decided = true
	case c.Abandon:
		m.deleteLater(c.ID, leftover{Table: tableImportSlice})
		progress.Applied = progress.Stored
	case progress.Applied < progress.Stored:
		slice, _ := m.nextSlice(progress)
		slice.applyWhatStillFits(m)
		m.db.Delete(numberKey(tableImportSlice, c.ID, progress.Applied))
		progress.Applied++
	}
	if progress.Applied == progress.Stored {
		delete(m.imports, c.ID)
		m.db.Delete(numberKey(tableImport, c.ID))
	} else {
		m.imports[c.ID] = progress
		store(m, numberKey(tableImport, c.ID), progress)
	}
	return nil
}

func (m *Machine) nextSlice(progress importing) (slice Define, bytes int) {
	key := numberKey(tableImportSlice, progress.ID, progress.Applied)
	value := m.db.Get(key)
	return unmarshal[Define](m, key, value), len(value)
}

// applyWhatStillFits leaves out what refers to something that has been deleted since the decision.
// That deletion would have taken it along.
func (c *Define) applyWhatStillFits(m *Machine) {
	if c.apply(m) == nil {
		return
	}
	for _, single := range c.slicesOf(1) {
		_ = single.apply(m)
	}
}

// NextImport returns the command that applies the next slice of a decided import, or nil.
func (m *Machine) NextImport() *Import {
	for _, progress := range m.imports { // in no order, so that none waits for a larger one
		if progress.Decided {
			slice, bytes := m.nextSlice(progress)
			return &Import{ID: progress.ID, next: slice.Cost().Plus(Cost{Bytes: int64(bytes)})}
		}
	}
	return nil
}

// Importing reports whether the import with this id is under way. For the id 0 it reports whether any is decided.
func (m *Machine) Importing(id uint64) bool {
	for _, progress := range m.imports {
		if progress.ID == id || id == 0 && progress.Decided {
			return true
		}
	}
	return false
}

// UndecidedImports returns the ids of those that a new leader must abandon.
func (m *Machine) UndecidedImports() []uint64 {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.imports)), func(id uint64) bool { return m.imports[id].Decided })
}

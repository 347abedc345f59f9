package state

import (
	"fmt"

	"github.com/cloakroom-mq/cloakroom/internal/varint"
)

// A Command is one step of the state. In the log it is its kind, the leader's time and its fields.
type Command interface {
	kind() kind
	// apply must change nothing if it returns an error.
	apply(m *Machine) error
}

// A kind is stored in the log, so its meaning never changes. A new form of a command is a new kind.
type kind byte

const (
	kindChange kind = iota + 1
	kindDefine
	kindRemove
	kindPurge
	kindPromote
	kindOffer
	kindTendJournal
	kindUpload
	kindRelocate
	kindSetPendingPacks
	kindTidy

	// From level 2 on.
	kindRaiseLevel
	kindNoteDiscards
	kindCompare
	kindSeal
	kindImport
	kindWithdraw
	kindSetLease
	kindPause
	kindTick
	kindRegroup
	kindBookmark
)

func (m *Machine) blank(k kind) Command {
	switch k {
	case kindChange:
		return &m.change
	case kindDefine:
		return &Define{}
	case kindRemove:
		return &Remove{}
	case kindPurge:
		return &Purge{}
	case kindPromote:
		return &Promote{}
	case kindOffer:
		return &Offer{}
	case kindTendJournal:
		return &TendJournal{}
	case kindUpload:
		return &Upload{}
	case kindRelocate:
		return &Relocate{}
	case kindSetPendingPacks:
		return &SetPendingPacks{}
	case kindTidy:
		return &Tidy{}
	case kindRaiseLevel:
		return &RaiseLevel{}
	case kindNoteDiscards:
		return &NoteDiscards{}
	case kindImport:
		return &Import{}
	case kindCompare:
		return &Compare{}
	case kindWithdraw:
		return &Withdraw{}
	case kindSetLease:
		return &SetLease{}
	case kindSeal:
		return &Seal{}
	case kindPause:
		return &Pause{}
	case kindTick:
		return &Tick{}
	case kindRegroup:
		return &Regroup{}
	case kindBookmark:
		return &Bookmark{}
	}
	return nil
}

// A Result is what applying a command came to.
type Result struct {
	// Err, a refusal.Error, means that a precondition failed and nothing changed.
	Err error
	// Count is the number of messages or entries that were purged, deleted or taken.
	Count int64
	// Full lists the queues that had no room for a Change's message.
	Full []Skip
	// Duplicates has the indexes of a Change's Puts that each of their queues had already, by the message id.
	Duplicates []int
	// Resent means that a producer's number had been stored before, so nothing was now.
	Resent bool
	// Spent is what the command has written.
	Spent Spent
}

// A Skip is a message that did not enter a queue.
type Skip struct {
	Queue    *Queue
	Envelope []byte
	// Again means that the message is a resend, and that the queue has refused it before.
	Again bool
}

// AppendCommand appends c as the log holds it. now is the leader's time in Unix milliseconds.
func AppendCommand(dst []byte, c Command, now int64) []byte {
	dst = varint.AppendInts(append(dst, byte(c.kind())), now)
	if change, ok := c.(*Change); ok {
		return change.append(dst)
	}
	return append(dst, marshal(c)...)
}

// applyCommand leaves the outcome in m.result. Its own error means that the command cannot be read.
func (m *Machine) applyCommand(encoded []byte) (err error) {
	r := varint.NewReader(encoded)
	k := kind(r.Byte())
	m.now = r.Int()
	c := m.blank(k)
	switch {
	case c == nil:
		return fmt.Errorf("this build does not know commands of kind %d: run a later release", k)
	case k == kindChange:
		err = m.change.decode(&r)
	default:
		err = commandDecoding.Unmarshal(r.Rest(), c)
	}
	if err != nil {
		return fmt.Errorf("this build cannot read a command of kind %d, which may be from a later release: %w", k, err)
	}
	m.result = Result{}
	m.writtenBefore.Records, m.writtenBefore.Size = m.db.Written()
	m.result.Err = c.apply(m)
	m.result.Spent = m.spent()
	return nil
}

package state

import (
	"testing"

	"github.com/cloakroom-mq/cloakroom/journal"
)

// audited gives queue "a" a journal of one entry under the default age, and a cursor before that entry.
func (s *scene) audited(ageIsSet bool) {
	s.must(publishing(s.a))
	c := journalling(s.a, 1)
	c.Takes[0].Retention.MaxAgeMillis, c.Takes[0].Retention.AgeIsSet = journal.DefaultMaxAgeMillis, ageIsSet
	s.must(c)
	s.must(&TendJournal{VHost: "/", Queue: "a", Cursor: "audit"})
}

func (s *scene) trimAfter(millis int64) *Journal {
	s.clock += millis
	s.must(&TendJournal{VHost: "/", Queue: "a"})
	return s.Journal("/", "a")
}

func TestTheFirstLevelTrimsAsItDid(t *testing.T) {
	s := newSceneAt(t, level1)
	s.audited(false)
	entries := s.trimAfter(journal.DefaultMaxAgeMillis).Entries
	s.expect("entries, cursors and losses", []int{int(entries.Count), len(entries.Cursors), len(entries.Losses)}, []int{0, 1, 0})
	s.must(&Remove{Queues: []uint64{s.a}})
	s.expect("the journal is gone", s.Journal("/", "a") == nil, true)
}

func TestAnUpgradeSparesTheCursorsOfAJournalWithNoQueue(t *testing.T) {
	s := newSceneAt(t, level1)
	s.audited(false)
	s.must(&Remove{Queues: []uint64{s.a}})
	s.must(&RaiseLevel{To: Level2})
	s.expect("entries", s.trimAfter(3*journal.DefaultMaxAgeMillis).Entries.Count, int64(1))
}

func TestLossesAndCursorsOutlastTheQueueForAWhile(t *testing.T) {
	s := newScene(t)
	s.audited(true)
	s.must(&Remove{Queues: []uint64{s.a}})
	s.trimAfter(journal.DefaultMaxAgeMillis)
	s.reopen()
	s.expect("missed", s.trimAfter(cursorsWaitMillis - 1).Entries.Losses["audit"].Entries, int64(1))
	s.expect("the journal is gone", s.trimAfter(1) == nil, true)
}

func TestALateMoveDoesNotBringADeletedCursorBack(t *testing.T) {
	s := newScene(t)
	s.audited(false)
	s.must(&TendJournal{VHost: "/", Queue: "a", DeleteCursor: "audit"})
	s.must(&TendJournal{VHost: "/", Queue: "a", Cursor: "audit", CursorID: 1, MoveOnly: true})
	s.expect("cursors", len(s.Journal("/", "a").Entries.Cursors), 0)
}

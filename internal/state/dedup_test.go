package state

import (
	"testing"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// identified publishes a message with the id "id" to a queue whose window is 100 ms.
func identified(to uint64) *Change {
	properties := message.Properties{MessageID: []byte("id")}
	put := putting(message.Envelope{Properties: properties.Append(nil)}, to)
	put.MessageID, put.Targets[0].DedupWindow = properties.MessageID, 100
	return &Change{Puts: []Put{put}}
}

func (s *scene) discarded(reason DiscardReason) int64 { return s.DiscardTotals().Discards[reason] }

func TestAMessageIDIsRememberedByOneQueueForItsWindow(t *testing.T) {
	s := newScene(t)
	c := identified(s.a)
	c.Puts[0].Targets = append(c.Puts[0].Targets, Target{Queue: s.b, DedupWindow: 200})
	s.must(c)
	s.reopen()
	s.clock += 99
	s.must(c)
	s.expect("duplicates", s.discarded(Duplicate), int64(2))
	s.clock++
	s.must(c)
	s.expect("lengths", s.lengths(), []int64{2, 1})
	s.tidy(0) // the first timer must not end the second window
	s.must(c)
	s.expect("duplicates", s.discarded(Duplicate), int64(5))
	s.tidy(100)
	s.expect("records", s.records(tableDuplicate, tableTimer), 0)
}

func TestOnlyAMessageThatLeavesUnconsumedFreesItsID(t *testing.T) {
	drop := func(s *scene, p queue.Position) {
		s.must(&Change{Takes: []Take{{Queue: s.a, Positions: []queue.Position{p}, Discard: Rejected}}})
	}
	retry := func(s *scene) {
		c := identified(s.a)
		c.Puts[0].Targets[0] = Target{Queue: s.a, Due: s.clock + 1, Replaces: 1}
		c.Takes = []Take{taking(s.a, 1)}
		s.must(c)
	}
	promote := func(s *scene) {
		s.clock++
		s.Lock()
		next := s.NextPromotion(s.Queues[s.a], s.clock)
		s.Unlock()
		s.must(next)
	}
	for name, c := range map[string]struct {
		history func(*scene)
		freed   bool
	}{
		"waiting":             {func(*scene) {}, false},
		"consumed":            {func(s *scene) { s.must(journalling(s.a, 1)) }, false},
		"consumed and purged": {func(s *scene) { s.must(journalling(s.a, 1)); s.must(&Purge{Queue: s.a}) }, false},
		"discarded":           {func(s *scene) { drop(s, queue.Position{Seq: 1}) }, true},
		"purged":              {func(s *scene) { s.must(&Purge{Queue: s.a}) }, true},
		"held in a purge":     {func(s *scene) { s.must(&Purge{Queue: s.a, Keep: []queue.Position{{Seq: 1}}}) }, false},
		"passed on":           {func(s *scene) { c := publishing(s.b); c.Takes = []Take{taking(s.a, 1)}; s.must(c) }, true},
		"retrying":            {retry, false},
		"retried":             {func(s *scene) { retry(s); promote(s) }, false},
		"retried and dropped": {func(s *scene) { retry(s); promote(s); drop(s, queue.Position{Seq: 3}) }, true},
		"cancelled":           {func(s *scene) { retry(s); drop(s, queue.Position{Due: s.clock + 1, Seq: 2}) }, true},
		"a copy is dropped": {func(s *scene) {
			s.must(&Change{Puts: []Put{{Envelope: identified(s.a).Puts[0].Envelope, Targets: []Target{{Queue: s.a}}}}})
			drop(s, queue.Position{Seq: 2})
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.must(identified(s.a))
			c.history(s)
			s.reopen()
			s.must(identified(s.a))
			s.expect("freed", s.discarded(Duplicate) == 0, c.freed)
		})
	}
}

func TestAnIDFromLevelOneIsKeptThereAndFreedAfterTheRaise(t *testing.T) {
	s := newSceneAt(t, level1)
	s.must(identified(s.a))
	s.must(identified(s.b))
	s.must(&Change{Takes: []Take{taking(s.a, 1)}})
	s.must(identified(s.a))
	s.expect("lengths at level 1", s.lengths(), []int64{0, 1})
	s.must(&RaiseLevel{To: Level2})
	s.reopen()
	s.must(identified(s.b))
	s.expect("lengths while it waits", s.lengths(), []int64{0, 1})
	s.must(&Change{Takes: []Take{taking(s.b, 1)}})
	s.must(identified(s.b))
	s.expect("lengths once it has left", s.lengths(), []int64{0, 1})
}

package state

import (
	"testing"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// blobTables are all the tables in which a blob leaves a trace.
var blobTables = []byte{tableBlob, tablePack, tablePackBlob}

func TestAMoveThatIsProposedTwiceHappensOnce(t *testing.T) {
	s := newScene(t)
	s.must(publishing(s.a))
	move := publishing(s.b)
	move.Whole, move.Takes = true, []Take{taking(s.a, 1)}
	s.must(move)
	s.expect("the second is refused", s.do(move).Err != nil, true)
	s.expect("lengths", s.lengths(), []int64{0, 1})
}

func TestAFullQueueSkipsAPublishAndFailsATransaction(t *testing.T) {
	s := newScene(t)
	c := publishing(s.a, s.b)
	c.Puts[0].Targets[1] = Target{Queue: s.b, Limited: true, MaxCount: 1}
	c.Puts, c.Whole = append(c.Puts, c.Puts[0]), true
	s.expect("refused", s.do(c).Err != nil, true)
	s.expect("lengths", s.lengths(), []int64{0, 0})
	c.Whole = false
	s.expect("skipped", len(s.must(c).Full), 1)
	s.expect("lengths", s.lengths(), []int64{2, 1})
}

func TestAQueueMadeAgainIsNotTheOneThatACommandNamed(t *testing.T) {
	s := newScene(t)
	s.must(&Remove{Queues: []uint64{s.a}})
	s.must(&Define{Queues: []QueueDef{{VHost: "/", Name: "a"}}})
	s.expect("refusal", s.do(checkingIn(blobNumbered(1), s.a)).Err, ErrQueueGone)
	s.expect("messages", s.VHosts["/"].Queues["a"].Messages.Count, int64(0))
	s.expect("records of the blob", s.records(blobTables...), 0)
}

func TestAMoveToAQueueThatIsGoneKeepsItsMessage(t *testing.T) {
	for level, left := range map[Level]int64{level1: 0, Level2: 1} { // a log from level 1 must replay as it first applied
		s := newSceneAt(t, level)
		s.must(publishing(s.a))
		s.must(&Remove{Queues: []uint64{s.b}})
		move := publishing(s.b)
		move.Whole, move.Takes = true, []Take{taking(s.a, 1)}
		s.do(move)
		s.expect("messages", s.Queues[s.a].Messages.Count, left)
	}
}

func TestABlobLivesUntilItsLastMessageOrEntryGoes(t *testing.T) {
	s, blob := newScene(t), blobNumbered(1)
	s.must(checkingIn(blob, s.a, s.b))
	for range 2 { // the second ack finds nothing
		s.must(&Change{Takes: []Take{taking(s.a, 1)}})
	}
	s.must(journalling(s.b, 1))
	s.reopen()
	s.clock += 499
	s.must(&TendJournal{VHost: "/", Queue: "b", Trim: 16})
	s.expect("blobs", s.records(tableBlob), 1)
	s.clock++
	s.must(&TendJournal{VHost: "/", Queue: "b", Trim: 16})
	s.expect("records", s.records(append(blobTables, 'q', 'j')...), 0)

	late := &Change{Puts: []Put{putting(message.Envelope{Claims: blob.ID[:]}, s.a)}}
	s.expect("a message that names it now is refused", s.do(late).Err != nil, true)
}

func TestAPurgeIsReclaimedInSlicesThroughARestart(t *testing.T) {
	s, all := newScene(t), &Change{}
	for n := range sliceRecords + 10 {
		c := checkingIn(blobNumbered(n), s.a)
		all.Blobs, all.Puts = append(all.Blobs, c.Blobs...), append(all.Puts, c.Puts...)
	}
	s.must(all)
	s.expect("purged", s.must(&Purge{Queue: s.a, Keep: []queue.Position{{Seq: 7}}}).Count, int64(sliceRecords+9))
	s.must(&Tidy{})
	s.expect("blobs after one slice", s.records(tableBlob), sliceRecords+10-s.sliceLimit()/(1+claimRecords))
	s.reopen()
	s.tidy(0)
	s.expect("the kept message and its blob", s.records('q', tableBlob, tableLeftover), 2)
}

func TestAJournalOutlivesItsQueueAndItsIDsAreNotUsedAgain(t *testing.T) {
	s := newScene(t)
	s.must(publishing(s.a))
	s.must(journalling(s.a, 1))
	s.must(&Remove{Queues: []uint64{s.a}})
	s.reopen()
	s.expect("entries", s.Journal("/", "a").Entries.Count, int64(1))
	s.clock += 500
	s.must(&TendJournal{VHost: "/", Queue: "a"})
	s.reopen()
	s.expect("the journal is gone", s.Journal("/", "a") == nil, true)

	s.must(&Define{Queues: []QueueDef{{VHost: "/", Name: "a"}}})
	again := s.VHosts["/"].Queues["a"].ID
	s.must(publishing(again))
	s.must(journalling(again, 1))
	s.expect("the new entry's id", s.Journal("/", "a").Entries.LastID, uint64(2))
}

func TestRemovingAVirtualHostLeavesNoRecord(t *testing.T) {
	s := newScene(t)
	s.must(&Define{
		Exchanges: []Exchange{{VHost: "/", Name: "x", Type: "fanout"}}, Policies: []Policy{{VHost: "/", Name: "p"}},
		Bindings: []Binding{{VHost: "/", Source: "x", Destination: "a"}, {VHost: "/", Source: "amq.topic", Destination: "x", ToExchange: true}},
	})
	s.must(checkingIn(blobNumbered(1), s.a, s.b))
	s.must(journalling(s.a, 1))
	s.reopen()
	s.must(&Remove{VHosts: []string{"/"}})
	s.tidy(0)
	s.reopen()
	for table := byte(tableMeta + 1); table != 0; table++ {
		if table != tableDiscardTotals && table != tableSetting {
			s.expect("records in table "+string(table), s.records(table), 0)
		}
	}
}

package state

import "testing"

func TestTheFirstLevelsAutoDeleteQueuesAreJudgedByWhatTheirConsumersLeft(t *testing.T) {
	s := newSceneAt(t, level1)
	want := map[string]bool{"offered": true, "amq.gen-x": true, "untouched": false}
	for name := range want {
		s.must(&Define{Queues: []QueueDef{{VHost: "/", Name: name, AutoDelete: true}}})
	}
	s.must(&Offer{Queue: s.VHosts["/"].Queues["offered"].ID, Seq: 1})
	s.must(&RaiseLevel{To: Level2})
	s.reopen()
	for name, had := range want {
		s.expect(name, s.VHosts["/"].Queues[name].HadConsumer, had)
	}
}

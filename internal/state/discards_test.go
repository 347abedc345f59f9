package state

import (
	"fmt"
	"testing"

	"github.com/cloakroom-mq/cloakroom/internal/message"
)

func (s *scene) recordedKeys(source Source) (keys []string) {
	s.Lock()
	defer s.Unlock()
	for _, d := range s.Discards(s.VHosts["/"].DiscardLog(source)) {
		keys = append(keys, d.RoutingKey)
	}
	return keys
}

func TestAFloodOfDiscardsIsCountedWholeAndKeepsTheLatestRecords(t *testing.T) {
	s, want := newScene(t), []string(nil)
	for n := range uint64(250) {
		key := fmt.Sprint(n)
		take := taking(s.a, n+1)
		take.Discard = Expired
		s.must(&Change{Puts: []Put{putting(message.Envelope{RoutingKey: []byte(key)}, s.a)}, Takes: []Take{take}})
		want = append(want, key)
	}
	s.reopen()
	s.expect("count", s.discarded(Expired), int64(250))
	s.expect("keys", s.recordedKeys(Source{Name: "a"}), want[150:])
	s.expect("records", s.records(tableDiscard), DiscardsPerSource)
}

func TestAPurgeAndADeletionCountWhatTheyRemove(t *testing.T) {
	s := newScene(t)
	for _, key := range []string{"1", "2"} {
		s.must(&Change{Puts: []Put{putting(message.Envelope{RoutingKey: []byte(key)}, s.a, s.b)}})
	}
	s.must(&Purge{Queue: s.a, Keep: taking(s.a, 1).Positions})
	s.expect("purged", s.recordedKeys(Source{Name: "a"}), []string{"2"})
	s.must(&Remove{Queues: []uint64{s.b}, Held: 1})
	s.expect("deleted, held or not", s.recordedKeys(Source{Name: "b"}), []string{"1", "2"})
	s.must(&Remove{VHosts: []string{"/"}})
	s.expect("count", s.discarded(Purged), int64(4))
}

func TestAVirtualHostKeepsItsLatestLogsAndPushesOutNoOthers(t *testing.T) {
	s := newScene(t)
	s.must(&Define{VHosts: []VHostDef{{Name: "noisy"}}})
	note := func(vhost string, n int) DiscardNote {
		return DiscardNote{
			VHost: vhost, VHostID: s.VHosts[vhost].ID, Source: Source{Name: fmt.Sprint(n)},
			Tally: Tally{Discards: map[DiscardReason]int64{Unroutable: 1}}, Records: []Discard{{}},
		}
	}
	flood := &NoteDiscards{Notes: []DiscardNote{note("/", 0)}}
	for n := range discardSources {
		flood.Notes = append(flood.Notes, note("noisy", n))
	}
	s.must(flood)
	s.must(&NoteDiscards{Notes: []DiscardNote{note("noisy", 0)}})
	s.reopen()
	s.must(&NoteDiscards{Notes: []DiscardNote{note("noisy", -1)}})
	s.tidy(0)
	s.reopen()
	has := func(vhost, name string) bool { return s.VHosts[vhost].DiscardLog(Source{Name: name}) != nil }
	s.expect("logs", []bool{has("/", "0"), has("noisy", "0"), has("noisy", "1"), has("noisy", "2")}, []bool{true, true, false, true})
	s.expect("records", []int{s.records(tableDiscardLog), s.records(tableDiscard)}, []int{discardSources + 1, discardSources + 2})
	s.expect("count", s.discarded(Unroutable), int64(discardSources+3))
}

package queue_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/state/kv"
	"github.com/cloakroom-mq/cloakroom/queue"
)

var front = queue.Position{Priority: math.MaxUint8}

func open(t *testing.T) (*queue.Store, *kv.DB) {
	db, err := kv.Open("")
	if err != nil {
		t.Fatal(err)
	}
	return queue.NewStore(db), db
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func named(name string, priority uint8, due int64) queue.Message {
	return queue.Message{Position: queue.Position{Priority: priority, Due: due}, Envelope: []byte(name)}
}

func names(scan func(*queue.Summary, queue.Position, func(queue.Message) bool), q *queue.Summary) (found []string) {
	scan(q, front, func(m queue.Message) bool { found = append(found, string(m.Envelope)); return true })
	return found
}

func TestDueMessagesStandByPriorityThenArrival(t *testing.T) {
	s, _ := open(t)
	q, neighbour := &queue.Summary{Prefix: 1}, &queue.Summary{Prefix: 2}
	s.Add(neighbour, named("other", 255, 0))
	for i, priority := range []uint8{0, 255, 7, 0, 255} {
		s.Add(q, named(fmt.Sprint(priority, "/", i), priority, 0))
	}
	equal(t, "order", names(s.Due, q), []string{"255/1", "255/4", "7/2", "0/0", "0/3"})
}

func TestABacklogOfLargeEnvelopesIsLinkedInShortSlices(t *testing.T) {
	const messages, envelopeBytes, mostInASlice = 60, 128 << 10, 17
	for name, change := range map[string]func(m *queue.Message, i int){
		"due":        func(*queue.Message, int) {},
		"priorities": func(m *queue.Message, i int) { m.Priority = uint8(i) },
		"retries":    func(m *queue.Message, _ int) { m.Due, m.Attempts = 1, 1 },
	} {
		s, _ := open(t)
		q := &queue.Summary{Prefix: 1}
		for i := range messages {
			envelope := message.Envelope{RoutingKey: []byte{byte(i)}, Size: envelopeBytes, Body: make([]byte, envelopeBytes)}
			m := queue.Message{Envelope: envelope.Append(nil)}
			change(&m, i)
			s.Add(q, m)
		}
		q.Grouping = queue.NewGrouping(q, queue.GroupByRoutingKey, 2)
		for range messages {
			before := q.Grouping.Groups
			s.LinkBacklog(q, 512)
			if linked := q.Grouping.Groups - before; linked > mostInASlice {
				t.Errorf("%s: a slice has linked %d messages", name, linked)
			}
		}
		equal(t, name, q.Grouping.Groups, messages)
	}
}

func TestARewriteKeepsThePlaceAndTheTimes(t *testing.T) {
	s, _ := open(t)
	q, m := &queue.Summary{}, queue.Message{ArrivedAt: 5, ExpiresAt: 9, Size: 3, Envelope: []byte("old")}
	m.Position = s.Add(q, m)
	m.Attempts, m.Envelope = 2, []byte("new")
	_, rewritten := s.Rewrite(q, m.Position, m.Attempts, m.Envelope)
	equal(t, "rewritten", rewritten, true)
	got, _ := s.Remove(q, m.Position)
	equal(t, "message", got, m)
	_, rewritten = s.Rewrite(q, m.Position, 3, nil)
	equal(t, "rewritten once gone", rewritten, false)
}

func TestPromotionGoesByTimeAndInSlices(t *testing.T) {
	s, _ := open(t)
	q := &queue.Summary{}
	for _, due := range []int64{30, 10, 20, 99} {
		s.Add(q, named(fmt.Sprint(due), 0, due))
	}
	s.Add(q, named("at once", 0, 0))
	s.Promote(q, 30, upTo(1), func(_ uint64, m queue.Message) { equal(t, "arrival", m.ArrivedAt, 30) })
	equal(t, "after one slice", names(s.Due, q), []string{"at once", "10"})
	equal(t, "next", q.NextDue, 20)
	s.Promote(q, 30, upTo(100), func(uint64, queue.Message) {})
	equal(t, "due", names(s.Due, q), []string{"at once", "10", "20", "30"})
	equal(t, "deferred", names(s.Deferred, q), []string{"99"})
	equal(t, "next", q.NextDue, 99)
}

func TestDeferredMessagesStandByTimeFromAnyStart(t *testing.T) {
	s, db := open(t)
	random, q := rand.New(rand.NewPCG(1, 1)), &queue.Summary{}
	var want []queue.Position
	for now := range int64(1500) {
		q.LastSeq += random.Uint64N(200) // as other messages would, which spreads these over many runs
		want = append(want, s.Add(q, named("", 0, now+1+random.Int64N(300))))
		slices.SortFunc(want, queue.Position.Compare)
		if i := random.IntN(5 * len(want)); i < len(want) {
			s.Remove(q, want[i])
			want = slices.Delete(want, i, i+1)
		}
		s.Promote(q, now, upTo(1+random.IntN(3)), func(_ uint64, m queue.Message) {
			equal(t, "promoted in time", want[0].Due <= now, true)
			s.Remove(q, m.Position)
			want = want[1:]
		})
		from, skipped := front, random.IntN(len(want)+1)
		if skipped > 0 {
			from = queue.Position{Due: want[skipped-1].Due, Seq: want[skipped-1].Seq + 1}
		}
		got := []queue.Position{}
		s.Deferred(q, from, func(m queue.Message) bool { got = append(got, m.Position); return true })
		equal(t, "deferred", got, want[skipped:])
	}
	for _, p := range want {
		s.Remove(q, p)
	}
	db.Scan(nil, 0, func(key, _ []byte) bool { t.Errorf("%q is left", key); return true })
}

func TestAPurgedPrefixIsReclaimedInSlicesAndLeavesNoRecord(t *testing.T) {
	s, db := open(t)
	q := &queue.Summary{Prefix: 1}
	kept := s.Add(q, queue.Message{ExpiresAt: 7, Envelope: []byte("kept")})
	s.Add(q, named("deferred", 0, 5))
	last := s.Add(q, queue.Message{ExpiresAt: 7, Envelope: []byte("expiring")})
	s.Purge(q, 2, []queue.Position{kept, {Seq: 1000}})
	equal(t, "left", names(s.Due, q), []string{"kept"})
	equal(t, "the next position is new", s.Add(q, named("new", 0, 0)).Seq, last.Seq+1)

	var freed released
	for _, prefix := range []uint64{1, 2} {
		for from := s.Reclaim(prefix, nil, 1, &freed); from != nil; {
			from = s.Reclaim(prefix, from, 1, &freed)
		}
	}
	equal(t, "freed", freed, released{"deferred", "expiring", "kept", "new"})
	db.Scan(nil, 0, func(key, _ []byte) bool { t.Errorf("%q is left", key); return true })
}

func TestTheSummaryAndTheExpiryIndexStayTrue(t *testing.T) {
	s, _ := open(t)
	random, q := rand.New(rand.NewPCG(1, 1)), &queue.Summary{}
	var all []queue.Message
	for now := range int64(1500) {
		switch action := random.IntN(20); {
		case action < 10:
			s.Add(q, queue.Message{
				Position:  queue.Position{Priority: uint8(random.IntN(3) * 127), Due: random.Int64N(2) * (now + 1 + random.Int64N(50))},
				ExpiresAt: random.Int64N(2) * random.Int64N(100), Size: random.Int64N(1000),
			})
		case action < 17 && len(all) > 0:
			s.Remove(q, all[random.IntN(len(all))].Position)
		case action < 19:
			s.Promote(q, now, upTo(3), func(uint64, queue.Message) {})
		case len(all) > 30:
			s.Purge(q, q.Prefix+1, []queue.Position{all[0].Position, all[9].Position})
		}
		all = nil
		collect := func(m queue.Message) bool { all = append(all, m); return true }
		s.Due(q, front, collect)
		s.Deferred(q, queue.Position{}, collect)
		checkSummary(t, s, q, all)
	}
}

func checkSummary(t *testing.T, s *queue.Store, q *queue.Summary, all []queue.Message) {
	t.Helper()
	var count, bytes, deferred, deferredBytes int64
	levels, expiries := map[uint8]int64{}, map[queue.Position]int64{}
	for _, m := range all {
		if m.Due != 0 {
			deferred, deferredBytes = deferred+1, deferredBytes+m.Size
			continue
		}
		count, bytes = count+1, bytes+m.Size
		if levels[m.Priority]++; m.ExpiresAt != 0 {
			expiries[m.Position] = m.ExpiresAt
		}
	}
	equal(t, "sums", []int64{q.Count, q.Bytes, q.Deferred, q.DeferredBytes, q.Expiring}, []int64{count, bytes, deferred, deferredBytes, int64(len(expiries))})
	summarised, indexed := map[uint8]int64{}, map[queue.Position]int64{}
	for _, l := range q.Levels {
		summarised[l.Priority] = l.Count
	}
	equal(t, "levels", summarised, levels)
	var times []int64
	s.Expiring(q, 0, queue.First, func(at int64, p queue.Position) bool { indexed[p], times = at, append(times, at); return true })
	equal(t, "expiries", indexed, expiries)
	equal(t, "soonest first", slices.IsSorted(times), true)
}

// released lists the envelopes that a Reclaim has let go.
type released []string

func (*released) Weigh([]byte) int { return 0 }

func (r *released) Release(_ uint64, envelope []byte) { *r = append(*r, string(envelope)) }

// upTo lets so many messages into a slice.
func upTo(count int) func(queue.Message) bool {
	return func(queue.Message) bool {
		count--
		return count >= 0
	}
}

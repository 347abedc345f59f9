package journal_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/cloakroom-mq/cloakroom/internal/state/kv"
	"github.com/cloakroom-mq/cloakroom/journal"
)

// A bench is one journal, with a list of the envelopes that it has let go.
type bench struct {
	*journal.Store
	t     *testing.T
	db    *kv.DB
	j     *journal.Summary
	freed []string
}

func open(t *testing.T) *bench {
	db, err := kv.Open("")
	if err != nil {
		t.Fatal(err)
	}
	ample := journal.Retention{MaxAgeMillis: 1 << 50, MaxBytes: 1 << 50, MaxBlobBytes: 1 << 50}
	return &bench{Store: journal.NewStore(db), t: t, db: db, j: &journal.Summary{Prefix: 1, Retention: ample}}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func (b *bench) add(name string, at int64, tag uint32, blobBytes int64) {
	b.Append(b.j, journal.Entry{ConsumedAt: at, Tag: tag, BlobBytes: blobBytes, Envelope: []byte(name)})
}

// flushed returns the journal, ready for any use.
func (b *bench) flushed() *journal.Summary {
	b.Flush(b.j)
	return b.j
}

func (b *bench) Weigh([]byte) int { return 0 }

func (b *bench) Release(_ uint64, envelope []byte) { b.freed = append(b.freed, string(envelope)) }

// names marks a stripped entry with a minus.
func (b *bench) names(after uint64, tags ...uint32) (found []string) {
	b.Scan(b.flushed(), after, tags, func(e journal.Entry) bool {
		if found = append(found, string(e.Envelope)); e.Stripped {
			found[len(found)-1] += "-"
		}
		return true
	})
	return found
}

func (b *bench) requireNoRecord() {
	b.db.Scan(nil, 0, func(key, _ []byte) bool { b.t.Errorf("%q is left", key); return true })
}

func TestAnEntryComesBackAsItWasAppended(t *testing.T) {
	b := open(t)
	e := journal.Entry{LookupID: 1, ConsumedAt: 7, ConsumedBy: []byte("ann"), Tag: math.MaxUint32, BlobBytes: 1 << 40, Envelope: []byte("m")}
	b.Append(b.j, e)
	got, _ := b.Remove(b.flushed(), 1)
	equal(t, "entry", got, e)
	_, ok := b.Remove(b.flushed(), 1)
	equal(t, "removed twice", ok, false)
	equal(t, "sums", []int64{b.j.Count, b.j.Bytes, b.j.BlobBytes}, []int64{0, 0, 0})
	b.requireNoRecord()
}

func TestAFilterFindsExactlyItsTagsInOrder(t *testing.T) {
	b, random := open(t), rand.New(rand.NewPCG(1, 1))
	const first, last = 1<<20 - 1500, 1<<20 + 1500 // the index has a seam between them
	tags := map[uint64]uint32{}
	b.j.LastID = first - 1
	for id := uint64(first); id <= last; id++ {
		tags[id] = []uint32{0, 0, 0, 1, 1, 2, math.MaxUint32}[random.IntN(7)]
		b.add(fmt.Sprint(id), 0, tags[id], 0)
		if taken := first + random.Uint64N(30*(id-first+1)); taken <= id {
			b.Remove(b.flushed(), taken)
			delete(tags, taken)
		}
	}
	for _, filter := range [][]uint32{nil, {0}, {math.MaxUint32}, {2, 1, 2}, {9}, {0, 9, 2}} {
		for _, after := range []uint64{0, first, 1<<20 - 2, 1<<20 - 1, 1 << 20, last - 1, last, math.MaxUint64} {
			var want []string
			for id := uint64(first); id <= last; id++ {
				if tag, ok := tags[id]; ok && id > after && (filter == nil || slices.Contains(filter, tag)) {
					want = append(want, fmt.Sprint(id))
				}
			}
			equal(t, fmt.Sprint(filter, " after ", after), b.names(after, filter...), want)
		}
	}
	for id := uint64(first - 1); id <= last+1; id++ {
		_, want := tags[id]
		_, got := b.Get(b.j, id)
		_, removed := b.Remove(b.j, id)
		equal(t, fmt.Sprint("found and removed ", id), []bool{got, removed}, []bool{want, want})
	}
	b.requireNoRecord()
}

func TestRetentionByAgeIsExactAndSliced(t *testing.T) {
	b := open(t)
	b.j.Retention.MaxAgeMillis = 100
	for i, name := range []string{"a", "b", "c", "d"} {
		b.add(name, int64(10*i), 0, 0)
	}
	b.Trim(b.flushed(), 99, 10, b)
	equal(t, "freed early", b.freed, nil)
	b.Trim(b.flushed(), 120, 2, b)
	equal(t, "freed in a slice", b.freed, []string{"a", "b"})
	b.Trim(b.flushed(), 120, 2, b)
	equal(t, "left", b.names(0), []string{"d"})
	equal(t, "lost", b.j.LostID, 3)
	at, _ := b.j.NextTrim()
	equal(t, "next", at, 130)
	b.Trim(b.flushed(), at, 2, b)
	_, more := b.j.NextTrim()
	equal(t, "more to do", more, false)
	b.requireNoRecord()
}

func TestRetentionByBytesTakesNoMoreThanItMust(t *testing.T) {
	b := open(t)
	b.j.Retention.MaxBytes = 5
	for _, name := range []string{"a", "bbb", "cc", "ddd"} {
		b.add(name, 0, 0, 0)
	}
	b.Trim(b.flushed(), 0, 10, b)
	equal(t, "left", b.names(0), []string{"cc", "ddd"})
}

func TestBlobsGoOldestFirstAndAreFreedOnce(t *testing.T) {
	b := open(t)
	b.j.Retention.MaxBlobBytes = 100
	b.add("a", 0, 1, 60)
	b.add("inline", 0, 1, 0)
	b.add("b", 0, 1, 60)
	b.add("c", 0, 1, 100)
	for range 3 {
		b.Trim(b.flushed(), 0, 1, b)
	}
	equal(t, "entries", b.names(0, 1), []string{"a-", "inline", "b-", "c"})
	equal(t, "blob bytes", b.j.BlobBytes, 100)
	b.j.Retention.MaxBytes = 8
	b.Trim(b.flushed(), 0, 10, b)

	b.flushed().Purge(2)
	for from := b.Reclaim(1, nil, 1, b); from != nil; {
		from = b.Reclaim(1, from, 1, b)
	}
	equal(t, "freed", b.freed, []string{"a", "b", "inline", "c"})
	b.requireNoRecord()
}

func TestIDsAndCursorsOnlyGrowAndOutliveAPurge(t *testing.T) {
	b := open(t)
	b.add("a", 0, 0, 0)
	b.add("b", 0, 0, 0)
	b.j.MoveCursor("audit", 2)
	b.j.MoveCursor("audit", 1)
	b.flushed().Purge(2)
	b.add("c", 0, 0, 0)
	equal(t, "after the cursor", b.names(b.j.Cursors["audit"]), []string{"c"})
	equal(t, "ids", []uint64{b.j.Cursors["audit"], b.j.LostID, b.j.LastID}, []uint64{2, 2, 3})
}

// aged adds entries at time 0 under the default age, and returns the time at which that is up.
func (b *bench) aged(names ...string) int64 {
	b.j.Retention.MaxAgeMillis = journal.DefaultMaxAgeMillis
	for _, name := range names {
		b.add(name, 0, 0, 10)
	}
	b.flushed()
	return journal.DefaultMaxAgeMillis
}

func (b *bench) requireNothingDue() {
	b.t.Helper()
	_, due := b.j.NextTrim()
	equal(b.t, "a trim is due", due, false)
}

func TestTheDefaultAgeStopsAtTheSlowestCursor(t *testing.T) {
	b := open(t)
	late := b.aged("a", "b", "c", "d")
	b.j.MoveCursor("slow", 1)
	b.j.MoveCursor("quick", 3)
	b.Trim(b.j, late, 10, b)
	equal(t, "left", b.names(0), []string{"b", "c", "d"})
	equal(t, "lags", []int64{b.j.Lag("slow"), b.j.Lag("quick")}, []int64{3, 1})
	b.requireNothingDue()
	b.j.DeleteCursor("slow")
	b.Trim(b.j, late, 10, b)
	equal(t, "left without the slow one", b.names(0), []string{"d"})
	equal(t, "losses", b.j.Losses, nil)
}

func TestACursorBehindTakenEntriesLeavesNoTrimDue(t *testing.T) {
	b := open(t)
	late := b.aged("a", "b", "c")
	b.j.MoveCursor("audit", 1)
	b.Remove(b.j, 1)
	b.Remove(b.j, 2)
	b.Trim(b.j, late, 10, b)
	equal(t, "left", b.names(0), []string{"c"})
	equal(t, "lag", b.j.Lag("audit"), 1)
	b.requireNothingDue()
}

func TestEveryOtherLimitPassesACursorAndIsCounted(t *testing.T) {
	for name, c := range map[string]struct {
		limit func(*journal.Retention)
		want  journal.Loss
	}{
		"an age set to the default's value": {func(r *journal.Retention) { r.AgeIsSet = true }, journal.Loss{Entries: 3, LastID: 4}},
		"an age that the first release set": {func(r *journal.Retention) { r.MaxAgeMillis-- }, journal.Loss{Entries: 3, LastID: 4}},
		"bytes":                             {func(r *journal.Retention) { r.MaxBytes = 1 }, journal.Loss{Entries: 2, LastID: 3}},
		"blob bytes":                        {func(r *journal.Retention) { r.MaxBlobBytes = 20 }, journal.Loss{Bodies: 1, LastID: 2}},
	} {
		b := open(t)
		c.want.At = b.aged("a", "b", "c", "d")
		c.limit(&b.j.Retention)
		b.j.MoveCursor("slow", 1)
		b.j.MoveCursor("done", 4)
		b.Trim(b.j, c.want.At, 10, b)
		b.requireNothingDue()
		b.j.Purge(2)
		equal(t, name, b.j.Losses, map[string]journal.Loss{"slow": c.want})
	}
}

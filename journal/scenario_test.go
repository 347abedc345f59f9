package journal_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
	"github.com/cloakroom-mq/cloakroom/journal"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// Each script in testdata drives one journal. After each command the journal is tended, and what it asks for is
// printed and stored at once. `go test ./journal -rewrite` writes what happens into the scripts.
func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		s := &scene{bench: open(t), readers: map[string]*reader{}}
		s.core = journal.New(s.Store)
		s.conditions = journal.Conditions{Stored: s.j, Retention: new(s.j.Retention), MayTrim: true}
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			s.out = nil
			s.run(t, d)
			for again := true; again; {
				again = s.carryOut(s.core.Tend(s.conditions, nil))
			}
			return strings.Join(s.out, "\n")
		})
	})
}

// A scene stands in for the leader and the state. Readers go by their names, and entries by their lookup ids.
type scene struct {
	*bench
	core       *journal.Journal
	conditions journal.Conditions
	readers    map[string]*reader
	out        []string
}

// A reader is on a connection of its own, which has no limits.
type reader struct {
	queue.Consumer
	name string
	spy  *journal.Spy
}

func (*reader) Credit() int   { return math.MaxInt }
func (*reader) HasRoom() bool { return true }
func (*reader) Reserve(int)   {}

func (s *scene) say(format string, args ...any) { s.out = append(s.out, fmt.Sprintf(format, args...)) }

func (s *scene) run(t *testing.T, d *datadriven.TestData) {
	number := func(key string, absent int64) int64 {
		d.MaybeScanArgs(t, key, &absent)
		return absent
	}
	var name, cursor string
	d.MaybeScanArgs(t, "by", &name)
	d.MaybeScanArgs(t, "cursor", &cursor)
	if s.readers[name] == nil {
		r := &reader{name: name}
		r.Consumer = queue.Consumer{Receiver: r, Connection: &queue.Connection{}, Prefetch: int(number("prefetch", 0))}
		s.readers[name] = r
	}
	switch r, id := s.readers[name], uint64(number("id", 0)); d.Cmd {
	case "append":
		envelope := message.Envelope{Properties: new(message.Properties).Append(nil)}
		for range number("count", 1) {
			s.Append(s.j, journal.Entry{ConsumedAt: s.conditions.Now, Tag: uint32(number("tag", 0)), Envelope: envelope.Append(nil)})
		}
		s.Flush(s.j)
	case "follow":
		reading := journal.Reading{FromNext: d.HasArg("next"), FromID: number("from", queue.None), Cursor: cursor}
		if d.HasArg("tag") {
			reading.Tags = []uint32{uint32(number("tag", 0))}
		}
		after := reading.Start(s.j)
		if cursor != "" {
			s.j.MoveCursor(cursor, after)
		}
		r.spy = s.core.Follow(&r.Consumer, reading, after)
	case "stream", "publish", "read":
		s.runOnStream(t, d, r)
	case "ack", "requeue":
		r.Settle(0)
		s.core.Settle(r.spy, id, d.Cmd == "ack")
	case "cancel":
		r.Cancelled = true
		s.core.Dismiss(r.spy)
	case "get":
		effects, _ := s.core.Get(&r.Consumer, s.j, nil)
		s.carryOut(effects)
	case "let-go":
		s.core.LetGo(id)
	case "retain":
		if d.HasArg("bytes") {
			s.conditions.Retention.MaxBytes = number("bytes", 0)
			break
		}
		s.conditions.Retention.MaxAgeMillis, s.conditions.Retention.AgeIsSet = number("age", journal.DefaultMaxAgeMillis), d.HasArg("age")
	case "wait":
		s.conditions.Now += number("ms", 0)
	case "delete-cursor":
		s.j.DeleteCursor(cursor)
	default:
		t.Fatalf("%s: no command %q", d.Pos, d.Cmd)
	}
}

var starts = map[string]journal.Start{"first": journal.AtFirst, "last": journal.AtLast, "offset": journal.AtOffset, "time": journal.AtTime, "age": journal.AtAge}

func (s *scene) runOnStream(t *testing.T, d *datadriven.TestData, r *reader) {
	stream := &s.conditions.Stream
	switch d.Cmd {
	case "stream":
		if stream.ID == 0 {
			*stream, *s.conditions.Retention, s.j.Retention = journal.Stream{ID: 1, Base: s.j.LastID}, journal.KeepAll, journal.KeepAll
		}
		d.MaybeScanArgs(t, "id", &stream.ID)
		stream.Paused = d.HasArg("paused")
	case "publish":
		var p message.Properties
		if value := ""; d.MaybeScanArgs(t, "value", &value) {
			p.Headers = p.Headers.Append(message.HeaderStreamFilterValue, field.String(value))
		}
		envelope := (&message.Envelope{Properties: p.Append(nil)}).Append(nil)
		s.Append(s.j, journal.Entry{ConsumedAt: s.conditions.Now, Tag: journal.StreamTag(envelope), Envelope: envelope})
		s.Flush(s.j)
	case "read":
		var start string
		d.ScanArgs(t, "start", &start)
		reading := journal.StreamReading{Start: starts[start], Unfiltered: d.HasArg("unfiltered")}
		d.MaybeScanArgs(t, "number", &reading.Number)
		d.MaybeScanArgs(t, "filter", &reading.Filter)
		r.spy = s.core.Read(&r.Consumer, *stream, reading, s.core.StartIn(*stream, s.j, reading, s.conditions.Now))
	}
}

// carryOut reports whether it has stored anything, after which the journal is to be tended again.
func (s *scene) carryOut(effects []journal.Effect) (stored bool) {
	for _, e := range effects {
		switch e.Kind {
		case journal.Deliver:
			_, gap := e.Envelope.Parsed().Headers.Get(message.HeaderJournalGap)
			which := fmt.Sprint(e.LookupID)
			if offset, ok := e.Envelope.Parsed().Headers.Get(message.HeaderStreamOffset); ok {
				which = fmt.Sprint("offset ", offset)
			}
			s.say("deliver %s to %s%s%s", which, e.Consumer.Receiver.(*reader).name,
				map[bool]string{true: ", redelivered"}[e.Redelivered], map[bool]string{true: ", after a gap"}[gap])
		case journal.Revoke:
			r := e.Consumer.Receiver.(*reader)
			s.say("cancel %s", r.name)
			s.core.Dismiss(r.spy)
		case journal.MoveCursor:
			s.say("move cursor %s to %d", e.Cursor, e.LookupID)
			s.j.MoveCursor(e.Cursor, e.LookupID)
			stored = true
		case journal.Trim:
			s.j.Retention = *s.conditions.Retention
			s.Trim(s.j, s.conditions.Now, e.Weight, s.bench)
			s.core.Trimmed(s.j, s.conditions.Now)
			s.say("trim, which leaves %d", s.j.Count)
			stored = true
		}
	}
	return stored
}

func TestAWideFilterSearchesALongJournalInStretchesAndMissesNothing(t *testing.T) {
	const entries, stretch = 140_000, 65_536
	b, r := open(t), new(reader)
	b.add("m", 0, 1000, 0)
	b.flushed() // so that blocks straddle the ends of stretches
	var want, got []uint64
	for id := uint64(2); id <= entries; id++ {
		tag := uint32(1000)
		if place := id % stretch; place < 2 || place > stretch-70 {
			tag, want = 7, append(want, id)
		}
		b.add("m", 0, tag, 0)
	}
	var reading journal.Reading
	for tag := range uint32(256) {
		reading.Tags = append(reading.Tags, tag)
	}
	r.Consumer = queue.Consumer{Receiver: r, Connection: new(queue.Connection), NoAck: true}
	core, conditions := journal.New(b.Store), journal.Conditions{Stored: b.flushed(), Retention: &b.j.Retention}
	spy, rounds := core.Follow(&r.Consumer, reading, 0), 0
	for woken := true; woken; rounds++ {
		woken = false
		for _, e := range core.Tend(conditions, nil) {
			woken = woken || e.Kind == journal.WakeAt && e.At == 0
			if e.Kind == journal.Deliver {
				got = append(got, e.LookupID)
			}
		}
	}
	equal(t, "the entries sent", got, want)
	equal(t, "the spy's place", spy.After(), entries)
	equal(t, "rounds", rounds, 3)
}

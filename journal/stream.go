package journal

import (
	"hash/crc32"
	"math"
	"slices"
	"sort"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// A Stream is a queue whose messages go straight into its journal, and whose consumers are spies.
// An entry's tag is then the hash of its filter value, so the index of tags serves the filters.
type Stream struct {
	// ID tells it from an earlier or a later stream of its name.
	ID uint64
	// Base is the lookup id before offset 0. Any entries up to it are those of an earlier queue.
	Base uint64
	// Paused stops its readers.
	Paused bool
}

// KeepAll is the retention of a stream that has no limits.
var KeepAll = Retention{MaxAgeMillis: message.MaxMillis, MaxBytes: math.MaxInt64, MaxBlobBytes: math.MaxInt64, AgeIsSet: true, OfStream: true}

// Offset returns that of the entry after a lookup id.
func (s Stream) Offset(after uint64) int64 { return int64(max(after, s.Base) - s.Base) }

// Offsets returns that of the oldest message, and the one that the next will get.
func (s Stream) Offsets(stored *Summary) (first, next int64) {
	return s.Offset(stored.skipGone(0)), s.Offset(stored.LastID)
}

// Length counts its messages.
func (s Stream) Length(stored *Summary) int64 { return min(stored.Count, s.Offset(stored.LastID)) }

// A Start says where in a stream a reader begins.
type Start int

// The starts.
const (
	AtNext Start = iota
	AtFirst
	AtLast
	// AtOffset, AtTime and AtAge take a number: an offset, Unix milliseconds, and milliseconds before now.
	AtOffset
	AtTime
	AtAge
)

// StreamReading is where a stream's reader starts, and what it wants to see.
type StreamReading struct {
	Start  Start
	Number int64
	// Cursor is as in a Reading.
	Cursor string
	// Filter, unless it is empty, selects the messages with one of these filter values, and with Unfiltered those that have none.
	Filter     []string
	Unfiltered bool
}

// StartIn returns the lookup id after which the reading begins. An offset that is yet to come stands for the next.
func (j *Journal) StartIn(s Stream, stored *Summary, r StreamReading, now int64) (after uint64) {
	switch {
	case stored.HasCursor(r.Cursor):
		after = stored.Cursors[r.Cursor]
	case r.Start == AtNext:
		after = stored.LastID
	case r.Start == AtFirst:
		after = stored.skipGone(0)
	case r.Start == AtLast:
		after = max(max(stored.LastID, 1)-1, stored.skipGone(0))
	case r.Start == AtOffset:
		after = s.Base + uint64(min(r.Number, s.Offset(stored.LastID)))
	case r.Start == AtTime:
		after = j.store.before(stored, r.Number)
	default:
		after = j.store.before(stored, now-r.Number)
	}
	return max(after, s.Base)
}

// before returns the lookup id that the entries from a time on follow.
func (s *Store) before(j *Summary, at int64) uint64 {
	gone := j.skipGone(0)
	older := sort.Search(int(j.LastID-gone), func(i int) bool {
		recent := true
		s.Scan(j, gone+uint64(i), nil, func(e Entry) bool {
			recent = e.ConsumedAt >= at
			return false
		})
		return recent
	})
	return gone + uint64(older)
}

// A streamView is how a spy sees a stream.
type streamView struct {
	Stream
	filter     []string // sorted
	unfiltered bool
}

// Read is Follow for a stream's consumer.
func (j *Journal) Read(c *queue.Consumer, s Stream, r StreamReading, after uint64) *Spy {
	reading := Reading{Cursor: r.Cursor}
	for _, value := range r.Filter {
		reading.Tags = append(reading.Tags, tagOfValue([]byte(value)))
	}
	if len(r.Filter) > 0 && r.Unfiltered {
		reading.Tags = append(reading.Tags, 0)
	}
	spy := j.Follow(c, reading, after)
	spy.stream = &streamView{s, slices.Sorted(slices.Values(r.Filter)), r.Unfiltered}
	return spy
}

// Readers returns the consumers of the stream, in order of arrival.
func (j *Journal) Readers() (readers []*queue.Consumer) {
	for _, s := range j.spies {
		if s.stream != nil {
			readers = append(readers, s.consumer)
		}
	}
	return readers
}

// StreamID is 0 unless the spy is a stream's consumer.
func (s *Spy) StreamID() uint64 {
	if s.stream == nil {
		return 0
	}
	return s.stream.ID
}

func filterValue(stored []byte) (value []byte, ok bool) {
	envelope := message.Decode(stored)
	v, _ := envelope.Parsed().Headers.Get(message.HeaderStreamFilterValue)
	return v.Raw, v.Type == field.TypeString || v.Type == field.TypeBytes
}

func tagOfValue(value []byte) uint32 { return max(crc32.ChecksumIEEE(value), 1) }

// StreamTag returns the tag of a stream's entry, which is 0 if it has no filter value.
func StreamTag(envelope []byte) uint32 {
	if value, ok := filterValue(envelope); ok {
		return tagOfValue(value)
	}
	return 0
}

// wants makes a filter exact: two values can have one tag. v may be nil.
func (v *streamView) wants(e Entry) bool {
	if v == nil || len(v.filter) == 0 {
		return true
	}
	value, ok := filterValue(e.Envelope)
	if !ok {
		return v.unfiltered
	}
	_, found := slices.BinarySearch(v.filter, string(value))
	return found
}

// AsRead returns an entry as the stream's readers see it. gap says that entries before it are lost to the reader.
func (s Stream) AsRead(e Entry, gap bool) message.Envelope {
	envelope := message.Decode(e.Envelope)
	properties := envelope.Parsed()
	properties.Headers = properties.Headers.Without(message.HeaderStreamOffset, message.HeaderJournalGap, message.HeaderHeadersDropped).
		Append(message.HeaderStreamOffset, field.Int64(s.Offset(e.LookupID-1)))
	if gap {
		properties.Headers = properties.Headers.Append(message.HeaderJournalGap, field.Bool(true))
	}
	envelope.Properties = properties.Append(make([]byte, 0, len(envelope.Properties)+64))
	return envelope
}

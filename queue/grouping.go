package queue

import (
	"crypto/sha256"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// GroupBy says which part of a message is the key of its group. It is empty for a queue with no groups.
type GroupBy string

// The parts. GroupByHeader is followed by the header's name.
const (
	GroupByRoutingKey    GroupBy = "routing-key"
	GroupByCorrelationID GroupBy = "correlation-id"
	GroupByHeader        GroupBy = "header:"
)

// IsValid reports whether it names a part.
func (by GroupBy) IsValid() bool {
	name, isHeader := strings.CutPrefix(string(by), string(GroupByHeader))
	return by == GroupByRoutingKey || by == GroupByCorrelationID || isHeader && name != "" && len(name) <= MaxName
}

// KeyOf returns the key of a stored envelope, and reports whether it has one. An empty key is none.
func (by GroupBy) KeyOf(stored []byte) (key field.Value, ok bool) {
	envelope := message.Decode(stored)
	switch by {
	case GroupByRoutingKey:
		key = field.Value{Type: field.TypeString, Raw: envelope.RoutingKey}
	case GroupByCorrelationID:
		key = field.Value{Type: field.TypeString, Raw: envelope.Parsed().CorrelationID}
	default:
		key, _ = envelope.Parsed().Headers.Get(string(by[len(GroupByHeader):]))
	}
	return key, len(key.Raw) > 0
}

// A GroupID is a group's key, or the start and the hash of a long one. It is empty for a message that is in no group.
// Keys that come in order, as serial numbers do, so share the pages of the index, which a hash alone would scatter.
type GroupID string

const (
	maxGroupID     = 32
	groupHashBytes = 16
)

func (by GroupBy) idOf(stored []byte) GroupID {
	key, ok := by.KeyOf(stored)
	if !ok {
		return ""
	}
	whole := key.Canonical()
	if len(whole) < maxGroupID {
		return GroupID(whole)
	}
	sum := sha256.Sum256([]byte(whole))
	return GroupID(whole[:maxGroupID-groupHashBytes] + string(sum[:groupHashBytes]))
}

// A Grouping is the part of a Summary that describes the index of a queue's groups. See groups.go.
type Grouping struct {
	By GroupBy `cbor:"1,keyasint"`
	// Prefix begins the keys of the index. It is its own, so that the index can be dropped without the messages.
	Prefix uint64 `cbor:"2,keyasint"`
	// LastTurn is the highest turn given so far.
	LastTurn uint64 `cbor:"3,keyasint"`
	// Groups counts those that have messages, and Failing those of them whose first message has failed an attempt.
	Groups  int64 `cbor:"4,keyasint"`
	Failing int64 `cbor:"5,keyasint"`
	// Backlog is how far the messages that the queue had before have been linked. It is nil once they all are.
	Backlog *Backlog `cbor:"6,keyasint,omitempty"`
}

// A Backlog is linked in slices: first the messages that wait for a retry, since they lead their groups, and then
// the due ones in order of arrival. Until that is over, new arrivals are a part of it.
type Backlog struct {
	// RetriesFrom is where to go on among the deferred messages, until RetriesLinked.
	RetriesFrom   Position `cbor:"1,keyasint"`
	RetriesLinked bool     `cbor:"2,keyasint"`
	// LinkedSeq is the sequence number up to which the due ones are linked.
	LinkedSeq uint64 `cbor:"3,keyasint"`
	// RetriedSeq is the Summary's, as it was at the start. Up to there, a retry may yet turn up that leads its group.
	RetriedSeq uint64 `cbor:"4,keyasint,omitempty"`
}

// knowsFirsts reports whether a message that is first in its group will stay so.
func (g *Grouping) knowsFirsts() bool {
	return g.Backlog == nil || g.Backlog.LinkedSeq >= g.Backlog.RetriedSeq
}

// NewGrouping returns that of an index which has yet to link any message.
func NewGrouping(q *Summary, by GroupBy, prefix uint64) *Grouping {
	return &Grouping{By: by, Prefix: prefix, Backlog: &Backlog{RetriedSeq: q.RetriedSeq}}
}

// GroupedBy returns what the queue's index is by, or "" if it has none.
func (q *Summary) GroupedBy() GroupBy {
	if q.Grouping == nil {
		return ""
	}
	return q.Grouping.By
}

// HeaderBytesPerRecord is how much of a message's headers takes about as long to search as a record does to write.
const HeaderBytesPerRecord = 256

// The most records of the index that one message touches as it joins a group, leaves one, or takes over from another.
// One that has failed before may have to be inserted ahead of others.
const (
	JoinRecords     = 3
	InsertRecords   = 5
	LeaveRecords    = 5
	TakeOverRecords = 7
)

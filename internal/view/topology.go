package view

import (
	"encoding/json"

	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// QueueSettings is the body that declares a queue.
type QueueSettings struct {
	Durable    bool        `json:"durable"`
	AutoDelete bool        `json:"auto_delete"`
	Arguments  field.Table `json:"arguments"`
}

// A Queue is a queue with its depth and its traffic.
type Queue struct {
	Name  string `json:"name"`
	VHost string `json:"vhost"`
	QueueSettings
	Type      string `json:"type"`
	Exclusive bool   `json:"exclusive"`
	Node      string `json:"node"`
	State     string `json:"state"`
	EffectivePolicy
	// DeliveryLimit is the one in effect. A classic queue that has none leaves it out.
	DeliveryLimit *Limit `json:"delivery_limit,omitempty"`
	Depth
	DepthRates
	MessageBytes               int64 `json:"message_bytes"`
	MessageBytesReady          int64 `json:"message_bytes_ready"`
	MessageBytesUnacknowledged int64 `json:"message_bytes_unacknowledged"`
	// OldestMessageAt is when the oldest ready or unacknowledged message became due.
	OldestMessageAt int64 `json:"oldest_message_at"`
	// Parking marks an error queue, or the queue of unroutable messages.
	Parking bool `json:"parking"`
	// Paused says that its deliveries have been stopped, since PausedAt.
	Paused   bool  `json:"paused"`
	PausedAt int64 `json:"paused_at,omitempty"`

	// ConsumerCapacity is 1 if the consumers keep up at this moment, and else 0. ConsumerUtilisation is its older name.
	ConsumerCapacity    float64 `json:"consumer_capacity"`
	ConsumerUtilisation float64 `json:"consumer_utilisation"`

	Consumers               int        `json:"consumers"`
	ConsumerDetails         []Consumer `json:"consumer_details,omitzero"` // not in lists
	ExclusiveConsumerTag    *string    `json:"exclusive_consumer_tag"`
	SingleActiveConsumerTag *string    `json:"single_active_consumer_tag"`

	MessageStats Stats `json:"message_stats"`
	// Discards counts by reason.
	Discards map[string]int64 `json:"discards,omitempty"`
	Journal  *Journal         `json:"journal,omitempty"`
	Stream   *Stream          `json:"stream,omitempty"`
	Groups   *Grouping        `json:"groups,omitempty"`
}

// A Stream has the offsets of one. It holds the messages from FirstOffset on, and the next will get NextOffset.
type Stream struct {
	// ID tells it from an earlier or a later stream of its name.
	ID          uint64 `json:"id"`
	FirstOffset int64  `json:"first_offset"`
	NextOffset  int64  `json:"next_offset"`
}

// A Limit is a number, or Unlimited.
type Limit int64

// Unlimited is written as RabbitMQ writes it.
const Unlimited Limit = -1

const unlimitedJSON = `"unlimited"`

// MarshalJSON writes a number, or "unlimited".
func (l Limit) MarshalJSON() ([]byte, error) {
	if l == Unlimited {
		return []byte(unlimitedJSON), nil
	}
	return json.Marshal(int64(l))
}

// UnmarshalJSON reads either.
func (l *Limit) UnmarshalJSON(data []byte) error {
	if string(data) == unlimitedJSON {
		*l = Unlimited
		return nil
	}
	return json.Unmarshal(data, (*int64)(l))
}

// EffectivePolicy is the policy that applies to an object.
type EffectivePolicy struct {
	Policy                    string      `json:"policy,omitempty"`
	OperatorPolicy            string      `json:"operator_policy,omitempty"`
	EffectivePolicyDefinition field.Table `json:"effective_policy_definition"`
}

// A Journal sums up the journal of a queue.
type Journal struct {
	Queue string `json:"queue"`
	VHost string `json:"vhost"`
	// Enabled says that the queue journals every message, and not only those that ask for it.
	Enabled   bool   `json:"enabled"`
	Entries   int64  `json:"entries"`
	Bytes     int64  `json:"bytes"`
	BlobBytes int64  `json:"blob_bytes"`
	Newest    uint64 `json:"newest"`
	Spies     int    `json:"spies"`
	// StreamMessages are those of the Entries that are the messages of a stream.
	StreamMessages int64 `json:"stream_messages,omitempty"`
	// Cursors holds the last lookup id that each named spy has acknowledged.
	Cursors map[string]uint64 `json:"cursors,omitempty"`
	// CursorDetails has the same cursors, in order of their names.
	CursorDetails []Cursor `json:"cursor_details,omitempty"`
}

// A Cursor is a spy's place in a journal, which the broker keeps under a name.
type Cursor struct {
	Name string `json:"name"`
	// LookupID is the last that it has passed, and Lag counts the entries that follow.
	LookupID uint64 `json:"lookup_id"`
	Lag      int64  `json:"lag"`
	// Offset is where a stream's reader goes on.
	Offset *int64 `json:"offset,omitempty"`
	Spies  int    `json:"spies"`
	// Missed counts the entries that retention removed before it had passed them, and MissedBodies
	// those that lost their blobs. MissedAt is when either last happened.
	Missed       int64 `json:"missed"`
	MissedBodies int64 `json:"missed_bodies"`
	MissedAt     int64 `json:"missed_at,omitempty"`
}

// ExchangeSettings is the body that declares an exchange.
type ExchangeSettings struct {
	Type       string      `json:"type"`
	Durable    bool        `json:"durable"`
	AutoDelete bool        `json:"auto_delete"`
	Internal   bool        `json:"internal"`
	Arguments  field.Table `json:"arguments"`
}

// An Exchange is an exchange with its traffic.
type Exchange struct {
	Name  string `json:"name"`
	VHost string `json:"vhost"`
	ExchangeSettings
	EffectivePolicy
	// AlternateExchange comes from the arguments or the policy.
	AlternateExchange *string       `json:"alternate_exchange"`
	MessageStats      ExchangeStats `json:"message_stats"`
	Faults
}

// Faults counts the messages that met a fault in routing.
type Faults struct {
	Unroutable        int64 `json:"unroutable"`
	Loops             int64 `json:"loops"`
	MissingAlternates int64 `json:"missing_alternates"`
}

// BindingSettings is the body that adds a binding.
type BindingSettings struct {
	RoutingKey string      `json:"routing_key"`
	Arguments  field.Table `json:"arguments"`
}

// The kinds of object that messages pass through.
const (
	KindQueue    = "queue"
	KindExchange = "exchange"
)

// KindOf returns one of them.
func KindOf(isExchange bool) string {
	if isExchange {
		return KindExchange
	}
	return KindQueue
}

// A Binding leads from an exchange to a queue or another exchange.
type Binding struct {
	Source          string `json:"source"`
	VHost           string `json:"vhost,omitempty"`
	Destination     string `json:"destination"`
	DestinationType string `json:"destination_type"`
	BindingSettings
	// PropertiesKey tells the binding from others between the same two objects.
	PropertiesKey string `json:"properties_key,omitempty"`
}

// PurgedHeader counts the messages of a purge, whose answer has no body in RabbitMQ's API.
const PurgedHeader = "X-Purged-Count"

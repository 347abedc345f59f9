package view

import "github.com/cloakroom-mq/cloakroom/internal/wire/field"

// Properties are AMQP's basic properties.
type Properties struct {
	ContentType     string      `json:"content_type,omitempty"`
	ContentEncoding string      `json:"content_encoding,omitempty"`
	Headers         field.Table `json:"headers,omitempty"`
	DeliveryMode    uint8       `json:"delivery_mode,omitempty"`
	Priority        uint8       `json:"priority,omitempty"`
	CorrelationID   string      `json:"correlation_id,omitempty"`
	ReplyTo         string      `json:"reply_to,omitempty"`
	Expiration      string      `json:"expiration,omitempty"`
	MessageID       string      `json:"message_id,omitempty"`
	Timestamp       uint64      `json:"timestamp,omitempty"` // Unix seconds
	Type            string      `json:"type,omitempty"`
	UserID          string      `json:"user_id,omitempty"`
	AppID           string      `json:"app_id,omitempty"`
	ClusterID       string      `json:"cluster_id,omitempty"`
}

// The encodings of a payload.
const (
	EncodingString = "string"
	EncodingBase64 = "base64"
)

// Envelope is what every form of a message has.
type Envelope struct {
	Exchange     string     `json:"exchange"`
	RoutingKey   string     `json:"routing_key"`
	Redelivered  bool       `json:"redelivered"`
	Properties   Properties `json:"properties"`
	PayloadBytes int64      `json:"payload_bytes"`
}

// A Message is a copy of a message in a queue, or of an entry in a journal.
type Message struct {
	Envelope
	// Payload is shorter than PayloadBytes if it was truncated, or if the body is behind Claim.
	Payload         string `json:"payload"`
	PayloadEncoding string `json:"payload_encoding"`
	// PropertiesBase64 is the properties as AMQP encodes them, which keeps the types of headers.
	PropertiesBase64 []byte   `json:"properties_base64,omitempty"`
	Claim            string   `json:"claim,omitempty"`
	Attachments      []string `json:"attachments,omitempty"`
	AppSpecific      uint32   `json:"app_specific"`

	// In a queue.
	Ref       string `json:"ref,omitempty"`
	State     string `json:"state,omitempty"`
	ArrivedAt int64  `json:"arrived_at,omitempty"`
	DueAt     int64  `json:"due_at,omitempty"`
	ExpiresAt int64  `json:"expires_at,omitempty"`
	Attempts  int64  `json:"attempts,omitempty"`
	// RedriveTo is the queue to which a redrive would send it back, if that exists and the user may write to it.
	RedriveTo string `json:"redrive_to,omitempty"`

	// In a journal.
	LookupID   uint64 `json:"lookup_id,omitempty"`
	ConsumedAt int64  `json:"consumed_at,omitempty"`
	ConsumedBy string `json:"consumed_by,omitempty"`
	// StreamOffset is set for a stream's message. ConsumedAt is then when it entered the stream.
	StreamOffset *int64 `json:"stream_offset,omitempty"`
	BodyDropped  bool   `json:"body_dropped,omitempty"`
}

// A QueuePage is a page of a queue's messages. Next is the "after" of the following page, and nil at the end.
type QueuePage struct {
	Messages []Message `json:"messages"`
	Next     *string   `json:"next"`
}

// A JournalPage is a QueuePage for a journal. Newest is the highest lookup id given before the page was read.
type JournalPage struct {
	Messages []Message `json:"messages"`
	Next     *uint64   `json:"next"`
	Newest   uint64    `json:"newest"`
}

// A Choice is the body that picks messages to delete, redrive or reschedule, or entries to replay.
type Choice struct {
	Refs      []string `json:"refs,omitempty"`
	LookupIDs []uint64 `json:"lookup_ids,omitempty"`
	// All picks every message that the query's filters select.
	All bool `json:"all,omitempty"`
	// To names the queue that gets them.
	To string `json:"to,omitempty"`
	// DueAt is the new time of those that are rescheduled, in Unix milliseconds.
	DueAt int64 `json:"due_at,omitempty"`
}

// A Count is how many messages a request acted on.
type Count struct {
	Count int64 `json:"count"`
}

// A Tally counts the messages that a filter selects.
type Tally struct {
	Count int64 `json:"count"`
	// Redrivable counts those of them that have a RedriveTo.
	Redrivable int64 `json:"redrivable"`
	// Through keeps a later Choice of all from taking any that have come since.
	Through string `json:"through"`
}

// Resent answers a redrive or a replay.
type Resent struct {
	Count int64 `json:"count"`
	// Left counts what did not fit, and so is only where it was. Full names the queues that had no room.
	Left int64    `json:"left"`
	Full []string `json:"full,omitempty"`
	// ResumeFrom is the first entry that a replay has left. It has copied none of those that follow.
	ResumeFrom uint64 `json:"resume_from,omitempty"`
	// BodyDropped counts the entries that a replay of all passed over because their blobs are gone.
	BodyDropped int64 `json:"body_dropped,omitempty"`
}

// A Publish is the body that publishes a message.
type Publish struct {
	RoutingKey      string     `json:"routing_key"`
	Properties      Properties `json:"properties"`
	Payload         string     `json:"payload"`
	PayloadEncoding string     `json:"payload_encoding"`
}

// Published answers a Publish.
type Published struct {
	Routed bool `json:"routed"`
	// Dropped has the queues that do not keep the message. If there are any, Kept counts those that do.
	Dropped []Dropped `json:"dropped,omitempty"`
	Kept    int       `json:"kept,omitempty"`
}

// Dropped says why a queue lets a message go as soon as it comes. The Reason is that of a Discard.
type Dropped struct {
	Queue        string `json:"queue"`
	Reason       string `json:"reason"`
	DeadLettered bool   `json:"dead_lettered,omitempty"`
}

// A Blob answers an upload.
type Blob struct {
	Claim string `json:"claim"`
	Size  int64  `json:"size"`
}

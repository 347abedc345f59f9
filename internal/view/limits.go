package view

// The kinds of what has limits.
const (
	KindVHost = "vhost"
	KindUser  = "user"
)

// Limits has values by their names, such as "max-queues". A negative one bounds nothing.
type Limits map[string]int64

// VHostLimits are those of one virtual host.
type VHostLimits struct {
	VHost string `json:"vhost"`
	Value Limits `json:"value"`
}

// UserLimits are those of one user.
type UserLimits struct {
	User  string `json:"user"`
	Value Limits `json:"value"`
}

// A Gauge is how much of something is used. Limit is nil if there is none.
type Gauge struct {
	Used  int64  `json:"used"`
	Limit *int64 `json:"limit"`
	// Near says that 80% of the limit or more is used.
	Near bool `json:"near_limit"`
}

// A NamedGauge has the name of its limit.
type NamedGauge struct {
	Name string
	Gauge
}

// Usage is what a virtual host uses, against its limits.
type Usage struct {
	VHost       string `json:"vhost"`
	Bytes       Gauge  `json:"bytes"`
	Queues      Gauge  `json:"queues"`
	Connections Gauge  `json:"connections"`
	// PublishRate is in messages a second.
	PublishRate Gauge `json:"publish_rate"`
	// Stored says what the Bytes are in.
	Stored StoredBytes `json:"stored"`
}

// Gauges returns them all.
func (u *Usage) Gauges() []NamedGauge {
	return []NamedGauge{{"max-bytes", u.Bytes}, {"max-queues", u.Queues}, {"max-connections", u.Connections}, {"max-publish-rate", u.PublishRate}}
}

// StoredBytes divides what a virtual host stores. Blobs are large bodies, attachments and uploads, whatever holds them.
type StoredBytes struct {
	Queues    int64 `json:"queues"`
	Journals  int64 `json:"journals_and_streams"`
	Schedules int64 `json:"schedules"`
	Blobs     int64 `json:"blobs"`
	// Definitions are queues, exchanges, bindings, policies, schedules and cursors.
	Definitions int64 `json:"definitions"`
	MessageIDs  int64 `json:"message_ids"`
	Producers   int64 `json:"producers"`
}

// UserUsage is what a user has open, against their limits.
type UserUsage struct {
	User        string `json:"user"`
	Connections Gauge  `json:"connections"`
	Channels    Gauge  `json:"channels"`
}

// Gauges returns them all.
func (u *UserUsage) Gauges() []NamedGauge {
	return []NamedGauge{{"max-connections", u.Connections}, {"max-channels", u.Channels}}
}

// An Upload is a blob that no message names, or that has a time to live of its own.
type Upload struct {
	Claim string `json:"claim"`
	Size  int64  `json:"size"`
	// KeepUntil is when it goes, in Unix milliseconds, unless it is InUse then.
	KeepUntil int64 `json:"keep_until"`
	// InUse means that a message or a journal entry names it, so it cannot be deleted.
	InUse bool `json:"in_use"`
}

// Freed is what deleting uploads has come to.
type Freed struct {
	Count int64 `json:"count"`
	Bytes int64 `json:"bytes"`
}

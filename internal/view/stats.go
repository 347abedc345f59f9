package view

// A Rate is a change for each second, over the last few.
type Rate struct {
	Rate float64 `json:"rate"`
}

// Depth counts messages. Messages is the ready and the unacknowledged ones: autoscalers take it for the work
// that there is to do now.
type Depth struct {
	Messages               int64 `json:"messages"`
	MessagesReady          int64 `json:"messages_ready"`
	MessagesUnacknowledged int64 `json:"messages_unacknowledged"`
	MessagesDeferred       int64 `json:"messages_deferred"`
}

// Stored counts the deferred messages too.
func (d Depth) Stored() int64 { return d.Messages + d.MessagesDeferred }

// DepthRates says how fast a Depth changes.
type DepthRates struct {
	MessagesDetails               Rate `json:"messages_details"`
	MessagesReadyDetails          Rate `json:"messages_ready_details"`
	MessagesUnacknowledgedDetails Rate `json:"messages_unacknowledged_details"`
}

// QueueTotals sums up queues.
type QueueTotals struct {
	Depth
	DepthRates
}

// Stats counts what has happened to messages since the leader took over.
type Stats struct {
	Publish                 int64 `json:"publish"`
	PublishDetails          Rate  `json:"publish_details"`
	Confirm                 int64 `json:"confirm"`
	ConfirmDetails          Rate  `json:"confirm_details"`
	Deliver                 int64 `json:"deliver"`
	DeliverDetails          Rate  `json:"deliver_details"`
	DeliverGet              int64 `json:"deliver_get"`
	DeliverGetDetails       Rate  `json:"deliver_get_details"`
	Redeliver               int64 `json:"redeliver"`
	RedeliverDetails        Rate  `json:"redeliver_details"`
	Ack                     int64 `json:"ack"`
	AckDetails              Rate  `json:"ack_details"`
	ReturnUnroutable        int64 `json:"return_unroutable"`
	ReturnUnroutableDetails Rate  `json:"return_unroutable_details"`
	DropUnroutable          int64 `json:"drop_unroutable"`
	DropUnroutableDetails   Rate  `json:"drop_unroutable_details"`
	DeadLetter              int64 `json:"dead_letter"`
	Park                    int64 `json:"park"`
}

// ExchangeStats counts the messages that were sent to an exchange, and the copies that reached queues.
type ExchangeStats struct {
	PublishIn         int64 `json:"publish_in"`
	PublishInDetails  Rate  `json:"publish_in_details"`
	PublishOut        int64 `json:"publish_out"`
	PublishOutDetails Rate  `json:"publish_out_details"`
}

// A Latency sums up the waits of the last few seconds. It is zero if there were none.
type Latency struct {
	MeanMillis float64 `json:"mean_ms"`
	MaxMillis  float64 `json:"max_ms"`
}

// A Sample is the whole broker at one moment. Rates are for each second.
type Sample struct {
	At int64 `json:"at"`
	Depth
	Publish        float64 `json:"publish"`
	Deliver        float64 `json:"deliver"`
	Ack            float64 `json:"ack"`
	ConfirmLatency Latency `json:"confirm_latency"`
}

// An Overview sums up the virtual hosts that the user may see.
type Overview struct {
	ProductName       string         `json:"product_name"`
	ProductVersion    string         `json:"product_version"`
	ManagementVersion string         `json:"management_version"`
	ClusterName       string         `json:"cluster_name"`
	Node              string         `json:"node"`
	RatesMode         string         `json:"rates_mode"`
	ExchangeTypes     []ExchangeType `json:"exchange_types"`
	Listeners         []Listener     `json:"listeners"`
	Totals
	Software

	// Tools insist on these settings and figures of RabbitMQ's. They are always false, 0 or empty.
	DisableStats           bool        `json:"disable_stats"`
	EnableQueueTotals      bool        `json:"enable_queue_totals"`
	StatisticsDBEventQueue int         `json:"statistics_db_event_queue"`
	ClusterTags            struct{}    `json:"cluster_tags"`
	NodeTags               struct{}    `json:"node_tags"`
	Contexts               [0]struct{} `json:"contexts"`
}

// Software names the versions by which RabbitMQ's tools choose what to ask.
type Software struct {
	RabbitMQVersion   string `json:"rabbitmq_version"`
	ErlangVersion     string `json:"erlang_version"`
	ErlangFullVersion string `json:"erlang_full_version"`
}

// A FeatureFlag is one of RabbitMQ's that tools look for.
type FeatureFlag struct {
	Name        string `json:"name"`
	Description string `json:"desc"`
	DocURL      string `json:"doc_url"`
	State       string `json:"state"`
	Stability   string `json:"stability"`
	ProvidedBy  string `json:"provided_by"`
}

// Totals is the part of an Overview that changes.
type Totals struct {
	MessageStats Stats        `json:"message_stats"`
	QueueTotals  QueueTotals  `json:"queue_totals"`
	ObjectTotals ObjectTotals `json:"object_totals"`
	// Discards counts by reason.
	Discards map[string]int64 `json:"discards"`
	Faults
	Events
	ConfirmLatency Latency `json:"confirm_latency"`
	JournalEntries int64   `json:"journal_entries"`
	JournalBytes   int64   `json:"journal_bytes"`
}

// Events counts since the leader took over. Only a user who may see every virtual host has them, and only Churn is in the JSON.
type Events struct {
	Churn Churn `json:"churn_rates"`

	PublishedForConfirm, Routed          int64 `json:"-"`
	ConsumedManualAck, ConsumedAutoAck   int64 `json:"-"`
	GotManualAck, GotAutoAck, GotNothing int64 `json:"-"`
	AckedByClient                        int64 `json:"-"`
}

// Churn counts the objects that have come and gone.
type Churn struct {
	ConnectionCreated int64 `json:"connection_created"`
	ConnectionClosed  int64 `json:"connection_closed"`
	ChannelCreated    int64 `json:"channel_created"`
	ChannelClosed     int64 `json:"channel_closed"`
	QueueDeclared     int64 `json:"queue_declared"`
	QueueCreated      int64 `json:"queue_created"`
	QueueDeleted      int64 `json:"queue_deleted"`
}

// ObjectTotals counts objects.
type ObjectTotals struct {
	Connections int `json:"connections"`
	Channels    int `json:"channels"`
	Consumers   int `json:"consumers"`
	Exchanges   int `json:"exchanges"`
	Queues      int `json:"queues"`
}

// An ExchangeType is a type that exchanges can have.
type ExchangeType struct {
	Name    string `json:"name"`
	Enabled bool   `json:"enabled"`
}

// A Listener is a protocol on a node's port.
type Listener struct {
	Node      string `json:"node"`
	Protocol  string `json:"protocol"`
	IPAddress string `json:"ip_address"`
	Port      int    `json:"port"`
}

// BlobUsage measures the blob store. StoredBytes includes dead blobs in packs that have live ones.
type BlobUsage struct {
	Blobs       int64 `json:"blobs"`
	Bytes       int64 `json:"bytes"`
	Packs       int64 `json:"packs"`
	StoredBytes int64 `json:"stored_bytes"`
}

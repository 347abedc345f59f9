package view

// ScheduleSettings is the body that sets a schedule.
type ScheduleSettings struct {
	Cron string `json:"cron" form:"required"`
	// Timezone is UTC if it is empty.
	Timezone   string     `json:"timezone"`
	Exchange   string     `json:"exchange"`
	RoutingKey string     `json:"routing_key"`
	Properties Properties `json:"properties"`
	// PropertiesBase64 replaces Properties. It is as AMQP encodes them, which keeps the types of headers.
	PropertiesBase64 string `json:"properties_base64,omitempty"`
	Payload          string `json:"payload"`
	// PayloadEncoding is EncodingString if it is empty.
	PayloadEncoding string `json:"payload_encoding,omitempty"`
	// Paused, if it is left out, stays as it is.
	Paused *bool `json:"paused,omitempty"`
}

// A Schedule is how one stands.
type Schedule struct {
	Name       string `json:"name"`
	VHost      string `json:"vhost"`
	Cron       string `json:"cron"`
	Timezone   string `json:"timezone"`
	Exchange   string `json:"exchange"`
	RoutingKey string `json:"routing_key"`
	// User is the one with whose permission it publishes.
	User         string `json:"user"`
	PayloadBytes int64  `json:"payload_bytes"`

	// State is one of the constants below. Reason says why it has stopped.
	State  string `json:"state"`
	Reason string `json:"reason,omitempty"`
	Paused bool   `json:"paused"`
	// NextAt is absent unless it is running. LastAt is the latest tick that it has published, and Ticks counts them.
	NextAt int64 `json:"next_at,omitempty"`
	LastAt int64 `json:"last_at,omitempty"`
	Ticks  int64 `json:"ticks"`
}

// The states of a schedule.
const (
	ScheduleRunning = "running"
	SchedulePaused  = "paused"
	ScheduleStopped = "stopped"
)

// A WholeSchedule has the message too, and can be sent back as ScheduleSettings.
type WholeSchedule struct {
	Schedule
	Properties       Properties `json:"properties"`
	PropertiesBase64 string     `json:"properties_base64,omitempty"`
	Payload          string     `json:"payload"`
	PayloadEncoding  string     `json:"payload_encoding"`
}

// KindSchedule is the Kind of a Problem that a schedule has.
const KindSchedule = "schedule"

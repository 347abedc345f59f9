package view

import (
	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// A Probe is the body that asks where a message would go.
type Probe struct {
	RoutingKey string      `json:"routing_key"`
	Headers    field.Table `json:"headers"`
	// These are the properties that a consistent-hash exchange can hash. Timestamp is in Unix seconds.
	MessageID     string `json:"message_id,omitempty"`
	CorrelationID string `json:"correlation_id,omitempty"`
	Timestamp     uint64 `json:"timestamp,omitempty"`
}

// An Explanation answers a Probe.
type Explanation struct {
	Queues  []string         `json:"queues"`
	Steps   []exchange.Step  `json:"steps"`
	Outcome exchange.Outcome `json:"outcome"`
	// A publish would be refused if the exchange is Internal, if it is Forbidden to this user, or by the queues that are Full.
	Internal  bool     `json:"internal,omitempty"`
	Forbidden bool     `json:"forbidden,omitempty"`
	Full      []string `json:"full,omitempty"`
}

// A Problem is something that needs an operator's attention.
type Problem struct {
	// Problem is an exchange.HoleKind, or one of the constants below.
	Problem string `json:"problem"`
	// Kind and Name are the queue, exchange or node that has it.
	VHost string `json:"vhost,omitempty"`
	Kind  string `json:"kind"`
	Name  string `json:"name"`
	// Destination is the exchange to which a hole leads.
	Destination string `json:"destination,omitempty"`
	// Limit names the one that a virtual host or a user is near.
	Limit string `json:"limit,omitempty"`
	// Count is of the messages concerned, and Ref names one of them.
	Count int64  `json:"count,omitempty"`
	Ref   string `json:"ref,omitempty"`
	// Text says it all in a sentence.
	Text string `json:"text"`
}

// The problems, beside the holes that package exchange knows.
const (
	ProblemMissingDeadLetter = "missing-dead-letter-exchange"
	ProblemDeadLetterNowhere = "dead-letter-dead-end"
	ProblemUndecidedPolicy   = "undecided-policy"
	ProblemUnroutable        = "unroutable"
	ProblemParked            = "parked"
	ProblemPaused            = "paused"
	ProblemHeld              = "held"
	ProblemRedelivered       = "redelivered"
	ProblemCursorOvertaken   = "cursor-overtaken"
	ProblemScheduleStopped   = "schedule-stopped"
	ProblemNearLimit         = "near-limit"
	ProblemAlarm             = "alarm"
	ProblemNodeDown          = "node-down"
)

// A Map is a part of a virtual host's topology.
type Map struct {
	Nodes []MapNode `json:"nodes"`
	Edges []MapEdge `json:"edges"`
	// Truncated says that a limit has left something out.
	Truncated bool `json:"truncated"`
	// Hidden counts the nodes that it has left out.
	Hidden int `json:"hidden"`
}

// A MapNode is an exchange, a queue or a link.
type MapNode struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	Type string `json:"type,omitempty"`
	// Missing marks an alternate or dead-letter exchange that does not exist.
	Missing   bool  `json:"missing,omitempty"`
	Messages  int64 `json:"messages,omitempty"`
	Consumers int   `json:"consumers,omitempty"`
	Internal  bool  `json:"internal,omitempty"`
	// Hidden counts its neighbours that are not in the map.
	Hidden int `json:"hidden,omitempty"`
	// Reason says what is wrong with a link, whose Type is its state.
	Reason string `json:"reason,omitempty"`
	// Holes lists the Problem of each hole that it has.
	Holes []string `json:"holes,omitempty"`
}

// A MapEdge is a way that messages can take. From and To are indexes into Nodes.
type MapEdge struct {
	// Kind is "binding", "alternate", "dead-letter" or "link".
	Kind       string      `json:"kind"`
	From       int         `json:"from"`
	To         int         `json:"to"`
	RoutingKey string      `json:"routing_key"`
	Arguments  field.Table `json:"arguments,omitempty"`
	// Share is the fraction of all keys that a binding of a consistent-hash exchange gets.
	Share float64 `json:"share,omitempty"`
	// More counts the further bindings between the two that are not in the map.
	More int `json:"more,omitempty"`
}

// A Use is an exchange or a queue that sends to another with no binding.
type Use struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	// As is "alternate", "dead-letter" or, for a schedule, "destination".
	As string `json:"as"`
	// Policy is the one that says so, unless an argument does.
	Policy string `json:"policy,omitempty"`
}

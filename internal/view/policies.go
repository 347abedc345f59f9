package view

import (
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// A Policy gives settings to the queues and exchanges whose names match.
type Policy struct {
	VHost      string      `json:"vhost,omitempty"`
	Name       string      `json:"name"`
	Pattern    string      `json:"pattern"`
	ApplyTo    string      `json:"apply-to"`
	Definition field.Table `json:"definition"`
	Priority   int64       `json:"priority"`
}

// PolicyNoun returns what to call one.
func PolicyNoun(operator bool) string {
	if operator {
		return "operator policy"
	}
	return "policy"
}

// A PolicyPreview says what a policy would match and do. Matches is cut short; the counts are not.
type PolicyPreview struct {
	Queues    int           `json:"queues"`
	Exchanges int           `json:"exchanges"`
	Matches   []PolicyMatch `json:"matches"`
	Warnings  []string      `json:"warnings"`
	// Replaces and LosesTo count matches by the other policy's name.
	Replaces map[string]int `json:"replaces"`
	LosesTo  map[string]int `json:"loses_to"`
	// Overridden counts the matches that have Overrides.
	Overridden int    `json:"overridden"`
	Losses     Losses `json:"losses"`
}

// A PolicyMatch is an object that a policy's pattern and apply-to select.
type PolicyMatch struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Applies is false if the policy Rival would win.
	Applies bool `json:"applies"`
	// Rival is the best of the other policies that match. Replaces says that it applies now, and would no longer.
	Rival    string `json:"rival,omitempty"`
	Replaces bool   `json:"replaces,omitempty"`
	// Overrides has the object's arguments that would win over keys of the policy.
	Overrides field.Table `json:"overrides,omitempty"`
}

// A Loss is what tighter limits would take.
type Loss struct {
	// These go at once. Discarded includes the messages of DeletedQueues, and JournalEntries those that lose only their blobs.
	DeletedQueues  int64 `json:"deleted_queues"`
	Discarded      int64 `json:"discarded"`
	DeadLettered   int64 `json:"dead_lettered"`
	JournalEntries int64 `json:"journal_entries"`
	// These go later, unless a client uses them in time. Expiring includes the messages of IdleQueues.
	IdleQueues int64 `json:"idle_queues"`
	Expiring   int64 `json:"expiring"`
}

// Losses sums what a change of policies would take from the Affected queues. Queues has the first 200.
type Losses struct {
	Loss
	Affected int         `json:"affected"`
	Queues   []QueueLoss `json:"queues"`
}

// A QueueLoss is the Loss of one queue.
type QueueLoss struct {
	VHost string `json:"vhost"`
	Name  string `json:"name"`
	Loss
}

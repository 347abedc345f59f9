package view

// A Discard is the record of a message that is gone without having been consumed or passed on.
type Discard struct {
	At     int64  `json:"at"`
	Reason string `json:"reason"`
	// Kind and Name are the queue or the exchange at which it happened.
	VHost string `json:"vhost"`
	Kind  string `json:"kind"`
	Name  string `json:"name"`

	Exchange      string `json:"exchange"`
	RoutingKey    string `json:"routing_key"`
	MessageID     string `json:"message_id,omitempty"`
	CorrelationID string `json:"correlation_id,omitempty"`
	ReceivedID    string `json:"received_id,omitempty"`
	Type          string `json:"type,omitempty"`
	PayloadBytes  int64  `json:"payload_bytes"`

	// Step is as in a Sighting.
	Step int `json:"step,omitempty"`
	// Arrival is for working that out.
	Arrival uint64 `json:"-"`
}

// DiscardCounts says how many discards there have been, and why a list of them may have fewer.
type DiscardCounts struct {
	// Reasons counts those whose records the user may read. Of them, Forgotten are past the log's bound.
	Reasons   map[string]int64 `json:"reasons"`
	Forgotten int64            `json:"forgotten"`
	// Hidden counts those whose records the user may not read.
	Hidden int64 `json:"hidden"`
	// Crowded says that a virtual host has as many logs as it can, so that whole logs may be gone.
	Crowded    bool     `json:"crowded"`
	Unroutable Unrouted `json:"unroutable"`
}

// Unrouted says what became of the messages that exchanges could not route.
type Unrouted struct {
	Count     int64 `json:"count"`
	Discarded int64 `json:"discarded"`
	Returned  int64 `json:"returned"`
	Kept      int64 `json:"kept"`
	// DeadLetters were discarded or parked by the queues that they left.
	DeadLetters int64 `json:"dead_letters"`
	// These are of the latest.
	LastKey string `json:"last_key"`
	LastAt  int64  `json:"last_at"`
}

// Found is a page of the places in which messages are, or were last seen. Their Steps put the three lists in one order.
type Found struct {
	Queues   []Sighting `json:"queues"`
	Journals []Sighting `json:"journals"`
	Discards []Discard  `json:"discards"`
	// Total counts the steps of all pages. Next is the "after" of the following page, and nil at the end.
	Total int     `json:"total"`
	Next  *string `json:"next"`
	// Incomplete says that the search ran out of time or room, and Truncated that it did or that a page follows.
	Incomplete bool   `json:"incomplete"`
	Truncated  bool   `json:"truncated"`
	Unseen     Unseen `json:"unseen"`
}

// A Sighting is a message in a queue, or in that queue's journal.
type Sighting struct {
	VHost   string  `json:"vhost"`
	Queue   string  `json:"queue"`
	Message Message `json:"message"`
	// Step is its place, from 1, in the order of sending.
	Step int `json:"step"`
}

// Unseen counts where a message could be, or have been, that a search does not find.
type Unseen struct {
	// VHosts are those in which the user has no permission.
	VHosts int `json:"vhosts"`
	// Unreadable are the queues, journals and logs of discards that hold something, and that the user may not read.
	Unreadable int `json:"unreadable"`
	// Forgotten and Crowded are as in DiscardCounts.
	Forgotten int64 `json:"forgotten"`
	Crowded   bool  `json:"crowded"`
	// Unjournalled are the queues that keep no journal.
	Unjournalled int `json:"unjournalled"`
}

package view

// A Grouping sums up the message groups of a queue.
type Grouping struct {
	GroupBy string `json:"group_by"`
	// Count is of the groups that have messages, and Failing of those whose first has a failed attempt on record.
	Count   int64 `json:"count"`
	Failing int64 `json:"failing"`
	// Indexing says that the counts have yet to cover the messages that the queue had before.
	Indexing bool `json:"indexing,omitempty"`
}

// Groups lists the largest groups of a queue, and the largest of those whose first message has failed or been handed back.
type Groups struct {
	Grouping
	Largest  []Group `json:"largest"`
	HeldBack []Group `json:"held_back"`
}

// A Group is the messages of a queue that have one key.
type Group struct {
	// Key is cut off at 255 bytes.
	Key      string `json:"key"`
	Messages int64  `json:"messages"`
	// The rest is of its first message, which the others wait for.
	Ref      string `json:"ref"`
	State    string `json:"state"`
	Attempts int64  `json:"attempts"`
	DueAt    int64  `json:"due_at,omitempty"`
}

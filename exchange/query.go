package exchange

// MaxRouteSteps bounds the search for one message's bindings, over all the exchanges that it passes. A step is
// about one look-up. Ordinary bindings take a few for each key or header, however many there are. Only
// thousands of patterns that each match far before they fail, or a great many keys, come near it.
const MaxRouteSteps = 200_000

// A query is one message on its way through the indexes.
type query struct {
	Message
	epoch uint64
	steps int

	asked  bool // for the headers
	values map[string]string
}

// spend counts steps, and reports whether the search may go on.
func (q *query) spend(steps int) bool {
	q.steps += steps
	return !q.exhausted()
}

func (q *query) exhausted() bool { return q.steps > MaxRouteSteps }

// lookupSteps charges for hashing or comparing a long text.
func lookupSteps(text string) int { return 1 + len(text)/256 }

func (q *query) headers() map[string]string {
	if !q.asked && q.Headers != nil {
		q.asked, q.values = true, q.Headers()
	}
	return q.values
}

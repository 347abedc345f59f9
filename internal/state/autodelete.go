package state

import "strings"

// serverNamePrefix begins the name of a queue that the broker has named.
const serverNamePrefix = "amq.gen-"

// markConsumed sets HadConsumer where the first level, which did not record it, has left signs of one: an
// offer, which only a reader causes, or a name that the broker chose, which is asked for in order to consume.
func (m *Machine) markConsumed() {
	for _, q := range m.Queues {
		if q.AutoDelete && (q.Offered > 0 || strings.HasPrefix(q.Name, serverNamePrefix)) {
			q.HadConsumer = true
			m.rewriteQueue(q)
		}
	}
}

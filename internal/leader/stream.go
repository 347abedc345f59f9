package leader

import (
	"github.com/cloakroom-mq/cloakroom/queue"
)

// A stream's messages and consumers are its journal's. These methods answer for either kind of queue.

// Ready measures the messages that wait for a consumer, which in a stream is all that it keeps.
func (q *Queue) Ready() queue.Load {
	if j := q.Host.Journals[q.Name]; q.Stream && j != nil {
		return queue.Load{Count: q.AsStream().Length(&j.Entries), Bytes: j.Entries.Bytes + j.Entries.BlobBytes}
	}
	return q.queueCore.Ready()
}

// Consumers returns them in order of arrival. The caller must not change the slice.
func (q *Queue) Consumers() []*queue.Consumer {
	if q.Stream {
		if j := q.Host.OpenJournal(q.Name); j != nil {
			return j.Readers()
		}
	}
	return q.queueCore.Consumers()
}

// Stream returns the queue whose messages the journal holds, or nil if it is no stream's.
func (j *Journal) Stream() *Queue {
	if q := j.host.Queue(j.queue); q != nil && q.Stream {
		return q
	}
	return nil
}

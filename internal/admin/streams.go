package admin

import (
	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// Stream returns the offsets of one, to a user who may read it.
func (s *Session) Stream(name string) (*view.Stream, error) {
	return leader.Ask(s.Do, func() (*view.Stream, error) {
		q, err := s.viewQueue(name, access.Read)
		if err != nil {
			return nil, err
		}
		if !q.Stream {
			return nil, refusal.Errorf(refusal.Invalid, "queue '%s' in vhost '%s' is no stream", name, q.VHost)
		}
		return showStream(q), nil
	})
}

// showStream returns nil for any other queue.
func showStream(q *leader.Queue) *view.Stream {
	j := q.Host.Journals[q.Name]
	if !q.Stream || j == nil {
		return nil
	}
	shown := &view.Stream{ID: q.ID}
	shown.FirstOffset, shown.NextOffset = q.AsStream().Offsets(&j.Entries)
	return shown
}

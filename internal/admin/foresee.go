package admin

import (
	"fmt"
	"slices"

	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// Explain routes a message as a publish would, with a trace, and publishes nothing.
func (s *Session) Explain(from, routingKey string, p *message.Properties) (view.Explanation, error) {
	return leader.Ask(s.Do, func() (view.Explanation, error) {
		x, err := s.PermitExchange(from, access.Look)
		if err != nil {
			return view.Explanation{}, err
		}
		d, err := message.ReadDirections(&message.Properties{Headers: p.Headers})
		if err != nil {
			return view.Explanation{}, fmt.Errorf("headers: %w", err)
		}
		keys := slices.Concat([]string{routingKey}, d.CC, d.BCC)
		trace := s.VHost().Trace(from, keys, p)
		answer := view.Explanation{
			Queues: append([]string{}, trace.Queues...), Steps: append([]exchange.Step{}, trace.Steps...), Outcome: trace.Outcome,
			Internal: x.Internal, Forbidden: !s.mayPublish(from, keys),
		}
		for _, name := range trace.Queues {
			q := s.VHost().Queue(name)
			capacity, refuses := q.Capacity(1)
			if held := &q.Messages; refuses && (held.Count+held.Deferred >= capacity.Count || held.Bytes+held.DeferredBytes >= capacity.Bytes) {
				answer.Full = append(answer.Full, name)
			}
		}
		return answer, nil
	})
}

func (s *Session) mayPublish(to string, keys []string) bool {
	return s.Permit(access.Write, view.KindExchange, to) == nil && s.Topics(access.Write, to).Permit(keys...) == nil
}

// Foresee returns a Dropped for each queue that a message would reach. Its Reason is empty if the queue would keep it.
// It refuses nothing, which it leaves to the publish.
func (s *Session) Foresee(from, routingKey string, p *message.Properties, size int64) ([]view.Dropped, error) {
	return leader.Ask(s.Do, func() (fates []view.Dropped, _ error) {
		v := s.VHost()
		d, err := message.ReadDirections(p)
		keys := slices.Concat([]string{routingKey}, d.CC, d.BCC)
		if err != nil || !s.mayPublish(from, keys) {
			return nil, nil
		}
		if _, place, alive := s.l.State.Resolve(v.VHost, d.Claim); alive {
			size = place.Size
		}
		for _, name := range slices.Clone(v.Preview(from, keys, p).Queues) {
			q := v.Queue(name)
			reason := s.reasonToDrop(q, p, &d, size)
			fates = append(fates, view.Dropped{Queue: name, Reason: string(reason), DeadLettered: reason != state.Duplicate && passesOnDeadLetters(q, &q.Settings.Settings)})
		}
		return fates, nil
	})
}

func (s *Session) reasonToDrop(q *leader.Queue, p *message.Properties, d *message.Directions, size int64) state.DiscardReason {
	now, limits := s.l.Now(), &q.Settings
	switch {
	case s.l.State.HasSeenID(q.Queue, p.MessageID, limits.DedupWindow):
		return state.Duplicate
	case d.ExpiresAt != 0 && d.ExpiresAt <= now:
		return state.Expired
	case q.HasIdleConsumer() || d.IgnoreUntil > now || d.Delay > 0: // it need not wait, or its wait has yet to begin
		return ""
	case d.TTL == 0 || limits.MessageTTL == 0:
		return state.Expired
	case limits.Overflow == queue.DropHead && (limits.MaxLength == 0 || limits.MaxBytes != queue.None && size > limits.MaxBytes):
		return state.OverLimit
	}
	return ""
}

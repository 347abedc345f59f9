package admin

import (
	"cmp"
	"maps"
	"math"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/session"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// Views of queues and journals. Each list is of one virtual host, or Everywhere, and in order.

func queueListing[V any](o Operator, show func([]V, *leader.Queue) []V) listing[*state.Queue, V] {
	return listing[*state.Queue, V]{
		pick:  inEach(func(v *leader.VHost) map[string]*state.Queue { return v.Queues }),
		order: func(a, b *state.Queue) int { return cmp.Or(cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Name, b.Name)) },
		show: func(views []V, stored *state.Queue) []V {
			if q := o.l.Queue(stored.ID); q != nil {
				return show(views, q)
			}
			return views
		},
	}
}

// Queues lists queues.
func (o Operator) Queues(vhostName string) ([]view.Queue, error) {
	return queueListing(o, func(views []view.Queue, q *leader.Queue) []view.Queue { return append(views, o.showQueue(q)) }).run(o, vhostName)
}

// Queue describes one queue, with its consumers.
func (o Operator) Queue(vhostName, name string) (view.Queue, error) {
	return withLock(o, access.Management, func() (view.Queue, error) {
		v, err := o.vhost(vhostName, access.Monitoring)
		if err != nil {
			return view.Queue{}, err
		}
		q := v.Queue(name)
		if q == nil {
			return view.Queue{}, state.NotFound("queue", name, vhostName)
		}
		shown := o.showQueue(q)
		shown.ConsumerDetails = []view.Consumer{}
		for _, c := range q.Consumers() {
			shown.ConsumerDetails = append(shown.ConsumerDetails, session.ShowConsumer(c, o.node))
		}
		return shown, nil
	})
}

func (o Operator) showQueue(q *leader.Queue) view.Queue {
	shown := view.Queue{
		Name: q.Name, VHost: q.VHost, Type: q.Settings.Type, Exclusive: q.Owner != 0, Node: o.node, State: stateOf(q),
		QueueSettings:   view.QueueSettings{Durable: q.Durable, AutoDelete: q.AutoDelete, Arguments: q.Arguments},
		EffectivePolicy: effectiveFor(q), Parking: q.IsParking(), OldestMessageAt: q.OldestAt(),
		MessageBytesReady: q.Ready().Bytes, MessageBytesUnacknowledged: q.Unacked().Bytes,
		MessageBytes: q.Ready().Bytes + q.Unacked().Bytes + q.Messages.DeferredBytes,
		Consumers:    len(q.Consumers()), MessageStats: q.Counters.Show(),
		Paused: q.PausedAt != 0, PausedAt: q.PausedAt, Stream: showStream(q), Groups: showGrouping(q),
	}
	q.AddDepth(&shown.Depth)
	q.Counters.AddDepthRates(&shown.DepthRates)
	shown.DeliveryLimit = deliveryLimit(q)
	if q.HasIdleConsumer() {
		shown.ConsumerCapacity, shown.ConsumerUtilisation = 1, 1
	}
	if len(q.Consumers()) > 0 && q.Consumers()[0].Exclusive {
		shown.ExclusiveConsumerTag = new(session.ShowConsumer(q.Consumers()[0], o.node).ConsumerTag)
	}
	if c := q.SingleActive(); c != nil {
		shown.SingleActiveConsumerTag = new(session.ShowConsumer(c, o.node).ConsumerTag)
	}
	if tally, ok := o.l.TallyOf(q.Source()); ok {
		shown.Discards = showReasons(tally.Discards)
	}
	if q.Settings.Journal || q.Host.Journals[q.Name] != nil {
		shown.Journal = new(showJournal(q.Host, q.Name))
	}
	return shown
}

func stateOf(q *leader.Queue) string {
	if q.PausedAt != 0 {
		return "paused"
	}
	return "running"
}

// deliveryLimit is that of a consumer which sets none of its own.
func deliveryLimit(q *leader.Queue) *view.Limit {
	switch limit := q.Settings.RetryFor(settings.DefaultConsumer().Retry).Limit; {
	case limit == settings.None:
		return nil
	case limit > math.MaxInt32: // which is all that tools read
		return new(view.Unlimited)
	default:
		return new(view.Limit(limit))
	}
}

func journalListing[V any](o Operator, show func(*leader.VHost, []V, *state.Journal) []V) listing[*state.Journal, V] {
	return listing[*state.Journal, V]{
		pick: inEach(func(v *leader.VHost) map[string]*state.Journal { return v.Journals }),
		order: func(a, b *state.Journal) int {
			return cmp.Or(cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Queue, b.Queue))
		},
		show: func(views []V, j *state.Journal) []V {
			if o.l.State.Journal(j.VHost, j.Queue) != j {
				return views
			}
			return show(o.l.VHost(o.l.State.VHosts[j.VHost]), views, j)
		},
	}
}

// Journals lists the journals that have been used, and so also those that have outlived their queues.
func (o Operator) Journals(vhostName string) ([]view.Journal, error) {
	return journalListing(o, func(v *leader.VHost, views []view.Journal, j *state.Journal) []view.Journal {
		return append(views, showJournal(v, j.Queue))
	}).run(o, vhostName)
}

func showJournal(v *leader.VHost, name string) view.Journal {
	shown := view.Journal{Queue: name, VHost: v.Name}
	if q := v.Queue(name); q != nil {
		shown.Enabled = q.Settings.Journal
		if q.Stream {
			shown.StreamMessages = q.Ready().Count
		}
	}
	if j := v.Journals[name]; j != nil {
		e := &j.Entries
		shown.Entries, shown.Bytes, shown.BlobBytes, shown.Newest, shown.Cursors = e.Count, e.Bytes, e.BlobBytes, e.LastID, maps.Clone(e.Cursors)
		shown.CursorDetails = showCursors(v, name)
	}
	_, shown.Spies = spiesOn(v, name)
	return shown
}

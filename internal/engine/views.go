package engine

import (
	"cmp"
	"iter"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// Views of the topology. Each list is of one virtual host, or Everywhere, and in order.

func queueListing[V any](o Operator, show func([]V, *liveQueue) []V) listing[*state.Queue, V] {
	return listing[*state.Queue, V]{
		pick:  inEach(func(v *vhost) map[string]*state.Queue { return v.Queues }),
		order: func(a, b *state.Queue) int { return cmp.Or(cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Name, b.Name)) },
		show: func(views []V, stored *state.Queue) []V {
			if q := o.e.queues[stored.ID]; q != nil {
				return show(views, q)
			}
			return views
		},
	}
}

// Queues lists queues.
func (o Operator) Queues(vhostName string) ([]view.Queue, error) {
	return queueListing(o, func(views []view.Queue, q *liveQueue) []view.Queue { return append(views, o.showQueue(q)) }).run(o, vhostName)
}

// Queue describes one queue, with its consumers.
func (o Operator) Queue(vhostName, name string) (view.Queue, error) {
	return withLock(o, Management, func() (view.Queue, error) {
		v, err := o.vhost(vhostName, Monitoring)
		if err != nil {
			return view.Queue{}, err
		}
		q := v.queue(name)
		if q == nil {
			return view.Queue{}, state.NotFound("queue", name, vhostName)
		}
		shown := o.showQueue(q)
		shown.ConsumerDetails = o.showConsumers(slices.Values(q.consumers))
		return shown, nil
	})
}

// unacked leaves out the messages whose acks are on their way to the log.
func (q *liveQueue) unacked() load {
	return load{q.heldLoad.count - q.leavingLoad.count, q.heldLoad.bytes - q.leavingLoad.bytes}
}

func (q *liveQueue) addDepth(d *view.Depth) {
	d.MessagesReady += q.ready()
	d.MessagesUnacknowledged += q.unacked().count
	d.MessagesDeferred += q.Messages.Deferred
	d.Messages = d.MessagesReady + d.MessagesUnacknowledged
}

func (o Operator) showQueue(q *liveQueue) view.Queue {
	shown := view.Queue{
		Name: q.Name, VHost: q.VHost, Type: q.settings.Type, Exclusive: q.Owner != 0, Node: o.node, State: "running",
		QueueSettings:   view.QueueSettings{Durable: q.Durable, AutoDelete: q.AutoDelete, Arguments: q.Arguments},
		EffectivePolicy: effective(q.policy), Parking: q.isParking(), OldestMessageAt: q.oldest(),
		MessageBytesReady: q.readyBytes(), MessageBytesUnacknowledged: q.unacked().bytes,
		MessageBytes: q.readyBytes() + q.unacked().bytes + q.Messages.DeferredBytes,
		Consumers:    len(q.consumers), MessageStats: q.counters.show(),
	}
	q.addDepth(&shown.Depth)
	q.counters.addDepthRates(&shown.DepthRates)
	shown.DeliveryLimit = q.deliveryLimit()
	if len(q.hungry) > 0 || len(q.consumers) > 0 && q.ready() == 0 {
		shown.ConsumerCapacity, shown.ConsumerUtilisation = 1, 1
	}
	if len(q.consumers) > 0 && q.consumers[0].exclusive {
		shown.ExclusiveConsumerTag = new(q.consumers[0].tag)
	}
	if c := q.singleActive(); c != nil {
		shown.SingleActiveConsumerTag = new(c.tag)
	}
	if tally, ok := o.e.tallyOf(q.source()); ok {
		shown.Discards = showReasons(tally.Discards)
	}
	if q.settings.Journal || q.vhost.Journals[q.Name] != nil {
		shown.Journal = new(q.vhost.showJournal(q.Name))
	}
	return shown
}

// deliveryLimit is that of a consumer which sets none of its own.
func (q *liveQueue) deliveryLimit() *view.Limit {
	switch limit := q.settings.Retry(settings.DefaultConsumer().Retry).Limit; {
	case limit == settings.None:
		return nil
	case limit > math.MaxInt32: // which is all that tools read
		return new(view.Unlimited)
	default:
		return new(view.Limit(limit))
	}
}

func (q *liveQueue) isParking() bool {
	source, suffixed := strings.CutSuffix(q.Name, errorSuffix)
	return q.Parking || suffixed && q.vhost.Queues[source] != nil
}

// singleActive is activeConsumer for one who only looks.
func (q *liveQueue) singleActive() *consumer {
	if !q.settings.SingleActive || len(q.consumers) == 0 {
		return nil
	}
	if q.active != nil && q.active.unacked > 0 {
		return q.active
	}
	return slices.MaxFunc(q.consumers, func(a, b *consumer) int { return cmp.Compare(a.settings.Priority, b.settings.Priority) })
}

// oldest reads only the head of each priority, since within one messages stand in order of arrival.
func (q *liveQueue) oldest() (at int64) {
	for _, level := range q.Messages.Levels {
		q.e.m.Messages.Due(&q.Messages, queue.Position{Priority: level.Priority}, func(m queue.Message) bool {
			if at == 0 || m.ArrivedAt < at {
				at = m.ArrivedAt
			}
			return false
		})
	}
	return at
}

func journalListing[V any](o Operator, show func(*vhost, []V, *state.Journal) []V) listing[*state.Journal, V] {
	return listing[*state.Journal, V]{
		pick: inEach(func(v *vhost) map[string]*state.Journal { return v.Journals }),
		order: func(a, b *state.Journal) int {
			return cmp.Or(cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Queue, b.Queue))
		},
		show: func(views []V, j *state.Journal) []V {
			if o.e.m.Journal(j.VHost, j.Queue) != j {
				return views
			}
			return show(o.e.vhost(o.e.m.VHosts[j.VHost]), views, j)
		},
	}
}

// Journals lists the journals that have been used, and so also those that have outlived their queues.
func (o Operator) Journals(vhostName string) ([]view.Journal, error) {
	return journalListing(o, func(v *vhost, views []view.Journal, j *state.Journal) []view.Journal {
		return append(views, v.showJournal(j.Queue))
	}).run(o, vhostName)
}

func (v *vhost) showJournal(name string) view.Journal {
	shown := view.Journal{Queue: name, VHost: v.Name}
	if q := v.queue(name); q != nil {
		shown.Enabled = q.settings.Journal
	}
	if j := v.Journals[name]; j != nil {
		e := &j.Entries
		shown.Entries, shown.Bytes, shown.BlobBytes, shown.Newest, shown.Cursors = e.Count, e.Bytes, e.BlobBytes, e.LastID, maps.Clone(e.Cursors)
		shown.CursorDetails = v.showCursors(name)
	}
	if j := v.e.journals[state.Name{VHost: v.Name, Name: name}]; j != nil {
		shown.Spies = len(j.spies)
	}
	return shown
}

func exchangeListing[V any](o Operator, show func([]V, *vhost, *state.Exchange) []V) listing[*state.Exchange, V] {
	return listing[*state.Exchange, V]{
		pick: inEach(func(v *vhost) map[string]*state.Exchange { return v.Exchanges }),
		order: func(a, b *state.Exchange) int {
			return cmp.Or(cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Name, b.Name))
		},
		show: func(views []V, x *state.Exchange) []V {
			if v := o.e.m.VHosts[x.VHost]; v != nil && v.Exchanges[x.Name] == x {
				return show(views, o.e.vhost(v), x)
			}
			return views
		},
	}
}

// Exchanges lists exchanges.
func (o Operator) Exchanges(vhostName string) ([]view.Exchange, error) {
	return exchangeListing(o, func(views []view.Exchange, v *vhost, x *state.Exchange) []view.Exchange {
		return append(views, v.showExchange(x))
	}).run(o, vhostName)
}

// Exchange describes one exchange.
func (o Operator) Exchange(vhostName, name string) (view.Exchange, error) {
	return withLock(o, Management, func() (view.Exchange, error) {
		v, err := o.vhost(vhostName, Monitoring)
		if err != nil {
			return view.Exchange{}, err
		}
		if v.Exchanges[name] == nil {
			return view.Exchange{}, state.NotFound("exchange", name, vhostName)
		}
		return v.showExchange(v.Exchanges[name]), nil
	})
}

func (v *vhost) showExchange(x *state.Exchange) view.Exchange {
	shown := view.Exchange{
		Name: x.Name, VHost: x.VHost, EffectivePolicy: effective(v.exchangePolicy(x.Name)),
		ExchangeSettings: view.ExchangeSettings{Type: x.Type, Durable: x.Durable, AutoDelete: x.AutoDelete, Internal: x.Internal, Arguments: x.Arguments},
	}
	if alternate, ok := v.Alternate(x.Name); ok {
		shown.AlternateExchange = &alternate
	}
	if traffic := v.traffic[x.Name]; traffic != nil {
		s := traffic.show()
		shown.MessageStats = view.ExchangeStats{PublishIn: s.Publish, PublishInDetails: s.PublishDetails, PublishOut: s.Deliver, PublishOutDetails: s.DeliverDetails}
	}
	tally, _ := v.e.tallyOf(v.exchangeSource(x.Name))
	addFaults(&shown.Faults, tally.Faults)
	return shown
}

// Bindings lists bindings, with those that the default exchange has to every queue, in no order.
func (o Operator) Bindings(vhostName string) ([]state.Binding, error) {
	return exchangeListing(o, func(views []state.Binding, v *vhost, x *state.Exchange) []state.Binding {
		return slices.AppendSeq(views, paced(o.e, v.bindingsFrom(x.Name)))
	}).run(o, vhostName)
}

// BindingsFrom lists the bindings of one exchange, in no order.
func (o Operator) BindingsFrom(vhostName, source string) ([]state.Binding, error) {
	return withLock(o, Management, func() ([]state.Binding, error) {
		v, err := o.vhost(vhostName, Monitoring)
		if err != nil {
			return nil, err
		}
		return slices.Collect(paced(o.e, v.bindingsFrom(source))), nil
	})
}

// BindingsTo lists the bindings that lead to a queue or an exchange, in no order.
func (o Operator) BindingsTo(vhostName, destination string, toExchange bool) ([]state.Binding, error) {
	return withLock(o, Management, func() (bindings []state.Binding, err error) {
		v, err := o.vhost(vhostName, Monitoring)
		if err != nil {
			return nil, err
		}
		if !toExchange && v.Queues[destination] != nil {
			bindings = append(bindings, state.Binding{VHost: v.Name, Destination: destination, Key: destination})
		}
		for b := range paced(o.e, v.Graph.To(destination, toExchange)) {
			bindings = append(bindings, v.Binding(b))
		}
		return bindings, nil
	})
}

func (v *vhost) bindingsFrom(source string) iter.Seq[state.Binding] {
	return func(yield func(state.Binding) bool) {
		if source == "" {
			for name := range v.Queues {
				if !yield(state.Binding{VHost: v.Name, Destination: name, Key: name}) {
					return
				}
			}
		}
		for b := range v.Graph.From(source) {
			if !yield(v.Binding(b)) {
				return
			}
		}
	}
}

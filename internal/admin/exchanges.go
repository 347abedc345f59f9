package admin

import (
	"cmp"
	"iter"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

func exchangeListing[V any](o Operator, show func([]V, *leader.VHost, *state.Exchange) []V) listing[*state.Exchange, V] {
	return listing[*state.Exchange, V]{
		pick: inEach(func(v *leader.VHost) map[string]*state.Exchange { return v.Exchanges }),
		order: func(a, b *state.Exchange) int {
			return cmp.Or(cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Name, b.Name))
		},
		show: func(views []V, x *state.Exchange) []V {
			if v := o.l.State.VHosts[x.VHost]; v != nil && v.Exchanges[x.Name] == x {
				return show(views, o.l.VHost(v), x)
			}
			return views
		},
	}
}

// Exchanges lists exchanges.
func (o Operator) Exchanges(vhostName string) ([]view.Exchange, error) {
	return exchangeListing(o, func(views []view.Exchange, v *leader.VHost, x *state.Exchange) []view.Exchange {
		return append(views, o.showExchange(v, x))
	}).run(o, vhostName)
}

// Exchange describes one exchange.
func (o Operator) Exchange(vhostName, name string) (view.Exchange, error) {
	return withLock(o, access.Management, func() (view.Exchange, error) {
		v, err := o.vhost(vhostName, access.Monitoring)
		if err != nil {
			return view.Exchange{}, err
		}
		if v.Exchanges[name] == nil {
			return view.Exchange{}, state.NotFound("exchange", name, vhostName)
		}
		return o.showExchange(v, v.Exchanges[name]), nil
	})
}

func (o Operator) showExchange(v *leader.VHost, x *state.Exchange) view.Exchange {
	shown := view.Exchange{
		Name: x.Name, VHost: x.VHost, EffectivePolicy: effective(v.ExchangePolicy(x.Name)),
		ExchangeSettings: view.ExchangeSettings{Type: x.Type, Durable: x.Durable, AutoDelete: x.AutoDelete, Internal: x.Internal, Arguments: x.Arguments},
	}
	if alternate, ok := v.Alternate(x.Name); ok {
		shown.AlternateExchange = &alternate
	}
	if traffic := v.Traffic[x.Name]; traffic != nil {
		s := traffic.Show()
		shown.MessageStats = view.ExchangeStats{PublishIn: s.Publish, PublishInDetails: s.PublishDetails, PublishOut: s.Deliver, PublishOutDetails: s.DeliverDetails}
	}
	tally, _ := o.l.TallyOf(v.ExchangeSource(x.Name))
	addFaults(&shown.Faults, tally.Faults)
	return shown
}

// Bindings lists bindings, with those that the default exchange has to every queue, in no order.
func (o Operator) Bindings(vhostName string) ([]state.Binding, error) {
	return exchangeListing(o, func(views []state.Binding, v *leader.VHost, x *state.Exchange) []state.Binding {
		return slices.AppendSeq(views, leader.Paced(o.l, bindingsFrom(v, x.Name)))
	}).run(o, vhostName)
}

// BindingsFrom lists the bindings of one exchange, in no order.
func (o Operator) BindingsFrom(vhostName, source string) ([]state.Binding, error) {
	return withLock(o, access.Management, func() ([]state.Binding, error) {
		v, err := o.vhost(vhostName, access.Monitoring)
		if err != nil {
			return nil, err
		}
		return slices.Collect(leader.Paced(o.l, bindingsFrom(v, source))), nil
	})
}

// BindingsTo lists the bindings that lead to a queue or an exchange, in no order.
func (o Operator) BindingsTo(vhostName, destination string, toExchange bool) ([]state.Binding, error) {
	return withLock(o, access.Management, func() (bindings []state.Binding, err error) {
		v, err := o.vhost(vhostName, access.Monitoring)
		if err != nil {
			return nil, err
		}
		if !toExchange && v.Queues[destination] != nil {
			bindings = append(bindings, state.Binding{VHost: v.Name, Destination: destination, Key: destination})
		}
		for b := range leader.Paced(o.l, v.Graph.To(destination, toExchange)) {
			bindings = append(bindings, v.Binding(b))
		}
		return bindings, nil
	})
}

func bindingsFrom(v *leader.VHost, source string) iter.Seq[state.Binding] {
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

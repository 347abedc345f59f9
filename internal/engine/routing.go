package engine

import (
	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

var errRoutingOverLimit = refusal.Errorf(refusal.Invalid,
	"matching this message with the bindings takes more than the limit of %d steps: use fewer keys in CC and BCC, or simpler patterns", exchange.MaxRouteSteps)

func routable(keys []string, headers field.Table) exchange.Message {
	m := exchange.Message{Keys: keys}
	if len(headers) > 0 {
		m.Headers = func() map[string]string {
			values := map[string]string{}
			for name, value := range headers.All() {
				if _, repeated := values[string(name)]; !repeated {
					values[string(name)] = value.Canonical()
				}
			}
			return values
		}
	}
	return m
}

// preview is route for a publish that may yet have to wait. It counts nothing.
func (v *vhost) preview(p *publication) []string {
	e := v.e
	e.keys = append(append(append(e.keys[:0], p.routingKey), p.directions.CC...), p.directions.BCC...)
	v.Graph.Route(p.exchange, routable(e.keys, p.properties.Headers), v, &e.routed)
	e.pacing.previewed.add(&e.routed)
	return e.routed.Queues
}

// delayedQueues returns the queues that a message reaches by way of a delayed exchange.
func (v *vhost) delayedQueues(from string, keys []string, headers field.Table) map[string]bool {
	trace := exchange.Result{Trace: true}
	v.Graph.Route(from, routable(keys, headers), v, &trace)
	var behindDelay []string
	hops := map[string][]*exchange.Step{}
	for i := range trace.Steps {
		step := &trace.Steps[i]
		if step.Event != exchange.EventMatch && step.Event != exchange.EventAlternate {
			continue
		}
		if x := v.Exchanges[step.Exchange]; x != nil && x.Type == state.DelayedType && hops[x.Name] == nil {
			behindDelay = append(behindDelay, x.Name)
		}
		hops[step.Exchange] = append(hops[step.Exchange], step)
	}
	delayed := map[string]bool{}
	for i := 0; i < len(behindDelay); i++ {
		for _, hop := range hops[behindDelay[i]] {
			if hop.ToExchange {
				behindDelay = append(behindDelay, hop.Destination)
			} else {
				delayed[hop.Destination] = true
			}
		}
		delete(hops, behindDelay[i]) // so that a ring ends
	}
	return delayed
}

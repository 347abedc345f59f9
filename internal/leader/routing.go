package leader

import (
	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// ErrRoutingOverLimit refuses a message whose routing has been given up.
var ErrRoutingOverLimit = refusal.Errorf(refusal.Invalid,
	"matching this message with the bindings takes more than the limit of %d steps: use fewer keys in CC and BCC, or simpler patterns", exchange.MaxRouteSteps)

func routable(keys []string, p *message.Properties) exchange.Message {
	m := exchange.Message{Keys: keys, MessageID: p.MessageID, CorrelationID: p.CorrelationID, Timestamp: p.Timestamp}
	if headers := p.Headers; len(headers) > 0 {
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

// Alternate and HasQueue answer the routing graph's questions.
func (v *VHost) Alternate(name string) (string, bool) {
	x := v.Exchanges[name]
	if x == nil {
		return "", false
	}
	return settings.Alternate(x.Arguments, definitionOf(v.ExchangePolicy(name)))
}

func (v *VHost) HasQueue(name string) bool { return v.Queues[name] != nil }

// Route finds a message's queues, and reports what went wrong on the way. The result is valid until the next routing.
func (v *VHost) Route(from string, keys []string, p *message.Properties) *exchange.Result {
	result := v.Preview(from, keys, p)
	v.l.chargeRouting(&v.l.pacing.routing)
	traffic := v.Traffic[from]
	if traffic == nil {
		traffic = &Counters{}
		v.Traffic[from] = traffic
	}
	traffic.Published++
	traffic.Delivered += int64(len(result.Queues))
	for _, w := range result.Warnings {
		v.warnOfAlternate(w)
	}
	if len(result.Queues) == 0 {
		v.l.warnOfUnroutable(v.ExchangeSource(from), keys[0])
	}
	return result
}

// Preview is Route for a publish that may yet have to wait. It counts nothing.
func (v *VHost) Preview(from string, keys []string, p *message.Properties) *exchange.Result {
	v.Graph.Route(from, routable(keys, p), v, &v.l.routed)
	return &v.l.routed
}

// Trace is Preview with the steps of the way, in a result that the caller may keep.
func (v *VHost) Trace(from string, keys []string, p *message.Properties) *exchange.Result {
	result := &exchange.Result{Trace: true}
	v.Graph.Route(from, routable(keys, p), v, result)
	return result
}

// DelayedQueues returns the queues that a message reaches by way of a delayed exchange.
func (v *VHost) DelayedQueues(from string, keys []string, p *message.Properties) map[string]bool {
	trace := v.Trace(from, keys, p)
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

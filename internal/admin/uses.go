package admin

import (
	"cmp"
	"maps"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// Uses lists what has a place as its alternate, sends its dead letters there, or publishes there on a schedule. The place need not exist.
func (o Operator) Uses(vhostName string, p leader.Place) ([]view.Use, error) {
	uses, err := withLock(o, access.Management, func() (uses []view.Use, _ error) {
		v, err := o.vhost(vhostName, access.Monitoring)
		if err != nil {
			return nil, err
		}
		for name, x := range v.Exchanges {
			if alternate, ok := v.Alternate(name); ok && p == (leader.Place{Kind: view.KindExchange, Name: alternate}) {
				uses = append(uses, view.Use{Kind: view.KindExchange, Name: name, As: "alternate", Policy: setBy(v.ExchangePolicy(name), x.Arguments, alternateKey)})
			}
		}
		for q := range leader.Paced(o.l, v.LiveQueues()) {
			if sendsDeadLettersTo(q, p) {
				uses = append(uses, view.Use{Kind: view.KindQueue, Name: q.Name, As: "dead-letter", Policy: setBy(q.Policy, q.Arguments, "x-dead-letter-exchange")})
			}
		}
		for s := range leader.Paced(o.l, maps.Values(v.Schedules)) {
			if publishesTo(s, p) && o.seesSchedule(v, s) {
				uses = append(uses, view.Use{Kind: view.KindSchedule, Name: s.Name, As: "destination"})
			}
		}
		return uses, nil
	})
	slices.SortFunc(uses, func(a, b view.Use) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name)) })
	return uses, err
}

// alternateKey is both the argument and the policy key.
const alternateKey = "alternate-exchange"

func sendsDeadLettersTo(q *leader.Queue, p leader.Place) bool {
	to, key := q.Settings.DeadLetterExchange, q.Settings.DeadLetterKey
	if p.Kind == view.KindExchange {
		return to != nil && *to == p.Name
	}
	return to != nil && *to == "" && key != nil && *key == p.Name
}

func publishesTo(s *state.Schedule, p leader.Place) bool {
	envelope := message.Decode(s.Envelope)
	if p.Kind == view.KindExchange {
		return string(envelope.Exchange) == p.Name
	}
	return len(envelope.Exchange) == 0 && string(envelope.RoutingKey) == p.Name
}

// setBy returns the name of the policy from which a setting comes, or "" if it comes from the argument.
func setBy(p *state.Policy, arguments field.Table, argument string) string {
	if _, own := arguments.Get(argument); own || p == nil {
		return ""
	}
	return p.Name
}

package api

import (
	"cmp"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// deadLetterReasons are those for which a queue with a dead-letter exchange discards only what that cannot route.
var deadLetterReasons = []state.DiscardReason{state.Expired, state.OverLimit, state.Rejected}

// discardsAsked returns the test of whether the query wants a place's discards for a reason.
func (c *Call) discardsAsked(o admin.Operator) (func(leader.Place, state.DiscardReason) bool, error) {
	at, senders := c.place(), map[leader.Place]bool{}
	if c.flag("dead_letters") {
		if at == nil || c.path("vhost") == admin.Everywhere {
			return nil, badRequest("the query's dead_letters needs exchange, and the route of one virtual host")
		}
		uses, err := o.Uses(c.path("vhost"), *at)
		if err != nil {
			return nil, err
		}
		for _, use := range uses {
			senders[leader.Place{Kind: use.Kind, Name: use.Name}] = use.Kind == view.KindQueue
		}
	}
	return func(p leader.Place, reason state.DiscardReason) bool {
		return at == nil || *at == p || senders[p] && slices.Contains(deadLetterReasons, reason)
	}, c.malformed
}

func listDiscards(c *Call, o admin.Operator) error {
	reason := ""
	if c.query().Get("reason") != "" {
		reason = string(choice(c, "reason", state.DiscardReasons...))
	}
	asked, err := c.discardsAsked(o)
	if err != nil {
		return err
	}
	discards, err := o.Discards(c.path("vhost"), func(d *view.Discard) bool {
		return cmp.Or(reason, d.Reason) == d.Reason && asked(leader.Place{Kind: d.Kind, Name: d.Name}, state.DiscardReason(d.Reason)) &&
			c.searchFinds(d.Name, d.Exchange, d.RoutingKey, d.MessageID, d.CorrelationID, d.ReceivedID, d.Type)
	})
	return sendList(c, discards, err)
}

func countDiscards(c *Call, o admin.Operator) error {
	asked, err := c.discardsAsked(o)
	if err != nil {
		return err
	}
	counts, err := o.CountDiscards(c.path("vhost"), asked)
	return sendOne(c, counts, err)
}

package admin

import (
	"cmp"
	"iter"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// TopicPermissions lists those in one virtual host or Everywhere, of one user or, if user is empty, of all.
func (o Operator) TopicPermissions(vhostName, user string) ([]view.TopicPermission, error) {
	if err := o.id.Require(access.Administrator); err != nil {
		return nil, err
	}
	if user != "" {
		if _, err := o.User(user); err != nil {
			return nil, err
		}
	}
	return listing[*state.TopicPermission, view.TopicPermission]{
		pick: func(vhosts []*leader.VHost) iter.Seq[*state.TopicPermission] {
			var all []*state.TopicPermission
			for _, v := range vhosts {
				all = slices.AppendSeq(all, v.Topics.All())
			}
			return slices.Values(all)
		},
		order: func(a, b *state.TopicPermission) int {
			return cmp.Or(cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.User, b.User), cmp.Compare(a.Exchange, b.Exchange))
		},
		show: func(views []view.TopicPermission, p *state.TopicPermission) []view.TopicPermission {
			if user != "" && p.User != user {
				return views
			}
			return append(views, view.TopicPermission{User: p.User, VHost: p.VHost, Exchange: p.Exchange, Write: p.Write, Read: p.Read})
		},
	}.run(o, vhostName)
}

// PutTopicPermission acts on the user's live connections too, and leaves the bindings that they have made.
// first means that the user had none in the virtual host.
func (o Operator) PutTopicPermission(p state.TopicPermission) (first bool, err error) {
	return withLock(o, access.Administrator, func() (bool, error) {
		v := o.l.State.VHosts[p.VHost]
		first := v != nil && v.Topics[p.User] == nil
		return first, o.awaitChange(&state.Define{TopicPermissions: []state.TopicPermission{p}}, p.VHost, "topic permission set",
			"name", p.User, "exchange", p.Exchange, "write", p.Write, "read", p.Read)
	})
}

// DeleteTopicPermissions frees a user to use every key on one exchange, or if that is nil on all.
func (o Operator) DeleteTopicPermissions(vhostName, user string, exchange *string) error {
	return o.do(access.Administrator, func() error {
		v := o.l.State.VHosts[vhostName]
		if v == nil || v.Topics[user] == nil {
			return NoTopicPermission(vhostName, user)
		}
		remove, details := &state.Remove{}, []string{"name", user}
		if exchange != nil {
			details = append(details, "exchange", *exchange)
		}
		for name := range v.Topics[user] {
			if exchange == nil || name == *exchange {
				remove.TopicPermissions = append(remove.TopicPermissions, state.TopicPermission{VHost: vhostName, User: user, Exchange: name})
			}
		}
		if remove.TopicPermissions == nil { // which is no error in RabbitMQ
			return nil
		}
		return o.awaitChange(remove, vhostName, "topic permission deleted", details...)
	})
}

// NoTopicPermission is the refusal for a user who has none in a virtual host.
func NoTopicPermission(vhost, user string) error {
	return refusal.Errorf(refusal.NotFound, "user '%s' has no topic permission in vhost '%s'", user, vhost)
}

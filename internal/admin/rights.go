package admin

import (
	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// Rights says what the user's own permission allows in a virtual host, for names that need not exist.
func (o Operator) Rights(vhostName string, names view.Names) (view.Rights, error) {
	if count := len(names.Queues) + len(names.Exchanges); count > MaxPage {
		return view.Rights{}, refusal.Errorf(refusal.Invalid, "%d names were given, and the limit for one request is %d", count, MaxPage)
	}
	rights := view.Rights{Queues: make([]view.Grant, len(names.Queues)), Exchanges: make([]view.Grant, len(names.Exchanges))}
	v, err := withLock(o, access.Management, func() (*state.VHost, error) {
		v, err := o.vhost(vhostName, access.Monitoring)
		if err != nil {
			return nil, err
		}
		some := func(u access.Use) bool { return o.id.MayUseSome(v.VHost, u) }
		rights.Permitted, rights.Any = o.id.MayEnter(v.VHost), view.Grant{Configure: some(access.Configure), Write: some(access.Write), Read: some(access.Read)}
		return v.VHost, nil
	})
	// Each name has its own hold of the lock, since a pattern can be costly.
	for i := 0; i < len(names.Queues) && err == nil; i++ {
		rights.Queues[i], err = o.grant(v, view.KindQueue, names.Queues[i])
	}
	for i := 0; i < len(names.Exchanges) && err == nil; i++ {
		rights.Exchanges[i], err = o.grant(v, view.KindExchange, names.Exchanges[i])
	}
	return rights, err
}

func (o Operator) grant(v *state.VHost, kind, name string) (view.Grant, error) {
	return withLock(o, access.Management, func() (view.Grant, error) {
		return view.Grant{Configure: o.may(access.Configure, v, kind, name), Write: o.may(access.Write, v, kind, name), Read: o.may(access.Read, v, kind, name)}, nil
	})
}

func (o Operator) may(u access.Use, v *state.VHost, kind, name string) bool {
	return o.l.Patterns.Permit(v, o.id, u, kind, name) == nil
}

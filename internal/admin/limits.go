package admin

import (
	"maps"
	"slices"
	"strconv"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// showLimits returns a copy, which is not nil.
func showLimits(limits state.Limits) view.Limits {
	shown := view.Limits{}
	maps.Copy(shown, limits)
	return shown
}

// VHostLimits lists those of one virtual host, or Everywhere. As in RabbitMQ, one that has none is left out.
func (o Operator) VHostLimits(vhostName string) ([]view.VHostLimits, error) {
	return withLock(o, access.Management, func() (all []view.VHostLimits, err error) {
		vhosts, err := o.scope(vhostName)
		if err != nil {
			return nil, err
		}
		for _, v := range vhosts {
			if len(v.Limits) > 0 {
				all = append(all, view.VHostLimits{VHost: v.Name, Value: showLimits(v.Limits)})
			}
		}
		return all, nil
	})
}

// limitedUsers returns, in order, those who have limits: the named one, or all if name is empty. A user who
// does not monitor is shown no one else.
func (o Operator) limitedUsers(name string) ([]string, error) {
	if name != "" && name != o.id.Name {
		if err := o.id.Require(access.Monitoring); err != nil {
			return nil, err
		}
		if o.l.State.Users[name] == nil {
			return nil, noUser(name)
		}
	}
	if name == "" && o.id.Is(access.Monitoring) {
		return slices.Sorted(maps.Keys(o.l.State.UserLimits)), nil
	}
	if name == "" {
		name = o.id.Name
	}
	if o.l.State.UserLimits[name] == nil {
		return nil, nil
	}
	return []string{name}, nil
}

// UserLimits lists those of one user, or of all if name is empty.
func (o Operator) UserLimits(name string) ([]view.UserLimits, error) {
	return withLock(o, access.Management, func() (all []view.UserLimits, err error) {
		users, err := o.limitedUsers(name)
		for _, user := range users {
			all = append(all, view.UserLimits{User: user, Value: showLimits(o.l.State.UserLimits[user])})
		}
		return all, err
	})
}

// SetLimits sets some that package definitions has checked. What is already over a limit stays.
func (o Operator) SetLimits(limits ...state.Limit) error {
	return o.do(access.Administrator, func() error {
		_, err := o.l.AwaitCommit(&state.Define{Limits: limits})
		if err == nil {
			o.auditLimits("limit set", limits)
		}
		return err
	})
}

// ClearLimits removes some. As in RabbitMQ, it is no error if one is not set.
func (o Operator) ClearLimits(limits ...state.Limit) error {
	return o.do(access.Administrator, func() error {
		if err := (&state.Define{Limits: limits}).Check(o.l.State); err != nil {
			return err
		}
		var set []state.Limit
		for _, l := range limits {
			if value, ok := o.l.State.LimitsBeside(l)[l.Name]; ok {
				l.Value = value
				set = append(set, l)
			}
		}
		_, err := o.l.AwaitCommit(&state.Remove{Limits: set})
		if err == nil {
			o.auditLimits("limit cleared", set)
		}
		return err
	})
}

func (o Operator) auditLimits(what string, limits []state.Limit) {
	for _, l := range limits {
		details := []string{"limit", l.Name, "value", strconv.FormatInt(l.Value, 10)}
		if l.VHost == "" {
			details = append(details, "name", l.User)
		}
		o.l.Audit(o.id.Name, l.VHost, what, details...)
	}
}

// appendLimits adds those of the virtual host or the user that of names.
func appendLimits(all []state.Limit, of state.Limit, limits state.Limits) []state.Limit {
	for of.Name, of.Value = range limits {
		all = append(all, of)
	}
	return all
}

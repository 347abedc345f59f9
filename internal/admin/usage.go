package admin

import (
	"fmt"
	"math"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

func gauge(used int64, limits state.Limits, name string) view.Gauge {
	limit, bounded := limits.Bound(name)
	if !bounded {
		return view.Gauge{Used: used}
	}
	// A limit of 0 shuts something off on purpose, and needs no notice while it is kept.
	return view.Gauge{Used: used, Limit: &limit, Near: used > 0 && used >= limit-limit/5}
}

func (a *Admin) usageOf(v *leader.VHost) view.Usage {
	stored := a.Leader.State.Usage(v.VHost)
	return view.Usage{
		VHost:       v.Name,
		Bytes:       gauge(stored.Total(), v.Limits, state.MaxBytes),
		Queues:      gauge(v.QueueCount(), v.Limits, state.MaxQueues),
		Connections: gauge(a.Sessions.TallyOfVHost(v.VHost).Connections, v.Limits, state.MaxConnections),
		PublishRate: gauge(int64(math.Round(v.PublishRate())), v.Limits, state.MaxPublishRate),
		Stored:      view.StoredBytes(stored),
	}
}

func (a *Admin) usageOfUser(name string) view.UserUsage {
	open, limits := a.Sessions.TallyOfUser(name), a.Leader.State.UserLimits[name]
	return view.UserUsage{
		User: name, Connections: gauge(open.Connections, limits, state.MaxConnections), Channels: gauge(open.Channels, limits, state.MaxChannels),
	}
}

// Usage lists that of one virtual host, or Everywhere.
func (o Operator) Usage(vhostName string) ([]view.Usage, error) {
	return listing[*leader.VHost, view.Usage]{
		pick: slices.Values[[]*leader.VHost],
		show: func(views []view.Usage, v *leader.VHost) []view.Usage { return append(views, o.a.usageOf(v)) },
	}.run(o, vhostName)
}

// UserUsage lists that of the users who have limits.
func (o Operator) UserUsage() ([]view.UserUsage, error) {
	return withLock(o, access.Management, func() (all []view.UserUsage, err error) {
		users, err := o.limitedUsers("")
		for _, user := range users {
			all = append(all, o.a.usageOfUser(user))
		}
		return all, err
	})
}

// atLimit says what happens there.
var atLimit = map[string]string{
	state.MaxBytes:       "publishes and uploads are refused",
	state.MaxQueues:      "new queues are refused",
	state.MaxConnections: "new connections are refused",
	state.MaxChannels:    "new channels are refused",
	state.MaxPublishRate: "publishers are slowed",
}

// appendNear adds a problem for each gauge that is near its limit. p says whose they are.
func appendNear(problems []view.Problem, p view.Problem, noun string, gauges []view.NamedGauge) []view.Problem {
	for _, g := range gauges {
		if g.Near {
			p.Problem, p.Limit = view.ProblemNearLimit, g.Name
			p.Text = fmt.Sprintf("%s '%s' uses %d of its %s of %d. At the limit, %s.", noun, p.Name, g.Used, g.Name, *g.Limit, atLimit[g.Name])
			problems = append(problems, p)
		}
	}
	return problems
}

// nearLimits needs the lock.
func (a *Admin) nearLimits() (problems []view.Problem) {
	for _, v := range a.Leader.State.VHosts {
		if len(v.Limits) > 0 {
			usage := a.usageOf(a.Leader.VHost(v))
			problems = appendNear(problems, view.Problem{VHost: v.Name, Kind: view.KindVHost, Name: v.Name}, "Virtual host", usage.Gauges())
		}
	}
	for name := range a.Leader.State.UserLimits {
		usage := a.usageOfUser(name)
		problems = appendNear(problems, view.Problem{Kind: view.KindUser, Name: name}, "User", usage.Gauges())
	}
	return problems
}

// visibleNearLimits needs the lock.
func (o Operator) visibleNearLimits(vhostName string) []view.Problem {
	return slices.DeleteFunc(o.a.nearLimits(), func(p view.Problem) bool {
		if p.Kind == view.KindUser {
			return vhostName != Everywhere || p.Name != o.id.Name && !o.id.Is(access.Monitoring)
		}
		return !o.covers(vhostName, p.VHost)
	})
}

// logNearLimits logs each limit once as it comes near. It needs the lock.
func (a *Admin) logNearLimits() {
	near := map[view.Problem]bool{}
	for _, p := range a.nearLimits() {
		key := view.Problem{Kind: p.Kind, Name: p.Name, Limit: p.Limit}
		near[key] = true
		if !a.nearBefore[key] {
			a.Leader.Config.Logger.Warn("80% of a limit is used", "kind", p.Kind, "name", p.Name, "limit", p.Limit, "detail", p.Text)
		}
	}
	a.nearBefore = near
}

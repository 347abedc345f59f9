package definitions

import (
	"cmp"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// CheckExport names the first name or key in d that JSON would alter. In AMQP they are any bytes.
func CheckExport(d *state.Define) error {
	notText := func(noun, name, vhost string) error {
		return fmt.Errorf("the %s %q in virtual host %q is not UTF-8, so JSON cannot hold it: delete it, or take a backup instead", noun, name, vhost)
	}
	for _, u := range d.Users {
		if !utf8.ValidString(u.Name) {
			return fmt.Errorf("the user %q is not UTF-8, so JSON cannot hold it: delete it, or take a backup instead", u.Name)
		}
	}
	for _, q := range d.Queues {
		if !utf8.ValidString(q.Name) {
			return notText("queue", q.Name, q.VHost)
		}
	}
	for _, x := range d.Exchanges {
		if !utf8.ValidString(x.Name) {
			return notText("exchange", x.Name, x.VHost)
		}
	}
	for _, b := range d.Bindings {
		if !utf8.ValidString(b.Key) {
			return fmt.Errorf("exchange %q: %w", b.Source, notText("binding key", b.Key, b.VHost))
		}
	}
	return nil
}

// Export puts definitions in order and in RabbitMQ's format. Given a virtual host, it writes the
// format for one, in which objects do not name it.
func Export(d *state.Define, vhost, version string) *Document {
	where := func(name string) string {
		if vhost != "" {
			return ""
		}
		return name
	}
	doc := &Document{
		RabbitVersion: view.RabbitMQVersion, ProductName: view.ProductName, ProductVersion: version, OriginalVHost: vhost, Parameters: exportLinks(d, where),
		Policies: sorted(withoutOperators(d.Policies), func(p state.Policy) (Policy, []string) {
			return Policy{where(p.VHost), p.Name, p.Pattern, p.ApplyTo, p.Definition, p.Priority, false}, []string{p.VHost, p.Name}
		}),
		Queues: sorted(d.Queues, func(q state.QueueDef) (queue, []string) {
			given := declared{q.Durable, q.AutoDelete, exactTable(q.Arguments)}
			return queue{Name: q.Name, VHost: where(q.VHost), declared: given, Paused: q.Pause}, []string{q.VHost, q.Name}
		}),
		Exchanges: sorted(d.Exchanges, func(x state.Exchange) (exchange, []string) {
			given := declared{x.Durable, x.AutoDelete, exactTable(x.Arguments)}
			return exchange{Name: x.Name, VHost: where(x.VHost), Type: x.Type, Internal: x.Internal, declared: given}, []string{x.VHost, x.Name}
		}),
		Bindings: sorted(d.Bindings, func(b state.Binding) (binding, []string) {
			out := binding{
				Source: b.Source, VHost: where(b.VHost), Destination: b.Destination, DestinationType: view.KindOf(b.ToExchange),
				RoutingKey: b.Key, Arguments: exactTable(b.Arguments),
			}
			return out, []string{b.VHost, b.Source, out.DestinationType, b.Destination, b.Key, b.Arguments.Canonical()}
		}),
		Schedules: sorted(d.Schedules, func(def state.ScheduleDef) (Schedule, []string) {
			s := ScheduleOf(def)
			s.VHost = where(def.VHost)
			return s, []string{def.VHost, def.Name}
		}),
	}
	if vhost == "" {
		exportAccess(d, doc)
	}
	exportLimits(d, doc, where)
	return doc
}

func exportAccess(d *state.Define, doc *Document) {
	doc.TopicPermissions = sorted(d.TopicPermissions, exportTopicPermission)
	doc.GlobalParameters = sorted(d.Settings, func(s state.Setting) (parameter, []string) {
		return parameter{Name: s.Name, Value: field.String(s.Value)}, []string{s.Name}
	})
	doc.Users = sorted(d.Users, func(u state.User) (User, []string) {
		given := view.UserSettings{PasswordHash: &u.PasswordHash, HashingAlgorithm: u.Algorithm, Tags: new(view.Tags(u.Tags))}
		return User{Name: u.Name, UserSettings: given}, []string{u.Name}
	})
	doc.VHosts = sorted(d.VHosts, func(v state.VHostDef) (VHost, []string) {
		given := view.VHostSettings{Description: v.Description, Tags: v.Tags, DefaultQueueType: cmp.Or(v.DefaultQueueType, "classic")}
		return VHost{Name: v.Name, VHostSettings: given, Metadata: metadata{VHostSettings: given}}, []string{v.Name}
	})
	doc.Permissions = sorted(d.Permissions, func(p state.Permission) (Permission, []string) {
		return Permission{p.User, p.VHost, p.Configure, p.Write, p.Read}, []string{p.VHost, p.User}
	})
}

// sorted converts each item, and orders them by the keys that convert gives. It never returns nil.
func sorted[From, To any](items []From, convert func(From) (To, []string)) []To {
	type keyed struct {
		item *To
		key  []string
	}
	all := make([]keyed, len(items))
	for i, from := range items {
		to, key := convert(from)
		all[i] = keyed{&to, key}
	}
	slices.SortFunc(all, func(a, b keyed) int { return slices.Compare(a.key, b.key) })
	out := make([]To, len(all))
	for i, k := range all {
		out[i] = *k.item
	}
	return out
}

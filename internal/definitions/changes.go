package definitions

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// Describe adds to a report the name of all that a planned command would create or change. importer is
// the user who asks, and clusterName the present one. The caller holds the state's lock.
func Describe(m *state.Machine, d *state.Define, importer, clusterName string, report *view.ImportReport) {
	n := &narrator{planner{m: m}, importer, report}
	for _, s := range d.Settings {
		if s.Name == state.ClusterNameSetting && s.Value != clusterName {
			n.add("cluster name", "", s.Value, false, differs("it", clusterName, s.Value))
			n.caution("It renames the cluster from '%s' to '%s'.", clusterName, s.Value)
		}
	}
	for i := range d.Users {
		n.user(&d.Users[i])
	}
	for _, v := range d.VHosts {
		old := n.in(v.Name)
		n.add("virtual host", "", v.Name, old == unmade, differs("its description", old.Description, v.Description), differs("its list of tags", joined(old.Tags), joined(v.Tags)),
			differs("its default queue type", settings.QueueType(nil, old.DefaultQueueType), settings.QueueType(nil, v.DefaultQueueType)))
	}
	for i := range d.Permissions {
		n.permission(&d.Permissions[i])
	}
	for i := range d.TopicPermissions {
		n.topicPermission(&d.TopicPermissions[i])
	}
	for i := range d.Policies {
		n.policy(&d.Policies[i])
	}
	for _, l := range d.Limits {
		n.limit(l)
	}
	for i := range d.Parameters {
		n.link(&d.Parameters[i])
	}
	for _, x := range d.Exchanges {
		n.add(view.KindExchange, x.VHost, x.Name, true)
	}
	for _, q := range d.Queues {
		n.add(view.KindQueue, q.VHost, q.Name, n.in(q.VHost).Queues[q.Name] == nil, "it is paused")
	}
	for _, b := range d.Bindings {
		n.add("binding", b.VHost, fmt.Sprintf("from '%s' to %s '%s' with the key '%s'", b.Source, view.KindOf(b.ToExchange), b.Destination, b.Key), true)
	}
}

type narrator struct {
	planner  planner
	importer string
	report   *view.ImportReport
}

func (n *narrator) in(vhost string) *state.VHost { return n.planner.in(vhost) }

// add passes over the details that are empty, and all those of what is new.
func (n *narrator) add(kind, vhost, name string, created bool, details ...string) {
	n.planner.pace()
	change := view.ImportChange{Kind: kind, VHost: vhost, Name: name, Created: created}
	if !created {
		change.Details = slices.DeleteFunc(details, func(detail string) bool { return detail == "" })
	}
	n.report.Changes = append(n.report.Changes, change)
}

func (n *narrator) caution(format string, args ...any) {
	n.report.Cautions = append(n.report.Cautions, fmt.Sprintf(format, args...))
}

func differs(what, old, next string) string {
	if old == next {
		return ""
	}
	return fmt.Sprintf("%s goes from '%s' to '%s'", what, old, next)
}

func joined(tags []string) string { return strings.Join(tags, ", ") }

func (n *narrator) user(u *state.User) {
	old := n.planner.m.Users[u.Name]
	if old == nil {
		n.add("user", "", u.Name, true)
		return
	}
	password := ""
	if u.PasswordHash != old.PasswordHash || u.Algorithm != old.Algorithm {
		password = "its password is replaced"
		if u.PasswordHash == "" {
			password = "its password is removed"
		}
	}
	n.add("user", "", u.Name, false, password, differs("its list of tags", joined(old.Tags), joined(u.Tags)))
	if u.Name != n.importer {
		return
	}
	next := access.Identity{Tags: u.Tags}
	if password != "" {
		n.caution("It replaces your own password with the file's, or with none if that has none. Your console sessions end.")
	}
	if !next.Is(access.Administrator) {
		n.caution("It takes away your own tag administrator.")
	}
	n.report.EndsLogin = password != "" || !next.Is(access.Management)
}

func (n *narrator) permission(p *state.Permission) {
	stored := n.in(p.VHost).Permissions[p.User]
	old := cmp.Or(stored, p)
	n.add("permission", p.VHost, p.User, stored == nil,
		differs("configure", old.Configure, p.Configure), differs("write", old.Write, p.Write), differs("read", old.Read, p.Read))
	if stored != nil && p.User == n.importer {
		n.caution("It changes your own permission in virtual host '%s'.", p.VHost)
	}
}

func (n *narrator) policy(p *state.Policy) {
	stored := n.in(p.VHost).PoliciesOfKind(p.Operator)[p.Name]
	old := cmp.Or(stored, p)
	definition := ""
	if old.Definition.Canonical() != p.Definition.Canonical() {
		definition = differs("its definition", jsonOf(old.Definition), jsonOf(p.Definition))
	}
	n.add(view.PolicyNoun(p.Operator), p.VHost, p.Name, stored == nil, differs("its pattern", old.Pattern, p.Pattern), differs("apply-to", old.ApplyTo, p.ApplyTo),
		differs("its priority", fmt.Sprint(old.Priority), fmt.Sprint(p.Priority)), definition)
}

func jsonOf(t field.Table) string {
	text, _ := t.MarshalJSON() // it cannot fail
	return string(text)
}

package definitions

import (
	"cmp"
	"fmt"
	"slices"

	routing "github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/auth"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// Missing returns the command that creates what the state lacks, or nil if it lacks nothing. What
// exists stays as it is, apart from the defaults of a new broker: a guest whose password everyone
// knows, and a virtual host with no queue and no default queue type. The caller holds the state's lock.
func (f *File) Missing(m *state.Machine) (*state.Define, error) {
	return (&planner{m: m, onlyMissing: true}).plan(f)
}

// Plan returns the command that makes the state agree with the file, or nil if it does, and what that
// changes. It refuses a queue or an exchange that exists with other settings. The caller holds the state's lock.
func (f *File) Plan(m *state.Machine) (*state.Define, view.ImportReport, error) {
	p := planner{m: m}
	define, err := p.plan(f)
	return define, p.report, err
}

// A planner compares a file with the state, keeps the definitions that would change it, and counts them
// for the report. It runs under the state's lock, which pace lets go of at intervals.
type planner struct {
	m           *state.Machine
	onlyMissing bool
	report      view.ImportReport
	changes     int
	conflict    error
	steps       int
}

// pace keeps a large file from holding up the broker. Apply checks again what changes meanwhile.
func (p *planner) pace() {
	p.steps++
	p.m.Pace(p.steps)
}

// A comparison is how a definition compares with the state.
type comparison struct {
	exists, same bool
	isDefault    bool // it is as a new broker has it
}

func sift[T any](p *planner, kind string, given []T, compare func(*T) comparison) (needed []T) {
	for i := range given {
		p.pace()
		switch s := compare(&given[i]); {
		case !s.exists:
			p.report.Created[kind]++
		case !s.same && (!p.onlyMissing || s.isDefault):
			p.report.Updated[kind]++
		default:
			p.report.Unchanged[kind]++
			continue
		}
		needed = append(needed, given[i])
		p.changes++
	}
	return needed
}

func (p *planner) plan(f *File) (*state.Define, error) {
	p.report = view.ImportReport{
		Created: map[string]int{}, Updated: map[string]int{}, Unchanged: map[string]int{},
		Skipped: append([]string{}, f.Skipped...), Warnings: append([]string{}, f.Warnings...),
	}
	given := &f.define
	if err := cmp.Or(given.CheckAtPace(p.m, p.pace), p.checkBindings(given)); err != nil {
		return nil, refusal.Errorf(refusal.Invalid, "nothing was imported: %s", refusal.From(err).Text)
	}
	define := &state.Define{
		Settings:    sift(p, "global_parameters", given.Settings, p.setting),
		Users:       sift(p, "users", given.Users, p.user),
		VHosts:      sift(p, "vhosts", given.VHosts, p.vhost),
		Permissions: sift(p, "permissions", given.Permissions, p.permission),
		Policies:    sift(p, "policies", given.Policies, p.policy),
		Exchanges:   sift(p, "exchanges", given.Exchanges, p.exchange),
		Queues:      sift(p, "queues", given.Queues, p.queue),
		Bindings:    sift(p, "bindings", given.Bindings, p.binding),
		Schedules:   sift(p, "schedules", given.Schedules, p.schedule),
		Parameters:  sift(p, "parameters", given.Parameters, p.link),

		TopicPermissions: sift(p, "topic_permissions", given.TopicPermissions, p.topicPermission),
	}
	define.Limits = sift(p, "limits", given.Limits, p.limit)
	p.conflict = cmp.Or(p.conflict, p.checkQueueLimits(given, define))
	if p.conflict != nil || p.changes == 0 {
		return nil, p.conflict
	}
	if err := define.CheckAdministrator(p.m); err != nil {
		return nil, refusal.Errorf(refusal.Invalid, "nothing was imported: %s", refusal.From(err).Text)
	}
	return define, nil
}

// in returns an empty virtual host for one that is yet to be made.
func (p *planner) in(name string) *state.VHost {
	if v := p.m.VHosts[name]; v != nil {
		return v
	}
	return unmade
}

var unmade = &state.VHost{}

func (p *planner) checkBindings(given *state.Define) error {
	kinds := map[state.Name]routing.Kind{}
	for _, x := range given.Exchanges {
		kinds[state.Name{VHost: x.VHost, Name: x.Name}] = x.Kind()
	}
	for _, b := range given.Bindings {
		p.pace()
		kind := kinds[state.Name{VHost: b.VHost, Name: b.Source}]
		if x := cmp.Or(p.in(b.VHost).Exchanges[b.Source], state.Builtin(b.Source)); x != nil {
			kind = x.Kind()
		}
		if err := settings.CheckBinding(kind, b.Key, b.Arguments); err != nil {
			return at(fmt.Sprintf("the binding from %s to '%s'", object{view.KindExchange, b.VHost, b.Source}, b.Destination), err)
		}
	}
	return nil
}

func (p *planner) setting(s *state.Setting) comparison {
	value, exists := p.m.Settings[s.Name]
	return comparison{exists: exists, same: value == s.Value}
}

// IsDefaultGuest reports whether u, which may be nil, is guest with the password that everyone knows.
func IsDefaultGuest(u *state.User) bool {
	return u != nil && u.Name == access.Guest && u.Algorithm == auth.RabbitSHA256 && auth.Verify(u.Algorithm, u.PasswordHash, access.Guest)
}

func (p *planner) user(u *state.User) comparison {
	old := p.m.Users[u.Name]
	same := old != nil && old.PasswordHash == u.PasswordHash && old.Algorithm == u.Algorithm && slices.Equal(old.Tags, u.Tags)
	return comparison{old != nil, same, IsDefaultGuest(old)}
}

func (p *planner) vhost(v *state.VHostDef) comparison {
	old := p.in(v.Name)
	same := settings.QueueType(nil, old.DefaultQueueType) == settings.QueueType(nil, v.DefaultQueueType) &&
		old.Description == v.Description && slices.Equal(old.Tags, v.Tags)
	return comparison{old != unmade, same, v.Name == "/" && old.DefaultQueueType == "" && !hasOwnQueues(old)}
}

func hasOwnQueues(v *state.VHost) bool {
	return len(v.Queues) > 1 || len(v.Queues) == 1 && v.Queues[leader.UnroutableQueue] == nil
}

func (p *planner) permission(given *state.Permission) comparison {
	old := p.in(given.VHost).Permissions[given.User]
	return comparison{old != nil, old != nil && *old == *given, IsDefaultGuest(p.m.Users[given.User])}
}

func (p *planner) policy(given *state.Policy) comparison {
	old := p.in(given.VHost).PoliciesOfKind(given.Operator)[given.Name]
	return comparison{exists: old != nil, same: old != nil && old.Pattern == given.Pattern && old.ApplyTo == given.ApplyTo &&
		old.Priority == given.Priority && old.Definition.Canonical() == given.Definition.Canonical()}
}

func (p *planner) exchange(x *state.Exchange) comparison {
	old := p.in(x.VHost).Exchanges[x.Name]
	if old != nil {
		p.refuse(object{view.KindExchange, x.VHost, x.Name}, settings.DeclaredExchangeDifference(x, old))
	}
	return comparison{exists: old != nil, same: true}
}

func (p *planner) queue(q *state.QueueDef) comparison {
	v := p.in(q.VHost)
	old := v.Queues[q.Name]
	if old != nil {
		p.refuse(object{view.KindQueue, q.VHost, q.Name}, settings.DeclaredQueueDifference(q, &old.QueueDef, v.DefaultQueueType))
	}
	// As with links and schedules, a file can pause, and never resumes.
	return comparison{exists: old != nil, same: old != nil && (!q.Pause || old.PausedAt != 0)}
}

func (p *planner) refuse(o object, d *settings.Difference) {
	if d != nil && !p.onlyMissing && p.conflict == nil {
		p.conflict = refusal.Errorf(refusal.Invalid, "nothing was imported: %s exists with %s %s, and the file has %s. Delete it first, or change the file",
			o, d.Name, d.Current, d.Received)
	}
}

func (p *planner) binding(b *state.Binding) comparison {
	v := p.in(b.VHost)
	return comparison{exists: v.Exchanges[b.Source] != nil && v.Graph.Has(b.Edge()), same: true}
}

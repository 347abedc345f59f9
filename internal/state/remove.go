package state

import (
	"maps"
	"slices"

	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
)

// A Name is an object's name within a virtual host.
type Name struct {
	VHost string `cbor:"1,keyasint"`
	Name  string `cbor:"2,keyasint"`
}

// A Remove deletes definitions, with all that depends on them. What does not exist is passed over.
type Remove struct {
	Bindings    []Binding `cbor:"1,keyasint,omitempty"`
	Queues      []uint64  `cbor:"2,keyasint,omitempty"`
	Exchanges   []Name    `cbor:"3,keyasint,omitempty"`
	Policies    []Name    `cbor:"4,keyasint,omitempty"`
	Permissions []Name    `cbor:"5,keyasint,omitempty"` // by user
	VHosts      []string  `cbor:"6,keyasint,omitempty"`
	Users       []string  `cbor:"7,keyasint,omitempty"`

	// IfUnused fails the command if an exchange has bindings, or a queue has deferred messages.
	IfUnused bool `cbor:"8,keyasint,omitempty"`
	// IfEmpty fails it if a queue has more messages than the Held that are out with consumers.
	IfEmpty bool  `cbor:"9,keyasint,omitempty"`
	Held    int64 `cbor:"10,keyasint,omitempty"`

	// From level 2 on.

	// Budget is the records that it may touch for what depends on the things that it names. See SetBudget.
	Budget int64 `cbor:"11,keyasint,omitempty"`
	// Journals go with their entries and cursors. They are named by their queues.
	Journals []Name `cbor:"12,keyasint,omitempty"`
	// Deleted is what a user has asked to delete, which is remembered.
	Deleted   []Subject `cbor:"13,keyasint,omitempty"`
	Schedules []Name    `cbor:"20,keyasint,omitempty"`
	// TopicPermissions need no patterns.
	TopicPermissions []TopicPermission `cbor:"22,keyasint,omitempty"`

	Limits           []Limit        `cbor:"60,keyasint,omitempty"`
	OperatorPolicies []Name         `cbor:"61,keyasint,omitempty"`
	Parameters       []ParameterRef `cbor:"80,keyasint,omitempty"`
}

func (*Remove) kind() kind { return kindRemove }

// InUse is the refusal to delete a queue or an exchange that is in use.
func InUse(noun, name, vhost string) error {
	return refusal.Errorf(refusal.Invalid, "%s '%s' in vhost '%s' in use", noun, name, vhost)
}

func (c *Remove) check(m *Machine) error {
	for _, id := range c.Queues {
		switch q := m.Queues[id]; {
		case q == nil:
		case c.IfUnused && q.Messages.Deferred > 0:
			return InUse("queue", q.Name, q.VHost)
		case c.IfEmpty && (q.Messages.Deferred > 0 || q.Messages.Count > c.Held || m.StreamLength(q) > 0):
			return refusal.Errorf(refusal.Invalid, "queue '%s' in vhost '%s' not empty", q.Name, q.VHost)
		}
	}
	for _, x := range c.Exchanges {
		if v := m.VHosts[x.VHost]; v != nil && c.IfUnused && v.Graph.CountFrom(x.Name) > 0 {
			return InUse("exchange", x.Name, x.VHost)
		}
	}
	return m.keepAdministrator(nil, c.Users)
}

func (c *Remove) apply(m *Machine) error {
	if err := c.check(m); err != nil {
		return err
	}
	for _, s := range c.Deleted {
		m.rememberDeletion(s)
	}
	for _, b := range c.Bindings {
		if v := m.VHosts[b.VHost]; v != nil {
			c.removeBinding(m, v, b.Edge())
		}
	}
	for _, id := range c.Queues {
		if q := m.Queues[id]; q != nil {
			c.removeQueue(m, q)
		}
	}
	for _, x := range c.Exchanges {
		if v := m.VHosts[x.VHost]; v != nil {
			c.removeExchange(m, v, x.Name)
		}
	}
	for _, name := range c.Journals {
		if j := m.Journal(name.VHost, name.Name); j != nil {
			m.removeJournal(j)
		}
	}
	for _, ref := range c.Parameters {
		m.removeParameter(ref)
	}
	m.noteRedefinition()
	for _, name := range c.Schedules {
		if s := m.Schedule(name); s != nil {
			m.removeSchedule(s)
		}
	}
	m.removePolicies(c.Policies, false)
	m.removePolicies(c.OperatorPolicies, true)
	for _, l := range c.Limits {
		m.removeLimit(l)
	}
	c.removeAccess(m)
	return nil
}

func (m *Machine) removePolicies(names []Name, operator bool) {
	changed := map[*VHost]bool{}
	for _, p := range names {
		if v := m.VHosts[p.VHost]; v != nil {
			v.usage.Definitions -= v.PoliciesOfKind(operator)[p.Name].Weight()
			delete(v.PoliciesOfKind(operator), p.Name)
			m.db.Delete(policyKey(operator, p.VHost, p.Name))
			changed[v] = true
		}
	}
	for v := range changed {
		m.events.Policies = append(m.events.Policies, v)
	}
}

func (c *Remove) removeBinding(m *Machine, v *VHost, b exchange.Binding) {
	if c.afford(m, func() *weighing { return weigh(v).binding(b.Source) }) {
		m.unbind(v, []exchange.Binding{b})
		return
	}
	m.db.Delete(bindingKey(v.Name, b))
	if v.Graph.Unbind(b) && v.Exchanges[b.Source].AutoDelete && v.Graph.CountFrom(b.Source) == 0 {
		m.condemn(condemned{tableExchange, v.Name, b.Source})
	}
}

func (c *Remove) removeQueue(m *Machine, q *Queue) {
	m.result.Count += max(0, q.Messages.Count-c.Held) + q.Messages.Deferred + m.StreamLength(q)
	if !c.afford(m, func() *weighing { return weigh(m.VHosts[q.VHost]).queue(q) }) {
		m.condemn(condemned{tableQueue, q.VHost, q.Name})
		return
	}
	m.discardAll(q, &q.Messages, q.Messages.Count+q.Messages.Deferred)
	m.removeQueue(q)
}

func (c *Remove) removeExchange(m *Machine, v *VHost, name string) {
	switch {
	case c.afford(m, func() *weighing { return weigh(v).exchange(name) }):
		m.unbind(v, m.removeExchange(v, name))
	case v.Exchanges[name] != nil:
		m.condemn(condemned{tableExchange, v.Name, name})
	}
}

func (c *Remove) removeAccess(m *Machine) {
	for _, p := range c.Permissions {
		m.removePermission(m.VHosts[p.VHost], p.Name)
	}
	for _, p := range c.TopicPermissions {
		m.removeTopicPermission(&p)
	}
	for _, name := range c.VHosts {
		switch v := m.VHosts[name]; {
		case v == nil:
		case c.afford(m, func() *weighing { return weigh(v).vhost() }):
			m.removeVHost(v)
		default:
			m.condemn(condemned{tableVHost, name, ""})
		}
	}
	for _, name := range c.Users {
		for _, v := range m.VHosts {
			m.removePermission(v, name)
			for _, p := range v.Topics[name] {
				m.removeTopicPermission(p)
			}
		}
		m.removeLimitsBeside(Limit{User: name})
		delete(m.Users, name)
		m.db.Delete(nameKey(tableUser, name))
		m.retireLogouts(name)
	}
	if len(c.Permissions)+len(c.TopicPermissions)+len(c.VHosts)+len(c.Users) > 0 {
		m.events.Access = true
	}
}

func (m *Machine) removePermission(v *VHost, user string) {
	if v != nil && v.Permissions[user] != nil {
		delete(v.Permissions, user)
		m.db.Delete(nameKey(tablePermission, v.Name, user))
	}
}

// unbind removes bindings, then each auto-delete exchange that has lost its last one, and so on.
func (m *Machine) unbind(v *VHost, bindings []exchange.Binding) {
	for i := 0; i < len(bindings); i++ {
		b := bindings[i]
		m.db.Delete(bindingKey(v.Name, b))
		// A binding to an exchange that has just been deleted has already left the graph.
		removed := v.Graph.Unbind(b) || b.ToExchange && v.Exchanges[b.Destination] == nil
		if source := v.Exchanges[b.Source]; removed && source != nil && source.AutoDelete && v.Graph.CountFrom(b.Source) == 0 {
			bindings = append(bindings, m.removeExchange(v, b.Source)...)
		}
	}
}

// removeExchange returns the exchange's bindings, which the caller must unbind.
func (m *Machine) removeExchange(v *VHost, name string) []exchange.Binding {
	bindings := slices.AppendSeq(slices.Collect(v.Graph.From(name)), v.Graph.To(name, true))
	v.Graph.Delete(name)
	if x := v.Exchanges[name]; x != nil {
		v.usage.Definitions -= x.Weight()
	}
	delete(v.Exchanges, name)
	m.forgetCondemned(condemned{tableExchange, v.Name, name})
	m.db.Delete(nameKey(tableExchange, v.Name, name))
	return bindings
}

func (m *Machine) removeQueue(q *Queue) {
	v := m.VHosts[q.VHost]
	m.unbind(v, slices.Collect(v.Graph.To(q.Name, false)))
	q.countAs(0)
	m.countIDs(q, -q.MessageIDs)
	v.usage.Definitions -= q.Weight()
	delete(v.Queues, q.Name)
	delete(m.Queues, q.ID)
	m.forgetCondemned(condemned{tableQueue, q.VHost, q.Name})
	m.db.Delete(numberKey(tableQueue, q.ID))
	if q.Messages.Count+q.Messages.Deferred > 0 {
		m.deleteLater(q.Messages.Prefix, leftover{})
	}
	m.dropGrouping(&q.Messages)
	if q.Deduplicates {
		m.deleteLater(q.ID, leftover{Table: tableDuplicate})
	}
	m.events.noteQueue(q, 0)
	if j := v.Journals[q.Name]; j != nil && q.Stream {
		m.removeJournal(j)
	} else if j != nil {
		m.trimInPassing(j, 0, 1)
	}
}

// removeVHost goes through maps in no fixed order, which is safe because no step takes a new id.
func (m *Machine) removeVHost(v *VHost) {
	m.discardVHost(v)
	for _, p := range v.Parameters {
		m.removeParameter(p.ParameterRef)
	}
	for _, s := range v.Schedules {
		m.removeSchedule(s)
	}
	for _, j := range v.Journals {
		m.removeJournal(j)
	}
	for _, q := range v.Queues {
		m.removeQueue(q)
	}
	for _, name := range slices.Collect(maps.Keys(v.Exchanges)) {
		m.unbind(v, m.removeExchange(v, name))
	}
	for name := range v.Policies {
		m.db.Delete(nameKey(tablePolicy, v.Name, name))
	}
	for name := range v.OperatorPolicies {
		m.db.Delete(policyKey(true, v.Name, name))
	}
	m.removeLimitsBeside(Limit{VHost: v.Name})
	for user := range v.Permissions {
		m.removePermission(v, user)
	}
	for p := range v.Topics.All() {
		m.removeTopicPermission(p)
	}
	delete(m.VHosts, v.Name)
	m.forgetCondemned(condemned{tableVHost, v.Name, ""})
	m.db.Delete(nameKey(tableVHost, v.Name))
	if m.Level() >= Level2 {
		m.seekOrphans()
	}
}

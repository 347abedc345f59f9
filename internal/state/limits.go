package state

import (
	"cmp"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
)

const (
	tableLimit          = 'N'
	tableOperatorPolicy = 'O'
)

// The names of the limits. The first is for both virtual hosts and users, and the last only for users.
const (
	MaxConnections = "max-connections"
	MaxQueues      = "max-queues"
	MaxBytes       = "max-bytes"
	MaxPublishRate = "max-publish-rate"
	MaxChannels    = "max-channels"
)

// UnroutableQueue keeps, if the broker is asked to, what no exchange could route.
const UnroutableQueue = "cloakroom.unroutable"

// A Limit bounds a virtual host or, if VHost is empty, a user. As in RabbitMQ, a negative one is kept and bounds nothing.
type Limit struct {
	VHost string `cbor:"1,keyasint,omitempty"`
	User  string `cbor:"2,keyasint,omitempty"`
	Name  string `cbor:"3,keyasint"`
	Value int64  `cbor:"4,keyasint,omitempty"`
}

func (l Limit) key() []byte { return nameKey(tableLimit, l.VHost, l.User, l.Name) }

// Limits has the values of those of one virtual host or user, by their names.
type Limits map[string]int64

// Bound returns the named limit, and reports whether it bounds anything.
func (ls Limits) Bound(name string) (int64, bool) {
	value, set := ls[name]
	return value, set && value >= 0
}

// LimitsBeside returns the limits of the virtual host or the user that l is for.
func (m *Machine) LimitsBeside(l Limit) Limits {
	if v := m.VHosts[l.VHost]; v != nil {
		return v.Limits
	}
	return m.UserLimits[l.User]
}

func (m *Machine) loadLimits() {
	m.UserLimits = map[string]Limits{}
	loadTable(m, tableLimit, m.addLimit)
	loadTable(m, tableOperatorPolicy, func(p *Policy) { m.VHosts[p.VHost].OperatorPolicies[p.Name] = p })
}

func (m *Machine) addLimit(l Limit) {
	if l.VHost == "" && m.UserLimits[l.User] == nil {
		m.UserLimits[l.User] = Limits{}
	}
	m.LimitsBeside(l)[l.Name] = l.Value
}

func (m *Machine) setLimit(l Limit) {
	m.addLimit(l)
	store(m, l.key(), l)
	m.events.Limits = true
}

func (m *Machine) removeLimit(l Limit) {
	delete(m.LimitsBeside(l), l.Name)
	if len(m.UserLimits[l.User]) == 0 {
		delete(m.UserLimits, l.User)
	}
	m.db.Delete(l.key())
	m.events.Limits = true
}

// removeLimitsBeside is for a virtual host or a user that is going.
func (m *Machine) removeLimitsBeside(l Limit) {
	for l.Name = range m.LimitsBeside(l) {
		m.removeLimit(l)
	}
}

// PoliciesOfKind returns the operator policies, or else the ordinary ones.
func (v *VHost) PoliciesOfKind(operator bool) map[string]*Policy {
	if operator {
		return v.OperatorPolicies
	}
	return v.Policies
}

func policyKey(operator bool, vhost, name string) []byte {
	if operator {
		return nameKey(tableOperatorPolicy, vhost, name)
	}
	return nameKey(tablePolicy, vhost, name)
}

// QueueCount returns what counts towards MaxQueues: all but the one that the broker gives to every virtual host.
func (v *VHost) QueueCount() int64 {
	if q := v.Queues[UnroutableQueue]; q != nil && q.Parking {
		return int64(len(v.Queues)) - 1
	}
	return int64(len(v.Queues))
}

// checkQueueLimit is for a declaration, which has one queue. The text is RabbitMQ's.
func (c *Define) checkQueueLimit(m *Machine) error {
	if !c.Declared {
		return nil
	}
	for _, q := range c.Queues {
		v := cmp.Or(m.VHosts[q.VHost], &VHost{})
		if limit, bounded := v.Limits.Bound(MaxQueues); bounded && v.Queues[q.Name] == nil && v.QueueCount() >= limit {
			return refusal.Errorf(refusal.Invalid, "cannot declare queue '%s': queue limit in vhost '%s' (%d) is reached", q.Name, v.Name, limit)
		}
	}
	return nil
}

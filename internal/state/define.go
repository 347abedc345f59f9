package state

import (
	"cmp"
	"maps"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// A Define adds definitions, all of them or none. Exchanges, queues and bindings that exist stay as
// they are; the other kinds are replaced.
type Define struct {
	Settings    []Setting    `cbor:"1,keyasint,omitempty"`
	Users       []User       `cbor:"2,keyasint,omitempty"`
	VHosts      []VHostDef   `cbor:"3,keyasint,omitempty"`
	Permissions []Permission `cbor:"4,keyasint,omitempty"`
	Policies    []Policy     `cbor:"5,keyasint,omitempty"`
	Exchanges   []Exchange   `cbor:"6,keyasint,omitempty"`
	Queues      []QueueDef   `cbor:"7,keyasint,omitempty"`
	Bindings    []Binding    `cbor:"8,keyasint,omitempty"`

	// From level 2 on.
	Logouts      []Logout      `cbor:"9,keyasint,omitempty"`
	Restorations []Restoration `cbor:"10,keyasint,omitempty"`
	Schedules    []ScheduleDef `cbor:"20,keyasint,omitempty"`
	// Blobs are the large bodies of the Schedules.
	Blobs []NewBlob `cbor:"21,keyasint,omitempty"`

	TopicPermissions []TopicPermission `cbor:"22,keyasint,omitempty"`
	Limits           []Limit           `cbor:"60,keyasint,omitempty"`
	// Declared holds its queue to MaxQueues. The broker's own queues are not, since confirmed messages need them.
	Declared   bool        `cbor:"61,keyasint,omitempty"`
	Parameters []Parameter `cbor:"80,keyasint,omitempty"`
}

func (*Define) kind() kind { return kindDefine }

// Slices returns commands that together do what c does, each with little work. Users, virtual hosts
// and what else is few come first and together, so that there is never a moment with no administrator.
func (c *Define) Slices() []*Define { return c.slicesOf(1024) }

func (c *Define) slicesOf(sliceObjects int) []*Define {
	const sliceBytes = 512 << 10
	first := *c
	first.Permissions, first.Policies, first.Exchanges, first.Queues, first.Bindings, first.Schedules = nil, nil, nil, nil, nil, nil
	first.TopicPermissions = nil
	first.Parameters = nil
	all, objects, bytes := []*Define{&first}, 0, 0
	// roomFor returns the slice that takes the next object.
	roomFor := func(size int) *Define {
		if objects == sliceObjects || bytes >= sliceBytes {
			all, objects, bytes = append(all, &Define{}), 0, 0
		}
		objects, bytes = objects+1, bytes+size
		return all[len(all)-1]
	}
	for _, p := range c.TopicPermissions { // before the permissions that they narrow
		d := roomFor(len(p.Write) + len(p.Read))
		d.TopicPermissions = append(d.TopicPermissions, p)
	}
	for _, p := range c.Permissions {
		d := roomFor(len(p.Configure) + len(p.Write) + len(p.Read))
		d.Permissions = append(d.Permissions, p)
	}
	first.Limits = nil
	for _, l := range c.Limits {
		d := roomFor(0)
		d.Limits = append(d.Limits, l)
	}
	for _, p := range c.Policies {
		d := roomFor(len(p.Pattern) + len(p.Definition))
		d.Policies = append(d.Policies, p)
	}
	for _, x := range c.Exchanges {
		d := roomFor(len(x.Arguments))
		d.Exchanges = append(d.Exchanges, x)
	}
	for _, q := range c.Queues {
		d := roomFor(len(q.Arguments))
		d.Queues = append(d.Queues, q)
	}
	for _, b := range c.Bindings {
		d := roomFor(len(b.Arguments))
		d.Bindings = append(d.Bindings, b)
	}
	for _, s := range c.Schedules {
		d := &first // which has the Blobs, since a later leader would not keep their packs for a later slice
		if message.ClaimBytesOf(s.Envelope) == 0 {
			d = roomFor(len(s.Envelope))
		}
		d.Schedules = append(d.Schedules, s)
	}
	for _, p := range c.Parameters { // last, or a link would declare its queue before the file does
		d := roomFor(len(p.Value))
		d.Parameters = append(d.Parameters, p)
	}
	return all
}

// NoVHost is the refusal of a virtual host that does not exist.
func NoVHost(name string) error { return refusal.Errorf(refusal.NotFound, "no vhost '%s'", name) }

// NotFound is the refusal of a queue or an exchange that does not exist.
func NotFound(noun, name, vhost string) error {
	return refusal.Errorf(refusal.NotFound, "no %s '%s' in vhost '%s'", noun, name, vhost)
}

// Check returns the error with which c would fail: it refers to something that neither it nor the
// state defines.
func (c *Define) Check(m *Machine) error { return c.CheckAtPace(m, func() {}) }

// CheckAtPace is Check with a call of pace for each object, which may let the lock go.
func (c *Define) CheckAtPace(m *Machine, pace func()) error {
	type object struct{ noun, vhost, name string }
	defined := map[object]bool{}
	for _, u := range c.Users {
		defined[object{noun: "user", name: u.Name}] = true
	}
	for _, v := range c.VHosts {
		defined[object{noun: "vhost", name: v.Name}] = true
		for _, x := range builtinExchanges(v.Name) {
			defined[object{"exchange", v.Name, x.Name}] = true
		}
	}
	var users, vhosts []string
	for _, p := range c.Permissions {
		users, vhosts = append(users, p.User), append(vhosts, p.VHost)
	}
	for _, p := range c.TopicPermissions {
		users, vhosts = append(users, p.User), append(vhosts, p.VHost)
	}
	for _, l := range c.Limits {
		if l.VHost != "" {
			vhosts = append(vhosts, l.VHost)
		} else {
			users = append(users, l.User)
		}
	}
	for _, name := range users {
		if m.Users[name] == nil && !defined[object{noun: "user", name: name}] {
			return refusal.Errorf(refusal.NotFound, "no user '%s'", name)
		}
	}
	for _, p := range c.Policies {
		vhosts = append(vhosts, p.VHost)
	}
	for _, s := range c.Schedules {
		vhosts = append(vhosts, s.VHost)
	}
	for _, p := range c.Parameters {
		vhosts = append(vhosts, p.VHost)
	}
	for _, x := range c.Exchanges {
		pace()
		defined[object{"exchange", x.VHost, x.Name}], vhosts = true, append(vhosts, x.VHost)
	}
	for _, q := range c.Queues {
		pace()
		defined[object{"queue", q.VHost, q.Name}], vhosts = true, append(vhosts, q.VHost)
	}
	for _, name := range slices.Compact(vhosts) {
		if m.VHosts[name] == nil && !defined[object{noun: "vhost", name: name}] {
			return NoVHost(name)
		}
	}
	for _, b := range c.Bindings {
		pace()
		ends := [...]object{{"exchange", b.VHost, b.Source}, {"queue", b.VHost, b.Destination}}
		if b.ToExchange {
			ends[1].noun = "exchange"
		}
		v := m.VHosts[b.VHost]
		for _, end := range ends {
			exists := v != nil && (end.noun == "queue" && v.Queues[end.name] != nil || end.noun == "exchange" && v.Exchanges[end.name] != nil)
			if !exists && !defined[end] {
				return NotFound(end.noun, end.name, end.vhost)
			}
		}
	}
	return nil
}

func (c *Define) apply(m *Machine) error {
	if err := cmp.Or(c.Check(m), c.CheckAdministrator(m), c.checkQueueLimit(m)); err != nil {
		return err
	}
	for _, s := range c.Settings {
		m.set(s)
	}
	c.defineAccess(m)
	for _, r := range c.Restorations {
		r.apply(m)
	}
	for _, l := range c.Logouts {
		l.apply(m)
	}
	for _, l := range c.Limits {
		m.setLimit(l)
	}
	changed := map[*VHost]bool{}
	for _, p := range c.Policies {
		v := m.VHosts[p.VHost]
		v.usage.Definitions += p.Weight() - v.PoliciesOfKind(p.Operator)[p.Name].Weight()
		v.PoliciesOfKind(p.Operator)[p.Name], changed[v] = &p, true
		store(m, policyKey(p.Operator, p.VHost, p.Name), p)
	}
	for v := range changed {
		m.events.Policies = append(m.events.Policies, v)
	}
	c.defineTopology(m)
	for _, def := range c.Schedules {
		m.setSchedule(def, c.Blobs)
	}
	for _, p := range c.Parameters {
		m.setParameter(p)
	}
	m.noteRedefinition()
	return nil
}

func (m *Machine) set(s Setting) {
	m.Settings[s.Name] = s.Value
	store(m, nameKey(tableSetting, s.Name), s)
}

func (m *Machine) setUser(u User) {
	m.Users[u.Name] = &u
	store(m, nameKey(tableUser, u.Name), u)
}

func (c *Define) defineAccess(m *Machine) {
	for _, u := range c.Users {
		m.setUser(u)
	}
	for _, def := range c.VHosts {
		if m.VHosts[def.Name] == nil {
			m.addVHost(&VHost{VHostDef: def, ID: m.newID()})
		}
		m.pinQueueTypes(m.VHosts[def.Name], def.DefaultQueueType)
		m.VHosts[def.Name].VHostDef = def
		store(m, nameKey(tableVHost, def.Name), m.VHosts[def.Name])
	}
	for _, p := range c.Permissions {
		m.VHosts[p.VHost].Permissions[p.User] = &p
		store(m, nameKey(tablePermission, p.VHost, p.User), p)
	}
	for _, p := range c.TopicPermissions {
		m.addTopicPermission(&p)
		store(m, p.key(), p)
	}
	if len(c.Users)+len(c.VHosts)+len(c.Permissions)+len(c.TopicPermissions) > 0 {
		m.events.Access = true
	}
}

// pinQueueTypes keeps the queues that took their type from the virtual host from following its next default.
func (m *Machine) pinQueueTypes(v *VHost, next string) {
	const argument, classic = "x-queue-type", "classic"
	old := cmp.Or(v.DefaultQueueType, classic)
	if old == cmp.Or(next, classic) {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(v.Queues)) {
		q := v.Queues[name]
		if _, named := q.Arguments.Get(argument); !named {
			v.usage.Definitions -= q.Weight()
			q.Arguments = q.Arguments.With(argument, field.String(old))
			v.usage.Definitions += q.Weight()
			m.rewriteQueue(q)
		}
	}
}

func (c *Define) defineTopology(m *Machine) {
	for _, x := range c.Exchanges {
		if m.VHosts[x.VHost].Exchanges[x.Name] == nil {
			m.addExchange(&x)
			store(m, nameKey(tableExchange, x.VHost, x.Name), x)
		}
	}
	for _, def := range c.Queues {
		m.defineQueue(def)
	}
	for _, b := range c.Bindings {
		if edge := b.Edge(); m.VHosts[b.VHost].Graph.Bind(edge) {
			store(m, bindingKey(b.VHost, edge), b)
		}
	}
}

func (m *Machine) defineQueue(def QueueDef) {
	q, pause := m.VHosts[def.VHost].Queues[def.Name], def.Pause
	def.Pause = false
	if q == nil {
		id := m.newID()
		q = &Queue{QueueDef: def, ID: id, Messages: queue.Summary{Prefix: id}}
		m.addQueue(q)
		if def.IsStream() {
			m.openStream(q)
		}
		m.queueChanged(q, 0)
	}
	if pause {
		m.setPaused(q, true)
	}
}

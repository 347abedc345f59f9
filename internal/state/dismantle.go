package state

import (
	"iter"
	"slices"

	"github.com/cloakroom-mq/cloakroom/exchange"
)

// A queue, an exchange or a virtual host can have any number of things that must go with it. A Remove
// therefore has a budget. What does not fit that is only condemned: the decision is stored, with its
// conditions met, and any leader then takes the object apart by the commands that NextRemoval returns.

// removalSlice is the largest budget, in records.
const removalSlice = 4096

// A condemned names an object whose removal has begun. If it is a virtual host, Name is empty.
type condemned struct {
	Table byte   `cbor:"1,keyasint"`
	VHost string `cbor:"2,keyasint"`
	Name  string `cbor:"3,keyasint"`
}

func (c condemned) key() []byte { return nameKey(tableCondemned, string(c.Table), c.VHost, c.Name) }

func (m *Machine) condemn(c condemned) {
	m.condemned[c] = true
	store(m, c.key(), c)
}

// forgetCondemned is called for each object that is removed.
func (m *Machine) forgetCondemned(c condemned) {
	if m.condemned[c] {
		delete(m.condemned, c)
		m.db.Delete(c.key())
	}
}

// QueueIsGoing, ExchangeIsGoing and VHostIsGoing report whether an object is being taken apart.
func (m *Machine) QueueIsGoing(q *Queue) bool {
	return m.condemned[condemned{tableQueue, q.VHost, q.Name}] && m.Queues[q.ID] == q
}

func (m *Machine) ExchangeIsGoing(vhost, name string) bool {
	return m.condemned[condemned{tableExchange, vhost, name}]
}

func (m *Machine) VHostIsGoing(name string) bool { return m.condemned[condemned{tableVHost, name, ""}] }

// GoingQueues yields the queues that are being taken apart.
func (m *Machine) GoingQueues() iter.Seq[*Queue] {
	return func(yield func(*Queue) bool) {
		for c := range m.condemned {
			if c.Table == tableQueue && !yield(m.VHosts[c.VHost].Queues[c.Name]) {
				return
			}
		}
	}
}

// Dismantling reports whether anything is.
func (m *Machine) Dismantling() bool { return len(m.condemned) > 0 }

// Finished reports whether all that c has condemned is gone.
func (c *Remove) Finished(m *Machine) bool {
	return !slices.ContainsFunc(c.Queues, func(id uint64) bool { return m.Queues[id] != nil && m.QueueIsGoing(m.Queues[id]) }) &&
		!slices.ContainsFunc(c.Exchanges, func(x Name) bool { return m.ExchangeIsGoing(x.VHost, x.Name) }) &&
		!slices.ContainsFunc(c.VHosts, m.VHostIsGoing)
}

// What things weigh in a budget, as records of RecordBytes.
const (
	namedWeight   = 5 // a record whose key has two names
	discardWeight = 1 + maxDiscardBytes/RecordBytes + 1
	queueWeight   = 4 + logRecords + namedWeight
)

var journalWeight = TrimCost.Size()/RecordBytes + 2*namedWeight

// A weighing adds up what removing some things of one virtual host would touch. It gives up once that
// is more than any budget. Short of that, its sum does not depend on the order of the maps that it walks.
type weighing struct {
	v       *VHost
	records int64
	// unbound counts the bindings that each auto-delete exchange would lose, and gone has the exchanges that would go.
	unbound map[string]int
	gone    map[string]bool
}

func weigh(v *VHost) *weighing { return &weighing{v: v} }

func (w *weighing) over() bool { return w.records > removalSlice }

func (w *weighing) binding(source string) *weighing {
	w.records++
	if x := w.v.Exchanges[source]; x == nil || !x.AutoDelete {
		return w
	}
	if w.unbound == nil {
		w.unbound = map[string]int{}
	}
	w.unbound[source]++
	if w.unbound[source] == w.v.Graph.CountFrom(source) {
		w.exchange(source)
	}
	return w
}

func (w *weighing) bindingsTo(name string, toExchange bool) {
	for b := range w.v.Graph.To(name, toExchange) {
		if w.binding(b.Source).over() {
			return
		}
	}
}

func (w *weighing) exchange(name string) *weighing {
	if w.gone[name] {
		return w
	}
	if w.gone == nil {
		w.gone = map[string]bool{}
	}
	w.gone[name] = true
	w.records += 2*namedWeight + int64(w.v.Graph.CountFrom(name))
	w.bindingsTo(name, true)
	return w
}

func (w *weighing) queue(q *Queue) *weighing {
	w.records += queueWeight + discardWeight*min(q.Messages.Count+q.Messages.Deferred, DiscardsPerSource)
	if w.v.Journals[q.Name] != nil {
		w.records += journalWeight
	}
	w.bindingsTo(q.Name, false)
	return w
}

// vhost leaves out the logs of discards, which Cost adds. They are few, and no Remove can take them one by one.
func (w *weighing) vhost() *weighing {
	v := w.v
	w.records = queueWeight*int64(len(v.Queues)) + 2*namedWeight*int64(2+len(v.Exchanges)+len(v.Journals)+len(v.Policies)+len(v.Permissions))
	w.records += scheduleWeight*int64(len(v.Schedules)) + 2*namedWeight*int64(v.Topics.count())
	w.records += parameterWeight * int64(len(v.Parameters))
	w.records += 2 * namedWeight * int64(len(v.OperatorPolicies)+len(v.Limits))
	for name := range v.Exchanges {
		if w.over() {
			break
		}
		w.records += 2 * int64(v.Graph.CountFrom(name))
	}
	return w
}

// afford takes what a weighing has come to out of c's budget, if that much is left.
func (c *Remove) afford(m *Machine, w func() *weighing) bool {
	if m.Level() < Level2 {
		return true
	}
	records := w().records
	if records > min(c.Budget, removalSlice) {
		return false
	}
	c.Budget -= records
	return true
}

// SetBudget gives c what it needs as m stands, up to a slice, and a little for the commands that are under way.
func (c *Remove) SetBudget(m *Machine) {
	const margin = 128
	need := int64(margin)
	for _, b := range c.Bindings {
		if v := m.VHosts[b.VHost]; v != nil && need < removalSlice {
			need += weigh(v).binding(b.Source).records
		}
	}
	for _, id := range c.Queues {
		if q := m.Queues[id]; q != nil && need < removalSlice {
			need += weigh(m.VHosts[q.VHost]).queue(q).records
		}
	}
	for _, x := range c.Exchanges {
		if v := m.VHosts[x.VHost]; v != nil && need < removalSlice {
			need += weigh(v).exchange(x.Name).records
		}
	}
	for _, name := range c.VHosts {
		if v := m.VHosts[name]; v != nil && need < removalSlice {
			need += weigh(v).vhost().records
		}
	}
	c.Budget = min(need, removalSlice)
}

// Cost returns the most that applying c to m can cost, once it has its budget.
func (c *Remove) Cost(m *Machine) Cost {
	objects := len(c.Bindings) + len(c.Queues) + len(c.Exchanges) + len(c.VHosts) + len(c.Policies) + len(c.Permissions) + len(c.Journals)
	objects += len(c.TopicPermissions) + m.countTopicPermissions(c.Users)
	objects += len(c.Parameters)
	objects += len(c.Limits) + len(c.OperatorPolicies)
	users := len(c.Users) * (len(m.VHosts) + 6)
	logs := len(c.VHosts) * discardSources * logRecords
	return Cost{Records: c.Budget + int64(2*namedWeight*(objects+users)+scheduleWeight*len(c.Schedules)+logs+deletionRecords*len(c.Deleted))}
}

// NextRemoval returns the command that takes the next slice off something that is condemned, or nil.
func (m *Machine) NextRemoval() *Remove {
	for c := range m.condemned { // in no order, so that none waits for a larger one
		v := m.VHosts[c.VHost]
		switch c.Table {
		case tableQueue:
			if q := v.Queues[c.Name]; !weigh(v).queue(q).over() {
				return &Remove{Queues: []uint64{q.ID}}
			}
			return unbinding(v, v.Graph.To(c.Name, false))
		case tableExchange:
			if !weigh(v).exchange(c.Name).over() {
				return &Remove{Exchanges: []Name{{VHost: v.Name, Name: c.Name}}}
			}
			return unbinding(v, v.Graph.To(c.Name, true), v.Graph.From(c.Name))
		default:
			return nextOfVHost(v)
		}
	}
	return nil
}

// removalObjects is how many things one slice names.
const removalObjects = 512

func unbinding(v *VHost, lists ...iter.Seq[exchange.Binding]) *Remove {
	const maxBytes = 512 << 10
	c, bytes := &Remove{}, 0
	for _, bindings := range lists {
		for b := range bindings {
			if len(c.Bindings) == removalObjects || bytes > maxBytes {
				return c
			}
			c.Bindings, bytes = append(c.Bindings, v.Binding(b)), bytes+len(b.Arguments)
		}
	}
	return c
}

func someNames[T any](v *VHost, objects map[string]T) (names []Name) {
	for name := range objects {
		if len(names) == removalObjects {
			break
		}
		names = append(names, Name{VHost: v.Name, Name: name})
	}
	return names
}

// nextOfVHost shuts the users out first, so that nothing is added meanwhile. It takes queues before
// bindings, since a queue that lost its bindings first would have its dead letters discarded.
func nextOfVHost(v *VHost) *Remove {
	switch {
	case !weigh(v).vhost().over():
		return &Remove{VHosts: []string{v.Name}}
	case len(v.Permissions) > 0:
		return &Remove{Permissions: someNames(v, v.Permissions)}
	case len(v.Topics) > 0:
		return &Remove{TopicPermissions: v.Topics.some()}
	case len(v.Parameters) > 0:
		return &Remove{Parameters: someParameters(v)}
	case len(v.Schedules) > 0:
		return &Remove{Schedules: someNames(v, v.Schedules)}
	case len(v.Queues) > 0:
		c, w := &Remove{}, weigh(v)
		for _, q := range v.Queues {
			if w.queue(q).over() && len(c.Queues) > 0 {
				break
			}
			c.Queues = append(c.Queues, q.ID)
		}
		return c
	case len(v.Journals) > 0:
		return &Remove{Journals: someNames(v, v.Journals)}
	case len(v.Policies) > 0:
		return &Remove{Policies: someNames(v, v.Policies)}
	case len(v.OperatorPolicies) > 0:
		return &Remove{OperatorPolicies: someNames(v, v.OperatorPolicies)}
	}
	c := &Remove{}
	for name := range v.Exchanges {
		switch {
		case v.Graph.CountFrom(name) > 0:
			return unbinding(v, v.Graph.From(name))
		case len(c.Exchanges) == removalSlice/(4*namedWeight):
			return c
		case Builtin(name) == nil:
			c.Exchanges = append(c.Exchanges, Name{VHost: v.Name, Name: name})
		}
	}
	return c
}

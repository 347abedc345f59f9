package admin

import (
	"iter"
	"maps"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// Everywhere stands for all the virtual hosts that a user may see. None has it as its name.
const Everywhere = ""

// viewSlice is how many objects are described in one hold of the lock.
const viewSlice = 500

// An Operator is a user who looks at the broker or administers it, across virtual hosts. Each
// method checks the user's rank. What uses a queue or an exchange needs a Session instead.
type Operator struct {
	a    *Admin
	l    *leader.Leader
	id   access.Identity
	node string
}

// Operator returns the user as one. node is the name that views give this node.
func (a *Admin) Operator(id access.Identity, node string) Operator {
	return Operator{a, a.Leader, id, node}
}

// do runs work with the lock, for a user of the rank.
func (o Operator) do(r access.Rank, work func() error) error {
	if err := o.id.Require(r); err != nil {
		return err
	}
	return o.l.Do(func() error {
		err := work()
		if err == nil && o.l.Stopped() { // so a paced walk may have been cut short
			return leader.ErrStopped
		}
		return err
	})
}

// withLock is do for work that has an answer.
func withLock[T any](o Operator, r access.Rank, work func() (T, error)) (T, error) {
	return leader.Ask(func(work func() error) error { return o.do(r, work) }, work)
}

// vhost returns a virtual host in which the user has a permission, or any for a user of the rank.
func (o Operator) vhost(name string, seesAll access.Rank) (*leader.VHost, error) {
	v := o.l.State.VHosts[name]
	switch {
	case v == nil:
		return nil, state.NoVHost(name)
	case !o.id.MayEnter(v) && !o.id.Is(seesAll):
		return nil, refusal.Errorf(refusal.Forbidden, "access to vhost '%s' refused for user '%s'", name, o.id.Name)
	}
	return o.l.VHost(v), nil
}

// scope returns the virtual hosts that a list covers, in order.
func (o Operator) scope(name string) ([]*leader.VHost, error) {
	if name != Everywhere {
		v, err := o.vhost(name, access.Monitoring)
		return []*leader.VHost{v}, err
	}
	var visible []*leader.VHost
	for _, name := range slices.Sorted(maps.Keys(o.l.State.VHosts)) {
		if v, err := o.vhost(name, access.Monitoring); err == nil {
			visible = append(visible, v)
		}
	}
	return visible, nil
}

// A listing describes many objects without holding the lock for long.
type listing[T, V any] struct {
	// pick only gathers pointers, so that one hold of the lock is enough for all of them.
	pick func([]*leader.VHost) iter.Seq[T]
	// order runs without the lock, and so may read only what never changes.
	order func(a, b T) int
	// show appends nothing for an object that has gone meanwhile.
	show func([]V, T) []V
}

func (l listing[T, V]) unordered() listing[T, V] {
	l.order = nil
	return l
}

func (l listing[T, V]) run(o Operator, vhostName string) ([]V, error) {
	picked, err := withLock(o, access.Management, func() ([]T, error) {
		vhosts, err := o.scope(vhostName)
		if err != nil {
			return nil, err
		}
		return slices.Collect(l.pick(vhosts)), nil
	})
	if err != nil {
		return nil, err
	}
	if l.order != nil {
		slices.SortFunc(picked, l.order)
	}
	views := make([]V, 0, len(picked))
	for slice := range slices.Chunk(picked, viewSlice) {
		err := o.do(access.Management, func() error {
			for _, object := range slice {
				if !o.l.Stopped() {
					views = l.show(views, object)
				}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return views, nil
}

// inEach makes a listing's pick from one of a virtual host's tables.
func inEach[T any](table func(*leader.VHost) map[string]T) func([]*leader.VHost) iter.Seq[T] {
	return func(vhosts []*leader.VHost) iter.Seq[T] {
		return func(yield func(T) bool) {
			for _, v := range vhosts {
				for _, object := range table(v) {
					if !yield(object) {
						return
					}
				}
			}
		}
	}
}

// awaitChange commits a change to the definitions, and logs who made it. details are names and values.
func (o Operator) awaitChange(c state.Command, vhost, what string, details ...string) error {
	if _, err := o.l.AwaitCommit(c); err != nil {
		return err
	}
	o.l.Audit(o.id.Name, vhost, what, details...)
	return o.l.AwaitConsequences()
}

// Now returns the broker's time, by which views tell of messages, in Unix milliseconds.
func (o Operator) Now() int64 { return o.l.Now() }

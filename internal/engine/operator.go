package engine

import (
	"iter"
	"maps"
	"slices"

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
	e    *Engine
	id   Identity
	node string
}

// Operator returns the user as one. node is the name that views give this node.
func (e *Engine) Operator(id Identity, node string) Operator { return Operator{e, id, node} }

// enter takes the lock for a user of the rank. Unless it fails, the caller must leave.
func (o Operator) enter(r Rank) error {
	if err := o.id.Require(r); err != nil {
		return err
	}
	o.e.m.Lock()
	if o.e.stopped() {
		o.e.m.Unlock()
		return ErrStopped
	}
	return nil
}

// withLock runs read with the lock, for a user of the rank.
func withLock[T any](o Operator, r Rank, read func() (T, error)) (answer T, err error) {
	if err := o.enter(r); err != nil {
		return answer, err
	}
	defer o.e.leave()
	answer, err = read()
	if err == nil && o.e.stopped() { // so a paced walk may have been cut short
		err = ErrStopped
	}
	return answer, err
}

// vhost returns a virtual host in which the user has a permission, or any for a user of the rank.
func (o Operator) vhost(name string, seesAll Rank) (*vhost, error) {
	v := o.e.m.VHosts[name]
	switch {
	case v == nil:
		return nil, state.NoVHost(name)
	case v.Permissions[o.id.Name] == nil && !o.id.is(seesAll):
		return nil, refusal.Errorf(refusal.Forbidden, "access to vhost '%s' refused for user '%s'", name, o.id.Name)
	}
	return o.e.vhost(v), nil
}

// scope returns the virtual hosts that a list covers, in order.
func (o Operator) scope(name string) ([]*vhost, error) {
	if name != Everywhere {
		v, err := o.vhost(name, Monitoring)
		return []*vhost{v}, err
	}
	var visible []*vhost
	for _, name := range slices.Sorted(maps.Keys(o.e.m.VHosts)) {
		if v, err := o.vhost(name, Monitoring); err == nil {
			visible = append(visible, v)
		}
	}
	return visible, nil
}

// A listing describes many objects without holding the lock for long.
type listing[T, V any] struct {
	// pick only gathers pointers, so that one hold of the lock is enough for all of them.
	pick func([]*vhost) iter.Seq[T]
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
	picked, err := withLock(o, Management, func() ([]T, error) {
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
		if err := o.enter(Management); err != nil {
			return nil, err
		}
		for _, object := range slice {
			if !o.e.stopped() {
				views = l.show(views, object)
			}
		}
		stopped := o.e.stopped()
		o.e.leave()
		if stopped {
			return nil, ErrStopped
		}
	}
	return views, nil
}

// paced yields what all does, for a long walk with the lock held. It lets the lock go now and then,
// so the things that it has yielded may change or go meanwhile. It ends early if the engine stops.
func paced[T any](e *Engine, all iter.Seq[T]) iter.Seq[T] {
	return func(yield func(T) bool) {
		for item := range all {
			if !yield(item) {
				return
			}
			e.pacing.steps++
			e.m.Pace(e.pacing.steps)
			if e.stopped() {
				return
			}
		}
	}
}

// inEach makes a listing's pick from one of a virtual host's tables.
func inEach[T any](table func(*vhost) map[string]T) func([]*vhost) iter.Seq[T] {
	return func(vhosts []*vhost) iter.Seq[T] {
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

// change commits a change to the definitions, and logs who made it. details are names and values.
func (o Operator) change(c state.Command, vhost, what string, details ...string) error {
	if _, err := o.e.execute(c); err != nil {
		return err
	}
	o.e.audit(o.id.Name, vhost, what, details...)
	if err := o.e.await(func() bool { return len(o.e.stale) == 0 }); err != nil {
		return err
	}
	return o.e.awaitProposals() // those that the change has led to
}

// Now returns the broker's time, by which views tell of messages, in Unix milliseconds.
func (o Operator) Now() int64 { return o.e.now() }

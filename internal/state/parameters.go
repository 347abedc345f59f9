package state

import "github.com/cloakroom-mq/cloakroom/internal/system/wakeup"

const tableParameter = 'S'

// A ParameterName tells a parameter from the others of its virtual host.
type ParameterName struct {
	Component string `cbor:"1,keyasint"`
	Name      string `cbor:"2,keyasint"`
}

// A ParameterRef names one in the whole cluster.
type ParameterRef struct {
	VHost         string `cbor:"1,keyasint"`
	ParameterName `cbor:"2,keyasint"`
}

// A Parameter is a shovel, a federation upstream or a set of upstreams. It is replaced, and never changed.
type Parameter struct {
	ParameterRef `cbor:"1,keyasint"`
	// Value is JSON, with the passwords of its URIs.
	Value string `cbor:"2,keyasint"`
	// User is the one whose permissions its links have in this broker.
	User string `cbor:"3,keyasint"`
	// Key is random, and names what its links leave at other brokers. One that replaces another takes over its key.
	Key    string `cbor:"4,keyasint"`
	Paused bool   `cbor:"5,keyasint,omitempty"`
	// Place is set only by a Bookmark.
	Place StreamPlace `cbor:"6,keyasint,omitempty"`
}

// IsSetAs reports whether the two differ in nothing but their places.
func (p *Parameter) IsSetAs(other *Parameter) bool {
	placed := *p
	placed.Place = other.Place
	return placed == *other
}

// parameterWeight is a record with three names in its key.
const parameterWeight = 2 * namedWeight

func (r ParameterRef) key() []byte { return nameKey(tableParameter, r.VHost, r.Component, r.Name) }

// Parameter returns nil if there is none of that name.
func (m *Machine) Parameter(ref ParameterRef) *Parameter {
	if v := m.VHosts[ref.VHost]; v != nil {
		return v.Parameters[ref.ParameterName]
	}
	return nil
}

func (m *Machine) loadParameters() {
	loadTable(m, tableParameter, func(p *Parameter) { m.VHosts[p.VHost].Parameters[p.ParameterName] = p })
}

func (m *Machine) setParameter(p Parameter) {
	if old := m.Parameter(p.ParameterRef); old != nil {
		p.Key, p.Place = old.Key, old.Place
	}
	m.storeParameter(p)
}

func (m *Machine) storeParameter(p Parameter) {
	m.VHosts[p.VHost].Parameters[p.ParameterName] = &p
	store(m, p.key(), p)
}

func (m *Machine) removeParameter(ref ParameterRef) {
	if m.Parameter(ref) != nil {
		delete(m.VHosts[ref.VHost].Parameters, ref.ParameterName)
		m.db.Delete(ref.key())
	}
}

func someParameters(v *VHost) (refs []ParameterRef) {
	for _, p := range v.Parameters {
		if len(refs) == removalObjects {
			break
		}
		refs = append(refs, p.ParameterRef)
	}
	return refs
}

// Redefined is signalled whenever definitions have been added or removed. It needs no lock.
func (m *Machine) Redefined() <-chan struct{} { return m.redefined }

func (m *Machine) noteRedefinition() { wakeup.Signal(m.redefined) }

// PauseLinksAndSchedules is for a copy of a cluster that has yet to apply an entry of its own. It takes the lock.
func (m *Machine) PauseLinksAndSchedules() error {
	m.Lock()
	for _, v := range m.VHosts {
		for _, p := range v.Parameters {
			paused := *p
			paused.Paused = true
			m.setParameter(paused)
		}
		for _, s := range v.Schedules {
			s.Progress.NextAt = 0
			m.storeProgress(s)
		}
	}
	m.checkpoints.amended = true
	m.Unlock()
	_, err := m.Checkpoint()
	return err
}

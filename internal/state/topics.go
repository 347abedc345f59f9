package state

import (
	"iter"
	"maps"
)

const tableTopicPermission = 'T'

// A TopicPermission holds the patterns of the routing keys that a user may use on a topic exchange.
// It needs no Permission and no exchange, and outlasts both.
type TopicPermission struct {
	VHost    string `cbor:"1,keyasint"`
	User     string `cbor:"2,keyasint"`
	Exchange string `cbor:"3,keyasint"`
	Write    string `cbor:"4,keyasint,omitempty"`
	Read     string `cbor:"5,keyasint,omitempty"`
}

func (p *TopicPermission) key() []byte {
	return nameKey(tableTopicPermission, p.VHost, p.User, p.Exchange)
}

// TopicPermissions are those of one virtual host, by user and then by exchange. No user has an empty map.
type TopicPermissions map[string]map[string]*TopicPermission

// All yields them in no order.
func (t TopicPermissions) All() iter.Seq[*TopicPermission] {
	return func(yield func(*TopicPermission) bool) {
		for ofUser := range maps.Values(t) {
			for _, p := range ofUser {
				if !yield(p) {
					return
				}
			}
		}
	}
}

func (t TopicPermissions) count() (n int) {
	for _, ofUser := range t {
		n += len(ofUser)
	}
	return n
}

// some returns as many as one Remove takes.
func (t TopicPermissions) some() (some []TopicPermission) {
	for p := range t.All() {
		if len(some) == removalObjects {
			break
		}
		some = append(some, TopicPermission{VHost: p.VHost, User: p.User, Exchange: p.Exchange})
	}
	return some
}

func (m *Machine) addTopicPermission(p *TopicPermission) {
	t := m.VHosts[p.VHost].Topics
	if t[p.User] == nil {
		t[p.User] = map[string]*TopicPermission{}
	}
	t[p.User][p.Exchange] = p
}

func (m *Machine) removeTopicPermission(p *TopicPermission) {
	v := m.VHosts[p.VHost]
	if v == nil || v.Topics[p.User][p.Exchange] == nil {
		return
	}
	delete(v.Topics[p.User], p.Exchange)
	if len(v.Topics[p.User]) == 0 {
		delete(v.Topics, p.User)
	}
	m.db.Delete(p.key())
}

// countTopicPermissions returns how many the users have in all virtual hosts.
func (m *Machine) countTopicPermissions(users []string) (n int) {
	for _, user := range users {
		for _, v := range m.VHosts {
			n += len(v.Topics[user])
		}
	}
	return n
}

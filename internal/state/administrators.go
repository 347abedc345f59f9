package state

import (
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
)

// AdministratorTag is the tag of users who may manage users.
const AdministratorTag = "administrator"

// canAdminister needs a password too, since there is no other way to log in.
func (u *User) canAdminister() bool {
	return u != nil && u.PasswordHash != "" && slices.Contains(u.Tags, AdministratorTag)
}

// keepAdministrator refuses to set and delete users if that takes away the last who can administer.
// A state that has none already may still be changed.
func (m *Machine) keepAdministrator(set []User, deleted []string) error {
	if m.Level() < Level2 || len(set)+len(deleted) == 0 {
		return nil
	}
	changed := map[string]*User{}
	for i := range set {
		changed[set[i].Name] = &set[i]
	}
	for _, name := range deleted {
		changed[name] = nil
	}
	var lost []string
	for name, u := range changed {
		if u.canAdminister() {
			return nil
		}
		if m.Users[name].canAdminister() {
			lost = append(lost, name)
		}
	}
	if len(lost) == 0 {
		return nil
	}
	for name, u := range m.Users {
		if _, changes := changed[name]; !changes && u.canAdminister() {
			return nil
		}
	}
	return refusal.Errorf(refusal.Invalid,
		"user '%s' is the last administrator who can log in: first give another user the tag administrator and a password", slices.Min(lost))
}

// CheckAdministrator returns the error with which c would fail because it leaves no administrator.
func (c *Define) CheckAdministrator(m *Machine) error { return m.keepAdministrator(c.Users, nil) }

// A Restoration gives a user, who is created if need be, a password and the administrator's tag. It
// acts only once, so a node that cannot know whether its request arrived may send it again.
type Restoration struct {
	ID           string `cbor:"1,keyasint" json:"id"`
	User         string `cbor:"2,keyasint" json:"user"`
	PasswordHash string `cbor:"3,keyasint" json:"password_hash"`
	Algorithm    string `cbor:"4,keyasint" json:"hashing_algorithm"`
}

// setting names the Setting which says that r has acted.
func (r *Restoration) setting() string { return "restored " + r.ID }

// HasActed reports whether r has been applied.
func (r *Restoration) HasActed(m *Machine) bool { return m.Settings[r.setting()] != "" }

func (r *Restoration) apply(m *Machine) {
	if r.HasActed(m) {
		return
	}
	m.set(Setting{Name: r.setting(), Value: r.User})
	u := User{Name: r.User, PasswordHash: r.PasswordHash, Algorithm: r.Algorithm}
	if old := m.Users[r.User]; old != nil {
		u.Tags = slices.Clone(old.Tags)
	}
	if !slices.Contains(u.Tags, AdministratorTag) {
		u.Tags = append(u.Tags, AdministratorTag)
	}
	m.setUser(u)
	m.events.Access = true
}

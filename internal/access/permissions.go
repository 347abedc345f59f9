package access

import (
	"cmp"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/journal"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// A Use is something that a permission's patterns allow.
type Use int

// The uses.
const (
	Configure Use = iota
	Write
	Read
	// Look is for looking at an object without using it, which any of the three allows.
	Look
)

func (u Use) String() string { return [...]string{"configure", "write", "read", "configure"}[u] }

// Permit is the one access check. Every use of a queue, a journal or an exchange goes through it.
func (ps *Patterns) Permit(v *state.VHost, id Identity, u Use, noun, name string) error {
	if noun == "exchange" {
		name = cmp.Or(name, "amq.default")
	}
	user := id.Name
	granted, undecided := ps.grants(v, id, u, noun, name)
	switch {
	case granted:
		return nil
	case undecided != nil: // the name comes last, because AMQP cuts a reason off at 255 bytes
		return refusal.Errorf(refusal.Forbidden, "the %s pattern of user '%s' in vhost '%s' cannot be decided, as %v: simplify it, or use another name than %s '%s'",
			u, user, v.Name, undecided, noun, name)
	}
	return refusal.Errorf(refusal.Forbidden, "%s access to %s '%s' in vhost '%s' refused for user '%s'", u, noun, name, v.Name, user)
}

// grants fails if no pattern allows the use, and one cannot be decided for the name.
func (ps *Patterns) grants(v *state.VHost, id Identity, u Use, noun, name string) (granted bool, undecided error) {
	if id.Token != nil {
		return id.Token.grants(v.Name, u, noun, name), nil
	}
	p := v.Permissions[id.Name]
	if p == nil {
		return false, nil
	}
	for kind, source := range [...]string{p.Configure, p.Write, p.Read} {
		if u != Use(kind) && u != Look {
			continue
		}
		granted, err := ps.patternGrants(source, noun, name)
		if granted {
			return true, nil
		}
		undecided = cmp.Or(undecided, err)
	}
	return false, undecided
}

func (ps *Patterns) patternGrants(source, noun, name string) (bool, error) {
	switch {
	case source == ".*":
		return true, nil
	case source == "": // it would match every name, and RabbitMQ reads it as matching none
		return false, nil
	case len(name) > queue.MaxName+len(journal.Suffix): // nothing has so long a name, but a URL can
		return false, nil
	}
	p := ps.Stored(source)
	matched, err := ps.ask(selects, p, name)
	queueName, isJournal := journal.QueueOf(name)
	if !matched || !isJournal || noun != "queue" {
		return matched, err
	}
	// A journal has its queue's bodies, so a pattern must not reach it by an accident of the longer name.
	matched, err = ps.ask(selects, p, queueName)
	if matched {
		return true, nil
	}
	spelt, spellingErr := ps.ask(spellsJournal, p, queueName)
	if spelt {
		return true, nil
	}
	return false, cmp.Or(err, spellingErr)
}

// MayEnter reports whether the login has any permission in a virtual host, even one that allows nothing.
func (id Identity) MayEnter(v *state.VHost) bool {
	if id.Token != nil {
		return id.MayUseSome(v, Look)
	}
	return v.Permissions[id.Name] != nil
}

// MayUseSome reports whether there may be a name for which the login has the use. It knows the two usual
// ways to write a pattern that allows nothing.
func (id Identity) MayUseSome(v *state.VHost, u Use) bool {
	if id.Token != nil {
		return id.Token.has(v.Name, u, func(Scope) bool { return true })
	}
	p := cmp.Or(v.Permissions[id.Name], &state.Permission{})
	for kind, source := range [...]string{p.Configure, p.Write, p.Read} {
		if (u == Use(kind) || u == Look) && source != "" && source != "^$" {
			return true
		}
	}
	return false
}

// PermitUpload allows a user who may write to anything at all.
func PermitUpload(v *state.VHost, id Identity) error {
	if !id.MayUseSome(v, Write) {
		return refusal.Errorf(refusal.Forbidden, "user '%s' has no write permission in vhost '%s'", id.Name, v.Name)
	}
	return nil
}

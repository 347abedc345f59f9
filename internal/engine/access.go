package engine

import (
	"cmp"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// A Rank is a tag that opens a part of the administration to a user.
type Rank string

// The ranks. An administrator has all of them, and each of them includes Management.
const (
	AnyUser       Rank = ""
	Management    Rank = "management"
	Policymaker   Rank = "policymaker"
	Monitoring    Rank = "monitoring"
	Administrator Rank = state.AdministratorTag
)

func (id Identity) is(r Rank) bool {
	return r == AnyUser || id.Has(string(r)) || id.Has(string(Administrator)) ||
		r == Management && (id.Has(string(Policymaker)) || id.Has(string(Monitoring)))
}

// Require refuses a user who lacks the rank.
func (id Identity) Require(r Rank) error {
	if !id.is(r) {
		return refusal.Errorf(refusal.Forbidden, "Not %s user: '%s' needs that tag", r, id.Name)
	}
	return nil
}

// An access is something that a permission's patterns allow.
type access int

const (
	permitConfigure access = iota
	permitWrite
	permitRead
	// permitAny is for looking at an object without using it.
	permitAny
)

func (a access) String() string { return [...]string{"configure", "write", "read", "configure"}[a] }

// grants is the one access check. Every use of a queue, a journal or an exchange goes through it.
// It fails if no pattern allows the use, and one cannot be decided for the name.
func (e *Engine) grants(p *state.Permission, a access, noun, name string) (granted bool, undecided error) {
	if p == nil {
		return false, nil
	}
	for kind, source := range [...]string{p.Configure, p.Write, p.Read} {
		if a != access(kind) && a != permitAny {
			continue
		}
		granted, err := e.patternGrants(source, noun, permissionName(noun, name))
		if granted {
			return true, nil
		}
		undecided = cmp.Or(undecided, err)
	}
	return false, undecided
}

func (e *Engine) patternGrants(source, noun, name string) (bool, error) {
	switch {
	case source == ".*":
		return true, nil
	case source == "": // it would match every name, and RabbitMQ reads it as matching none
		return false, nil
	case len(name) > maxName+len(JournalSuffix): // nothing has so long a name, but a URL can
		return false, nil
	}
	p := e.pattern(source)
	matched, err := e.matched.ask(selects, p, name)
	queue, isJournal := journalOf(name)
	if !matched || !isJournal || noun != "queue" {
		return matched, err
	}
	// A journal has its queue's bodies, so a pattern must not reach it by an accident of the longer name.
	matched, err = e.matched.ask(selects, p, queue)
	if matched {
		return true, nil
	}
	spelt, spellingErr := e.matched.ask(spellsJournal, p, queue)
	if spelt {
		return true, nil
	}
	return false, cmp.Or(err, spellingErr)
}

// allows is grants for a list, which leaves out what it may not show and gives no reason.
func (e *Engine) allows(p *state.Permission, a access, noun, name string) bool {
	granted, _ := e.grants(p, a, noun, name)
	return granted
}

func permissionName(noun, name string) string {
	if noun == "exchange" {
		return cmp.Or(name, "amq.default")
	}
	return name
}

func (s *Session) allows(a access, noun, name string) bool {
	return s.e.allows(s.vhost.Permissions[s.user], a, noun, name)
}

func (s *Session) permit(a access, noun, name string) error {
	granted, undecided := s.e.grants(s.vhost.Permissions[s.user], a, noun, name)
	if granted {
		return nil
	}
	if undecided != nil { // the name comes last, because AMQP cuts a reason off at 255 bytes
		return refusal.Errorf(refusal.Forbidden, "the %s pattern of user '%s' in vhost '%s' cannot be decided, as %v: simplify it, or use another name than %s '%s'",
			a, s.user, s.vhost.Name, undecided, noun, permissionName(noun, name))
	}
	return refusal.Errorf(refusal.Forbidden, "%s access to %s '%s' in vhost '%s' refused for user '%s'", a, noun, permissionName(noun, name), s.vhost.Name, s.user)
}

// permitUpload allows a user who may write to anything at all.
func (s *Session) permitUpload() error {
	if p := s.vhost.Permissions[s.user]; p == nil || p.Write == "" || p.Write == "^$" {
		return refusal.Errorf(refusal.Forbidden, "user '%s' has no write permission in vhost '%s'", s.user, s.vhost.Name)
	}
	return nil
}

// recheckAccess ends the session, or some of its consumers, if they have lost their permission.
func (s *Session) recheckAccess() {
	switch {
	case s.e.m.VHosts[s.vhost.Name] != s.vhost.VHost:
		s.end(refusal.Errorf(refusal.Unavailable, "vhost '%s' is deleted", s.vhost.Name))
	case s.e.m.Users[s.user] == nil:
		s.end(refusal.Errorf(refusal.Unavailable, "user '%s' is deleted", s.user))
	case s.vhost.Permissions[s.user] == nil:
		s.end(refusal.Errorf(refusal.Unavailable, "user '%s' has lost access to vhost '%s'", s.user, s.vhost.Name))
	}
	for ch := range s.channels {
		ch.writable = nil
		for _, c := range ch.consumers {
			if c != ch.replier && s.permit(permitRead, "queue", c.source) != nil {
				c.revoke()
			}
		}
	}
}

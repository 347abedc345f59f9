package session

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// reservedPrefix starts the names that only the broker gives.
const reservedPrefix = "amq."

var errDefaultExchange = refusal.Errorf(refusal.Forbidden, "operation not permitted on the default exchange")

// CheckName refuses a name or a key that is too long.
func CheckName(noun, name string) error {
	if len(name) > queue.MaxName {
		return refusal.Errorf(refusal.Invalid, "the %s has %d bytes, and the limit is %d", noun, len(name), queue.MaxName)
	}
	return nil
}

func reserved(noun, name string) error {
	return refusal.Errorf(refusal.Forbidden, "%s name '%s' contains reserved prefix 'amq.*'", noun, name)
}

// differ returns the difference in a property, or nil.
func differ[T comparable](name string, received, current T) *settings.Difference {
	if received == current {
		return nil
	}
	return &settings.Difference{Name: name, Received: fmt.Sprintf("'%v'", received), Current: fmt.Sprintf("'%v'", current)}
}

func inequivalent(noun, name, vhost string, differences ...*settings.Difference) error {
	for _, d := range differences {
		if d != nil {
			return refusal.Errorf(refusal.Invalid, "inequivalent arg '%s' for %s '%s' in vhost '%s': received %s but current is %s",
				d.Name, noun, name, vhost, d.Received, d.Current)
		}
	}
	return nil
}

// PermitExchange returns an exchange that the user may use so. It needs the lock.
func (s *Session) PermitExchange(name string, u access.Use) (*state.Exchange, error) {
	if err := s.Permit(u, "exchange", name); err != nil {
		return nil, err
	}
	if x := s.vhost.Exchanges[name]; x != nil {
		return x, nil
	}
	return nil, state.NotFound("exchange", name, s.vhost.Name)
}

// FindExchange is a passive declaration.
func (s *Session) FindExchange(name string) error {
	return s.Do(func() error {
		if name == "" {
			return errDefaultExchange
		}
		_, err := s.PermitExchange(name, access.Look)
		return err
	})
}

// DeclareExchange creates an exchange in the session's virtual host, or checks the one that exists.
func (s *Session) DeclareExchange(x state.Exchange) (created bool, err error) {
	return leader.Ask(s.Do, func() (created bool, err error) {
		x.VHost = s.vhost.Name
		if x.Name == "" {
			return false, errDefaultExchange
		}
		if s.mayDeclareJournal(x.Name) { // see isReadersBinding
			_, err := s.journalStatus(x.Name)
			return false, err
		}
		if err := cmp.Or(CheckName("exchange name", x.Name), settings.CheckExchange(&x), s.Permit(access.Configure, "exchange", x.Name)); err != nil {
			return false, err
		}
		if err := s.l.Await(func() bool { return !s.l.State.ExchangeIsGoing(x.VHost, x.Name) }); err != nil {
			return false, err
		}
		// Another session may define it first, or delete it again, so look again after each command.
		for s.vhost.Exchanges[x.Name] == nil {
			if strings.HasPrefix(x.Name, reservedPrefix) {
				return false, reserved("exchange", x.Name)
			}
			if err := s.permitAlternate(&x); err != nil {
				return false, err
			}
			if err := s.awaitDeclaration(&state.Define{Exchanges: []state.Exchange{x}}, x.Weight(), "exchange declared", "exchange", x.Name, "type", x.Type); err != nil {
				return false, err
			}
			created = true
		}
		return created, sameExchange(&x, s.vhost.Exchanges[x.Name])
	})
}

func (s *Session) permitAlternate(x *state.Exchange) error {
	alternate, ok := settings.Alternate(x.Arguments, nil)
	if !ok {
		return nil
	}
	const way = "an alternate exchange"
	return cmp.Or(s.Permit(access.Read, "exchange", x.Name), s.Permit(access.Write, "exchange", alternate),
		s.Topics(access.Read, x.Name).PermitAny(way), s.Topics(access.Write, alternate).PermitAny(way))
}

func sameExchange(x, current *state.Exchange) error {
	return inequivalent("exchange", x.Name, x.VHost,
		differ("type", x.Type, current.Type), differ("durable", x.Durable, current.Durable),
		differ("auto_delete", x.AutoDelete, current.AutoDelete), differ("internal", x.Internal, current.Internal),
		settings.ExchangeDifference(x.Arguments, current.Arguments))
}

// DeleteExchange deletes an exchange with its bindings, and reports whether there was one.
func (s *Session) DeleteExchange(name string, ifUnused bool) (existed bool, err error) {
	return leader.Ask(s.Do, func() (existed bool, err error) {
		switch {
		case name == "":
			return false, errDefaultExchange
		case strings.HasPrefix(name, reservedPrefix):
			return false, refusal.Errorf(refusal.Forbidden, "deletion of system exchange '%s' in vhost '%s' not allowed", name, s.vhost.Name)
		}
		if err := s.Permit(access.Configure, "exchange", name); err != nil || s.vhost.Exchanges[name] == nil {
			return false, err
		}
		deleted := []state.Subject{state.ExchangeSubject(s.vhost.Name, name)}
		_, err = s.AwaitChange(&state.Remove{Exchanges: []state.Name{{VHost: s.vhost.Name, Name: name}}, IfUnused: ifUnused, Deleted: deleted}, "exchange deleted", "exchange", name)
		return true, err
	})
}

// Bind adds a binding in the session's virtual host.
func (s *Session) Bind(b state.Binding) error {
	return s.Do(func() error {
		if s.isReadersBinding(&b) {
			return s.checkReadersBinding(&b)
		}
		if err := s.awaitBindable(&b); err != nil {
			return err
		}
		define := &state.Define{Bindings: []state.Binding{b}}
		if err := define.Check(s.l.State); err != nil {
			return err
		}
		if err := settings.CheckBinding(s.vhost.Exchanges[b.Source].Kind(), b.Key, b.Arguments); err != nil || s.vhost.Graph.Has(b.Edge()) {
			return err
		}
		if b.ToExchange { // a message goes on with all its keys, not only the one that the binding has matched
			if err := s.Topics(access.Write, b.Destination).PermitAny("a binding from another exchange"); err != nil {
				return err
			}
		}
		if err := s.checkMemory("bindings"); err != nil {
			return err
		}
		return s.awaitDefining(b.Weight(), func() error {
			_, err := s.AwaitChange(define, "binding added", "source", b.Source, "destination", b.Destination, "key", b.Key)
			return err
		})
	})
}

// Unbind removes a binding, and reports whether there was one.
func (s *Session) Unbind(b state.Binding) (existed bool, err error) {
	return leader.Ask(s.Do, func() (existed bool, err error) {
		if err := s.awaitBindable(&b); err != nil || !s.vhost.Graph.Has(b.Edge()) {
			return false, err
		}
		remove := &state.Remove{Bindings: []state.Binding{b}, Deleted: []state.Subject{b.Subject()}}
		_, err = s.AwaitChange(remove, "binding removed", "source", b.Source, "destination", b.Destination, "key", b.Key)
		return true, err
	})
}

func (s *Session) awaitBindable(b *state.Binding) error {
	b.VHost = s.vhost.Name
	if b.Source == "" || b.ToExchange && b.Destination == "" {
		return errDefaultExchange
	}
	if err := cmp.Or(CheckName("routing key", b.Key), s.Permit(access.Read, "exchange", b.Source)); err != nil {
		return err
	}
	if err := s.Topics(access.Read, b.Source).Permit(b.Key); err != nil {
		return err
	}
	if b.ToExchange {
		return s.Permit(access.Write, "exchange", b.Destination)
	}
	if _, isJournal := s.journalNamed(b.Destination); isJournal {
		return errJournalName(b.Destination)
	}
	_, err := s.awaitQueue(b.Destination, access.Write)
	return err
}

// awaitDeclaration is AwaitChange for a new queue or exchange, for which every policy must be decidable.
func (s *Session) awaitDeclaration(d *state.Define, weight int64, what string, details ...string) error {
	if err := s.checkMemory("declarations"); err != nil {
		return err
	}
	return s.awaitDefining(weight, func() error {
		return s.l.AwaitDecidable(d, func() error {
			_, err := s.AwaitChange(d, what, details...)
			return err
		})
	})
}

// NewQueueName returns one for a queue that its client has not named.
func NewQueueName() string { return reservedPrefix + "gen-" + rand.Text() }

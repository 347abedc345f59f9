package engine

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// maxName is the length in bytes of the longest name or key that AMQP can carry.
const maxName = 255

// reservedPrefix starts the names that only the broker gives.
const reservedPrefix = "amq."

var errDefaultExchange = refusal.Errorf(refusal.Forbidden, "operation not permitted on the default exchange")

func checkName(noun, name string) error {
	if len(name) > maxName {
		return refusal.Errorf(refusal.Invalid, "the %s has %d bytes, and the limit is %d", noun, len(name), maxName)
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

func (s *Session) findExchange(name string, a access) (*state.Exchange, error) {
	if err := s.permit(a, "exchange", name); err != nil {
		return nil, err
	}
	if x := s.vhost.Exchanges[name]; x != nil {
		return x, nil
	}
	return nil, state.NotFound("exchange", name, s.vhost.Name)
}

// FindExchange is a passive declaration.
func (s *Session) FindExchange(name string) error {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.e.leave()
	if name == "" {
		return errDefaultExchange
	}
	_, err := s.findExchange(name, permitAny)
	return err
}

// DeclareExchange creates an exchange in the session's virtual host, or checks the one that exists.
func (s *Session) DeclareExchange(x state.Exchange) (created bool, err error) {
	if err := s.enter(); err != nil {
		return false, err
	}
	defer s.e.leave()
	x.VHost = s.vhost.Name
	if x.Name == "" {
		return false, errDefaultExchange
	}
	if s.mayDeclareJournal(x.Name) { // see isReadersBinding
		_, err := s.journalStatus(x.Name)
		return false, err
	}
	if err := cmp.Or(checkName("exchange name", x.Name), settings.CheckExchange(&x), s.permit(permitConfigure, "exchange", x.Name)); err != nil {
		return false, err
	}
	if err := s.e.await(func() bool { return !s.e.m.ExchangeIsGoing(x.VHost, x.Name) }); err != nil {
		return false, err
	}
	// Another session may define it first, or delete it again, so look again after each command.
	for s.vhost.Exchanges[x.Name] == nil {
		if strings.HasPrefix(x.Name, reservedPrefix) {
			return false, reserved("exchange", x.Name)
		}
		if alternate, ok := settings.Alternate(x.Arguments, nil); ok {
			if err := cmp.Or(s.permit(permitRead, "exchange", x.Name), s.permit(permitWrite, "exchange", alternate)); err != nil {
				return false, err
			}
		}
		if err := s.declare(&state.Define{Exchanges: []state.Exchange{x}}, "exchange declared", "exchange", x.Name, "type", x.Type); err != nil {
			return false, err
		}
		created = true
	}
	return created, sameExchange(&x, s.vhost.Exchanges[x.Name])
}

func sameExchange(x, current *state.Exchange) error {
	return inequivalent("exchange", x.Name, x.VHost,
		differ("type", x.Type, current.Type), differ("durable", x.Durable, current.Durable),
		differ("auto_delete", x.AutoDelete, current.AutoDelete), differ("internal", x.Internal, current.Internal),
		settings.ExchangeDifference(x.Arguments, current.Arguments))
}

// DeleteExchange deletes an exchange with its bindings, and reports whether there was one.
func (s *Session) DeleteExchange(name string, ifUnused bool) (existed bool, err error) {
	if err := s.enter(); err != nil {
		return false, err
	}
	defer s.e.leave()
	switch {
	case name == "":
		return false, errDefaultExchange
	case strings.HasPrefix(name, reservedPrefix):
		return false, refusal.Errorf(refusal.Forbidden, "deletion of system exchange '%s' in vhost '%s' not allowed", name, s.vhost.Name)
	}
	if err := s.permit(permitConfigure, "exchange", name); err != nil || s.vhost.Exchanges[name] == nil {
		return false, err
	}
	deleted := []state.Subject{state.ExchangeSubject(s.vhost.Name, name)}
	_, err = s.change(&state.Remove{Exchanges: []state.Name{{VHost: s.vhost.Name, Name: name}}, IfUnused: ifUnused, Deleted: deleted}, "exchange deleted", "exchange", name)
	return true, err
}

// Bind adds a binding in the session's virtual host.
func (s *Session) Bind(b state.Binding) error {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.e.leave()
	if s.isReadersBinding(&b) {
		return s.checkReadersBinding(&b)
	}
	if err := s.permitBinding(&b); err != nil {
		return err
	}
	define := &state.Define{Bindings: []state.Binding{b}}
	if err := define.Check(s.e.m); err != nil {
		return err
	}
	if err := settings.CheckBinding(s.vhost.Exchanges[b.Source].Kind(), b.Arguments); err != nil || s.vhost.Graph.Has(b.Edge()) {
		return err
	}
	if err := s.checkMemory("bindings"); err != nil {
		return err
	}
	_, err := s.change(define, "binding added", "source", b.Source, "destination", b.Destination, "key", b.Key)
	return err
}

// Unbind removes a binding, and reports whether there was one.
func (s *Session) Unbind(b state.Binding) (existed bool, err error) {
	if err := s.enter(); err != nil {
		return false, err
	}
	defer s.e.leave()
	if err := s.permitBinding(&b); err != nil || !s.vhost.Graph.Has(b.Edge()) {
		return false, err
	}
	remove := &state.Remove{Bindings: []state.Binding{b}, Deleted: []state.Subject{b.Subject()}}
	_, err = s.change(remove, "binding removed", "source", b.Source, "destination", b.Destination, "key", b.Key)
	return true, err
}

func (s *Session) permitBinding(b *state.Binding) error {
	b.VHost = s.vhost.Name
	if b.Source == "" || b.ToExchange && b.Destination == "" {
		return errDefaultExchange
	}
	if err := cmp.Or(checkName("routing key", b.Key), s.permit(permitRead, "exchange", b.Source)); err != nil {
		return err
	}
	if b.ToExchange {
		return s.permit(permitWrite, "exchange", b.Destination)
	}
	if _, isJournal := s.vhost.journalNamed(b.Destination); isJournal {
		return errJournalName(b.Destination)
	}
	_, err := s.lookUpQueue(b.Destination, permitWrite)
	return err
}

// change commits a change to the definitions, and logs who made it. details are names and values.
func (s *Session) change(c state.Command, what string, details ...string) (int64, error) {
	if s.err != nil { // its virtual host may be gone, and another may have the name
		return 0, s.err
	}
	count, err := s.e.execute(c)
	if err == nil {
		s.e.audit(s.user, s.vhost.Name, what, details...)
	}
	return count, err
}

// declare is change for a new queue or exchange, for which every policy must be decidable.
func (s *Session) declare(d *state.Define, what string, details ...string) error {
	if err := s.checkMemory("declarations"); err != nil {
		return err
	}
	return s.e.ifDecidable(d, func() error {
		_, err := s.change(d, what, details...)
		return err
	})
}

func serverNamedQueue() string { return reservedPrefix + "gen-" + rand.Text() }

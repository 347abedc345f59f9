package definitions

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	routing "github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
	"github.com/cloakroom-mq/cloakroom/journal"
)

const (
	stream       = "stream"
	typeArgument = "x-queue-type"
)

// at puts a refusal of package settings at its key.
func at(key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %s", key, refusal.From(err).Text)
}

// isRabbitsOwn knows the exchanges to which RabbitMQ publishes its logs, traces and events.
func isRabbitsOwn(exchange string) bool { return strings.HasPrefix(exchange, "amq.rabbitmq.") }

// isReserved leaves out an object whose name starts with "amq.", as RabbitMQ does. Most are queues that it had
// named for a client. This broker's own exports come back whole.
func (p *parser) isReserved(o object) bool {
	if !strings.HasPrefix(o.name, "amq.") || p.ours && o.kind == view.KindQueue {
		return false
	}
	p.reserved[o] = true
	p.warn("%s is passed over with its bindings, as in RabbitMQ, since the prefix 'amq.' is reserved", o)
	return true
}

func (p *parser) exchange(given *exchange) error {
	err := cmp.Or(checkText("name", given.Name), p.place(&given.VHost))
	o := object{view.KindExchange, given.VHost, given.Name}
	if err != nil || state.Builtin(given.Name) != nil || p.isReserved(o) {
		return err
	}
	x := state.Exchange{
		VHost: given.VHost, Name: given.Name, Type: given.Type,
		Durable: given.Durable, AutoDelete: given.AutoDelete, Internal: given.Internal, Arguments: field.Table(given.Arguments),
	}
	if strings.HasPrefix(string(x.Kind()), "x-") && !slices.Contains(routing.Kinds(), x.Kind()) {
		p.skipped[o] = true
		p.skip("%s of type %s", o, x.Kind())
		return nil
	}
	if err := checkChoice("type", x.Type, settings.ExchangeTypes()...); err != nil {
		return err
	}
	if err := settings.CheckExchange(&x); err != nil { // RabbitMQ checks no argument of an exchange
		p.skipped[o] = true
		return skippable(at("arguments", err))
	}
	return add(p, &p.define.Exchanges, o, x)
}

func (p *parser) queue(given *queue) error {
	err := cmp.Or(checkText("name", given.Name), p.place(&given.VHost))
	o, arguments := object{view.KindQueue, given.VHost, given.Name}, field.Table(given.Arguments)
	if err != nil || p.isReserved(o) {
		return err
	}
	v, _ := arguments.Get(typeArgument)
	named, _ := v.Text()
	if named == undefined {
		arguments, named = arguments.Without(typeArgument), ""
	}
	switch kind := cmp.Or(named, given.Type); {
	case strings.HasPrefix(kind, "rabbit_"): // the types of plugins are named for their modules
		p.skipped[o] = true
		p.skip("%s of type %s", o, kind)
		return nil
	case strings.HasSuffix(given.Name, journal.Suffix):
		p.skipped[o] = true
		return skippable(fmt.Errorf("name: '%s' is the name of a journal", given.Name))
	case given.Name == "":
		p.skipped[o] = true
		return skippable(errors.New("name is empty"))
	case named == "" && kind != "" && kind != settings.Classic:
		p.warn("%s: as in RabbitMQ, its type %.40q has no effect. The argument %s sets one", o, kind, typeArgument)
	}
	def := state.QueueDef{
		VHost: given.VHost, Name: given.Name, Durable: given.Durable, AutoDelete: given.AutoDelete, Arguments: arguments,
		Parking: given.Name == leader.UnroutableQueue, Pause: given.Paused,
	}
	if err := cmp.Or(settings.CheckQueue(arguments), settings.CheckStream(&def)); err != nil { // RabbitMQ keeps those that only this broker knows, whatever they hold
		p.skipped[o] = true
		return skippable(at("arguments", err))
	}
	return add(p, &p.define.Queues, o, def)
}

type bindingIdentity struct {
	source, destination object
	key, arguments      string
}

func (p *parser) binding(given *binding) error {
	err := cmp.Or(p.place(&given.VHost), checkChoice("destination_type", given.DestinationType, view.KindQueue, view.KindExchange),
		checkText("destination", given.Destination), checkText("routing_key", given.RoutingKey))
	if err != nil {
		return err
	}
	id := bindingIdentity{
		object{view.KindExchange, given.VHost, given.Source}, object{given.DestinationType, given.VHost, given.Destination},
		given.RoutingKey, field.Table(given.Arguments).Canonical(),
	}
	toExchange := given.DestinationType == view.KindExchange
	switch {
	case p.bindings[id], given.Source == "" && !toExchange && given.RoutingKey == given.Destination: // which every queue has
	case given.Source == "":
		p.warn("the binding from the default exchange to %s has no effect: it routes only by the names of queues", id.destination)
	case p.skipped[id.source] || p.skipped[id.destination] || isRabbitsOwn(given.Source) || given.Destination == "":
		p.skip("the binding from exchange '%s' to %s", given.Source, id.destination)
	case p.reserved[id.source] || p.reserved[id.destination]:
	default:
		p.define.Bindings = append(p.define.Bindings, state.Binding{
			VHost: given.VHost, Source: given.Source, Destination: given.Destination, ToExchange: toExchange,
			Key: given.RoutingKey, Arguments: field.Table(given.Arguments),
		})
	}
	p.bindings[id] = true
	return nil
}

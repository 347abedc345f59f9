package api

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"net/url"
	"slices"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// propertiesKey is RabbitMQ's for a binding with no arguments, which scripts write by hand. With
// arguments, the part after the tilde is a hash of our own.
func propertiesKey(b state.Binding) string {
	key := strings.ReplaceAll(url.QueryEscape(b.Key), "~", "%7E")
	if len(b.Arguments) == 0 {
		return cmp.Or(key, "~")
	}
	sum := sha256.Sum256([]byte(b.Arguments.Canonical()))
	return key + "~" + base64.RawURLEncoding.EncodeToString(sum[:12])
}

func showBindings(bindings []state.Binding) []view.Binding {
	views := make([]view.Binding, len(bindings))
	for i, b := range bindings {
		views[i] = view.Binding{
			Source: b.Source, VHost: b.VHost, Destination: b.Destination, DestinationType: view.KindOf(b.ToExchange),
			BindingSettings: view.BindingSettings{RoutingKey: b.Key, Arguments: b.Arguments}, PropertiesKey: propertiesKey(b),
		}
	}
	slices.SortFunc(views, func(a, b view.Binding) int {
		return cmp.Or(cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Source, b.Source), cmp.Compare(a.DestinationType, b.DestinationType),
			cmp.Compare(a.Destination, b.Destination), cmp.Compare(a.RoutingKey, b.RoutingKey), cmp.Compare(a.PropertiesKey, b.PropertiesKey))
	})
	return views
}

// bindingList makes the handler of a list of bindings.
func bindingList(list func(*Call, admin.Operator) ([]state.Binding, error)) func(*Call) error {
	return operating(func(c *Call, o admin.Operator) error {
		bindings, err := list(c, o)
		return sendList(c, showBindings(bindings), err)
	})
}

func allBindings(c *Call, o admin.Operator) ([]state.Binding, error) {
	return o.Bindings(c.path("vhost"))
}

func bindingsFrom(c *Call, o admin.Operator) ([]state.Binding, error) {
	return o.BindingsFrom(c.path("vhost"), c.exchange("source"))
}

func bindingsTo(c *Call, o admin.Operator) ([]state.Binding, error) {
	b := c.bindingEnds()
	return o.BindingsTo(c.path("vhost"), b.Destination, b.ToExchange)
}

func bindingsBetween(c *Call, o admin.Operator) ([]state.Binding, error) {
	bindings, err := bindingsTo(c, o)
	return slices.DeleteFunc(bindings, func(b state.Binding) bool { return b.Source != c.exchange("source") }), err
}

// bindingEnds reads a path that has either {queue} or {exchange} as the destination.
func (c *Call) bindingEnds() state.Binding {
	if name := c.path("queue"); name != "" {
		return state.Binding{Source: c.exchange("source"), Destination: name}
	}
	return state.Binding{Source: c.exchange("source"), Destination: c.exchange("exchange"), ToExchange: true}
}

// findBinding also takes a bare routing key, as it arrives from those who have escaped it only once.
func findBinding(c *Call, o admin.Operator) (state.Binding, error) {
	bindings, err := bindingsBetween(c, o)
	key := c.path("key")
	i := slices.IndexFunc(bindings, func(b state.Binding) bool { return propertiesKey(b) == key })
	if i < 0 {
		i = slices.IndexFunc(bindings, func(b state.Binding) bool { return b.Key == key && len(b.Arguments) == 0 })
	}
	if err != nil || i < 0 {
		return state.Binding{}, cmp.Or(err, notFound("no binding from '%s' to '%s' has the properties key '%s'", c.path("source"), c.bindingEnds().Destination, key))
	}
	return bindings[i], nil
}

func showBinding(c *Call, o admin.Operator) error {
	b, err := findBinding(c, o)
	return sendOne(c, showBindings([]state.Binding{b})[0], err)
}

func addBinding(c *Call, s *admin.Session) error {
	var given view.BindingSettings
	if err := Read(c, &given); err != nil {
		return err
	}
	b := c.bindingEnds()
	b.Key, b.Arguments = given.RoutingKey, given.Arguments
	if err := s.Bind(b); err != nil {
		return err
	}
	c.Writer.Header().Set("Location", url.PathEscape(b.Destination)+"/"+strings.ReplaceAll(url.PathEscape(propertiesKey(b)), "+", "%2B"))
	return c.put(true, nil)
}

func deleteBinding(c *Call, s *admin.Session) error {
	o, err := c.operator()
	if err != nil {
		return err
	}
	b, err := findBinding(c, o)
	if err != nil {
		return err
	}
	_, err = s.Unbind(b)
	return c.done(err)
}

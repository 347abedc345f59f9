package client

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
)

// A Handler handles one message. If it returns nil, the message is acknowledged, and what it sent with
// ctx commits in the same step. If it returns an error or panics, none of that is sent, the text is
// recorded, and the message is retried; see [Consumer] and [Permanent].
//
// ctx carries the sender's trace context. It ends at the consumer's Timeout, if the connection is lost,
// or if shutdown takes too long. A handler that is still running 2 s later is left behind: the consumer
// goes on without it.
type Handler func(ctx context.Context, m *Message) error

// Middleware wraps a handler. It also sees the messages that no route takes. If a call of next fails,
// what that call has sent is dropped. A nil from next means that the handler is done, and [OnSettled]
// tells whether the broker has committed its work.
type Middleware func(next Handler) Handler

// A Route gives a handler the messages of one type.
type Route struct {
	name, qualified string
	decodes         reflect.Type // nil if it leaves that to the handler
	fallback        bool
	handler         Handler
	batching        *batching // in place of the handler
	err             error     // why it is of no use
}

// Handle routes the messages that were sent as a T to handle, with their bodies decoded. A []byte or
// a [Data] is sent with no Type, so a route for one of those takes every message that has none.
//
// A type of the same name in another package counts as a T, unless it shares no field with it: such a
// message is parked. So is one with no Type that shares none, which otherwise goes to a consumer's only route.
func Handle[T any](handle func(ctx context.Context, m *Message, body T) error) Route {
	route := routeFor[T]()
	if handle != nil {
		route.handler = func(ctx context.Context, m *Message) error {
			body, err := decodeRouted[T](ctx, m)
			if err != nil {
				return err
			}
			return handle(ctx, m, body)
		}
	}
	return route
}

func routeFor[T any]() Route {
	t := reflect.TypeFor[T]()
	route := Route{decodes: t}
	route.name, route.qualified = typeNames(t)
	if t.Kind() == reflect.Interface && t.NumMethod() > 0 || t == reflect.TypeFor[*Data]() {
		route.err = invalid("no body decodes as %v: handle each concrete type, or Data for a stream", t)
	}
	return route
}

// TypeName returns the Type of the messages that are sent as a T.
func TypeName[T any]() string {
	name, _ := typeNames(reflect.TypeFor[T]())
	return name
}

// HandleType routes the messages with the given Type to handle, without decoding them.
func HandleType(name string, handle Handler) Route { return Route{name: name, handler: handle} }

// HandleAny routes to handle what no other route takes. Without it such a message goes to the error queue.
func HandleAny(handle Handler) Route { return Route{fallback: true, handler: handle} }

// A router finds a message's handler by its Type. QualifiedType decides only between types of the same
// name, so a type can move to another package while its messages wait.
type router struct {
	byName   map[string][]Route
	fallback Handler
	only     *Route // set if there is just one
}

func newRouter(c *Client, routes []Route) (*router, error) {
	if len(routes) == 0 {
		return nil, invalid("no route given: pass at least one Handle, HandleType or HandleAny")
	}
	r := &router{byName: map[string][]Route{}}
	if len(routes) == 1 {
		r.only = new(routes[0])
	}
	for _, route := range routes {
		if route.decodes != nil && route.name != "" {
			_, schema := c.codecFor(sampleOf(route.decodes))
			route.qualified = cmp.Or(schema, route.qualified)
		}
		switch {
		case route.err != nil:
			return nil, route.err
		case route.batching != nil && r.only == nil:
			return nil, invalid("HandleBatch must be a consumer's only route")
		case route.batching != nil:
		case route.handler == nil:
			return nil, invalid("a route has no handler")
		case route.fallback && r.fallback != nil:
			return nil, invalid("HandleAny is given twice")
		case route.fallback:
			r.fallback = route.handler
			continue
		}
		for _, other := range r.byName[route.name] {
			if other.qualified == route.qualified {
				return nil, invalid("two routes handle the type %q", route.name)
			}
		}
		r.byName[route.name] = append(r.byName[route.name], route)
	}
	return r, nil
}

func (r *router) handle(ctx context.Context, m *Message) error {
	candidates := r.byName[m.Type]
	for _, route := range candidates {
		if len(candidates) == 1 || route.qualified == m.QualifiedType {
			return route.handler(ctx, m)
		}
	}
	if r.fallback != nil {
		return r.fallback(ctx, m)
	}
	if r.only != nil && m.Type == "" && (r.only.decodes != nil || isJSON(m.ContentType) || json.Valid(m.Body.inline)) {
		return r.only.handler(ctx, m) // as other languages often name no type
	}
	if len(candidates) > 1 {
		return Permanent(fmt.Errorf("several handlers take the message type %q, but none takes %q", m.Type, m.QualifiedType))
	}
	return Permanent(fmt.Errorf("no handler for the message type %q", m.Type))
}

// Package refusal is the error with which the broker turns a request down.
//
// A refusal has a kind, and a text for the user that names the cause. It belongs to no protocol:
// each front end turns the kind into a reply code or a status of its own.
package refusal

import (
	"errors"
	"fmt"
)

// A Kind says what sort of cause a refusal has, and so what its receiver can do about it.
type Kind uint8

// The kinds.
const (
	// Internal is a fault of the broker's, and the kind of any error that is no refusal.
	Internal Kind = iota
	// Malformed input cannot be read at all.
	Malformed
	// Invalid input can be read, but is over a limit or does not fit the state.
	Invalid
	// Forbidden is for lack of a password or a permission.
	Forbidden
	// NotFound names something that does not exist.
	NotFound
	// Locked names something that another connection has to itself.
	Locked
	// NoRoute is a message that must reach a queue, and reaches none.
	NoRoute
	// Exhausted is for lack of room, in a queue, in memory, on a disk or in a store. That may pass.
	Exhausted
	// NotAllowed is what a connection may never do. It cannot go on.
	NotAllowed
	// Closed is the use of a channel that has ended.
	Closed
	// Unavailable ends a connection through no fault of its own. Another may succeed.
	Unavailable
	// Unsupported is what this kind of object can never do. As in RabbitMQ, it ends a connection.
	Unsupported
)

// An Error is a refusal.
type Error struct {
	Kind Kind
	Text string
}

// Errorf returns a refusal of the given kind.
func Errorf(kind Kind, format string, args ...any) error {
	return &Error{Kind: kind, Text: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Text }

// From returns the refusal in err. Any other error is an Internal one.
func From(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	return &Error{Kind: Internal, Text: err.Error()}
}

// Is reports whether err, which may be nil, is a refusal of the kind.
func Is(err error, kind Kind) bool { return err != nil && From(err).Kind == kind }

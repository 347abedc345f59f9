// Package reply holds AMQP's reply codes, and the error that carries one. It is for those who speak
// AMQP: the front end and the clients.
package reply

import (
	"errors"
	"fmt"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
)

// A Code is an AMQP reply code.
type Code uint16

// The codes of AMQP 0-9-1.
const (
	Success            Code = 200
	ContentTooLarge    Code = 311
	NoRoute            Code = 312
	ConnectionForced   Code = 320
	AccessRefused      Code = 403
	NotFound           Code = 404
	ResourceLocked     Code = 405
	PreconditionFailed Code = 406
	FrameError         Code = 501
	SyntaxError        Code = 502
	CommandInvalid     Code = 503
	ChannelError       Code = 504
	UnexpectedFrame    Code = 505
	ResourceError      Code = 506
	NotAllowed         Code = 530
	NotImplemented     Code = 540
	InternalError      Code = 541
)

var names = map[Code]string{
	Success:            "OK",
	ContentTooLarge:    "CONTENT_TOO_LARGE",
	NoRoute:            "NO_ROUTE",
	ConnectionForced:   "CONNECTION_FORCED",
	AccessRefused:      "ACCESS_REFUSED",
	NotFound:           "NOT_FOUND",
	ResourceLocked:     "RESOURCE_LOCKED",
	PreconditionFailed: "PRECONDITION_FAILED",
	FrameError:         "FRAME_ERROR",
	SyntaxError:        "SYNTAX_ERROR",
	CommandInvalid:     "COMMAND_INVALID",
	ChannelError:       "CHANNEL_ERROR",
	UnexpectedFrame:    "UNEXPECTED_FRAME",
	ResourceError:      "RESOURCE_ERROR",
	NotAllowed:         "NOT_ALLOWED",
	NotImplemented:     "NOT_IMPLEMENTED",
	InternalError:      "INTERNAL_ERROR",
}

// String returns the name that starts a reply's text.
func (c Code) String() string {
	if name, ok := names[c]; ok {
		return name
	}
	return fmt.Sprintf("CODE_%d", uint16(c))
}

// ClosesConnection reports whether the code ends the whole connection, and not only a channel.
func (c Code) ClosesConnection() bool { return c == ConnectionForced || c >= FrameError }

// An Error is a reply that refuses something.
type Error struct {
	Code Code
	Text string
}

// Errorf returns a reply with the given code.
func Errorf(code Code, format string, args ...any) error {
	return &Error{Code: code, Text: fmt.Sprintf(format, args...)}
}

// Error has the form that RabbitMQ's clients look for: "NOT_FOUND - no queue 'q' in vhost '/'".
func (e *Error) Error() string { return e.Code.String() + " - " + e.Text }

var codes = [...]Code{
	refusal.Internal:    InternalError,
	refusal.Malformed:   SyntaxError,
	refusal.Invalid:     PreconditionFailed,
	refusal.Forbidden:   AccessRefused,
	refusal.NotFound:    NotFound,
	refusal.Locked:      ResourceLocked,
	refusal.NoRoute:     NoRoute,
	refusal.Exhausted:   ResourceError,
	refusal.NotAllowed:  NotAllowed,
	refusal.Closed:      ChannelError,
	refusal.Unavailable: ConnectionForced,
	refusal.Unsupported: NotImplemented,
}

// Of returns the reply that err is, or the one for the refusal that it is.
func Of(err error) (_ *Error, ok bool) {
	if e, ok := errors.AsType[*Error](err); ok {
		return e, true
	}
	if r, ok := errors.AsType[*refusal.Error](err); ok {
		return &Error{Code: codes[r.Kind], Text: r.Text}, true
	}
	return nil, false
}

// From is Of, with an internal error for any other.
func From(err error) *Error {
	if e, ok := Of(err); ok {
		return e
	}
	return &Error{Code: InternalError, Text: err.Error()}
}

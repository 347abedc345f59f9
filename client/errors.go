package client

import (
	"errors"
	"fmt"

	"github.com/cloakroom-mq/cloakroom/internal/link"
	"github.com/cloakroom-mq/cloakroom/internal/wire/reply"
)

// Test for these with [errors.Is]. The error's own text has the particulars.
var (
	// ErrUnroutable means that no queue took a message, so it was not stored.
	ErrUnroutable = errors.New("no queue takes the message")
	// ErrNotFound means that a queue, an exchange or a blob does not exist.
	ErrNotFound = errors.New("not found")
	// ErrAccessRefused means that the login failed, or that the user lacks a permission.
	ErrAccessRefused = errors.New("access refused")
	// ErrInvalid means that a request is malformed, over a limit, or at odds with what exists.
	ErrInvalid = errors.New("invalid request")
	// ErrFull means that a queue or the broker's store cannot take more now. A later try may succeed.
	ErrFull = errors.New("the broker cannot store more")
	// ErrClosed means that the [Client] has been closed.
	ErrClosed = errors.New("the client is closed")
	// ErrUnconfirmed means that a message may or may not be stored. It comes with its cause, such as
	// the context's error or [ErrClosed].
	ErrUnconfirmed = link.ErrUnconfirmed
	// ErrEmpty means that a queue or a journal has nothing to receive now.
	ErrEmpty = errors.New("nothing is ready")
	// ErrNoReplyTo means that a message names no address for a reply.
	ErrNoReplyTo = errors.New("the message has no reply-to address")
	// ErrRequestFailed means that a request was parked or dead-lettered, as no attempt at it is left. It
	// comes with the text of the last failure.
	ErrRequestFailed = errors.New("the responder has failed")
	// ErrNoValue means that a [Data] holds nothing.
	ErrNoValue = errors.New("the data has no value")
	// ErrForeignClaim means that a [Data] refers to a store other than Cloakroom's.
	ErrForeignClaim = errors.New("the data is in another system's store")
)

// A kindError is one of the errors above, with a text of its own.
type kindError struct {
	kind error
	text string
}

func (e *kindError) Error() string { return e.text }
func (e *kindError) Unwrap() error { return e.kind }

func invalid(format string, args ...any) error {
	return &kindError{ErrInvalid, fmt.Sprintf(format, args...)}
}

func needsCloakroom(feature string) error {
	return &kindError{errors.ErrUnsupported, feature + " needs a Cloakroom broker, and this one speaks plain AMQP only"}
}

// failed says what was being done, and turns a refusal by the broker into its kind. nil stays nil.
func failed(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cloakroom: %s: %w", doing, classified(err))
}

// classified turns a refusal by the broker into its kind, and leaves any other error as it is.
func classified(err error) error {
	refusal, ok := reply.Of(err)
	if !ok {
		return err
	}
	kind := kindOf(refusal.Code)
	if errors.Is(err, ErrUnconfirmed) {
		kind = errors.Join(kind, ErrUnconfirmed)
	}
	return &kindError{kind, err.Error()}
}

func kindOf(code reply.Code) error {
	switch code {
	case reply.NoRoute:
		return ErrUnroutable
	case reply.NotFound:
		return ErrNotFound
	case reply.AccessRefused, reply.NotAllowed, reply.ResourceLocked:
		return ErrAccessRefused
	case reply.PreconditionFailed, reply.ContentTooLarge, reply.CommandInvalid:
		return ErrInvalid
	case reply.ResourceError:
		return ErrFull
	case reply.NotImplemented:
		return errors.ErrUnsupported
	}
	return nil
}

// Permanent marks a handler's error as one that no retry will mend. The message goes to the error
// queue at once. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

package api

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/session"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// A statusError is a refusal that only HTTP has.
type statusError struct {
	status int
	reason string
}

func (e *statusError) Error() string { return e.reason }

func statusf(status int, format string, args ...any) error {
	return &statusError{status, fmt.Sprintf(format, args...)}
}

func badRequest(format string, args ...any) error {
	return statusf(http.StatusBadRequest, format, args...)
}

// invalid makes any error a bad request.
func invalid(err error) error {
	if err == nil {
		return nil
	}
	return badRequest("%s", refusal.From(err).Text)
}

func notFound(format string, args ...any) error { return statusf(http.StatusNotFound, format, args...) }

var errNoLeader = statusf(http.StatusServiceUnavailable, "no leader is serving: try again in a moment")

// statusOf returns 403 for a user who has logged in and may not do this.
func statusOf(err error) (status int, reason string) {
	if e, ok := errors.AsType[*statusError](err); ok {
		return e.status, e.reason
	}
	if e, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over this route's limit of %d MiB", e.Limit>>20)
	}
	refused := refusal.From(err)
	switch {
	case errors.Is(err, access.ErrThrottled):
		return http.StatusTooManyRequests, refused.Text
	case errors.Is(err, access.ErrBadLogin), errors.Is(err, access.ErrRemoteGuest), errors.Is(err, access.ErrBadToken):
		return http.StatusUnauthorized, refused.Text
	case errors.Is(err, session.ErrTooLarge):
		return http.StatusRequestEntityTooLarge, refused.Text
	}
	switch refused.Kind {
	case refusal.Forbidden, refusal.NotAllowed:
		return http.StatusForbidden, refused.Text
	case refusal.NotFound:
		return http.StatusNotFound, refused.Text
	case refusal.Unavailable:
		return http.StatusServiceUnavailable, refused.Text
	case refusal.Exhausted:
		return http.StatusInsufficientStorage, refused.Text
	case refusal.Internal:
		return http.StatusInternalServerError, refused.Text
	}
	return http.StatusBadRequest, refused.Text
}

// refuse answers with the status and the "error" that RabbitMQ would give.
func (c *Call) refuse(err error) {
	status, reason := statusOf(err)
	name := strings.ReplaceAll(strings.ToLower(http.StatusText(status)), " ", "_")
	_, inSession := sessionOf(c.Request)
	switch status {
	case http.StatusUnauthorized:
		name = "not_authorized"
		if !inSession { // or the browser would ask for a password itself
			c.challenge(err)
		}
	case http.StatusForbidden:
		name = "not_authorised"
		if !inSession && c.User.Name != "" {
			status = http.StatusUnauthorized
		}
	case http.StatusNotFound:
		name = "Object Not Found"
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		c.Writer.Header().Set("Retry-After", "3")
	case http.StatusInternalServerError:
		if c.Request.Context().Err() == nil {
			c.server.config.Logger.Error("an HTTP request failed", "method", c.Request.Method, "path", c.Request.URL.Path, "error", err)
		}
	}
	_ = Send(c, status, view.Error{Error: name, Reason: reason}) // it always encodes
}

// noLeader returns the refusal of a request that needs the leader.
func (s *Server) noLeader() error {
	if s.config.Node.Obstacle() == "" {
		return errNoLeader
	}
	return statusf(http.StatusServiceUnavailable, "%s", s.whyNoLeader())
}

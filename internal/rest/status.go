package rest

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"

	"github.com/cloakroom-mq/cloakroom/internal/link"
	"github.com/cloakroom-mq/cloakroom/internal/wire/reply"
)

// maxErrorText is generous, since the refusal of an import names every unsupported thing.
const maxErrorText = 1 << 20

// A StatusError is a response whose status is not success. Unless that is worth another attempt, it wraps
// a *reply.Error and is final.
type StatusError struct {
	Status int
	// Reason is the broker's. The port itself gives none, nor do proxies: it then names the status, and Page is the body.
	Reason string
	Page   []byte
	final  error
}

func (e *StatusError) Error() string {
	if e.final != nil {
		return e.final.Error()
	}
	return e.Reason
}

func (e *StatusError) Unwrap() error { return e.final }

// refusal reads and closes an error response.
func refusal(response *http.Response) error {
	defer response.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorText)) // a part serves too
	var body struct{ Reason string }
	_ = json.Unmarshal(text, &body)
	e := &StatusError{Status: response.StatusCode, Reason: body.Reason}
	if e.Reason == "" {
		e.Reason, e.Page = "HTTP status "+response.Status, bytes.TrimSpace(text)
	}
	code := reply.PreconditionFailed
	switch e.Status {
	case http.StatusUnauthorized, http.StatusForbidden:
		code = reply.AccessRefused
	case http.StatusNotFound, http.StatusGone:
		code = reply.NotFound
	case http.StatusInsufficientStorage:
		code = reply.ResourceError
	case http.StatusInternalServerError:
		code = reply.InternalError
	case http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return e
	}
	e.final = link.GiveUp(&reply.Error{Code: code, Text: e.Reason})
	return e
}

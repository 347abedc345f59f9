package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/internal/rest"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// Get reads the JSON at path into what answer points to.
func (b *Broker) Get(ctx context.Context, path string, answer any) error {
	return b.Call(ctx, http.MethodGet, path, nil, answer)
}

// Post sends request as JSON. Both request and answer may be nil.
func (b *Broker) Post(ctx context.Context, path string, request, answer any) error {
	return b.Call(ctx, http.MethodPost, path, request, answer)
}

// Put sends request as JSON.
func (b *Broker) Put(ctx context.Context, path string, request any) error {
	return b.Call(ctx, http.MethodPut, path, request, nil)
}

// Delete deletes what path names.
func (b *Broker) Delete(ctx context.Context, path string) error {
	return b.Call(ctx, http.MethodDelete, path, nil, nil)
}

// DeleteBecause is Delete with a reason, which a connection's client is told.
func (b *Broker) DeleteBecause(ctx context.Context, path, reason string) error {
	return b.exchange(ctx, http.MethodDelete, path, rest.Content{Header: http.Header{"X-Reason": {cli.Escape(reason)}}}, nil)
}

// Call makes one request with JSON both ways. An empty response leaves answer as it is.
func (b *Broker) Call(ctx context.Context, method, path string, request, answer any) error {
	var body rest.Content
	if request != nil {
		text, err := json.Marshal(request)
		if err != nil {
			return err
		}
		body = rest.JSON(text)
	}
	return b.exchange(ctx, method, path, body, answer)
}

// Upload posts a body, and reads the JSON that answers it.
func (b *Broker) Upload(ctx context.Context, path string, body rest.Content, answer any) error {
	return b.exchange(ctx, http.MethodPost, path, body, answer)
}

func (b *Broker) exchange(ctx context.Context, method, path string, body rest.Content, answer any) error {
	response, err := b.Stream(ctx, method, path, body)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil || answer == nil || len(text) == 0 {
		return err
	}
	if err := json.Unmarshal(text, answer); err != nil {
		return fmt.Errorf("the answer from %s is not understood: %w", b.Address, err)
	}
	return nil
}

// Stream makes one request. Any status but success is an error. The caller closes the response's body.
func (b *Broker) Stream(ctx context.Context, method, path string, body rest.Content) (*http.Response, error) {
	if body.Body != nil {
		// Else a refusal that comes during a long upload would show as a broken pipe.
		body.Header.Set("Expect", "100-continue")
	}
	response, err := b.http.Send(ctx, method, path, body)
	if refused, ok := errors.AsType[*rest.StatusError](err); ok {
		return nil, refusal(refused)
	}
	if err != nil {
		return nil, b.Unreachable(err)
	}
	response.Body = answerBody{response.Body, b.Address}
	for _, warning := range response.Header.Values(view.WarningHeader) {
		b.env.Warn("%s", warning)
	}
	return response, nil
}

// An answerBody gives a failed read its exit status.
type answerBody struct {
	io.ReadCloser
	address string
}

func (a answerBody) Read(p []byte) (int, error) {
	n, err := a.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = cli.Exitf(cli.Unreachable, "the answer from %s was cut short: %w", a.address, err)
	}
	return n, err
}

func refusal(refused *rest.StatusError) error {
	err := errors.New(refused.Reason)
	if len(refused.Page) > 0 {
		err = fmt.Errorf("%w: %.200s", err, refused.Page)
	}
	switch refused.Status {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusTooManyRequests:
		return cli.Exitf(cli.Refused, "access refused: %w", err)
	case http.StatusNotFound, http.StatusGone:
		return cli.Exit(cli.NotFound, err)
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return cli.Exit(cli.Unreachable, err)
	case http.StatusInternalServerError:
		return err
	}
	return cli.Exit(cli.Rejected, err)
}

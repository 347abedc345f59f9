package rest

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"

	"github.com/cloakroom-mq/cloakroom/internal/link"
)

// Post sends a request that bears repeating, as JSON, and reads the answer.
func (c *Client) Post(ctx context.Context, target string, request, answer any) error {
	return c.retry(ctx, func(ctx context.Context) error { return c.postJSON(ctx, target, request, answer) })
}

// Tell sends a request that bears repeating and has no answer, as JSON.
func (c *Client) Tell(ctx context.Context, method, target string, request any) error {
	text, err := json.Marshal(request)
	if err != nil {
		return err
	}
	return c.retry(ctx, func(ctx context.Context) error {
		response, err := c.send(ctx, c.patient, method, target, JSON(text))
		if err != nil {
			return err
		}
		return response.Body.Close()
	})
}

// PostOnce sends a request that must not be repeated, to a node that has just answered a GET of check.
// If that node fails after all, the error is link.ErrUnconfirmed.
func (c *Client) PostOnce(ctx context.Context, check, target string, request, answer any) error {
	return c.retry(ctx, func(ctx context.Context) error {
		if err := c.Get(ctx, check, new(struct{})); err != nil {
			return err
		}
		var connected atomic.Bool
		traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
		err := c.postJSON(traced, target, request, answer)
		if err != nil && !link.Final(err) && connected.Load() {
			return link.GiveUp(fmt.Errorf("%w: %w", link.ErrUnconfirmed, err))
		}
		return err
	})
}

func (c *Client) postJSON(ctx context.Context, target string, request, answer any) error {
	text, err := json.Marshal(request)
	if err != nil {
		return link.GiveUp(err)
	}
	response, err := c.send(ctx, c.patient, http.MethodPost, target, JSON(text))
	if err != nil {
		return err
	}
	return decode(response, answer)
}

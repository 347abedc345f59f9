package rest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"

	"github.com/cloakroom-mq/cloakroom/client/internal/link"
)

// Post sends a request that bears repeating, as JSON, and reads the answer.
func (c *Client) Post(ctx context.Context, target string, request, answer any) error {
	ctx, cancel := link.Join(ctx, c.life)
	defer cancel()
	return link.Retry(ctx, func() error { return c.postJSON(ctx, target, request, answer) })
}

// PostOnce sends a request that must not be repeated, to a node that has just answered a GET of check.
// If that node fails after all, the error is link.ErrUnconfirmed.
func (c *Client) PostOnce(ctx context.Context, check, target string, request, answer any) error {
	ctx, cancel := link.Join(ctx, c.life)
	defer cancel()
	return link.Retry(ctx, func() error {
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
	body := &requestBody{source: bytes.NewReader(text), size: int64(len(text)), closed: make(chan struct{})}
	response, err := c.doWith(ctx, c.patient, http.MethodPost, target, http.Header{"Content-Type": {"application/json"}}, body)
	if err != nil {
		return err
	}
	return decode(response, answer)
}

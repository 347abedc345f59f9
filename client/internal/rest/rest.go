// Package rest is the client's side of the broker's HTTP routes: blobs, and pages of messages.
//
// Every request is repeated, at the next address and with backoff, until it gets the broker's own
// answer or its context ends. Refusals are *reply.Error values, as they are over AMQP.
package rest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cloakroom-mq/cloakroom/client/internal/link"
	"github.com/cloakroom-mq/cloakroom/internal/wire/reply"
)

const (
	// stallTimeout is how long a transfer may make no progress before it is tried afresh.
	stallTimeout = time.Minute
	maxErrorText = 4 << 10
)

// A Client calls one broker. It is safe for concurrent use.
type Client struct {
	broker    *link.Dialer
	life      context.Context
	transport *http.Transport
	patient   *http.Transport // for requests that take as long as their work, each on a new connection
	spool     Spool
	failures  atomic.Uint32 // picks the address: each failure moves on to the next
}

// New returns a client of the broker that the dialer names. Its requests end when life does.
func New(life context.Context, broker *link.Dialer, spool Spool) *Client {
	c := &Client{broker: broker, life: life, spool: spool, transport: &http.Transport{
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			conn, err := broker.Socket(ctx, address)
			if err != nil {
				return nil, err
			}
			return watchedConn{conn}, nil
		},
		TLSClientConfig:       broker.TLS,
		TLSHandshakeTimeout:   5 * time.Second,
		ResponseHeaderTimeout: stallTimeout,
		IdleConnTimeout:       30 * time.Second,
		MaxIdleConnsPerHost:   16,
		DisableCompression:    true,
	}}
	c.patient = c.transport.Clone()
	c.patient.ResponseHeaderTimeout, c.patient.DisableKeepAlives = 0, true
	return c
}

// Close ends the idle connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// A watchedConn fails a write that the broker does not take.
type watchedConn struct{ net.Conn }

func (c watchedConn) Write(p []byte) (int, error) {
	if err := c.SetWriteDeadline(time.Now().Add(stallTimeout)); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}

// Path returns "/api/KIND/VHOST/NAME...", with each name kept to one segment.
func (c *Client) Path(kind string, names ...string) string {
	path := "/api/" + kind
	for _, name := range append([]string{c.broker.VirtualHost}, names...) {
		// A server would resolve a segment of dots.
		path += "/" + strings.ReplaceAll(url.PathEscape(name), ".", "%2E")
	}
	return path
}

// do makes one attempt. It always closes body, though possibly after it has returned.
func (c *Client) do(ctx context.Context, method, target string, header http.Header, body *requestBody) (*http.Response, error) {
	return c.doWith(ctx, c.transport, method, target, header, body)
}

func (c *Client) doWith(ctx context.Context, transport *http.Transport, method, target string, header http.Header, body *requestBody) (*http.Response, error) {
	turn, index := c.pick(ctx)
	ctx, cut := context.WithCancelCause(ctx)
	request, err := http.NewRequestWithContext(ctx, method, c.broker.BaseURL(c.broker.Addresses[index])+target, nil)
	if err != nil {
		cut(nil)
		if body != nil {
			_ = body.Close()
		}
		return nil, link.GiveUp(err)
	}
	if body != nil {
		request.Body, request.ContentLength = body, body.size
	}
	maps.Copy(request.Header, header)
	request.SetBasicAuth(c.broker.User, c.broker.Password)
	watched := &watchedBody{use: c.broker.Watch(index, cut), cut: cut}
	response, err := transport.RoundTrip(request)
	if err == nil {
		watched.use.Heard()
		watched.ReadCloser, response.Body = response.Body, watched
		if response.StatusCode < http.StatusMultipleChoices {
			return response, nil
		}
		err = refusal(response)
	}
	watched.end()
	if !link.Final(err) {
		c.failures.CompareAndSwap(turn, turn+1)
	}
	return nil, err
}

// pick returns the address whose turn it is, after passing over those of frozen nodes.
func (c *Client) pick(ctx context.Context) (turn uint32, index int) {
	for left := len(c.broker.Addresses) - 1; ; left-- {
		turn = c.failures.Load()
		index = int(turn % uint32(len(c.broker.Addresses)))
		if left == 0 || !c.broker.Avoids(ctx, index) {
			return turn, index
		}
		c.failures.CompareAndSwap(turn, turn+1)
	}
}

// A watchedBody keeps a request under the lookout's eye until its answer is closed.
type watchedBody struct {
	io.ReadCloser
	use *link.Use
	cut context.CancelCauseFunc
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if n > 0 {
		b.use.Heard()
	}
	return n, err
}

func (b *watchedBody) Close() error {
	defer b.end()
	return b.ReadCloser.Close()
}

func (b *watchedBody) end() {
	b.use.End()
	b.cut(nil)
}

// refusal reads and closes an error response.
func refusal(response *http.Response) error {
	defer response.Body.Close()
	var body struct{ Reason string }
	if json.NewDecoder(io.LimitReader(response.Body, maxErrorText)).Decode(&body) != nil || body.Reason == "" {
		body.Reason = "HTTP status " + response.Status
	}
	code := reply.PreconditionFailed
	switch response.StatusCode {
	case http.StatusUnauthorized, http.StatusForbidden:
		code = reply.AccessRefused
	case http.StatusNotFound, http.StatusGone:
		code = reply.NotFound
	case http.StatusInsufficientStorage:
		code = reply.ResourceError
	case http.StatusInternalServerError:
		code = reply.InternalError
	case http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return errors.New(body.Reason)
	}
	return link.GiveUp(&reply.Error{Code: code, Text: body.Reason})
}

// decode reads and closes a JSON response. A cut is worth another attempt; a wrong shape is not.
func decode(response *http.Response, answer any) error {
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return fmt.Errorf("connection lost: %s", err.Error())
	}
	if err := json.Unmarshal(text, answer); err != nil {
		return link.GiveUp(fmt.Errorf("the broker's answer is not understood: %w", err))
	}
	return nil
}

// Get reads the JSON at target into answer.
func (c *Client) Get(ctx context.Context, target string, answer any) error {
	ctx, cancel := link.Join(ctx, c.life)
	defer cancel()
	return link.Retry(ctx, func() error {
		response, err := c.do(ctx, http.MethodGet, target, nil, nil)
		if err != nil {
			return err
		}
		return decode(response, answer)
	})
}

// Delete deletes what target names.
func (c *Client) Delete(ctx context.Context, target string) error {
	ctx, cancel := link.Join(ctx, c.life)
	defer cancel()
	return link.Retry(ctx, func() error {
		response, err := c.do(ctx, http.MethodDelete, target, nil, nil)
		if err == nil {
			_ = response.Body.Close() // it is empty
		}
		return err
	})
}

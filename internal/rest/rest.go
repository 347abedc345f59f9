// Package rest is the client's side of the broker's HTTP routes, for the Go client and the commands.
//
// [Client.Send] makes one attempt. Every other request is repeated, at the next address and with backoff,
// until it gets the broker's own answer or its context ends. Refusals wrap a *reply.Error, as they do over AMQP.
//
// A transfer may take any time, but none of its reads and writes may take longer than the dialer's Timeout.
package rest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/link"
)

// stallTimeout is how long a transfer may make no progress, if the dialer has no Timeout.
const stallTimeout = time.Minute

// A Client calls one broker. It is safe for concurrent use.
type Client struct {
	broker    *link.Dialer
	life      context.Context
	transport *http.Transport
	patient   *http.Transport // for requests that take as long as their work, each on a new connection
	stall     time.Duration
	spool     Spool
	failures  atomic.Uint32 // picks the address: each failure moves on to the next
}

// New returns a client of the broker that the dialer names. Its requests end when life does.
func New(life context.Context, broker *link.Dialer, spool Spool) *Client {
	stall := cmp.Or(broker.Timeout, stallTimeout)
	c := &Client{broker: broker, life: life, stall: stall, spool: spool, transport: &http.Transport{
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			conn, err := broker.Socket(ctx, address)
			if err != nil {
				return nil, err
			}
			return timedConn{conn, stall}, nil
		},
		TLSClientConfig:       broker.TLS,
		TLSHandshakeTimeout:   broker.DialTimeout(),
		ResponseHeaderTimeout: stall,
		ExpectContinueTimeout: time.Second,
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

// A timedConn fails a write that the broker does not take.
type timedConn struct {
	net.Conn
	timeout time.Duration
}

func (c timedConn) Write(p []byte) (int, error) {
	if err := c.SetWriteDeadline(time.Now().Add(c.timeout)); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}

// Path returns "/api/" and the segments, each escaped so that it stays one segment.
func Path(segments ...string) string {
	path := "/api"
	for _, segment := range segments {
		// A server would resolve a segment of dots.
		path += "/" + strings.ReplaceAll(url.PathEscape(segment), ".", "%2E")
	}
	return path
}

// Path returns "/api/KIND/VHOST/NAME...".
func (c *Client) Path(kind string, names ...string) string {
	return Path(append([]string{kind, c.broker.VirtualHost}, names...)...)
}

// Content is the headers and the body of a request. The zero Content has neither.
type Content struct {
	Header http.Header
	Body   io.Reader
	Size   int64 // or -1 if it is not known
}

// JSON returns content that is JSON already.
func JSON(text []byte) Content {
	return Content{http.Header{"Content-Type": {"application/json"}}, bytes.NewReader(text), int64(len(text))}
}

// Bytes returns content that is streamed.
func Bytes(body io.Reader, size int64) Content {
	return Content{http.Header{"Content-Type": {"application/octet-stream"}}, body, size}
}

// Send makes one attempt, and any status but success is a [StatusError]. It always closes a request
// body that can be closed, though possibly after it has returned. The caller closes the response's body.
func (c *Client) Send(ctx context.Context, method, target string, content Content) (*http.Response, error) {
	return c.send(ctx, c.transport, method, target, content)
}

func (c *Client) send(ctx context.Context, transport *http.Transport, method, target string, content Content) (*http.Response, error) {
	turn, index := c.pick(ctx)
	ctx, cut := context.WithCancelCause(ctx)
	request, err := c.newRequest(ctx, method, c.broker.BaseURL(c.broker.Addresses[index])+target, content)
	if err != nil {
		cut(nil)
		if body, ok := content.Body.(io.Closer); ok {
			_ = body.Close()
		}
		return nil, err
	}
	watched := &watchedBody{watch: c.broker.Watch(index, cut), cut: cut, stall: c.stall}
	response, err := transport.RoundTrip(request)
	if err == nil {
		watched.watch.Heard()
		watched.ReadCloser, response.Body = response.Body, watched
		if response.StatusCode < http.StatusMultipleChoices {
			return response, nil
		}
		err = refusal(response)
		if c.broker.Tokens != nil && strings.Contains(response.Header.Get("WWW-Authenticate"), `error="invalid_token"`) {
			err = c.broker.Tokens.Refused(strings.TrimPrefix(request.Header.Get("Authorization"), bearer), err)
		}
	}
	watched.end()
	if !link.Final(err) {
		c.failures.CompareAndSwap(turn, turn+1)
	}
	return nil, err
}

const bearer = "Bearer "

// newRequest makes one that carries the login.
func (c *Client) newRequest(ctx context.Context, method, address string, content Content) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, content.Body)
	if err != nil {
		return nil, link.GiveUp(err)
	}
	request.ContentLength = content.Size
	maps.Copy(request.Header, content.Header)
	switch {
	case c.broker.Tokens != nil:
		token, err := c.broker.Tokens.Get(ctx)
		if err != nil {
			return nil, err
		}
		request.Header.Set("Authorization", bearer+token)
	case !c.broker.Certified:
		request.SetBasicAuth(c.broker.User, c.broker.Password)
	}
	return request, nil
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

// A watchedBody is a response's body. It ends the request if a read stalls or the node freezes. A deadline
// on the socket would not do, because the transport reads from that all through an upload.
type watchedBody struct {
	io.ReadCloser
	watch *link.Watch
	cut   context.CancelCauseFunc
	stall time.Duration
}

func (b *watchedBody) Read(p []byte) (int, error) {
	timer := time.AfterFunc(b.stall, func() { b.cut(os.ErrDeadlineExceeded) })
	defer timer.Stop()
	n, err := b.ReadCloser.Read(p)
	if n > 0 {
		b.watch.Heard()
	}
	return n, err
}

func (b *watchedBody) Close() error {
	defer b.end()
	return b.ReadCloser.Close()
}

func (b *watchedBody) end() {
	b.watch.End()
	b.cut(nil)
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

// retry repeats attempt until it succeeds, its error is final, ctx ends or the client's life does.
func (c *Client) retry(ctx context.Context, attempt func(context.Context) error) error {
	ctx, cancel := link.Join(ctx, c.life)
	defer cancel()
	return link.Retry(ctx, func() error { return attempt(ctx) })
}

// ask repeats a request that has no body until read accepts the response.
func (c *Client) ask(ctx context.Context, method, target string, header http.Header, read func(*http.Response) error) error {
	return c.retry(ctx, func(ctx context.Context) error {
		response, err := c.Send(ctx, method, target, Content{Header: header})
		if err != nil {
			return err
		}
		defer response.Body.Close()
		return read(response)
	})
}

// Get reads the JSON at target into answer.
func (c *Client) Get(ctx context.Context, target string, answer any) error {
	return c.ask(ctx, http.MethodGet, target, nil, func(response *http.Response) error { return decode(response, answer) })
}

// Delete deletes what target names.
func (c *Client) Delete(ctx context.Context, target string) error {
	return c.ask(ctx, http.MethodDelete, target, nil, func(*http.Response) error { return nil })
}

package client_test

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
)

func TestProtobufTravelsBesideJSON(t *testing.T) {
	ctx, b, plain := start(t)
	b.ConfigureClients(func(d *client.Dialer) { d.Codecs = []client.Codec{Protobuf{}} })
	c := b.Client()
	b.Consume(c, jobs,
		client.Handle(func(ctx context.Context, _ *client.Message, d *durationpb.Duration) error {
			return c.Send(ctx, toResults, Result{int(d.GetSeconds())})
		}),
		client.Handle(func(ctx context.Context, _ *client.Message, job Job) error {
			return c.Send(ctx, toResults, wrapperspb.Int64(int64(job.N)))
		}))
	for _, seconds := range []int{0, 90} { // the first has an empty body
		check(t, c.Send(ctx, toJobs, durationpb.New(time.Duration(seconds)*time.Second)))
		equal(t, "result", brokertest.Expect[Result](b, "results"), Result{seconds})
	}
	check(t, plain.Send(ctx, toJobs, Job{7}))
	equal(t, "result", brokertest.Expect[*wrapperspb.Int64Value](b, "results").GetValue(), 7)

	check(t, c.Send(ctx, toResults, wrapperspb.String("plain")))
	m, got := b.Receive("results"), new(wrapperspb.StringValue)
	check(t, proto.Unmarshal(content(t, m.Body), got))
	equal(t, "on the wire", strings.Join([]string{got.GetValue(), m.Type, m.QualifiedType, m.ContentType}, " "),
		"plain StringValue google.protobuf.StringValue application/protobuf")

	check(t, c.Send(ctx, toJobs, wrapperspb.Int64(1), client.WithType("Duration")))
	wantFailure(t, b.Receive("jobs.error"), 1, "is no google.protobuf.Duration")
	check(t, c.Send(ctx, toJobs, []byte{0xff}, client.WithEnvelope(client.Envelope{Type: "Duration", ContentType: "Application/Protobuf; v=3"})))
	wantFailure(t, b.Receive("jobs.error"), 1, "proto")
}

// greedy takes every value.
type greedy struct{ Protobuf }

func (greedy) Describe(any) (string, bool) { return "", true }

func TestOtherFormatsAttachByOptionAndRefuseDataFields(t *testing.T) {
	ctx, b, _ := start(t)
	dialer := b.Dialer()
	dialer.Codecs = []client.Codec{greedy{}}
	c := dial(t, dialer, b.URL)
	stored, err := c.Put(ctx, strings.NewReader("scan"), 0)
	check(t, err)
	check(t, c.Send(ctx, toJobs, wrapperspb.String(stored.Claim()), client.WithAttachments(stored)))
	b.Advance(48 * time.Hour)
	equal(t, "content", string(content(t, stored)), "scan")
	wantError(t, c.Send(ctx, toJobs, IndexDocument{Content: stored}), client.ErrInvalid)
	wantError(t, c.Send(ctx, toJobs, nil, client.WithAttachments(client.Text("not stored"))), client.ErrInvalid)
}

func TestSendMiddlewareWrapsEveryKindOfSend(t *testing.T) {
	ctx, b, _ := start(t)
	stamp := func(mark string) client.SendMiddleware {
		return func(next client.Sender) client.Sender {
			return func(ctx context.Context, m *client.Outgoing) error {
				marks, _ := m.Headers["marks"].(string)
				m.Headers["marks"] = marks + mark
				return next(ctx, m)
			}
		}
	}
	dialer := b.Dialer()
	dialer.SendMiddleware = []client.SendMiddleware{stamp("a"), stamp("b")}
	c := dial(t, dialer, b.URL)
	b.Consume(c, jobs, client.HandleAny(func(ctx context.Context, m *client.Message) error {
		equal[any](t, "the request's marks", m.Headers["marks"], "ab")
		return errors.Join(c.Forward(ctx, toResults, m), m.Reply(ctx, nil))
	}))
	reply, err := c.Request(ctx, toJobs, nil)
	check(t, err)
	confirm, err := c.SendAsync(ctx, toResults, nil)
	check(t, errors.Join(err, confirm.Wait(ctx)))
	for _, m := range []*client.Message{reply, b.Receive("results"), b.Receive("results")} {
		equal[any](t, "marks", m.Headers["marks"], "ab")
	}
}

func TestSendMiddlewareMayRefuseRedirectAndRecode(t *testing.T) {
	ctx, b, _ := start(t)
	errNegative := errors.New("negative")
	dialer := b.Dialer()
	dialer.SendMiddleware = []client.SendMiddleware{func(next client.Sender) client.Sender {
		return func(ctx context.Context, m *client.Outgoing) error {
			if job, ok := m.Value.(Job); ok && job.N < 0 {
				return errNegative
			}
			m.Body = client.Text(hex.EncodeToString(content(t, m.Body)))
			err := next(ctx, m)
			if errors.Is(err, client.ErrUnroutable) {
				m.To = toResults
				err = next(ctx, m)
			}
			return err
		}
	}}
	c := dial(t, dialer, b.URL)
	wantError(t, c.Send(ctx, toResults, Job{-1}), errNegative)
	check(t, c.Send(ctx, client.ToQueue("nowhere"), IndexDocument{Content: client.Bytes(noise(5000))}))
	b.Advance(48 * time.Hour)
	m := b.Receive("results")
	text, err := io.ReadAll(hex.NewDecoder(bytes.NewReader(content(t, m.Body))))
	check(t, err)
	m.Body = client.Bytes(text)
	var doc IndexDocument
	check(t, m.Decode(ctx, &doc))
	equal(t, "size", len(content(t, doc.Content)), 5000)
	b.ExpectNone("results")
}

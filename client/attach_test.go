package client_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/client"
)

func TestJSONKeepsItsAttachmentsInWhateverFormItIsSent(t *testing.T) {
	type way func(ctx context.Context, c *client.Client, m *client.Message, text []byte) (any, error)
	for name, form := range map[string]way{
		"body": func(_ context.Context, _ *client.Client, m *client.Message, _ []byte) (any, error) {
			return m.Body, nil
		},
		"bytes": func(_ context.Context, _ *client.Client, _ *client.Message, text []byte) (any, error) {
			return text, nil
		},
		"raw": func(_ context.Context, _ *client.Client, _ *client.Message, text []byte) (any, error) {
			return json.RawMessage(text), nil
		},
		"text": func(_ context.Context, _ *client.Client, _ *client.Message, text []byte) (any, error) {
			return client.Text(string(text)), nil
		},
		"pipe": func(_ context.Context, _ *client.Client, _ *client.Message, text []byte) (any, error) {
			return io.MultiReader(bytes.NewReader(text)), nil
		},
		"map": func(ctx context.Context, _ *client.Client, m *client.Message, _ []byte) (any, error) {
			var fields map[string]any
			err := m.Decode(ctx, &fields)
			return fields, err
		},
		"put": func(ctx context.Context, c *client.Client, _ *client.Message, text []byte) (any, error) {
			return c.Put(ctx, bytes.NewReader(text), 0)
		},
		"saved claim": func(ctx context.Context, c *client.Client, _ *client.Message, text []byte) (any, error) {
			stored, err := c.Put(ctx, bytes.NewReader(text), 0)
			return c.Blob(stored.Claim()), err
		},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, b, c := start(t)
			b.Consume(c, client.Consumer{Queue: "jobs", ClaimAbove: 100_000}, client.HandleAny(func(ctx context.Context, m *client.Message) error {
				body, err := form(ctx, c, m, content(t, m.Body))
				if err != nil {
					return err
				}
				return c.Send(ctx, toResults, body)
			}))
			for _, padding := range []int{0, 600_000} {
				check(t, c.Send(ctx, toJobs, IndexDocument{strings.Repeat("n", padding), client.Bytes(noise(5000))}))
				b.WaitIdle("jobs")
				b.Advance(time.Hour)
				var doc IndexDocument
				check(t, b.Receive("results").Decode(ctx, &doc))
				equal(t, "the attachment is whole", bytes.Equal(content(t, doc.Content), noise(5000)), true)
			}
		})
	}
}

func TestJSONThatNamesAClaimThatIsGoneIsRefused(t *testing.T) {
	ctx, b, c := start(t)
	stored, err := c.Put(ctx, strings.NewReader("brief"), time.Second)
	check(t, err)
	b.Advance(time.Hour)
	text := `{"Content":{"data-ref":"` + stored.Claim() + `"}}`
	for _, body := range []any{[]byte(text), json.RawMessage(text), strings.NewReader(text + strings.Repeat(" ", 10_000)), c.Blob(stored.Claim())} {
		wantError(t, c.Send(ctx, toJobs, body), client.ErrInvalid)
	}
	b.ExpectNone("jobs")
	for _, mention := range []any{[]byte("log: " + text), map[string]string{"was": stored.Claim()}, IndexDocument{Content: client.Text(text)}} {
		check(t, c.Send(ctx, toJobs, mention))
	}
}

func TestAReceivedBodyKeepsItsAttachmentsInsideAnother(t *testing.T) {
	ctx, b, c := start(t)
	check(t, c.Send(ctx, toJobs, IndexDocument{Content: client.Bytes(noise(5000))}))
	check(t, c.Receive(ctx, "jobs", func(m *client.Message) error { return c.Send(ctx, toResults, IndexDocument{Content: m.Body}) }))
	b.Advance(time.Hour)
	var outer, inner IndexDocument
	m := b.Receive("results")
	check(t, m.Decode(ctx, &outer))
	m.Body = outer.Content
	check(t, m.Decode(ctx, &inner))
	equal(t, "size", len(content(t, inner.Content)), 5000)
}

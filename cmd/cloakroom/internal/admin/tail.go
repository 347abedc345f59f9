package admin

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"unicode/utf8"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/drain"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// tailClaimAbove keeps large bodies on the broker when only their start would be shown.
const tailClaimAbove = 64 << 10

type tail struct {
	Queue  journalName `arg:""`
	New    bool        `xor:"start" help:"Start behind the newest entry, and not at the oldest."`
	After  uint64      `xor:"start" placeholder:"LOOKUP-ID" help:"Start behind this entry."`
	Cursor name        `placeholder:"NAME" help:"Go on from where the last tail with this name stopped."`
	Count  count       `short:"n" placeholder:"N" help:"Stop after this many."`
	Bodies bool        `help:"Print each whole body, and nothing else."`
	filter

	source drain.Source
	shown  count
}

func (c *tail) Run(ctx context.Context, env *cli.Env, b *remote.Broker) (err error) {
	if c.New { // A lookup id, unlike "next", still means the same after a reconnection.
		var page view.JournalPage
		if err := b.Get(ctx, route(b, "journals", c.Queue.queue)+"?limit=1&truncate=0", &page); err != nil {
			return err
		}
		c.After = page.Newest
	}
	out := newOutput(ctx, env)
	out.write = func(d *drain.Delivery) error { return c.show(out, d) }
	c.source = drain.Source{Queue: string(c.Queue.queue) + journalSuffix, Sink: out, Limit: math.MaxInt64}
	c.source.Conn, err = drain.Dial(ctx, b)
	if err != nil {
		return err
	}
	err = untilInterrupted(c.source.Follow(ctx, func() field.Table { return c.arguments(env) }))
	return cmp.Or(err, c.source.Close())
}

func (c *tail) arguments(env *cli.Env) field.Table {
	var arguments field.Table
	if c.After > 0 {
		arguments = arguments.Append("x-offset", field.Int64(int64(min(c.After, math.MaxInt64-1)+1)))
	}
	if c.Cursor != "" {
		arguments = arguments.Append("x-cursor", field.String(string(c.Cursor)))
	}
	if !c.Bodies && !env.JSON {
		arguments = arguments.Append("x-claim-above", field.Int64(tailClaimAbove))
	}
	var tags []field.Value
	for _, tag := range c.AppSpecific {
		tags = append(tags, field.Int64(int64(tag)))
	}
	if tags != nil {
		arguments = arguments.Append(message.HeaderAppSpecific, field.Array(tags...))
	}
	return arguments
}

func (c *tail) show(out *output, d *drain.Delivery) error {
	id := uint64(numberIn(d, message.HeaderLookupID))
	if _, gap := d.Properties.Headers.Get(message.HeaderJournalGap); gap {
		out.env.Warn("retention removed entries before %d, and they were not seen", id)
	}
	// After a reconnection, a cursor may lag behind what was shown.
	repeat := c.shown > 0 && id <= c.After
	c.After = max(c.After, id)
	if repeat || !c.selects(&d.Properties) {
		_, err := d.Body.WriteTo(io.Discard)
		return err
	}
	c.shown++
	if c.shown == c.Count {
		c.source.Limit = 0
	}
	switch {
	case out.env.JSON:
		return out.jsonLine(d)
	case c.Bodies:
		return out.body(d, "\n")
	}
	return summarize(out.buffer, d, id)
}

func numberIn(d *drain.Delivery, header string) int64 {
	value, _ := d.Properties.Headers.Get(header)
	n, _ := message.Number(value)
	return n
}

// summarize writes the row that `journal peek` would.
func summarize(w io.Writer, d *drain.Delivery, id uint64) error {
	var body bytes.Buffer
	if _, err := d.Body.WriteTo(&body); err != nil {
		return err
	}
	m := view.Message{
		Envelope: envelopeOf(d), LookupID: id,
		ConsumedAt: numberIn(d, message.HeaderConsumedAt), AppSpecific: uint32(numberIn(d, message.HeaderAppSpecific)),
	}
	by, _ := d.Properties.Headers.Get(message.HeaderConsumedBy)
	m.ConsumedBy, _ = by.Text()
	_, m.BodyDropped = d.Properties.Headers.Get(message.HeaderBodyDropped)
	m.PayloadBytes = cmp.Or(d.Size, numberIn(d, message.HeaderClaimSize))
	if utf8.Valid(body.Bytes()) {
		m.Payload, m.PayloadEncoding = fmt.Sprintf("%.*s", previewBytes, body.Bytes()), view.EncodingString
	}
	var t cli.Table
	t.Add(entryRow(m)...)
	return t.Write(w)
}

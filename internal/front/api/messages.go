package api

import (
	"encoding/base64"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

const (
	defaultLimit = 100
	maxTruncate  = 1 << 20
	// maxPreviewBytes bounds what one answer reads from the blob store.
	maxPreviewBytes = 16 << 20

	encodingAuto = "auto"
	encodingAMQP = "amqp"
)

// filter reads the query's choice of messages.
func (c *Call) filter() admin.Filter {
	q := c.query()
	f := admin.Filter{
		MessageID: q.Get("message_id"), CorrelationID: q.Get("correlation_id"), Type: q.Get("type"),
		Headers: map[string]*string{}, Abandon: c.Request.Context().Done(),
	}
	for text := range strings.SplitSeq(strings.Join(q["app_specific"], ","), ",") {
		words := strings.Fields(text)
		if len(words) == 0 && c.changes() && q.Has("app_specific") {
			c.invalid("app_specific", strings.Join(q["app_specific"], ","), "a tag on each side of every comma")
		}
		for _, word := range words {
			f.Tags = c.appendTag(f.Tags, word)
		}
	}
	slices.Sort(f.Tags)
	f.Tags = slices.Compact(f.Tags)
	for _, text := range q["header"] {
		name, value, valued := strings.Cut(text, "=")
		_, twice := f.Headers[name]
		switch {
		case c.changes() && (name == "" || twice):
			c.invalid("header", text, "NAME or NAME=VALUE, with each name once")
		case valued:
			f.Headers[name] = &value
		case name != "":
			f.Headers[name] = nil
		}
	}
	return f
}

func (c *Call) appendTag(tags []uint32, text string) []uint32 {
	tag, err := strconv.ParseUint(text, 10, 32)
	if err != nil || len(tags) == settings.MaxTags {
		c.invalid("app_specific", text, "up to 256 whole numbers from 0 to 4294967295")
		return tags
	}
	return append(tags, uint32(tag))
}

// limit reads the size of a page. Package admin ends a larger one at its own limit.
func (c *Call) limit() int { return c.number("limit", defaultLimit, 1, 1<<31-1) }

// A presenter turns stored messages into JSON, as the query asks.
type presenter struct {
	call     *Call
	encoding string
	truncate int // -1 if not asked for
	budget   int // what is left of maxPreviewBytes
}

func (c *Call) presenter() *presenter {
	return &presenter{
		call: c, budget: maxPreviewBytes, truncate: c.number("truncate", -1, 0, maxTruncate),
		encoding: choice(c, "encoding", encodingAuto, view.EncodingBase64, encodingAMQP),
	}
}

func (p *presenter) queued(s *admin.Session, m *admin.QueuedMessage) view.Message {
	out := p.present(s, &m.Envelope)
	out.Ref, out.State, out.Redelivered, out.Attempts = string(m.Ref), string(m.State), m.Redelivered, m.Attempts
	out.ArrivedAt, out.DueAt, out.ExpiresAt, out.RedriveTo = m.ArrivedAt, m.DueAt, m.ExpiresAt, m.RedriveTo
	return out
}

func (p *presenter) entry(s *admin.Session, e *admin.JournalEntry) view.Message {
	out := p.present(s, &e.Envelope)
	out.LookupID, out.ConsumedAt, out.ConsumedBy, out.BodyDropped = e.LookupID, e.ConsumedAt, e.ConsumedBy, e.BodyDropped
	out.StreamOffset = e.Offset
	return out
}

func (p *presenter) present(s *admin.Session, e *message.Envelope) view.Message {
	out := view.Message{AppSpecific: e.Tag, Envelope: view.Envelope{
		Exchange: string(e.Exchange), RoutingKey: string(e.RoutingKey), Properties: view.PropertiesOf(e.Parsed()), PayloadBytes: e.Size,
	}}
	for id := range slices.Chunk(e.Claims, claim.IDSize) {
		out.Attachments = append(out.Attachments, claim.ID(id).String())
	}
	body := e.Body
	if e.Claimed {
		out.Claim, out.Attachments = out.Attachments[0], out.Attachments[1:]
		body = p.preview(s, e.BodyClaim())
	} else if p.truncate >= 0 {
		body = body[:min(len(body), p.truncate)]
	}
	if p.encoding == encodingAMQP {
		out.PropertiesBase64 = e.Properties
	}
	out.Payload, out.PayloadEncoding = encodePayload(body, int64(len(body)) < e.Size, p.encoding == encodingAuto)
	return out
}

// preview returns the start of a blob, or as much of that as can be had: the claim is in the answer anyway.
func (p *presenter) preview(s *admin.Session, id claim.ID) []byte {
	size := min(p.truncate, p.budget)
	if size <= 0 {
		return nil
	}
	blob, err := s.OpenBlob(id)
	if err != nil {
		return nil
	}
	defer blob.Close()
	body, err := blob.Open(p.call.Request.Context())
	if err != nil {
		return nil
	}
	defer body.Close()
	head, _ := io.ReadAll(io.LimitReader(body, int64(size)))
	p.budget -= len(head)
	return head
}

// encodePayload gives text as text, if asked to, even when the body was cut inside a character.
func encodePayload(body []byte, cut, auto bool) (payload, encoding string) {
	text := body
	if cut {
		for i := len(body) - 1; i >= max(0, len(body)-utf8.UTFMax); i-- {
			if utf8.RuneStart(body[i]) {
				if !utf8.FullRune(body[i:]) {
					text = body[:i]
				}
				break
			}
		}
	}
	if auto && utf8.Valid(text) {
		return string(text), view.EncodingString
	}
	return base64.StdEncoding.EncodeToString(body), view.EncodingBase64
}

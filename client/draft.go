package client

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"io"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/cloakroom-mq/cloakroom/internal/link"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// maxInline is the size past which a body in memory is uploaded. It would otherwise be copied, and
// hold up the sends behind it.
const maxInline = 32 << 20

// A draft is a message being put together by one call.
type draft struct {
	Envelope
	now         time.Time
	ttl         *time.Duration // counts from when the message is due
	optional    bool           // it may be unroutable
	immediate   bool           // it does not wait for a handler's ack
	uploadAbove int            // the size of the largest body that travels in the publish
	claim       string         // the blob that is the body
	replyToken  string
	attachments []string
	mistake     error     // in an option
	duplicate   *bool     // where to report that
	uploads     []*upload // that the call holds
	published   int       // how many of those a publish has held too

	headers    field.Table // scratch space, kept between uses
	properties []byte
}

var drafts = sync.Pool{New: func() any { return new(draft) }}

func newDraft(c *Client, to Address) *draft {
	d := drafts.Get().(*draft)
	d.now, d.uploadAbove = c.options.Now(), maxInline
	d.To, d.User, d.SentAt = to, c.broker.UserName(), d.now
	return d
}

func (d *draft) release() {
	*d = draft{headers: d.headers[:0], properties: d.properties[:0]}
	drafts.Put(d)
}

// follow makes the draft a consequence of m.
func (d *draft) follow(m *Message) {
	d.ReceivedID, d.CorrelationID = m.ID, m.CorrelationID
	for _, name := range m.inherited {
		if value, ok := m.Headers[name]; ok {
			d.setHeader(name, value)
		}
	}
}

// compose takes a message as far as it can go without being sent, through the send middleware too.
func (d *draft) compose(ctx context.Context, c *Client, body any, options []SendOption) (publish link.Publish, err error) {
	content, err := d.prepare(ctx, c, body, options)
	if err != nil {
		return publish, err
	}
	if c.sender == nil {
		return d.seal(ctx, c, content)
	}
	calls := 0
	err = d.intercept(ctx, c, body, content, func(_ context.Context, p link.Publish) error {
		publish = p
		calls++
		return nil
	})
	if err == nil && calls != 1 {
		err = invalid("send middleware must call next once for a message that is stored, and called it %d times", calls)
	}
	return publish, err
}

// prepare applies the options, uploads the large fields, and returns the encoded body.
func (d *draft) prepare(ctx context.Context, c *Client, body any, options []SendOption) (Data, error) {
	content, raw := rawBody(body)
	var codec Codec
	if !raw {
		codec = d.describe(c, body)
	}
	c.options.Propagator.Inject(ctx, (*carrier)(&d.Envelope))
	for _, option := range options {
		if option.apply != nil {
			option.apply(d)
		}
	}
	if err := d.complete(); err != nil || raw {
		return content, err
	}
	return d.marshal(ctx, c, codec, body)
}

// describe sets the types of a body that is a value, and returns its codec, or nil for JSON.
func (d *draft) describe(c *Client, body any) Codec {
	d.ContentType = contentTypeJSON
	d.Type, d.QualifiedType = typeNames(reflect.TypeOf(body))
	codec, schema := c.codecFor(body)
	if codec != nil {
		d.ContentType, d.QualifiedType = codec.ContentType(), cmp.Or(schema, d.QualifiedType)
	}
	return codec
}

// seal uploads the body if it needs that, attaches what it names, and encodes the message.
func (d *draft) seal(ctx context.Context, c *Client, content Data) (link.Publish, error) {
	if content.form != formBytes || len(content.inline) > d.uploadAbove {
		d.attachments = append(d.attachments, content.names.claims...)
		var err error
		if content, err = c.place(ctx, content, d.uploadAbove, d.uploadPurpose(c)); err != nil {
			return link.Publish{}, err
		}
	}
	if err := d.attachNamed(ctx, c, content); err != nil {
		return link.Publish{}, err
	}
	d.claim = content.claim
	return d.encode(content.inline)
}

func rawBody(body any) (content Data, ok bool) {
	switch body := body.(type) {
	case nil:
		return Bytes(nil), true
	case []byte:
		return Bytes(body), true
	case Data:
		return body, true
	case *Data:
		if body != nil {
			return *body, true
		}
	case io.Reader:
		content = Stream(body)
		content.stream.once = true
		return content, true
	}
	return Data{}, false
}

// complete fills in what the options left open, and checks the envelope before anything is uploaded.
func (d *draft) complete() error {
	if d.ID == "" {
		d.ID = newID()
	}
	if d.ttl != nil {
		d.ExpiresAt = d.due().Add(*d.ttl)
	}
	return cmp.Or(d.mistake, d.checkNames())
}

func (d *draft) checkNames() error {
	if err := checkNames("exchange or key", d.To.Exchange, d.To.Key, d.ReplyTo); err != nil {
		return err
	}
	return checkNames("id or type", d.ID, d.CorrelationID, d.Type, d.ContentType, d.ContentEncoding)
}

// newID returns a version 4 UUID. An id is no secret, and the runtime's ChaCha8 is much cheaper than
// the system's generator, which uuid.NewString asks for each one.
func newID() string {
	var id uuid.UUID
	binary.BigEndian.PutUint64(id[:], rand.Uint64()&^0xf000|0x4000) // the version
	binary.BigEndian.PutUint64(id[8:], rand.Uint64()>>2|1<<63)      // the variant
	return id.String()
}

func (d *draft) due() time.Time {
	if d.IgnoreUntil.After(d.now) {
		return d.IgnoreUntil
	}
	return d.now
}

func (d *draft) marshal(ctx context.Context, c *Client, codec Codec, body any) (Data, error) {
	switch body.(type) {
	case *Message, Message, *Entry, Entry:
		return Data{}, invalid("a received message is sent on with Forward")
	}
	placed, err := c.walker.Replace(body, func(data Data) (Data, error) {
		if codec != nil && !isJSON(codec.ContentType()) {
			return data, invalid("a Data field travels only in JSON: send the claim from Client.Put, and WithAttachments")
		}
		if data.names.attached && c.sharesStore(data.client) { // a received body, which is wrapped in this one
			d.attachments = append(d.attachments, data.names.claims...)
		}
		data, err := c.attach(ctx, data, d.uploadPurpose(c))
		if isClaim(data.claim) {
			d.attachments = append(d.attachments, data.claim)
		}
		return data, err
	})
	if err != nil {
		return Data{}, err
	}
	encode := json.Marshal
	if codec != nil {
		encode = codec.Marshal
		if !isJSON(codec.ContentType()) {
			placed = body // the walk copies what it passes through, which not every codec's values allow
		}
	}
	text, err := encode(placed)
	if err != nil {
		return Data{}, invalid("%v", err)
	}
	return Bytes(text), nil
}

func (d *draft) encode(body []byte) (link.Publish, error) {
	headers, err := d.appendHeaders(d.headers[:0])
	if err != nil {
		return link.Publish{}, err
	}
	if d.claim != "" {
		headers, body = headers.Append(message.HeaderClaim, field.String(d.claim)), nil
	}
	if d.replyToken != "" {
		headers = headers.Append(headerReplyToken, field.String(d.replyToken))
	}
	if len(d.attachments) > 0 {
		slices.Sort(d.attachments)
		d.attachments = slices.Compact(d.attachments)
		var claims []field.Value
		for _, claim := range d.attachments {
			claims = append(claims, field.String(claim))
		}
		headers = headers.Append(message.HeaderAttachments, field.Array(claims...))
	}
	properties := d.appendProperties(d.properties[:0], headers)
	if n := len(properties); n > link.MaxProperties {
		return link.Publish{}, invalid("the headers and %d attachments take %d bytes, and the limit is %d", len(d.attachments), n, link.MaxProperties)
	}
	d.headers, d.properties = headers, properties
	publish := link.Publish{Exchange: d.To.Exchange, Key: d.To.Key, Mandatory: !d.optional}
	publish.Fill(properties, body)
	return publish, nil
}

// typeNames returns the Type and the QualifiedType of bodies of the type t.
func typeNames(t reflect.Type) (name, qualified string) {
	for t.Kind() == reflect.Pointer && t.Name() == "" {
		t = t.Elem()
	}
	if t == reflect.TypeFor[Data]() {
		return "", "" // it is sent as its content
	}
	name = t.Name()
	if t.PkgPath() != "" {
		qualified = t.PkgPath() + "." + name
	}
	if reflect.PointerTo(t).Implements(reflect.TypeFor[namedMessage]()) {
		name = reflect.New(t).Interface().(namedMessage).MessageType()
	}
	return name, qualified
}

// A namedMessage chooses its type's name. The method is called on the zero value.
type namedMessage interface{ MessageType() string }

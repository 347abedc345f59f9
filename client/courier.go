package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/link"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/rest"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/reply"
)

// forgetUploadAfter is how long a courier keeps an upload whose message it has not tried again.
const forgetUploadAfter = 10 * time.Minute

// A Courier sends what a [Composer] has made, under numbers that the caller stores with the messages.
//
// The numbers count from 1 in a sequence, which is named by a random text. The broker stores each number
// once, and only after all before it, whoever sends it and however often. It remembers a sequence for a
// year after its last use. A Courier has a connection of its own, and belongs to one goroutine.
type Courier struct {
	client *Client
	conn   *link.Sequencer // nil until Connect, and after a failure
	// uploads has the blobs of messages that are not stored yet, by their stand-ins. Without it, each try
	// of a message for a full queue would leave another copy in the blob store.
	uploads map[string]courierUpload
}

type courierUpload struct {
	claim  string
	usedAt time.Time
}

// A Parcel is a stored message on its way to a [Courier].
type Parcel struct {
	// Encoded is that of the [Composed].
	Encoded []byte
	// Open reads a value that went to the [Keep].
	Open func(ctx context.Context, index int, size int64) io.ReadSeeker
}

// A Receipt says how far [Courier.Send] came.
type Receipt struct {
	// Stored counts the parcels, from the first, that the broker has on disk.
	Stored int
	// Refusal is why the next one was refused, or nil if all are stored.
	Refusal error
}

// Courier returns a courier with the client's login and addresses, which the caller must close.
func (c *Client) Courier() *Courier {
	return &Courier{client: c, uploads: map[string]courierUpload{}}
}

// Connect makes one attempt at each address, unless there is a connection. Send and Seal need one and
// never make one, so a process that was frozen cannot go on with what it knew before.
func (c *Courier) Connect(ctx context.Context) error {
	if c.client.life.Err() != nil {
		return failed("connect", context.Cause(c.client.life))
	}
	if c.conn != nil {
		return nil
	}
	ctx, cancel := link.Join(ctx, c.client.life)
	defer cancel()
	conn, err := link.DialSequencer(ctx, c.client.broker)
	if err != nil {
		return failed("connect", err)
	}
	if !conn.Extended {
		conn.Drop()
		return failed("connect", needsCloakroom("sending stored messages once"))
	}
	c.conn = conn
	return nil
}

// withdraw frees the upload for a stand-in, if there is one.
func (c *Courier) withdraw(standIn string) {
	if u, ok := c.uploads[standIn]; ok {
		delete(c.uploads, standIn)
		c.client.withdraw(u.claim)
	}
}

// withdrawAll returns a channel for each upload, which is closed once that is freed.
func (c *Courier) withdrawAll() (ends []<-chan struct{}) {
	for _, u := range c.uploads {
		ends = append(ends, c.client.withdraw(u.claim))
	}
	clear(c.uploads)
	return ends
}

// makeRoom frees every upload if the refusal is that of a full virtual host. They count towards its limit, so
// those of later messages could keep the first one out for ever.
func (c *Courier) makeRoom(ctx context.Context, refusal error) {
	if !errors.Is(refusal, ErrFull) || !strings.Contains(refusal.Error(), "max-bytes") {
		return
	}
	for _, end := range c.withdrawAll() {
		select {
		case <-end:
		case <-ctx.Done():
		}
	}
}

// Close ends the connection, if there is one, and frees what was uploaded for messages that are not stored.
func (c *Courier) Close() {
	c.withdrawAll()
	if c.conn != nil {
		_ = c.conn.Close() // all that was sent has been answered
		c.conn = nil
	}
}

// use calls work with the connection, and drops that if work fails.
func (c *Courier) use(ctx context.Context, doing string, work func(context.Context) error) error {
	if c.conn == nil {
		return failed(doing, invalid("the courier is not connected"))
	}
	ctx, cancel := link.Join(ctx, c.client.life)
	defer cancel()
	err := work(ctx)
	if err != nil {
		c.conn.CloseAfter(err)
		c.conn = nil
	}
	return failed(doing, err)
}

// Seal makes the first number that a sequence lacks the last that it will ever store, and returns that
// number, as every later Seal does too. The messages behind it can then be sent in another sequence.
func (c *Courier) Seal(ctx context.Context, sequence string) (last uint64, err error) {
	return c.seal(ctx, &wire.Seal{ID: sequence})
}

// Retire seals a sequence in which no stored message has a number any more. The broker then forgets it
// in an hour, and not in a year.
func (c *Courier) Retire(ctx context.Context, sequence string) error {
	_, err := c.seal(ctx, &wire.Seal{ID: sequence, Retire: true})
	return err
}

func (c *Courier) seal(ctx context.Context, seal *wire.Seal) (last uint64, err error) {
	err = c.use(ctx, "seal a sequence", func(ctx context.Context) error {
		sealed, err := link.Call[*wire.Sealed](ctx, c.conn.Conn, seal)
		if err == nil {
			last = sealed.At
		}
		return err
	})
	return last, err
}

// Send uploads what the parcels need, and sends them under the numbers from first on. After an error
// any of them may be stored: Connect, and send them again under the same numbers.
func (c *Courier) Send(ctx context.Context, sequence string, first uint64, parcels []Parcel) (Receipt, error) {
	for standIn, u := range c.uploads {
		if time.Since(u.usedAt) > forgetUploadAfter {
			c.withdraw(standIn)
		}
	}
	var total Receipt
	start := time.Now()
	err := c.use(ctx, "send stored messages", func(ctx context.Context) error {
		for retried := -1; ; retried = total.Stored {
			r, err := c.send(ctx, sequence, first+uint64(total.Stored), parcels[total.Stored:])
			total = Receipt{total.Stored + r.Stored, r.Refusal}
			if err != nil || r.Refusal == nil || !c.forgetExpired(r.Refusal) || retried == total.Stored {
				return err
			}
		}
	})
	total.Refusal = failed("send", total.Refusal)
	for _, parcel := range parcels[:total.Stored] {
		c.client.observeRelayed(ctx, parcel, start, nil)
	}
	if stop := cmp.Or(err, total.Refusal); stop != nil && total.Stored < len(parcels) {
		c.client.observeRelayed(ctx, parcels[total.Stored], start, stop)
	}
	if err != nil {
		return Receipt{}, err
	}
	c.makeRoom(ctx, total.Refusal)
	return total, nil
}

// forgetExpired reports whether a refusal names one of the uploads, which it does if that has expired.
func (c *Courier) forgetExpired(refusal error) bool {
	before, text := len(c.uploads), refusal.Error()
	maps.DeleteFunc(c.uploads, func(_ string, u courierUpload) bool { return strings.Contains(text, u.claim) })
	return len(c.uploads) < before
}

func (c *Courier) send(ctx context.Context, sequence string, first uint64, parcels []Parcel) (r Receipt, err error) {
	publishes, blobs := make([]link.Publish, 0, len(parcels)), make([][]storedBlob, 0, len(parcels))
	dropped := make([]bool, len(parcels))
	for i, parcel := range parcels {
		m, err := c.prepare(ctx, parcel)
		if _, refused := reply.Of(err); refused || errors.Is(err, ErrInvalid) {
			r.Refusal = err
			break
		}
		if err != nil {
			return Receipt{}, err
		}
		if len(m.blobs) > 0 {
			m.OnDrop = func(bool) { dropped[i] = true }
		}
		publishes, blobs = append(publishes, m.Publish), append(blobs, m.blobs)
	}
	stored, refusal, err := c.conn.Publish(ctx, sequence, first, publishes)
	if err != nil {
		return Receipt{}, err
	}
	for i, used := range blobs[:stored] {
		for _, blob := range used {
			if dropped[i] {
				c.withdraw(blob.standIn)
			}
			delete(c.uploads, blob.standIn)
		}
	}
	if refusal != nil {
		r.Refusal = refusal
	}
	r.Stored = stored
	return r, nil
}

// prepare gives a message the client's login and its real claims.
func (c *Courier) prepare(ctx context.Context, parcel Parcel) (storedMessage, error) {
	m, err := decodeStored(parcel.Encoded)
	if err != nil {
		return m, err
	}
	var properties message.Properties
	if err := properties.Parse(m.Properties); err != nil {
		return m, invalid("the stored message is damaged: %v", err)
	}
	properties.UserID = []byte(c.client.broker.UserName())
	m.Properties = properties.Append(make([]byte, 0, len(m.Properties)+1+len(properties.UserID)))
	if n := len(m.Properties); n > link.MaxProperties {
		return m, invalid("the envelope takes %d bytes, and the limit is %d", n, link.MaxProperties)
	}
	if len(m.blobs) == 0 {
		return m, nil
	}
	for _, last := range []bool{false, true} { // a body that names attachments needs their claims
		for i, blob := range m.blobs {
			if blob.namesOthers != last {
				continue
			}
			if err := c.upload(ctx, parcel.Open(ctx, i, blob.size), blob, m.blobs); err != nil {
				return m, err
			}
		}
	}
	m.Properties, m.Body = c.withClaims(m.Properties, m.blobs), c.withClaims(m.Body, m.blobs)
	return m, nil
}

func (c *Courier) upload(ctx context.Context, content io.Reader, blob storedBlob, all []storedBlob) error {
	// What a body says depends on the other uploads, so its own is never used again.
	if known, ok := c.uploads[blob.standIn]; ok && !blob.namesOthers {
		c.uploads[blob.standIn] = courierUpload{known.claim, time.Now()}
		return nil
	}
	if blob.namesOthers {
		c.withdraw(blob.standIn)
		body, err := io.ReadAll(io.LimitReader(content, maxInMemory))
		if err != nil {
			return fmt.Errorf("read the stored body: %w", err)
		}
		content = bytes.NewReader(c.withClaims(body, all))
	}
	uploaded, err := c.client.http.Upload(ctx, content, rest.UploadOptions{TTL: blob.lease, ForMessage: true})
	if err == nil {
		c.uploads[blob.standIn] = courierUpload{uploaded.Claim, time.Now()}
	}
	return err
}

// withClaims returns a copy of text in which each stand-in has given way to its upload's claim.
func (c *Courier) withClaims(text []byte, blobs []storedBlob) []byte {
	var pairs []string
	for _, blob := range blobs {
		if upload, ok := c.uploads[blob.standIn]; ok {
			pairs = append(pairs, blob.standIn, upload.claim)
		}
	}
	return []byte(strings.NewReplacer(pairs...).Replace(string(text)))
}

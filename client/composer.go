package client

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/link"
)

// A Composer puts messages together with no broker at hand, to be stored and later sent by a [Courier].
// Package outbox is built on the two, and most programs need only that. It is safe for concurrent use.
type Composer struct {
	client *Client // has no connection
}

// Composer returns a composer whose messages are those that a client with these options would send.
func (d Dialer) Composer() (*Composer, error) {
	if err := d.check(); err != nil {
		return nil, failed("compose", err)
	}
	return &Composer{d.client(new(link.Dialer))}, nil
}

// A Keep stores the large value with this index among those of one message. It reads r to its end.
type Keep func(ctx context.Context, index int, r io.Reader) error

// Compose does what [Client.Send] does before it sends: it fixes the id, the times and the trace
// context, and follows the message of the handler whose context ctx is. What Send would upload goes to
// keep. So does the content of each claim, since a blob may expire before the message is sent.
func (c *Composer) Compose(ctx context.Context, keep Keep, to Address, body any, options ...SendOption) (Composed, error) {
	d := newDraft(c.client, to)
	defer d.release()
	defer d.letGoOfUploads(ctx) // a stream may be shared with a send
	k := &keeper{client: c.client, keep: keep, draft: d}
	if attempt := attemptIn(ctx); attempt != nil {
		d.follow(&attempt.message)
		k.source = attempt.client
	}
	ctx, seen := c.client.telemetry.begin(ctx, creating, to.destination())
	publish, err := d.compose(context.WithValue(ctx, keeperKey{}, k), c.client, body, options)
	if err == nil {
		err = k.complete(ctx, publish.Body)
	}
	seen.describe(&d.Envelope)
	seen.end(err)
	if err != nil {
		return Composed{}, failed("compose a message to "+to.String(), err)
	}
	stored := storedMessage{Publish: publish, blobs: k.blobs}
	return Composed{To: to, ID: d.ID, Type: d.Type, Encoded: stored.encode()}, nil
}

// A keeper takes the place of the blob store for one message.
type keeper struct {
	client *Client // whose uploads it takes
	source *Client // reads the claims that come with no client; may be nil
	keep   Keep
	draft  *draft
	blobs  []storedBlob
	hidden [][]string // for each blob, the attachments so far whose claims are not in it
}

type keeperKey struct{}

func keeperOf(ctx context.Context, c *Client) *keeper {
	if k, _ := ctx.Value(keeperKey{}).(*keeper); k != nil && k.client == c {
		return k
	}
	return nil
}

// upload returns a stand-in for the claim that the content will get.
func (k *keeper) upload(ctx context.Context, r io.Reader, lease time.Duration) (Data, error) {
	standIn := claim.New(time.Now()).String()
	return Data{claim: standIn}, k.put(ctx, standIn, r, lease)
}

func (k *keeper) put(ctx context.Context, standIn string, r io.Reader, lease time.Duration) error {
	counted := &searchingReader{Reader: r, missing: slices.Clone(k.draft.attachments)} // it may be the body
	if err := k.keep(ctx, len(k.blobs), counted); err != nil {
		return err
	}
	k.blobs = append(k.blobs, storedBlob{standIn: standIn, size: counted.n, lease: lease})
	k.hidden = append(k.hidden, counted.missing)
	return nil
}

func (k *keeper) index(name string) int {
	return slices.IndexFunc(k.blobs, func(b storedBlob) bool { return b.standIn == name })
}

// complete copies the blobs that the message names and that did not pass through upload. It refuses a
// body in which a courier could not find the stand-ins, such as one that middleware has compressed.
func (k *keeper) complete(ctx context.Context, inline []byte) error {
	d := k.draft
	for _, name := range append(slices.Clone(d.attachments), d.claim) {
		if name != "" && k.index(name) < 0 {
			if err := k.copy(ctx, name, k.client.options.Data.lease(d)); err != nil {
				return err
			}
		}
	}
	hidden := missingFrom(inline, slices.Clone(d.attachments))
	if d.claim != "" && len(d.attachments) > 0 {
		body := k.index(d.claim)
		if k.blobs[body].size > maxInMemory {
			return invalid("a stored body that names attachments has at most 1 GiB")
		}
		hidden, k.blobs[body].namesOthers = k.hidden[body], true
	}
	if len(hidden) > 0 {
		return invalid("the body hides the claim of an attachment, which a stored message needs in plain text: do not compress or encrypt such a body")
	}
	return nil
}

func (k *keeper) copy(ctx context.Context, name string, lease time.Duration) error {
	if k.source == nil || !isClaim(name) {
		return invalid("the content of %.80q cannot be read: pass a claim through Client.Blob, and use a stream that cannot seek only once", name)
	}
	r, err := k.source.Blob(name).Open(ctx)
	if err != nil {
		return fmt.Errorf("copy an attachment: %w", err)
	}
	defer r.Close()
	return k.put(ctx, name, r, lease)
}

// missingFrom removes the claims that text has.
func missingFrom(text []byte, claims []string) []string {
	return slices.DeleteFunc(claims, func(name string) bool { return bytes.Contains(text, []byte(name)) })
}

// A searchingReader counts what passes through it, and looks for claims there.
type searchingReader struct {
	io.Reader
	n       int64
	missing []string
	window  []byte // between reads, the last bytes, in which a claim may have begun
}

func (r *searchingReader) Read(p []byte) (int, error) {
	const claimLength = len(claim.Prefix) + 2*claim.IDSize
	n, err := r.Reader.Read(p)
	r.n += int64(n)
	if len(r.missing) > 0 {
		r.window = append(r.window, p[:n]...)
		if bytes.Contains(r.window, []byte(claim.Prefix)) {
			r.missing = missingFrom(r.window, r.missing)
		}
		r.window = slices.Delete(r.window, 0, max(len(r.window)-claimLength, 0))
	}
	return n, err
}

package client

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/cloakroom-mq/cloakroom/client/internal/refs"
	"github.com/cloakroom-mq/cloakroom/internal/rest"
)

const (
	defaultThreshold = 4096
	// maxLease is the longest lease that is taken from a message. An expiry beyond it means "never".
	maxLease = 366 * 24 * time.Hour
)

// DataOptions say which [Data] values go to the blob store, and for how long.
//
// A blob always lives as long as a message or a journal entry refers to it. The two TTLs keep it
// longer, for those who save a claim and read it later. They start only once the message is stored.
// What was uploaded for a message that is not stored is freed at once.
type DataOptions struct {
	// Threshold is the size in bytes from which a value is uploaded. The default is 4096.
	Threshold int
	// AlwaysStore uploads smaller values too. They stay inline as well.
	AlwaysStore bool
	// TTL keeps a blob for at least this long after its message is due. If the message expires, its
	// blobs are kept until then instead.
	TTL time.Duration
	// ExtraTTL keeps the blobs of a message that expires for this long after its expiry.
	ExtraTTL time.Duration
	// TempDir holds an unlinked, unencrypted copy of each stream that cannot seek while it is uploaded,
	// so that a cut upload can start again. The default is [os.TempDir]. If nothing can be written
	// there, such a stream of over 1 MiB is refused before its upload starts.
	TempDir string
	// NoTempFile uploads such streams with no copy. A cut behind the first 1 MiB then fails the send.
	NoTempFile bool
}

func (o DataOptions) check() error {
	if o.Threshold < 0 || o.TTL < 0 || o.ExtraTTL < 0 {
		return invalid("the data options hold a negative value")
	}
	return nil
}

// lease returns the least time for which the draft's uploads are kept. Zero leaves that to the broker.
func (o DataOptions) lease(d *draft) time.Duration {
	if o.TTL == 0 && o.ExtraTTL == 0 {
		return 0
	}
	if left := d.ExpiresAt.Sub(d.now); !d.ExpiresAt.IsZero() && left <= maxLease {
		return max(left, 0) + o.ExtraTTL
	}
	if o.TTL == 0 {
		return 0
	}
	return min(d.due().Sub(d.now), maxLease) + o.TTL
}

// Put uploads all that r yields, and returns data that any number of messages can carry. The blob is
// kept for at least ttl. With a ttl of 0 it waits for its first message for as long as the broker
// allows (a day by default), and then goes with its last.
func (c *Client) Put(ctx context.Context, r io.Reader, ttl time.Duration) (Data, error) {
	if ttl < 0 || r == nil {
		return Data{}, failed("put", invalid("it needs a reader, and a TTL that is not negative"))
	}
	d, err := c.upload(ctx, r, uploadPurpose{lease: ttl})
	return d, failed("put", err)
}

// Blob returns the data that a claim names. Whether it still exists shows when it is read or sent.
func (c *Client) Blob(claim string) Data { return Data{claim: claim, client: c} }

// upload notes the claims that the content names, so that it need not be read again if it becomes a body.
func (c *Client) upload(ctx context.Context, r io.Reader, purpose uploadPurpose) (Data, error) {
	var scanner refs.Scanner
	d, err := c.store(ctx, scanner.Tee(r), purpose)
	if err != nil {
		return Data{}, err
	}
	d.names = names{claims: scanner.Claims(), known: true}
	return d, nil
}

func (c *Client) store(ctx context.Context, r io.Reader, purpose uploadPurpose) (Data, error) {
	if k := keeperOf(ctx, c); k != nil {
		return k.upload(ctx, r, purpose.lease)
	}
	if !c.publisher.Extended {
		return Data{}, needsCloakroom("storing a blob")
	}
	blob, err := c.http.Upload(ctx, r, rest.UploadOptions{TTL: purpose.lease, ForMessage: purpose.draft != nil, KeepCopy: purpose.stream != nil && !purpose.stream.once})
	if err != nil {
		return Data{}, err
	}
	if purpose.draft != nil {
		purpose.adopt(c, blob.Claim, blob.Copy)
	}
	return Data{claim: blob.Claim, size: blob.Size, client: c}, nil
}

// attach returns a field's value as it goes into the JSON.
func (c *Client) attach(ctx context.Context, d Data, purpose uploadPurpose) (Data, error) {
	if !d.HasValue() || (d.form == formNone && !isClaim(d.claim)) {
		return d, nil // another system's reference passes through
	}
	d, err := c.place(ctx, d, c.options.Data.Threshold-1, purpose)
	if err != nil || d.form == formNone || !c.options.Data.AlwaysStore {
		return d, err
	}
	stored, err := c.upload(ctx, bytes.NewReader(d.inline), purpose)
	d.claim = stored.claim
	return d, err
}

// place returns d either inline, if it has at most limit bytes, or as a claim on this client's broker.
func (c *Client) place(ctx context.Context, d Data, limit int, purpose uploadPurpose) (Data, error) {
	switch {
	case d.form == formStream:
		placed, err := d.stream.consume(purpose, func(r io.Reader) (Data, error) {
			purpose := purpose
			if d.stream.seeker == nil {
				purpose.stream = d.stream
			}
			return c.placeStream(ctx, r, min(limit, c.options.Data.Threshold-1), purpose)
		})
		if err != nil {
			return Data{}, err
		}
		return c.place(ctx, placed, limit, purpose) // an earlier send may have placed it elsewhere
	case d.form != formNone && len(d.inline) <= limit:
		return Data{form: d.form, inline: d.inline}, nil
	case d.form != formNone:
		return c.upload(ctx, bytes.NewReader(d.inline), purpose)
	case isClaim(d.claim) && (d.client == nil || c.sharesStore(d.client)):
		return d, nil
	}
	r, err := d.Open(ctx)
	if err != nil {
		return Data{}, err
	}
	defer r.Close()
	return c.upload(ctx, r, purpose)
}

// placeStream reads just enough to tell a small stream from a large one.
func (c *Client) placeStream(ctx context.Context, r io.Reader, limit int, purpose uploadPurpose) (Data, error) {
	var head []byte
	var err error
	if stuck := rest.Await(ctx, r, func() { head, err = io.ReadAll(io.LimitReader(r, int64(limit)+1)) }); stuck != nil {
		return Data{}, stuck
	}
	if err != nil {
		return Data{}, fmt.Errorf("read the stream: %w", err)
	}
	if len(head) <= limit {
		return Bytes(head), nil
	}
	if seeker, ok := r.(io.Seeker); ok {
		if _, err := seeker.Seek(-int64(len(head)), io.SeekCurrent); err == nil {
			return c.upload(ctx, r, purpose)
		}
	}
	return c.upload(ctx, io.MultiReader(bytes.NewReader(head), r), purpose)
}

// sharesStore reports whether the other client's claims are known to be good for this one.
func (c *Client) sharesStore(other *Client) bool {
	return other == c || other != nil && other.broker.VirtualHost == c.broker.VirtualHost &&
		slices.ContainsFunc(other.broker.Addresses, func(a string) bool { return slices.Contains(c.broker.Addresses, a) })
}

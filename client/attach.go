package client

import (
	"context"
	"errors"
	"io"

	"github.com/cloakroom-mq/cloakroom/client/internal/refs"
)

// peekBytes is how much of a stored body is fetched to tell whether it may be JSON.
const peekBytes = 64

// names are the claims that some content refers to, and so must be attached wherever that is a body.
type names struct {
	claims []string
	known  bool
	// attached says that the claims are those of a received message, and not just found in the content.
	attached bool
}

// WithAttachments keeps blobs for as long as the message, which names them in a way of its own, as a
// protobuf does. Each is from [Client.Put], [Client.Blob] or a received message. JSON needs no such option.
func WithAttachments(blobs ...Data) SendOption {
	return SendOption{func(d *draft) {
		for _, blob := range blobs {
			if !isClaim(blob.claim) {
				d.mistake = invalid("WithAttachments takes data that the broker has stored: use Client.Put")
			}
			d.attachments = append(d.attachments, blob.claim)
		}
	}}
}

// attachNamed attaches the claims that a body names. It leaves a stream alone, which shows them as it is uploaded.
func (d *draft) attachNamed(ctx context.Context, c *Client, body Data) error {
	d.attachments = append(d.attachments, body.names.claims...)
	switch {
	case body.form != formNone:
		d.attachments = append(d.attachments, refs.In(body.inline)...)
	case !body.names.known && isClaim(body.claim):
		if body.client == nil {
			body.client = c
		}
		claims, err := body.fetchClaims(ctx)
		d.attachments = append(d.attachments, claims...)
		if !errors.Is(err, ErrNotFound) { // which the broker will say of the send
			return err
		}
	}
	return nil
}

// fetchClaims reads a blob that this process has not seen, unless its first bytes rule out JSON.
func (d Data) fetchClaims(ctx context.Context) ([]string, error) {
	if d.client.http == nil { // the client only composes, and has no broker to ask
		return nil, nil
	}
	head, err := d.client.http.Head(ctx, d.claim, peekBytes)
	var scanner refs.Scanner
	scanner.Scan(head)
	if err != nil || scanner.Done() {
		return nil, classified(err)
	}
	r, err := d.Open(ctx)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	scanner = refs.Scanner{}
	for buf := make([]byte, 64<<10); err == nil && !scanner.Done(); {
		var n int
		n, err = r.Read(buf)
		scanner.Scan(buf[:n])
	}
	if err != nil && err != io.EOF { //nolint:errorlint // only io.EOF itself ends a stream
		return nil, err
	}
	return scanner.Claims(), nil
}

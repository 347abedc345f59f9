package rest

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/link"
)

// A Blob is something that the broker has stored.
type Blob struct {
	Claim string `json:"claim"`
	Size  int64  `json:"size"`
	// Copy yields the content again, if the UploadOptions ask for that and all of it was recorded. The caller closes it.
	Copy io.ReadCloser `json:"-"`
}

// UploadOptions say how an upload is kept.
type UploadOptions struct {
	// TTL is the least time for which the broker keeps it. Zero leaves that to the broker.
	TTL time.Duration
	// ForMessage makes the TTL count from the first message that names the blob. Until then it can be withdrawn.
	ForMessage bool
	// KeepCopy asks for the recording of a stream that cannot seek.
	KeepCopy bool
}

// Upload stores all that r yields. After a cut it starts again. The broker discards an upload that did not end.
func (c *Client) Upload(ctx context.Context, r io.Reader, options UploadOptions) (stored Blob, _ error) {
	ctx, cancel := link.Join(ctx, c.life)
	defer cancel()
	target := c.Path("blobs")
	if options.TTL > 0 {
		target += fmt.Sprintf("?ttl=%dms", max(options.TTL.Milliseconds(), 1))
		if options.ForMessage {
			target += "&ttl-from=message"
		}
	}
	source, err := c.spool.replayable(ctx, r, c.broker.Logger)
	if err != nil {
		return Blob{}, err
	}
	defer func() {
		if record, ok := source.(*recording); ok && options.KeepCopy && stored.Claim != "" && record.rewind() == nil {
			record.source, record.ended, stored.Copy = nil, true, record
		} else {
			source.discard()
		}
	}()

	size := source.length() // which lets the broker refuse at once what is too large
	if err := source.rewind(); err != nil {
		return Blob{}, fmt.Errorf("read the stream: %w", err)
	}

	var backoff link.Backoff
	for {
		var blob Blob
		body := &requestBody{source: source, size: size, closed: make(chan struct{})}
		var err error
		if stuck := Await(ctx, r, func() { blob, err = c.post(ctx, target, body) }); stuck != nil {
			return Blob{}, stuck
		}
		if body.err != nil {
			return Blob{}, fmt.Errorf("read the stream: %w", body.err)
		}
		if err == nil || link.Final(err) {
			return blob, err
		}
		if failure := source.rewind(); failure != nil {
			return Blob{}, fmt.Errorf("the upload was cut (%s) and cannot start again: %w", err.Error(), failure)
		}
		if err := backoff.Wait(ctx, err); err != nil {
			return Blob{}, err
		}
	}
}

// post makes one attempt, and returns when the transport has done with the source.
func (c *Client) post(ctx context.Context, target string, body *requestBody) (blob Blob, err error) {
	response, err := c.Send(ctx, http.MethodPost, target, Bytes(body, body.size))
	if err == nil {
		err = decode(response, &blob)
	}
	<-body.closed
	return blob, err
}

// A requestBody tells when the transport has done with the source, and whether the source failed.
type requestBody struct {
	source io.Reader
	size   int64 // or -1. A file that grows meanwhile is sent as it was.
	closed chan struct{}

	mu   sync.Mutex // held during a read, so none is under way once closed is closed
	sent int64
	done bool
	err  error
}

func (b *requestBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.done {
		return 0, http.ErrBodyReadAfterClose
	}
	if b.sent == b.size {
		return 0, io.EOF
	} else if b.size > 0 {
		p = p[:min(int64(len(p)), b.size-b.sent)]
	}
	n, err := b.source.Read(p)
	b.sent += int64(n)
	if err == io.EOF && b.sent < b.size { //nolint:errorlint // as below
		err = fmt.Errorf("it ended after %d of its %d bytes: %w", b.sent, b.size, io.ErrUnexpectedEOF)
	}
	if err != nil && err != io.EOF { //nolint:errorlint // only io.EOF itself ends a stream
		b.err = err
	}
	return n, err
}

func (b *requestBody) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.done {
		b.done = true
		close(b.closed)
	}
	return nil
}

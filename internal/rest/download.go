package rest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"sync"

	"github.com/cloakroom-mq/cloakroom/internal/link"
)

// maxFruitless is how many answers in a row may end before their first byte. That is what a damaged
// block looks like from here, and no retry mends it.
const maxFruitless = 12

// A Download reads a blob, and resumes where it was after a cut. Close may interrupt a Read,
// as net/http expects of a request's body.
type Download struct {
	client *Client
	ctx    context.Context
	cancel context.CancelFunc
	target string
	size   int64

	mu     sync.Mutex // held for the whole of a Read
	offset int64
	body   io.ReadCloser // positioned at offset, or nil
}

// Size asks for a blob's size.
func (c *Client) Size(ctx context.Context, claim string) (size int64, err error) {
	err = c.ask(ctx, http.MethodHead, c.Path("blobs", claim), nil, func(response *http.Response) error {
		size = response.ContentLength
		return nil
	})
	return size, err
}

// Head returns up to n bytes from the start of a blob.
func (c *Client) Head(ctx context.Context, claim string, n int64) (head []byte, err error) {
	header := http.Header{"Range": {fmt.Sprintf("bytes=0-%d", n-1)}}
	err = c.ask(ctx, http.MethodGet, c.Path("blobs", claim), header, func(response *http.Response) error {
		head, _ = io.ReadAll(io.LimitReader(response.Body, n)) // a part serves too, and a damaged block would never give more
		return nil
	})
	return head, err
}

// Download prepares to read a blob of a known size, and transfers nothing yet. ctx covers all reads.
func (c *Client) Download(ctx context.Context, claim string, size int64) *Download {
	ctx, cancel := link.Join(ctx, c.life)
	return &Download{client: c, ctx: ctx, cancel: cancel, target: c.Path("blobs", claim), size: size}
}

func (d *Download) Read(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.offset >= d.size {
		return 0, io.EOF
	}
	var backoff link.Backoff
	for fruitless := 1; len(p) > 0; fruitless++ {
		if d.body == nil {
			if err := link.Retry(d.ctx, d.request); err != nil {
				return 0, err
			}
		}
		n, err := d.body.Read(p)
		d.offset += int64(n)
		if err != nil {
			d.hangUp()
		}
		if n > 0 || err == nil {
			return n, nil
		}
		if fruitless == maxFruitless {
			return 0, fmt.Errorf("the broker keeps ending the download at byte %d: %s", d.offset, err.Error())
		}
		if err := backoff.Wait(d.ctx, err); err != nil {
			return 0, err
		}
	}
	return 0, nil
}

func (d *Download) request() error {
	header := http.Header{"Range": {fmt.Sprintf("bytes=%d-", d.offset)}}
	response, err := d.client.Send(d.ctx, http.MethodGet, d.target, Content{Header: header})
	if err != nil {
		return err
	}
	d.body = response.Body
	if want := d.size - d.offset; response.ContentLength != want {
		d.hangUp()
		return link.GiveUp(fmt.Errorf("asked for the last %d bytes of a blob, and was offered %d", want, response.ContentLength))
	}
	return nil
}

func (d *Download) hangUp() {
	if d.body != nil {
		_ = d.body.Close()
		d.body = nil
	}
}

// Seek moves the place of the next read, and transfers nothing.
func (d *Download) Seek(offset int64, whence int) (int64, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch whence {
	case io.SeekStart:
	case io.SeekCurrent:
		offset += d.offset
	case io.SeekEnd:
		offset += d.size
	default:
		return 0, fs.ErrInvalid
	}
	if offset < 0 {
		return 0, errors.New("seek to before the start")
	}
	if offset != d.offset {
		d.hangUp()
		d.offset = offset
	}
	return offset, nil
}

// Close ends the transfer.
func (d *Download) Close() error {
	d.cancel() // first, so that a Read under way gives up the lock
	d.mu.Lock()
	defer d.mu.Unlock()
	d.hangUp()
	return nil
}

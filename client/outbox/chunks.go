package outbox

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"time"

	"github.com/cloakroom-mq/cloakroom/client"
)

// chunkBytes is the size of all but the last row of an attachment, and so the memory that one takes.
// It is part of the stored format.
const chunkBytes = 1 << 20

// A chunkWriter stores the attachments of one message.
type chunkWriter struct {
	session session
	owner   string // empty until there is an attachment
	size    int64
}

func (w *chunkWriter) keep(ctx context.Context, attachment int, r io.Reader) error {
	if w.owner == "" {
		w.owner = rand.Text()
	}
	var buffer bytes.Buffer
	for chunk := int64(0); ; chunk++ {
		buffer.Reset()
		n, err := buffer.ReadFrom(io.LimitReader(r, chunkBytes))
		if err != nil {
			return fmt.Errorf("read the stream: %w", err)
		}
		if n > 0 {
			_, err = w.session.exec(ctx, `INSERT INTO @_outbox_chunks VALUES ($1, $2, $3, $4)`, w.owner, int64(attachment), chunk, buffer.Bytes())
		}
		w.size += n
		if err != nil || n < chunkBytes {
			return err
		}
	}
}

// discard removes what was kept for a message that is not added after all.
func (w *chunkWriter) discard(ctx context.Context) {
	if w.owner == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	// If this fails, the transaction cannot commit either.
	_, _ = w.session.exec(ctx, `DELETE FROM @_outbox_chunks WHERE chunk_owner = $1`, w.owner)
}

// A chunkReader reads one attachment. It holds no connection between two reads.
type chunkReader struct {
	ctx        context.Context //nolint:containedctx // ReadAt has none
	session    session
	owner      string
	attachment int64
	progress   func(context.Context)

	chunk   int64
	content []byte // of that chunk, or nil
}

func (r *chunkReader) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) {
		at := offset + int64(n)
		if err := r.load(at / chunkBytes); err != nil {
			return n, err
		}
		if at%chunkBytes >= int64(len(r.content)) {
			return n, fmt.Errorf("%w: a part of an attachment is missing from the database", client.ErrInvalid)
		}
		n += copy(p[n:], r.content[at%chunkBytes:])
	}
	return n, nil
}

func (r *chunkReader) load(chunk int64) error {
	if r.content != nil && r.chunk == chunk {
		return nil
	}
	r.progress(r.ctx)
	r.chunk, r.content = chunk, nil
	_, err := r.session.row(r.ctx, `SELECT content FROM @_outbox_chunks WHERE chunk_owner = $1 AND attachment = $2 AND chunk = $3`,
		[]any{r.owner, r.attachment, chunk}, &r.content)
	return err
}

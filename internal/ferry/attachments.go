package ferry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/cloakroom-mq/cloakroom/internal/link"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/rest"
)

var errNoBlobStore = errors.New("it has attachments, which only a Cloakroom with links can take")

// blobClients has one client for each broker whose blobs a target has used.
type blobClients map[*link.Dialer]*rest.Client

func (b *blobClients) of(dialer *link.Dialer) *rest.Client {
	if *b == nil {
		*b = blobClients{}
	}
	if (*b)[dialer] == nil {
		(*b)[dialer] = rest.New(context.Background(), dialer, rest.Spool{Off: true})
	}
	return (*b)[dialer]
}

func (b blobClients) close() {
	for _, client := range b {
		client.Close()
	}
}

// attachmentsOf returns the claims of a message from a Cloakroom. Elsewhere the header means nothing.
func attachmentsOf(m *Message) (claims []string) {
	if !m.From.Extended {
		return nil
	}
	header, _ := m.Properties.Headers.Get(message.HeaderAttachments)
	items, _ := header.Array()
	for _, item := range items {
		if claim, ok := item.Text(); ok {
			claims = append(claims, claim)
		}
	}
	return claims
}

// sendWithAttachments copies the blobs first, under the claims that they have, since the body names those too.
// The message goes alone, so that it keeps its place if it has to be sent again.
func (t *Target) sendWithAttachments(ctx context.Context, m *Message, properties []byte, claims []string) error {
	if !t.conn.Links {
		return t.passOver(m, errNoBlobStore)
	}
	t.conn.Push() // earlier messages need not wait for the blobs
	ctx, cancel := link.Join(ctx, t.life)
	defer cancel()
	from, to := t.blobs.of(m.From.Dialer), t.blobs.of(t.conn.Dialer)
	var copied []string
	for _, claim := range claims {
		fresh, err := copyBlob(ctx, from, to, claim, t.Progress)
		if err != nil {
			err = fmt.Errorf("an attachment cannot be copied: %w", err)
		}
		if isOfBlob(err) {
			withdraw(ctx, to, copied)
			return t.passOver(m, err)
		}
		if err != nil { // the next attempt finds what has been copied
			return err
		}
		if fresh {
			copied = append(copied, claim)
		}
	}
	p := &publish{attached: true}
	err := t.sendAlone(ctx, m, properties, p)
	if err == nil && (!p.stored || p.dropped) {
		withdraw(ctx, to, copied)
	}
	return err
}

// isOfBlob reports whether a blob is gone or damaged, or is one that its new broker will never take.
func isOfBlob(err error) bool {
	refused, ok := errors.AsType[*rest.StatusError](err)
	if !ok {
		return false
	}
	if errors.As(err, new(SourceError)) {
		return refused.Status == http.StatusNotFound || refused.Status == http.StatusInternalServerError
	}
	return refused.Status == http.StatusRequestEntityTooLarge || refused.Status == http.StatusBadRequest
}

// copyBlob reports false if the blob is there already.
func copyBlob(ctx context.Context, from, to *rest.Client, claim string, progress io.Writer) (fresh bool, err error) {
	err = exchange(ctx, to, http.MethodHead, claim, rest.Content{})
	if missing, ok := errors.AsType[*rest.StatusError](err); !ok || missing.Status != http.StatusNotFound {
		return false, err
	}
	blob, err := from.Send(ctx, http.MethodGet, from.Path("blobs", claim), rest.Content{})
	if err != nil {
		return false, SourceError{err}
	}
	defer blob.Body.Close()
	content := rest.Bytes(io.TeeReader(blob.Body, progress), blob.ContentLength)
	content.Header.Set("Expect", "100-continue") // or a refusal could be lost behind the body
	return true, exchange(ctx, to, http.MethodPut, claim, content)
}

// withdraw frees uploads that no message has named. One that stays is freed by its broker in time.
func withdraw(ctx context.Context, at *rest.Client, claims []string) {
	for _, claim := range claims {
		_ = exchange(ctx, at, http.MethodDelete, claim, rest.Content{})
	}
}

func exchange(ctx context.Context, with *rest.Client, method, claim string, content rest.Content) error {
	response, err := with.Send(ctx, method, with.Path("blobs", claim), content)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

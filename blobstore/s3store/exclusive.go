package s3store

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"

	"github.com/minio/minio-go/v7"

	"github.com/cloakroom-mq/cloakroom/blobstore"
)

// writerKey names the metadata by which an upload knows its own object.
const writerKey = "Cloakroom-Writer"

func (s *store) CreateNew(ctx context.Context, name string, sizeHint int64) (blobstore.Writer, error) {
	if err := blobstore.CheckName(name); err != nil {
		return nil, err
	}
	return s.spool.NewWriter(ctx, &upload{store: s, name: name, writer: rand.Text()}, sizeHint), nil
}

// metadata goes with the request that begins an object.
func (u *upload) metadata() map[string]string {
	if u.writer == "" {
		return nil
	}
	return map[string]string{writerKey: u.writer}
}

// commit sends the request that makes the object visible. For CreateNew it adds If-None-Match, unless
// the service has said that it lacks that, in which case it looks first.
func (u *upload) commit(ctx context.Context, options minio.PutObjectOptions, send func(minio.PutObjectOptions) error) error {
	if u.writer == "" {
		return u.explain(u.name, send(options))
	}
	if !u.unconditional.Load() {
		conditional := options
		conditional.SetMatchETagExcept("*")
		err := send(conditional)
		if minio.ToErrorResponse(err).StatusCode != http.StatusNotImplemented {
			return u.judge(ctx, err)
		}
		u.unconditional.Store(true)
	}
	switch _, err := u.Size(ctx, u.name); {
	case err == nil:
		return u.explain(u.name, blobstore.ErrExists)
	case !errors.Is(err, blobstore.ErrNotFound):
		return err
	}
	return u.judge(ctx, send(options))
}

// judge tells another's object from this upload's own. The library sends a request again when its
// answer is lost, and the second is then refused because of the first.
func (u *upload) judge(ctx context.Context, err error) error {
	refusal := minio.ToErrorResponse(err)
	if refusal.StatusCode != http.StatusPreconditionFailed && refusal.StatusCode != http.StatusConflict && refusal.Code != minio.NoSuchUpload {
		return u.explain(u.name, err)
	}
	info, statErr := u.core.StatObject(ctx, u.Bucket, u.Folder+u.name, minio.StatObjectOptions{})
	switch {
	case statErr != nil:
		return u.explain(u.name, err)
	case info.UserMetadata[writerKey] != u.writer:
		return u.explain(u.name, blobstore.ErrExists)
	}
	return nil
}

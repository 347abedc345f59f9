package s3store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/minio/minio-go/v7"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/blobstore/internal/remote"
)

type store struct {
	remote.Location
	remote.Warner
	amazon    bool
	keyring   *keyring
	core      *minio.Core
	transport *http.Transport
	spool     remote.Spool
	// unconditional is set once the service has refused If-None-Match as not implemented.
	unconditional atomic.Bool
}

// explain names the object in an error. A missing bucket is not a missing object.
func (s *store) explain(name string, err error) error {
	if err == nil {
		return nil
	}
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		err = blobstore.ErrNotFound
	}
	return fmt.Errorf("%s/%s: %w", s, name, err)
}

func (s *store) Create(ctx context.Context, name string, sizeHint int64) (blobstore.Writer, error) {
	if err := blobstore.CheckName(name); err != nil {
		return nil, err
	}
	return s.spool.NewWriter(ctx, &upload{store: s, name: name}, sizeHint), nil
}

func (s *store) Read(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	if length == 0 { // HTTP has no empty range
		_, err := s.Size(ctx, name)
		return http.NoBody, err
	}
	var options minio.GetObjectOptions
	if length > 0 {
		options.Set("Range", fmt.Sprintf("bytes=%d-%d", offset, offset+length-1))
	} else if offset > 0 {
		options.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	body, _, _, err := s.core.GetObject(ctx, s.Bucket, s.Folder+name, options)
	if minio.ToErrorResponse(err).StatusCode == http.StatusRequestedRangeNotSatisfiable {
		return http.NoBody, nil
	}
	return body, s.explain(name, err)
}

func (s *store) Size(ctx context.Context, name string) (int64, error) {
	info, err := s.core.StatObject(ctx, s.Bucket, s.Folder+name, minio.StatObjectOptions{})
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		// That is the library's guess: the answer to a HEAD has no body to say that the bucket is what is missing.
		var body io.ReadCloser
		if body, info, _, err = s.core.GetObject(ctx, s.Bucket, s.Folder+name, minio.GetObjectOptions{}); err == nil {
			_ = body.Close() // it has come meanwhile, and only its size is wanted
		}
	}
	return info.Size, s.explain(name, err)
}

func (s *store) Delete(ctx context.Context, name string) error {
	if err := blobstore.CheckName(name); err != nil {
		return err
	}
	err := s.core.RemoveObject(ctx, s.Bucket, s.Folder+name, minio.RemoveObjectOptions{})
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey { // S3 itself does not mind, but some of its kin do
		return nil
	}
	return s.explain(name, err)
}

// keyPrefix is what to ask for in a listing of prefix. A directory bucket lists only whole folders.
func (s *store) keyPrefix(prefix string) string {
	if isDirectoryBucket(s.Bucket) {
		return s.Folder
	}
	return s.Folder + prefix
}

func (s *store) List(ctx context.Context, prefix string) iter.Seq2[blobstore.Object, error] {
	return func(yield func(blobstore.Object, error) bool) {
		for info := range s.core.ListObjectsIter(ctx, s.Bucket, minio.ListObjectsOptions{Prefix: s.keyPrefix(prefix), FetchOwner: new(false)}) {
			if info.Err != nil {
				yield(blobstore.Object{}, fmt.Errorf("%s: %w", s, info.Err))
				return
			}
			name := strings.TrimPrefix(info.Key, s.Folder)
			if strings.HasPrefix(name, prefix) && blobstore.CheckName(name) == nil && !yield(blobstore.Object{Name: name, Size: info.Size}, nil) {
				return
			}
		}
		if err := ctx.Err(); err != nil { // the library ends such a listing as if it were complete
			yield(blobstore.Object{}, err)
		}
	}
}

func (s *store) Tidy(ctx context.Context, prefix string, abandoned func(string) bool) error {
	wanted := func(name string) bool { return strings.HasPrefix(name, prefix) && abandoned(name) }
	listed, err := s.abortUploads(ctx, s.keyPrefix(prefix), wanted)
	if err != nil || listed > 0 || s.amazon || s.keyPrefix(prefix) == "" {
		return err
	}
	// MinIO takes a prefix for a whole key, and lists other uploads only when it is given none.
	_, err = s.abortUploads(ctx, "", wanted)
	if refusal, _ := errors.AsType[minio.ErrorResponse](err); refusal.Code == minio.AccessDenied {
		return nil // the credentials may be for the folder alone
	}
	return err
}

// abortUploads aborts the wanted ones among the unfinished uploads under keyPrefix, and returns how many were listed.
func (s *store) abortUploads(ctx context.Context, keyPrefix string, wanted func(name string) bool) (listed int, err error) {
	for afterKey, afterID := "", ""; ; {
		page, err := s.core.ListMultipartUploads(ctx, s.Bucket, keyPrefix, afterKey, afterID, "", 1000)
		if err != nil {
			return listed, fmt.Errorf("%s: listing unfinished uploads: %w", s, err)
		}
		listed += len(page.Uploads)
		for _, found := range page.Uploads {
			name, ours := strings.CutPrefix(found.Key, s.Folder)
			if !ours || blobstore.CheckName(name) != nil || !wanted(name) {
				continue
			}
			if err := (&upload{store: s, name: name, id: found.UploadID}).Abort(ctx); err != nil {
				return listed, err
			}
		}
		if isDirectoryBucket(s.Bucket) { // which goes by the key's marker alone
			page.NextUploadIDMarker = ""
		}
		if !page.IsTruncated || page.NextKeyMarker == afterKey && page.NextUploadIDMarker == afterID {
			return listed, nil
		}
		afterKey, afterID = page.NextKeyMarker, page.NextUploadIDMarker
	}
}

func (s *store) Close() error {
	s.keyring.close()
	s.transport.CloseIdleConnections()
	return nil
}

// An upload does not sign its payload: that would hash each byte again, which TLS and the pack's
// checksums already cover.
type upload struct {
	*store
	name, id string
	writer   string // random for CreateNew, and else empty

	mu    sync.Mutex
	parts []minio.CompletePart
}

func (u *upload) Whole(ctx context.Context, body *io.SectionReader) error {
	return u.commit(ctx, minio.PutObjectOptions{DisableContentSha256: true, UserMetadata: u.metadata()}, func(options minio.PutObjectOptions) error {
		_, err := u.core.PutObject(ctx, u.Bucket, u.Folder+u.name, io.NewSectionReader(body, 0, body.Size()), body.Size(), "", "", options)
		return err
	})
}

func (u *upload) Begin(ctx context.Context) (err error) {
	u.id, err = u.core.NewMultipartUpload(ctx, u.Bucket, u.Folder+u.name, minio.PutObjectOptions{UserMetadata: u.metadata()})
	return u.explain(u.name, err)
}

func (u *upload) Part(ctx context.Context, n int, body *io.SectionReader) error {
	part, err := u.core.PutObjectPart(ctx, u.Bucket, u.Folder+u.name, u.id, n+1, body, body.Size(), minio.PutObjectPartOptions{DisableContentSha256: true})
	u.mu.Lock()
	defer u.mu.Unlock()
	u.parts = append(u.parts, minio.CompletePart{PartNumber: n + 1, ETag: part.ETag})
	return u.explain(u.name, err)
}

func (u *upload) Complete(ctx context.Context, _ int, _ int64) error {
	slices.SortFunc(u.parts, func(a, b minio.CompletePart) int { return a.PartNumber - b.PartNumber })
	return u.commit(ctx, minio.PutObjectOptions{}, func(options minio.PutObjectOptions) error {
		_, err := u.core.CompleteMultipartUpload(ctx, u.Bucket, u.Folder+u.name, u.id, u.parts, options)
		return err
	})
}

func (u *upload) Abort(ctx context.Context) error {
	err := u.core.AbortMultipartUpload(ctx, u.Bucket, u.Folder+u.name, u.id)
	if minio.ToErrorResponse(err).Code == minio.NoSuchUpload {
		return nil
	}
	return u.explain(u.name, err)
}

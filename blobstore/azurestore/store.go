package azurestore

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/blobstore/internal/remote"
)

type store struct {
	remote.Location
	remote.Warner
	client      *container.Client
	transport   *http.Transport
	spool       remote.Spool
	softDeletes sync.Once
}

func (s *store) blob(name string) *blockblob.Client {
	return s.client.NewBlockBlobClient(s.Folder + name)
}

// explain names the object in an error, and drops the request's URL, which may hold a SAS token.
func (s *store) explain(name string, err error) error {
	var refusal *azcore.ResponseError
	var request *url.Error
	switch {
	case err == nil:
		return nil
	case bloberror.HasCode(err, bloberror.BlobNotFound):
		err = blobstore.ErrNotFound
	case errors.As(err, &refusal):
		err = fmt.Errorf("status %d, %.80q", refusal.StatusCode, refusal.ErrorCode)
	case errors.As(err, &request):
		err = request.Err
	}
	return fmt.Errorf("%s/%s: %w", s, name, err)
}

func (s *store) Create(ctx context.Context, name string, sizeHint int64) (blobstore.Writer, error) {
	if err := blobstore.CheckName(name); err != nil {
		return nil, err
	}
	return s.spool.NewWriter(ctx, &upload{store: s, name: name, id: rand.Text()}, sizeHint), nil
}

func (s *store) Read(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	if length == 0 { // to Azure, a count of 0 means all
		_, err := s.Size(ctx, name)
		return http.NoBody, err
	}
	answer, err := s.blob(name).DownloadStream(ctx, &blob.DownloadStreamOptions{Range: blob.HTTPRange{Offset: offset, Count: max(length, 0)}})
	if refusal := (*azcore.ResponseError)(nil); errors.As(err, &refusal) && refusal.StatusCode == http.StatusRequestedRangeNotSatisfiable {
		return http.NoBody, nil
	}
	return answer.Body, s.explain(name, err)
}

func (s *store) Size(ctx context.Context, name string) (int64, error) {
	properties, err := s.blob(name).GetProperties(ctx, nil)
	return valueOf(properties.ContentLength), s.explain(name, err)
}

func valueOf[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

func (s *store) Delete(ctx context.Context, name string) error {
	if err := blobstore.CheckName(name); err != nil {
		return err
	}
	var answer *http.Response
	_, err := s.blob(name).Delete(policy.WithCaptureResponse(ctx, &answer), nil)
	// No request can delete such a blob for good, and reading the account's settings takes a wider permission.
	if err == nil && answer.Header.Get("x-ms-delete-type-permanent") == "false" {
		s.softDeletes.Do(func() {
			s.Logger().Warn("the storage account has soft delete on, so every body is kept and billed for its retention period "+
				"after it is consumed: turn that off, or use an account of its own", "store", s.String())
		})
	}
	if bloberror.HasCode(err, bloberror.BlobNotFound) {
		return nil
	}
	return s.explain(name, err)
}

func (s *store) List(ctx context.Context, prefix string) iter.Seq2[blobstore.Object, error] {
	return s.list(ctx, prefix, container.ListBlobsInclude{})
}

func (s *store) list(ctx context.Context, prefix string, include container.ListBlobsInclude) iter.Seq2[blobstore.Object, error] {
	return func(yield func(blobstore.Object, error) bool) {
		pages := s.client.NewListBlobsFlatPager(&container.ListBlobsFlatOptions{Prefix: new(s.Folder + prefix), Include: include, MaxResults: new(int32(1000))})
		for pages.More() {
			page, err := pages.NextPage(ctx)
			if err != nil {
				yield(blobstore.Object{}, s.explain(prefix, err))
				return
			}
			for _, item := range valueOf(page.Segment).BlobItems {
				object := blobstore.Object{Name: strings.TrimPrefix(valueOf(item.Name), s.Folder), Size: valueOf(valueOf(item.Properties).ContentLength)}
				if blobstore.CheckName(object.Name) == nil && !yield(object, nil) {
					return
				}
			}
		}
	}
}

func (s *store) Tidy(ctx context.Context, prefix string, abandoned func(string) bool) error {
	for object, err := range s.list(ctx, prefix, container.ListBlobsInclude{UncommittedBlobs: true}) {
		if err != nil {
			return err
		}
		if object.Size > 0 { // a blob that has only uncommitted blocks is listed as empty
			continue
		}
		if _, err = s.Size(ctx, object.Name); errors.Is(err, blobstore.ErrNotFound) {
			err = nil
			if abandoned(object.Name) {
				err = s.discardBlocks(ctx, object.Name)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// discardBlocks does what Azure has no request for: a commit of no blocks drops the uncommitted
// ones. The conditions keep it off a blob that has been committed.
func (s *store) discardBlocks(ctx context.Context, name string) error {
	empty, err := s.blob(name).CommitBlockList(ctx, nil, &blockblob.CommitBlockListOptions{AccessConditions: ifAbsent()})
	if err == nil {
		unchanged := &blob.AccessConditions{ModifiedAccessConditions: &blob.ModifiedAccessConditions{IfMatch: empty.ETag}}
		_, err = s.blob(name).Delete(ctx, &blob.DeleteOptions{AccessConditions: unchanged})
	}
	if bloberror.HasCode(err, bloberror.BlobAlreadyExists, bloberror.ConditionNotMet, bloberror.BlobNotFound) {
		return nil
	}
	return s.explain(name, err)
}

func (s *store) Close() error {
	s.transport.CloseIdleConnections()
	return nil
}

type upload struct {
	*store
	name, id string
	// These are set for CreateNew.
	condition *blob.AccessConditions
	metadata  map[string]*string
}

// blockID has a fixed length, as Azure demands within one blob.
func (u *upload) blockID(n int) string {
	return base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "%.24s%06d", u.id, n))
}

func (u *upload) Whole(ctx context.Context, body *io.SectionReader) error {
	_, err := u.blob(u.name).Upload(ctx, streaming.NopCloser(body), &blockblob.UploadOptions{AccessConditions: u.condition, Metadata: u.metadata})
	return u.judge(ctx, err)
}

// Begin has nothing to do: the first block begins a blob.
func (u *upload) Begin(context.Context) error { return nil }

func (u *upload) Part(ctx context.Context, n int, body *io.SectionReader) error {
	_, err := u.blob(u.name).StageBlock(ctx, u.blockID(n), streaming.NopCloser(body), nil)
	return u.explain(u.name, err)
}

func (u *upload) Complete(ctx context.Context, parts int, _ int64) error {
	ids := make([]string, parts)
	for n := range ids {
		ids[n] = u.blockID(n)
	}
	_, err := u.blob(u.name).CommitBlockList(ctx, ids, &blockblob.CommitBlockListOptions{AccessConditions: u.condition, Metadata: u.metadata})
	return u.judge(ctx, err)
}

func (u *upload) Abort(ctx context.Context) error { return u.discardBlocks(ctx, u.name) }

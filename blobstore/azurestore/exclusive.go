package azurestore

import (
	"context"
	"crypto/rand"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"

	"github.com/cloakroom-mq/cloakroom/blobstore"
)

// writerKey names the metadata by which an upload knows its own blob.
const writerKey = "cloakroomwriter"

func (s *store) CreateNew(ctx context.Context, name string, sizeHint int64) (blobstore.Writer, error) {
	if err := blobstore.CheckName(name); err != nil {
		return nil, err
	}
	u := &upload{store: s, name: name, id: rand.Text(), condition: ifAbsent()}
	u.metadata = map[string]*string{writerKey: &u.id}
	return s.spool.NewWriter(ctx, u, sizeHint), nil
}

func ifAbsent() *blob.AccessConditions {
	return &blob.AccessConditions{ModifiedAccessConditions: &blob.ModifiedAccessConditions{IfNoneMatch: new(azcore.ETagAny)}}
}

// judge tells another's blob from this upload's own. The library sends a request again when its
// answer is lost, and the second is then refused because of the first. Another's commit also drops
// this upload's blocks.
func (u *upload) judge(ctx context.Context, err error) error {
	if u.condition == nil || !bloberror.HasCode(err, bloberror.BlobAlreadyExists, bloberror.ConditionNotMet, bloberror.InvalidBlockList) {
		return u.explain(u.name, err)
	}
	properties, statErr := u.blob(u.name).GetProperties(ctx, nil)
	if statErr != nil {
		return u.explain(u.name, err)
	}
	for key, value := range properties.Metadata {
		if strings.EqualFold(key, writerKey) && valueOf(value) == u.id {
			return nil
		}
	}
	return u.explain(u.name, blobstore.ErrExists)
}

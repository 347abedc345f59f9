package broker

import (
	"context"
	"io"
	"testing"

	"github.com/cloakroom-mq/cloakroom/blobstore"
)

// A slowStore answers reads once it is opened.
type slowStore struct {
	blobstore.Store
	opened chan struct{}
}

func (s slowStore) Read(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	select {
	case <-s.opened:
	case <-ctx.Done():
	}
	return s.Store.Read(ctx, name, offset, length)
}

func TestAJoinerWithTheWrongStoreNeverGetsAVote(t *testing.T) {
	t.Parallel()
	first := startMember(t, Config{BlobStore: blobstore.NewMemory()})
	wrong := slowStore{blobstore.NewMemory(), make(chan struct{})}
	second := startMember(t, Config{BlobStore: wrong, Join: first.Addr().String()})
	eventually(t, "the joiner to have the state, and lack its store", func() bool {
		members := first.Member().Status(t.Context()).Members
		return len(members) == 2 && (members[1].Voter || members[1].Missing > 0 && second.storeSetting() != "")
	})
	close(wrong.opened)
	<-second.Done()
	if first.Member().Members()[1].Voter {
		t.Error("the first node has lost its majority")
	}
}

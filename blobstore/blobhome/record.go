package blobhome

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strings"

	"github.com/cloakroom-mq/cloakroom/blobstore"
)

const (
	// Setting is the name of the record in the replicated state.
	Setting = "blob-home"
	// Local is the location of the store in the data directory.
	Local = "local"

	localFolder    = "blobs"
	recordFile     = "blob-home"
	markerPrefix   = "marker."
	recordVersion  = 2
	maxRecordBytes = 1 << 20
)

// A record says where a cluster's packs are. Its text is a line of JSON, then that line's CRC-32 in hex.
type record struct {
	Version    int    `json:"version"`
	Cluster    string `json:"cluster"`
	Generation uint64 `json:"generation"`
	// Location is Local or, for people to read, the shared store's address.
	Location string `json:"location"`
	// Move is random, and made by the first node that moves to a shared store. Nodes that differ in it have moved to different ones.
	Move string `json:"move,omitempty"`
	// Keys are the ids of all that may have encrypted a pack.
	Keys []string `json:"keys,omitempty"`
	// Rewriting is set in a data directory while packs are being encrypted or decrypted in place.
	Rewriting bool `json:"rewriting,omitempty"`
	// Left is set in the marker of a store from which the packs have moved.
	Left bool `json:"left,omitempty"`
	// Stamped is set in the marker of a store whose users must heed its stamps. Only that needs version 2.
	Stamped bool `json:"stamped,omitempty"`
}

func (r record) shared() bool { return r.Location != Local }

func (r record) withKeys(ids ...string) record {
	r.Keys = slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.Keys, ids))))
	return r
}

func (r record) String() string {
	r.Version = 1
	if r.Stamped {
		r.Version = recordVersion
	}
	line, _ := json.Marshal(r) // these types cannot fail
	return fmt.Sprintf("%s\n%08x\n", line, crc32.ChecksumIEEE(line))
}

func parseRecord(text string) (record, error) {
	var r record
	line, sum, _ := strings.Cut(text, "\n")
	if strings.TrimSpace(sum) != fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(line))) || json.Unmarshal([]byte(line), &r) != nil {
		return record{}, blobstore.ErrDamaged
	}
	if r.Version < 1 || r.Version > recordVersion {
		return record{}, fmt.Errorf("it has format %d, and this build reads only up to %d: use a newer Cloakroom", r.Version, recordVersion)
	}
	return r, nil
}

// load returns the zero record, whose generation is 0, if there is none.
func load(ctx context.Context, store blobstore.Store, name string) (record, error) {
	src, err := store.Read(ctx, name, 0, maxRecordBytes)
	if errors.Is(err, blobstore.ErrNotFound) {
		return record{}, nil
	} else if err != nil {
		return record{}, err
	}
	defer src.Close()
	text, err := io.ReadAll(src)
	if err != nil {
		return record{}, err
	}
	r, err := parseRecord(string(text))
	if err != nil {
		return record{}, fmt.Errorf("%s in %s: %w", name, locate(store), err)
	}
	return r, nil
}

func save(ctx context.Context, store blobstore.Store, name string, r record) error {
	return put(ctx, store, name, strings.NewReader(r.String()))
}

func saveMarker(ctx context.Context, shared blobstore.Store, r record) error {
	r.Stamped = true
	return save(ctx, shared, markerPrefix+r.Cluster, r)
}

func put(ctx context.Context, store blobstore.Store, name string, src io.Reader) error {
	dst, err := store.Create(ctx, name, -1)
	if err != nil {
		return err
	}
	defer dst.Abort()
	if _, err := io.Copy(dst, src); err != nil {
		return err
	}
	return dst.Commit()
}

func locate(shared blobstore.Store) string {
	if shared == nil {
		return Local
	}
	if named, ok := shared.(fmt.Stringer); ok {
		return named.String()
	}
	return "a store that the program supplies"
}

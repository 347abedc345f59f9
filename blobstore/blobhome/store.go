package blobhome

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/blobstore/packs"
)

// decryptedPageBytes spreads the cost of unwrapping a pack's key over many small bodies.
const decryptedPageBytes = 1 << 20

// Store returns the store in which packs are read and written in the clear. Writes wait until the node has a record.
func (h *Home) Store() blobstore.Store { return gatedStore{sealed(h.raw, h.cfg.Keys), h} }

func sealed(raw blobstore.Store, keys *blobstore.Keys) blobstore.Store {
	if keys == nil {
		return raw
	}
	return blobstore.Encrypt(raw, keys)
}

type gatedStore struct {
	blobstore.Store
	home *Home
}

func (s gatedStore) Create(ctx context.Context, name string, sizeHint int64) (blobstore.Writer, error) {
	return s.gate(ctx, func() (blobstore.Writer, error) { return s.Store.Create(ctx, name, sizeHint) })
}

func (s gatedStore) CreateNew(ctx context.Context, name string, sizeHint int64) (blobstore.Writer, error) {
	return s.gate(ctx, func() (blobstore.Writer, error) { return blobstore.CreateNew(ctx, s.Store, name, sizeHint) })
}

func (s gatedStore) gate(ctx context.Context, create func() (blobstore.Writer, error)) (blobstore.Writer, error) {
	select {
	case <-s.home.settled:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	dst, err := create()
	if err != nil || !s.home.inSharedFolder() {
		return dst, err
	}
	return folderWriter{dst, func() error { return s.home.findMarker(ctx) }}, nil
}

// A folderWriter looks for the marker, since a share that is not mounted leaves a folder that takes
// writes, and hides them when it is back.
type folderWriter struct {
	blobstore.Writer
	present func() error
}

func (w folderWriter) Commit() error {
	if err := w.Writer.Commit(); err != nil {
		return err
	}
	return w.present()
}

func (h *Home) inSharedFolder() bool { return strings.HasPrefix(locate(h.cfg.Shared), "file:") }

// Configure fills in all that cfg says about the store.
func (h *Home) Configure(cfg packs.Config) packs.Config {
	cfg.Store, cfg.Shared = h.Store(), h.cfg.Shared != nil
	if cfg.Shared {
		cfg.Present = h.present
	}
	if cfg.Shared && !h.inSharedFolder() {
		cfg.PageBytes = packs.WholePack
	} else if h.cfg.Keys != nil {
		cfg.PageBytes = decryptedPageBytes
	}
	return cfg
}

// present reports whether the shared store still is the one that the record names.
func (h *Home) present(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, checkTime)
	defer cancel()
	if err := h.findMarker(ctx); err != nil {
		return err
	}
	return h.checkStore(ctx, h.current())
}

// A retainer is a store that can tell whether its own rules would take objects away.
type retainer interface {
	CheckRetention(ctx context.Context, prefixes ...string) error
}

// CheckRetention returns an error if the store is known to delete or archive a cluster's objects by itself.
func (h *Home) CheckRetention(ctx context.Context, cluster string) error {
	store, ok := h.cfg.Shared.(retainer)
	if !ok {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, watchTime)
	defer cancel()
	return store.CheckRetention(ctx, packs.Prefix(cluster), markerPrefix+cluster, stampStore{cluster: cluster}.prefix())
}

// findMarker does not read the marker, since a folder could answer that from a file that is still open.
func (h *Home) findMarker(ctx context.Context) error {
	name := markerPrefix + h.current().Cluster
	_, err := h.raw.Size(ctx, name)
	if errors.Is(err, blobstore.ErrNotFound) {
		return h.lacks(name)
	}
	return err
}

func (h *Home) lacks(marker string) error {
	return fmt.Errorf("the blob store %s lacks this cluster's object %s: check that it is the right one, and mounted", locate(h.cfg.Shared), marker)
}

func (h *Home) current() record {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.record
}

package blobhome

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore"
)

// checkTime bounds each look at a shared store. A new SeaweedFS takes 15 s over its first write.
const checkTime = 30 * time.Second

// Config is what a node was told about its blobs.
type Config struct {
	// Dir is the data directory, or empty for a node in memory.
	Dir string
	// Shared is the store that all nodes share, or nil for one in Dir. It stays the caller's to close.
	Shared blobstore.Store
	// Keys encrypt the packs, unless nil.
	Keys *blobstore.Keys
	// Room, if set, lets a store in Dir reuse its files: see [blobstore.NewPrivateFile].
	Room func() int64
}

// A Home is a node's store, checked against its record. It is safe for concurrent use.
type Home struct {
	cfg     Config
	dir     blobstore.Store // holds the record
	raw     blobstore.Store // holds the packs, as they are stored
	settled chan struct{}   // closed once there is a record
	fence   fence

	mu     sync.Mutex // guards record, and is held while that is saved
	record record
}

// Open refuses a store or keys other than those that the data directory names. The caller holds the directory's lock.
func Open(ctx context.Context, cfg Config) (*Home, error) {
	ctx, cancel := context.WithTimeout(ctx, checkTime)
	defer cancel()
	h, err := open(ctx, cfg)
	if err != nil {
		return nil, err
	}
	removeSpills(cfg.Dir)
	switch {
	case h.record.Rewriting:
		err = errors.New("`cloakroom blobs move` was interrupted while it rewrote the blobs: run it again")
	case h.record.Generation > 0:
		if err = h.check(ctx, h.record); err == nil {
			err = h.useRecord(ctx, h.record)
		}
	case cfg.Shared != nil:
		for _, err = range cfg.Shared.List(ctx, markerPrefix) {
			break
		}
		if err != nil {
			err = unreachable(err)
		}
	}
	if err != nil {
		h.Close()
		return nil, err
	}
	return h, nil
}

func open(ctx context.Context, cfg Config) (_ *Home, err error) {
	h := &Home{cfg: cfg, raw: cfg.Shared, settled: make(chan struct{})}
	if cfg.Shared != nil && cfg.Dir != "" {
		h.raw = spillingStore{cfg.Shared, cfg.Dir}
	}
	folder := func(name string) (blobstore.Store, error) {
		if cfg.Dir == "" {
			return blobstore.NewMemory(), nil
		}
		if name == localFolder && cfg.Room != nil {
			return blobstore.NewPrivateFile(filepath.Join(cfg.Dir, name), cfg.Room)
		}
		return blobstore.NewFile(filepath.Join(cfg.Dir, name))
	}
	h.dir, err = folder(".")
	if err == nil && h.raw == nil {
		h.raw, err = folder(localFolder)
	}
	if err != nil {
		return nil, err
	}
	h.record, err = load(ctx, h.dir, recordFile)
	if errors.Is(err, blobstore.ErrDamaged) {
		err = fmt.Errorf("%w: delete that file, and start with the blob store and the keys last used", err)
	}
	if err != nil {
		h.Close()
		return nil, err
	}
	return h, nil
}

// Close releases the files of the data directory.
func (h *Home) Close() {
	_ = h.dir.Close() // neither store of ours can fail to close
	if h.cfg.Shared == nil {
		_ = h.raw.Close()
	}
}

func unreachable(err error) error { return fmt.Errorf("the blob store cannot be used: %w", err) }

// check reports whether this node's store and keys are those of want.
func (h *Home) check(ctx context.Context, want record) error {
	if err := h.checkStore(ctx, want); err != nil {
		return err
	}
	return h.checkKeys(want)
}

func (h *Home) checkStore(ctx context.Context, want record) error {
	here := locate(h.cfg.Shared)
	matches := !want.shared() && h.cfg.Shared == nil
	if want.shared() && h.cfg.Shared != nil {
		marker, err := h.marker(ctx, want.Cluster)
		if err != nil {
			return unreachable(err)
		}
		if marker.Generation > want.Generation {
			return fmt.Errorf("the blobs were moved while this node was away: %s", h.moveRemedy(want.Location, marker.Location))
		}
		matches = marker.Generation == want.Generation && !marker.Left
		if !matches && want.Location == here {
			return h.lacks(markerPrefix + want.Cluster)
		}
	}
	if !matches {
		return fmt.Errorf("this broker's blob store is %s, not %s: start with that one, or %s", want.Location, here, h.moveRemedy(want.Location, here))
	}
	return nil
}

func (h *Home) moveRemedy(from, to string) string {
	return fmt.Sprintf("run `cloakroom blobs move --data %s --from %s --to %s` on each stopped node, adding any options and credentials to the URLs", h.cfg.Dir, from, to)
}

func (h *Home) rewriteRemedy(r record) string {
	return fmt.Sprintf("`cloakroom blobs move --data %s --from %s --to %[2]s --blob-key-file FILE` on each stopped node", h.cfg.Dir, r.Location)
}

// marker returns the zero record if the store has none, as a local one never does.
func (h *Home) marker(ctx context.Context, cluster string) (record, error) {
	if h.cfg.Shared == nil {
		return record{}, nil
	}
	marker, err := load(ctx, h.cfg.Shared, markerPrefix+cluster)
	if errors.Is(err, blobstore.ErrDamaged) { // in GridFS, so is one that a leader has just replaced
		return load(ctx, h.cfg.Shared, markerPrefix+cluster)
	}
	return marker, err
}

func (h *Home) checkKeys(want record) error {
	switch {
	case h.cfg.Keys == nil && len(want.Keys) > 0:
		return fmt.Errorf("the blobs are encrypted: give --blob-key-file, with key %s", strings.Join(want.Keys, " and "))
	case h.cfg.Keys == nil:
		return nil
	case len(want.Keys) == 0:
		return fmt.Errorf("the blobs are not encrypted: leave out --blob-key-file, or encrypt them with %s", h.rewriteRemedy(want))
	}
	for _, id := range want.Keys {
		if !slices.Contains(h.cfg.Keys.IDs(), id) {
			return fmt.Errorf("wrong key file: the blobs need key %s, and it has only %s. To be rid of an old key, keep it below the new one for %s",
				id, strings.Join(h.cfg.Keys.IDs(), ", "), h.rewriteRemedy(want))
		}
	}
	return nil
}

// activeKey returns the id of the key that encrypts, if there is one.
func (h *Home) activeKey() []string {
	if h.cfg.Keys == nil {
		return nil
	}
	return h.cfg.Keys.IDs()[:1]
}

// useRecord makes r, with the key in use, the data directory's record, and lets packs be written.
func (h *Home) useRecord(ctx context.Context, r record) error {
	r = r.withKeys(h.activeKey()...)
	if r.String() != h.record.String() {
		if err := save(ctx, h.dir, recordFile, r); err != nil {
			return err
		}
		h.record = r
	}
	select {
	case <-h.settled:
	default:
		close(h.settled)
	}
	return nil
}

// replicated reads the setting. One from another cluster came with a backup, and counts as none.
func replicated(cluster, setting string) (record, error) {
	if setting == "" {
		return record{}, nil
	}
	r, err := parseRecord(setting)
	if err != nil || r.Cluster != cluster {
		return record{}, err
	}
	return r, nil
}

// Follow compares the node with the replicated setting, and reports whether that has settled the
// matter. If not, it is to be asked again when the setting has changed. An error means that the node must stop.
func (h *Home) Follow(ctx context.Context, cluster, setting string) (agreed bool, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	theirs, err := replicated(cluster, setting)
	if err != nil || theirs.Generation == 0 || theirs.Generation < h.record.Generation {
		return false, err
	}
	err = h.adopt(ctx, theirs)
	return err == nil, err
}

func (h *Home) adopt(ctx context.Context, theirs record) error {
	mine := h.record
	switch {
	case mine.Generation == 0 || mine.Cluster != theirs.Cluster:
		ctx, cancel := context.WithTimeout(ctx, checkTime)
		defer cancel()
		if err := h.check(ctx, theirs); err != nil {
			return err
		}
		return h.useRecord(ctx, theirs)
	case mine.Generation != theirs.Generation || mine.shared() != theirs.shared():
		return fmt.Errorf("the blobs were moved while this node was away: %s", h.moveRemedy(mine.Location, theirs.Location))
	case mine.Move != theirs.Move:
		if err := h.checkMove(ctx, theirs); err != nil {
			return err
		}
		mine.Move = theirs.Move
	}
	// Open has seen the marker, and an outage of the store must not stop an election.
	if err := h.checkKeys(theirs); err != nil {
		return err
	}
	return h.useRecord(ctx, mine.withKeys(theirs.Keys...))
}

// checkMove reports whether this node, which moved its packs elsewhere, has been given the cluster's store since.
func (h *Home) checkMove(ctx context.Context, theirs record) error {
	ctx, cancel := context.WithTimeout(ctx, checkTime)
	defer cancel()
	switch marker, err := h.marker(ctx, theirs.Cluster); {
	case err != nil:
		return unreachable(err)
	case marker.Move != theirs.Move:
		return fmt.Errorf("the nodes have moved to different stores, this one to %s and the leader to %s: "+
			"check each URL and mount, and give all nodes one store, with the packs of both and the leader's %s",
			locate(h.cfg.Shared), theirs.Location, markerPrefix+theirs.Cluster)
	}
	return nil
}

// Lead is Follow for a node that has begun to lead. It returns what the setting must be before a
// pack is named. The first leader of a cluster chooses its store.
func (h *Home) Lead(ctx context.Context, cluster, setting string) (string, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	theirs, err := replicated(cluster, setting)
	switch {
	case err != nil:
	case theirs.Generation > 0 && theirs.Generation >= h.record.Generation:
		err = h.adopt(ctx, theirs)
	case h.record.Cluster != cluster:
		if err := h.CheckRetention(ctx, cluster); err != nil {
			return "", err
		}
		ctx, cancel := context.WithTimeout(ctx, checkTime)
		defer cancel()
		err = h.claim(ctx, record{Cluster: cluster, Generation: 1})
	}
	return h.record.String(), err
}

// claim makes this node's store and newest key those of r.
func (h *Home) claim(ctx context.Context, r record) error {
	r.Location = locate(h.cfg.Shared)
	if r.shared() {
		if err := saveMarker(ctx, h.raw, r); err != nil {
			return unreachable(err)
		}
	}
	return h.useRecord(ctx, r)
}

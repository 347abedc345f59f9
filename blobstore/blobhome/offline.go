package blobhome

import (
	"context"

	"github.com/cloakroom-mq/cloakroom/blobstore"
)

// Inspect is Open for reading only. It also returns the id of the cluster that the data directory
// names, which is empty if it has no record yet.
func Inspect(ctx context.Context, cfg Config) (_ *Home, cluster string, err error) {
	ctx, cancel := context.WithTimeout(ctx, checkTime)
	defer cancel()
	h, err := open(ctx, cfg)
	if err != nil {
		return nil, "", err
	}
	if h.record.Generation > 0 {
		if err := h.check(ctx, h.record); err != nil {
			h.Close()
			return nil, "", err
		}
	}
	return h, h.record.Cluster, nil
}

// Found binds a new cluster to the store in cfg, for packs that come encrypted with the given keys,
// if any. fill stores them as they are. If that fails, no record is made.
func Found(ctx context.Context, cfg Config, cluster string, keyIDs []string, fill func(raw blobstore.Store) error) error {
	h, err := open(ctx, cfg)
	if err != nil {
		return err
	}
	defer h.Close()
	r := record{Cluster: cluster, Generation: 1, Keys: keyIDs}
	if cfg.Keys != nil {
		if err := h.checkKeys(r); err != nil {
			return err
		}
	}
	if err := h.CheckRetention(ctx, cluster); err != nil {
		return err
	}
	if err := fill(h.raw); err != nil {
		return err
	}
	return h.claim(ctx, r)
}

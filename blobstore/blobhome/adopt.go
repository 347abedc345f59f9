package blobhome

import (
	"context"
	"errors"
	"fmt"
)

// Adopt lets a stopped node's data go on in a shared store that a copy has used since, and ends that
// copy's use of it. The caller holds the directory's lock. It needs no keys, and touches no pack.
func Adopt(ctx context.Context, cfg Config) error {
	h, err := open(ctx, cfg)
	if err != nil {
		return err
	}
	defer h.Close()
	switch {
	case h.record.Generation == 0:
		return fmt.Errorf("%s is not the data directory of a broker that has run", cfg.Dir)
	case !h.record.shared():
		return errors.New("this broker keeps its blobs in its data directory, so it has no store to adopt")
	}
	if err := h.checkStore(ctx, h.record); err != nil {
		return err
	}
	store := stampStore{h.raw, h.record.Cluster}
	latest, numbers, err := store.latest(ctx, 0)
	if err != nil {
		return unreachable(err)
	}
	if latest.Granted { // by an interrupted run, or for another node of this cluster
		numbers = numbers[:len(numbers)-1]
	} else {
		latest = h.stampAfter(latest)
		latest.Granted = true
		if err := store.write(ctx, latest); err != nil {
			return fmt.Errorf("%w: stop every copy of this broker, and try again", unreachable(err))
		}
	}
	if _, err := store.remove(ctx, numbers); err != nil {
		return unreachable(err)
	}
	return h.noteStamps(ctx, stamps{Cluster: store.cluster, Last: latest, Next: latest})
}

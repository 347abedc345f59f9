package broker

import (
	"context"
	"errors"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore/blobhome"
	"github.com/cloakroom-mq/cloakroom/blobstore/packs"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// storePatience is how long an election waits for a shared store that hangs. The leader then serves
// inline messages, and stores or deletes no pack until it has entered the store.
const storePatience = 2 * time.Second

// occupyStore stops the node if a copy of its data has used the shared store since, now or later in
// the term. leave is to be called while the leader still runs.
func (n *node) occupyStore(e *leader.Leader, term uint64) (leave func(), err error) {
	stamper := n.home.Occupy(blobhome.Term{
		Cluster: n.member.ClusterID(), Number: term, Stamps: n.state.Setting(blobhome.StampSetting),
		Applied: n.state.Applied, Lone: n.alone, Stop: n.stop,
		Commit: func(stamps string) (uint64, error) {
			define := &state.Define{Settings: []state.Setting{{Name: blobhome.StampSetting, Value: stamps}}}
			err := e.Define(func(*state.Machine) (*state.Define, error) { return define, nil })
			return n.state.Applied(), err
		},
	})
	if stamper == nil {
		return func() {}, nil
	}
	ctx, cancel := context.WithCancel(n.ctx)
	entered := make(chan error, 1)
	n.tasks.Go(func() {
		entered <- stamper.Enter(ctx)
		stamper.Keep(ctx)
	})
	n.tasks.Go(func() {
		// A broker that has bodies there must still run, so that they can be consumed.
		if err := n.home.CheckRetention(ctx, n.member.ClusterID()); err != nil {
			n.config.Logger.Error("the blob store is not safe", "error", err)
		}
	})
	if err := n.awaitEntry(e, entered); err != nil {
		cancel()
		return nil, err
	}
	return func() {
		cancel()
		if n.ctx.Err() != nil && n.Err() == nil {
			stamper.Leave(n.tasks.Go)
		}
	}, nil
}

// awaitEntry lets a lone node start only on the store's word. A later election must outlast an outage.
func (n *node) awaitEntry(e *leader.Leader, entered <-chan error) error {
	starting := n.alone()
	select {
	case <-n.served:
		starting = false
	default:
	}
	var impatience <-chan time.Time
	if !starting {
		impatience = time.After(storePatience)
	}
	var err error
	select {
	case err = <-entered:
	case <-impatience:
	case <-n.ctx.Done():
	case <-e.Context().Done():
		return leader.ErrStopped
	}
	switch {
	case n.ctx.Err() != nil, errors.Is(err, packs.ErrClosed):
		return leader.ErrStopped
	case err != nil && !starting:
		n.config.Logger.Warn("leading without the blob store for now", "error", err)
		return nil
	}
	return err
}

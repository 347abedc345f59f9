package broker

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync/atomic"

	"github.com/cloakroom-mq/cloakroom/blobstore/blobhome"
	"github.com/cloakroom-mq/cloakroom/blobstore/packs"
	"github.com/cloakroom-mq/cloakroom/cluster"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

const packService = "packs"

// startReplica starts what leaders and followers both do. Packs are named after the cluster, so it
// must wait until the node has one.
func (n *node) startReplica() error {
	config := packs.Config{ClusterID: n.member.ClusterID(), Catalog: n.state, Fence: n.home.Fence(), Logger: n.config.Logger}
	if len(n.config.ClusterSecret) > 0 {
		config.Peers = packPeers{n.member}
	}
	manager, err := packs.New(n.home.Configure(config))
	if err != nil {
		return err
	}
	n.packs.Store(manager)
	manager.Serve(n.member.Listen(packService))
	n.accept(definitionsService, n.receiveDefinitions)
	n.tasks.Go(n.agreeOnStore)
	n.tasks.Go(n.offerDefinitions)
	n.member.SetGuard(packGuard{manager, n.member, &n.storeAgreed})
	return n.member.Start(n.replica)
}

// accept serves each stream that a peer opens to a service, until the member is closed.
func (n *node) accept(service string, serve func(net.Conn)) {
	streams := n.member.Listen(service)
	n.tasks.Go(func() {
		for {
			conn, err := streams.Accept()
			if err != nil {
				return
			}
			n.tasks.Go(func() { serve(conn) })
		}
	})
}

// agreeOnStore stops the node if its blob store or its keys turn out not to be the cluster's.
func (n *node) agreeOnStore() {
	for {
		agreed, err := n.home.Follow(n.ctx, n.member.ClusterID(), n.storeSetting())
		if err != nil {
			n.stop(err)
		}
		n.storeAgreed.Store(agreed)
		if agreed || !wakeup.Sleep(n.ctx, poll) {
			return
		}
	}
}

func (n *node) storeSetting() string { return n.state.Setting(blobhome.Setting) }

type packPeers struct{ member *cluster.Node }

func (p packPeers) Members() packs.Members {
	leader, _ := p.member.Leader()
	members := packs.Members{Self: p.member.ID(), Leader: leader}
	for _, m := range p.member.Members() {
		if m.Voter {
			members.Voters = append(members.Voters, m.ID)
		} else {
			members.NonVoters = append(members.NonVoters, m.ID)
		}
	}
	return members
}

func (p packPeers) Dial(ctx context.Context, member string) (net.Conn, error) {
	conn, err := p.member.Dial(ctx, member, packService)
	if errors.Is(err, cluster.ErrOtherNode) {
		err = fmt.Errorf("%w: %w", packs.ErrReplaced, err)
	}
	return conn, err
}

type packGuard struct {
	packs       *packs.Manager
	member      *cluster.Node
	storeAgreed *atomic.Bool
}

func (g packGuard) Admit(ctx context.Context, voters []string) (func(), error) {
	return g.packs.Guard(ctx, voters)
}

// Missing counts afresh where an old count of 0 would win the node its vote. A store that is not yet
// known to be the cluster's counts as one more: a voter that then stopped could take the majority with it.
func (g packGuard) Missing() int {
	missing := int(g.packs.Stats().Missing)
	if slices.Contains(packPeers{g.member}.Members().Voters, g.member.ID()) {
		return missing
	}
	if missing == 0 {
		var err error
		if missing, err = g.packs.Lacking(); err != nil {
			return 1 // the node is stopping
		}
	}
	if !g.storeAgreed.Load() {
		missing++
	}
	return missing
}

package broker

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/cloakroom-mq/cloakroom/blobstore/blobhome"
	"github.com/cloakroom-mq/cloakroom/cluster"
	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/auth"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// keepLeading runs a leader whenever the node leads. It returns the reason to stop.
func (n *node) keepLeading() error {
	if n.packs.Load() == nil {
		select {
		case <-n.member.Formed():
		case <-n.ctx.Done():
			return context.Cause(n.ctx)
		}
		if err := n.startReplica(); err != nil {
			return err
		}
	}
	announce := sync.OnceFunc(func() { close(n.served) })
	for n.ctx.Err() == nil {
		term, err := n.member.Lead(n.ctx)
		if err != nil {
			return err
		}
		if err := n.lead(term, announce); err != nil && !errors.Is(err, leader.ErrStopped) {
			return err
		}
		if n.ctx.Err() == nil {
			term.Resign() // in case the leader stopped first
		}
	}
	return context.Cause(n.ctx)
}

// lead serves clients until the term ends or the node stops.
func (n *node) lead(term *cluster.Leadership, announce func()) error {
	setting, err := n.home.Lead(n.ctx, n.member.ClusterID(), n.storeSetting())
	if err != nil {
		return err
	}
	// Until the leader is published nothing else would end a wait for a commit that never comes.
	starting := context.AfterFunc(n.ctx, term.Resign)
	defer starting()
	c := n.config
	var members []string
	for _, member := range n.member.Members() {
		members = append(members, member.ID)
	}
	memory, _ := n.memory.Reading()
	e, err := leader.Start(leader.Config{
		Members: members, Replica: n.replica, Packs: n.packs.Load(), Clock: n.clock, Logger: c.Logger, DiskRoom: n.diskRoom,
		InlineThreshold: c.InlineThreshold, MaxMessageSize: c.MaxMessageSize,
		BlobTTL: c.BlobTTL, BlobExtraTTL: c.BlobExtraTTL, KeepUnroutable: c.KeepUnroutable, MemoryLimit: memory.Limit,
	}, term)
	if err != nil {
		return err
	}
	defer e.Close()
	if err := e.Define(func(m *state.Machine) (*state.Define, error) { return n.groundwork(m, setting), nil }); err != nil {
		return fmt.Errorf("make the first definitions: %w", err)
	}
	leaveStore, err := n.occupyStore(e, term.Term())
	if err != nil {
		return err
	}
	defer leaveStore()
	if err := n.importDefinitions(e); err != nil {
		return err
	}
	starting()
	defer n.disks.Lead(n.member, e, term.Resign)()
	rooms, links := admin.New(e), n.startLinks(e)
	rooms.Links = links
	n.admin.Store(rooms)
	defer n.admin.Store(nil)
	defer links.Close()
	n.host.Nudge()
	announce()
	select {
	case <-e.Context().Done():
	case err := <-n.packs.Load().Failing():
		c.Logger.Error("stepping aside as leader: bodies cannot be stored", "error", err)
	case <-n.ctx.Done():
		n.turnClientsAway()
	}
	return nil
}

// groundwork returns what must be defined before a client is served, or nil if all of it is.
func (n *node) groundwork(m *state.Machine, storeSetting string) *state.Define {
	define := &state.Define{}
	if name := n.config.AdminUser; name != "" && !m.IsNew() && m.Users[name] == nil {
		n.config.Logger.Warn("the first administrator is not created, because the broker is not new", "user", name)
	}
	switch {
	case m.IsNew():
		define = access.FirstDefinitions()
		if name := n.config.AdminUser; name != "" {
			user := &define.Users[0]
			user.Name, user.Algorithm, user.PasswordHash = name, auth.Slow, auth.Hash(auth.Slow, n.config.AdminPassword)
			define.Permissions[0].User = name
		}
	case m.Settings[blobhome.Setting] == storeSetting:
		return nil
	}
	define.Settings = []state.Setting{{Name: blobhome.Setting, Value: storeSetting}}
	return define
}

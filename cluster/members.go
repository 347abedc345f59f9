package cluster

import (
	"context"
	"fmt"
	"net"
	"slices"

	"github.com/hashicorp/raft"
)

const maxMembers = 15

// A Member is a node of the cluster. One that is not a voter is still catching up.
type Member struct {
	ID      string `json:"id"`
	Address string `json:"address"`
	Voter   bool   `json:"voter"`
}

// A Guard stands for data that is replicated outside the log, and makes changes of voters wait for it.
type Guard interface {
	// Admit is called on the leader, and returns once the data is on a majority of these voters, or
	// ctx ends. New data must reach such a majority too, until release is called after the change.
	Admit(ctx context.Context, voters []string) (release func(), err error)
	// Missing returns how many pieces this node lacks. A new node gets its vote only when it lacks no
	// more than the leader does.
	Missing() int
}

type noGuard struct{}

func (noGuard) Admit(context.Context, []string) (func(), error) { return func() {}, nil }
func (noGuard) Missing() int                                    { return 0 }

// SetGuard sets the node's guard. Call it before Start.
func (n *Node) SetGuard(guard Guard) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.guard = guard
}

func (n *Node) currentGuard() Guard {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.guard
}

// Members returns the members as this node knows them, itself included once it has been admitted.
func (n *Node) Members() []Member {
	members := n.recordedMembers()
	for i, member := range members {
		members[i].Address = n.mesh.Locate(member.ID, member.Address)
	}
	return members
}

// recordedMembers returns the members with the addresses that the log has for them.
func (n *Node) recordedMembers() []Member {
	r := n.raft.Load()
	if r == nil {
		return nil
	}
	servers := r.GetConfiguration().Configuration().Servers
	members := make([]Member, len(servers))
	for i, server := range servers {
		members[i] = Member{ID: string(server.ID), Address: string(server.Address), Voter: server.Suffrage == raft.Voter}
	}
	return members
}

func (n *Node) recordedAddress(id string) string {
	member, _ := find(n.recordedMembers(), id)
	return member.Address
}

func voters(members []Member) (ids []string) {
	for _, member := range members {
		if member.Voter {
			ids = append(ids, member.ID)
		}
	}
	return ids
}

// find returns the member with the given id or address.
func find(members []Member, name string) (Member, bool) {
	at := slices.IndexFunc(members, func(m Member) bool { return m.ID == name || m.Address == name })
	if at < 0 {
		return Member{}, false
	}
	return members[at], true
}

// userService keeps the callers' names apart from the cluster's own.
const userService = "user/"

// Dial opens an authenticated, encrypted stream to a service of the member with the given id. Each
// stream is a connection of its own, and belongs to the caller.
func (n *Node) Dial(ctx context.Context, id, service string) (net.Conn, error) {
	member, ok := find(n.Members(), id)
	if !ok {
		// A node that is joining follows its leader before it has the list of members.
		member.Address = n.mesh.Locate(id, "")
		if member.Address == "" {
			return nil, fmt.Errorf("%w: %s", ErrNoSuchMember, id)
		}
	}
	return n.mesh.Dial(ctx, id, member.Address, userService+service)
}

// Listen returns the streams that members open to a service of this node. Close closes the listener.
func (n *Node) Listen(service string) net.Listener { return n.mesh.Listen(userService + service) }

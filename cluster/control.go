package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/cloakroom-mq/cloakroom/cluster/internal/mesh"
)

const (
	controlService  = "control"
	describeTimeout = time.Second
	// changeTimeout bounds a change of membership, most of which is the wait for the Guard.
	changeTimeout = 30 * time.Second
)

// A request is one question between nodes. With no field set, it asks only for the description.
type request struct {
	Announce *announcement `json:"announce,omitempty"`
	Remove   string        `json:"remove,omitempty"`
	Pledge   int           `json:"pledge,omitempty"`
}

// A description is what a node says of itself.
type description struct {
	Node    string   `json:"node"`
	Cluster string   `json:"cluster"`
	Peers   []string `json:"peers"`
	Leader  Member   `json:"leader"`
	Applied uint64   `json:"applied"`
	// Reached is the last entry that the state machine has finished. Applied runs ahead of that.
	Reached uint64 `json:"reached"`
	// Logged is the last entry of the log.
	Logged  uint64 `json:"logged"`
	Missing int    `json:"missing"`
	// Draining means that the node would rather not lead.
	Draining bool `json:"draining"`

	// Build is the highest format level that the node knows, and Level is that of its state.
	Build    int               `json:"build"`
	Level    int               `json:"level"`
	Digests  map[uint64]uint64 `json:"digests"`
	Compared uint64            `json:"compared"`
	Disputed bool              `json:"disputed"`
	Settings map[string]string `json:"settings"`
	Time     time.Time         `json:"time"`
}

type response struct {
	description
	Error string `json:"error,omitempty"`
	Kind  string `json:"kind,omitempty"` // the text of the sentinel that Error wraps
}

// A remoteError is another node's error, which still matches its sentinel.
type remoteError struct{ text, kind string }

func (e remoteError) Error() string        { return e.text }
func (e remoteError) Is(target error) bool { return e.kind == target.Error() }

func (n *Node) describe() description {
	d := description{Node: n.id, Cluster: n.ClusterID(), Peers: n.config.Peers}
	d.Build, d.Level, d.Settings, d.Time = n.config.Level, n.stateLevel(), n.config.Settings, time.Now().UTC()
	d.Compared, d.Disputed, d.Draining = n.compared.Load(), n.disputed.Load(), n.draining.Load()
	if r := n.raft.Load(); r != nil {
		d.Applied, d.Reached = r.AppliedIndex(), n.applier.Load().reached.Load()
		d.Logged, d.Missing = r.LastIndex(), n.currentGuard().Missing()
		d.Digests = n.applier.Load().machine.Digests()
	}
	if leader, _ := n.Leader(); leader != "" {
		member, _ := find(n.Members(), leader)
		d.Leader = Member{ID: leader, Address: n.mesh.Locate(leader, member.Address), Voter: true}
	}
	return d
}

func (n *Node) serveControl() {
	listener := n.mesh.Listen(controlService)
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		n.tasks.Go(func() { n.answer(conn) })
	}
}

func (n *Node) answer(conn net.Conn) {
	ctx, cancel := context.WithTimeout(n.ctx, changeTimeout+describeTimeout)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	req, err := mesh.Receive[request](conn)
	if err != nil {
		return
	}
	var resp response
	if err := n.handle(ctx, req); err != nil {
		resp.Error = err.Error()
		for _, kind := range []error{ErrNoLeader, ErrNoSuchMember, ErrRemoved, ErrOldBuild} {
			if errors.Is(err, kind) {
				resp.Kind = kind.Error()
			}
		}
	}
	resp.description = n.describe()
	_ = mesh.Send(conn, resp) // the caller asks again
}

// ask sends a request to a member, or to whichever node has the address if the id is empty.
func (n *Node) ask(ctx context.Context, whom Member, req request) (description, error) {
	if whom.ID == n.id {
		err := n.handle(ctx, req)
		return n.describe(), err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	conn, err := n.mesh.Dial(ctx, whom.ID, whom.Address, controlService)
	if err != nil {
		return description{}, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	var resp response
	if err = mesh.Send(conn, req); err == nil {
		resp, err = mesh.Receive[response](conn)
	}
	switch {
	case err != nil:
		return description{}, fmt.Errorf("peer %s did not answer: %w", whom.Address, err)
	case resp.Error != "":
		return resp.description, remoteError{resp.Error, resp.Kind}
	}
	return resp.description, nil
}

// A sighting is the outcome of asking one node for its description.
type sighting struct {
	description
	address string
	err     error
	// clockOffset is how far the node's clock is ahead of this one's, give or take half of roundTrip.
	clockOffset, roundTrip time.Duration
}

// survey asks several nodes for their descriptions.
func (n *Node) survey(ctx context.Context, nodes []Member) []sighting {
	return n.askAll(ctx, nodes, request{})
}

// askAll asks several nodes at once, and returns their answers in the same order.
func (n *Node) askAll(ctx context.Context, nodes []Member, req request) []sighting {
	ctx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	sightings := make([]sighting, len(nodes))
	var asking sync.WaitGroup
	for i, node := range nodes {
		asking.Go(func() {
			asked := time.Now()
			d, err := n.ask(ctx, node, req)
			took := time.Since(asked)
			sightings[i] = sighting{description: d, address: node.Address, err: err, clockOffset: d.Time.Sub(asked.Add(took / 2)), roundTrip: took}
		})
	}
	asking.Wait()
	return sightings
}

func anyoneAt(addresses []string) []Member {
	nodes := make([]Member, len(addresses))
	for i, address := range addresses {
		nodes[i].Address = address
	}
	return nodes
}

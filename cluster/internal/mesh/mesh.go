package mesh

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/system/netqueue"
)

// Prefix opens every connection between nodes.
const Prefix = "\x00cloakrm"

const (
	// firstProtocol is that of the first release, which passes over what it does not know in a command.
	// It refuses any other number, whichever node calls. Later builds tell each other their levels instead.
	firstProtocol    = 1
	protocolVersion  = 2
	handshakeTimeout = 5 * time.Second
)

// The reasons for which a peer is refused.
var (
	ErrNoSecret     = errors.New("this node has no cluster secret")
	ErrWrongSecret  = errors.New("the two nodes have different cluster secrets")
	ErrOtherCluster = errors.New("the two nodes belong to different clusters")
	ErrOtherNode    = errors.New("another node now has that address")
	ErrFirstRelease = errors.New("a peer runs the first release of Cloakroom, which cannot share a cluster with this one: " +
		"stop every node of that release and start it with this build; this node then carries on by itself")
	ErrLevels = errors.New("one node's build is older than the other's state allows")
)

// Config describes the local node.
type Config struct {
	Node, Address     string
	Secret, OldSecret []byte
	Cluster           func() string // "" until the node has one
	Dial              func(ctx context.Context, address string) (net.Conn, error)
	Leading           func() bool
	// Claimed is told the address of another cluster's leader that has a member on record at this one.
	Claimed func(leader string)

	// Build is the highest format level that this node knows, and Level returns that of its state.
	Build int
	Level func() int
	// Outdated is told the level of a peer's state, if that is above Build.
	Outdated func(level int)
	// FirstRelease is told the address of a peer that runs the first release.
	FirstRelease func(address string)

	// Term returns the node's term.
	Term func() uint64
	// Succeeded is told when this node, as a leader, finds another node of its cluster in a member's place.
	Succeeded func(address string, term uint64)

	// Recorded returns the address that the log has for a member, or "".
	Recorded func(node string) string
	// Twin is told the address at which a peer has found another node with this one's id.
	Twin func(address string)
}

// A greeting is sent by the caller, then by the callee. Both judge the pair by the same rule.
type greeting struct {
	Version int    `json:"version"`
	Cluster string `json:"cluster"`
	Node    string `json:"node"`
	Address string `json:"address"`
	Wanted  string `json:"wanted,omitempty"`
	Service string `json:"service,omitempty"`
	Leading bool   `json:"leading,omitempty"`
	Build   int    `json:"build"`
	Level   int    `json:"level"`
	Term    uint64 `json:"term"`
	// Twin is where the callee has found another node with the caller's id.
	Twin string `json:"twin,omitempty"`
}

func agree(caller, callee greeting) error {
	switch {
	case caller.Version == firstProtocol || callee.Version == firstProtocol:
		return ErrFirstRelease
	case caller.Version != callee.Version:
		return fmt.Errorf("the two nodes speak peer protocols %d and %d", caller.Version, callee.Version)
	case caller.Cluster != "" && callee.Cluster != "" && caller.Cluster != callee.Cluster:
		return ErrOtherCluster
	case caller.Wanted != "" && caller.Wanted != callee.Node:
		return ErrOtherNode
	case callee.Twin != "":
		return ErrTwin
	case caller.Build < callee.Level || callee.Build < caller.Level:
		return fmt.Errorf("%w: the cluster has format level %d, and that build knows up to %d",
			ErrLevels, max(caller.Level, callee.Level), min(caller.Build, callee.Build))
	}
	return nil
}

// heed tells the node of a refusal that it must act on, whichever of the two called.
func (m *Mesh) heed(refusal error, peer greeting) {
	switch {
	case errors.Is(refusal, ErrFirstRelease):
		m.config.FirstRelease(peer.Address)
	case errors.Is(refusal, ErrLevels) && peer.Level > m.config.Build:
		m.config.Outdated(peer.Level)
	case errors.Is(refusal, ErrTwin) && peer.Twin != "":
		m.config.Twin(peer.Twin)
	}
}

// A Mesh is one node's end of all streams.
type Mesh struct {
	config Config
	keys   keyring // empty without a secret
	peers  net.Listener
	ctx    context.Context
	cancel context.CancelFunc
	tasks  sync.WaitGroup

	mu       sync.Mutex
	services map[string]*netqueue.Listener
	moved    map[string]string // the address that each node last gave for itself
}

// Serve starts accepting streams from peers, a listener that the mesh will close.
func Serve(peers net.Listener, config Config) (*Mesh, error) {
	m := &Mesh{config: config, peers: peers, services: map[string]*netqueue.Listener{}, moved: map[string]string{}}
	var err error
	m.keys, err = deriveKeys(config.Secret, config.OldSecret)
	if err != nil {
		return nil, fmt.Errorf("derive the peer key: %w", err)
	}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	m.tasks.Go(func() {
		for {
			conn, err := peers.Accept()
			if err != nil {
				return
			}
			m.tasks.Go(func() { m.admit(conn) })
		}
	})
	return m, nil
}

// Close closes every service's listener. Streams already handed out belong to their users.
func (m *Mesh) Close() error {
	m.cancel()
	err := m.peers.Close()
	m.mu.Lock()
	for _, service := range m.services {
		_ = service.Close()
	}
	m.mu.Unlock()
	m.tasks.Wait()
	return err
}

// Listen returns the listener of a service. A stream that comes before the service is served waits
// for it briefly.
func (m *Mesh) Listen(service string) *netqueue.Listener {
	m.mu.Lock()
	defer m.mu.Unlock()
	listener := m.services[service]
	if listener == nil {
		listener = netqueue.New(m.peers.Addr())
		m.services[service] = listener
	}
	if m.ctx.Err() != nil {
		_ = listener.Close()
	}
	return listener
}

// Locate returns the address that a node last gave for itself, or else the recorded one. That lets
// a majority that has moved find each other before any of them can record the move.
func (m *Mesh) Locate(node, recorded string) string {
	if node == m.config.Node {
		return m.config.Address
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if address, ok := m.moved[node]; ok {
		return address
	}
	return recorded
}

func (m *Mesh) learn(peer greeting) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.moved[peer.Node] = peer.Address
}

func (m *Mesh) greeting() greeting {
	return greeting{
		Version: protocolVersion, Cluster: m.config.Cluster(), Node: m.config.Node, Address: m.config.Address,
		Build: m.config.Build, Level: m.config.Level(), Term: m.config.Term(),
	}
}

// Dial opens a stream to a service at an address, whose name is resolved anew. If node is not empty,
// no other node will do.
func (m *Mesh) Dial(ctx context.Context, node, address, service string) (net.Conn, error) {
	conn, _, err := m.dial(ctx, node, address, service)
	return conn, err
}

func (m *Mesh) dial(ctx context.Context, node, address, service string) (_ net.Conn, callee greeting, err error) {
	if len(m.keys) == 0 {
		return nil, callee, ErrNoSecret
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	raw, err := m.config.Dial(ctx, address)
	if err != nil {
		return nil, callee, err
	}
	// The label travels in the clear and proves nothing. It lets a packet capture, or a test's
	// network, tell streams apart.
	label := "cloakroom:" + m.config.Node + ":" + service + ";"
	secure := newStream(raw, tls.Client, m.keys.calling(label))
	err = within(ctx, raw, func() (err error) {
		callee, err = m.call(secure, node, service)
		return err
	})
	if err != nil {
		return nil, callee, fmt.Errorf("peer %s: %w", address, err)
	}
	return secure, callee, nil
}

func (m *Mesh) call(secure *stream, node, service string) (callee greeting, err error) {
	if _, err := io.WriteString(secure.NetConn(), Prefix); err != nil {
		return callee, err
	}
	if err := secure.Handshake(); err != nil {
		if _, wrong := errors.AsType[*tls.CertificateVerificationError](err); wrong {
			return callee, ErrWrongSecret
		}
		return callee, fmt.Errorf("no handshake (is it a Cloakroom node with a cluster secret?): %w", err)
	}
	caller := m.greeting()
	// A probe lays no claim to an address that its member may have left.
	caller.Wanted, caller.Service, caller.Leading = node, service, service != probeService && m.config.Leading()
	if err := Send(secure, caller); err != nil {
		return callee, err
	}
	if callee, err = Receive[greeting](secure); err != nil {
		return callee, err
	}
	if err := agree(caller, callee); err != nil {
		m.heed(err, callee)
		if errors.Is(err, ErrOtherNode) && caller.Leading && callee.Cluster == caller.Cluster {
			m.config.Succeeded(callee.Address, callee.Term)
		}
		return callee, err
	}
	m.learn(callee)
	return callee, nil
}

func (m *Mesh) admit(raw net.Conn) {
	if len(m.keys) == 0 {
		_ = raw.Close()
		return
	}
	ctx, cancel := context.WithTimeout(m.ctx, handshakeTimeout)
	defer cancel()
	secure := newStream(raw, tls.Server, m.keys.answering())
	var caller greeting
	err := within(ctx, raw, func() (err error) {
		if _, err := io.CopyN(io.Discard, raw, int64(len(Prefix))); err != nil {
			return err
		}
		if caller, err = Receive[greeting](secure); err != nil {
			return err
		}
		callee := m.greeting()
		if agree(caller, callee) == nil {
			callee.Twin = m.findTwin(ctx, caller)
		}
		return errors.Join(Send(secure, callee), agree(caller, callee))
	})
	m.heed(err, caller)
	if errors.Is(err, ErrOtherCluster) && caller.Leading && caller.Wanted != "" {
		m.config.Claimed(caller.Address)
	}
	switch {
	case err != nil: // the caller is the one to report a refusal: it knows why it called
	case caller.Service == probeService: // it was not checked for a twin, so its address is not learned
		_ = raw.Close()
	default:
		m.learn(caller)
		m.Listen(caller.Service).OfferUntil(ctx.Done(), secure)
	}
}

// within runs an exchange on conn, and closes conn if the exchange fails or outlasts ctx.
func within(ctx context.Context, conn net.Conn, exchange func() error) error {
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	err := exchange()
	if !stop() {
		err = context.Cause(ctx)
	}
	if err != nil {
		_ = conn.Close()
	}
	return err
}

package cluster

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"github.com/cloakroom-mq/cloakroom/cluster/internal/mesh"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

const (
	firstRetry = 10 * time.Millisecond
	lastRetry  = 250 * time.Millisecond
	// complainAfter is how long peers may take to come up before their absence is logged.
	complainAfter = 2 * time.Second
)

// A fatalError is one that waiting will not cure.
type fatalError struct{ error }

func (e fatalError) Unwrap() error { return e.error }

// persist repeats an attempt until it succeeds or the node stops, and says now and then what it waits for.
func (n *Node) persist(waitingFor string, attempt func() error) (succeeded bool) {
	complainAt := time.Now().Add(complainAfter)
	for wait := firstRetry; ; wait = min(2*wait, lastRetry) {
		err := attempt()
		if err == nil {
			return true
		}
		if _, fatal := errors.AsType[fatalError](err); fatal {
			n.fail(err)
		}
		if !wakeup.Sleep(n.ctx, wait) {
			return false
		}
		if time.Now().After(complainAt) {
			n.logger.Warn("waiting for "+waitingFor, "reason", oneLine(err))
			complainAt = time.Now().Add(repeatAfter)
		}
	}
}

// oneLine drops the repeats among joined errors, since a node may be asked both by id and by address.
func oneLine(err error) string {
	return strings.Join(slices.Compact(slices.Sorted(strings.SplitSeq(err.Error(), "\n"))), "; ")
}

// form gives a new node its cluster: the one that a contact has, or else one founded by all its peers.
func (n *Node) form() {
	if n.persist("the cluster to form", n.tryToForm) {
		n.logger.Info("this node belongs to a cluster", "cluster", n.ClusterID(), "node", n.id)
		close(n.formed)
	}
}

func (n *Node) tryToForm() error {
	sightings := n.survey(n.ctx, anyoneAt(n.config.contacts()))
	var existing string
	var absent []error
	for _, s := range sightings {
		switch {
		case n.config.Join != "" && errors.Is(s.err, mesh.ErrWrongSecret):
			return fatalError{fmt.Errorf("cannot join: %w", s.err)}
		case n.config.Join != "" && s.Node == n.id:
			return fatalError{fmt.Errorf("cannot join %s: that is this node; name a member of the cluster", s.address)}
		case s.err != nil:
			absent = append(absent, s.err)
		case s.Cluster != "" && existing != "" && s.Cluster != existing:
			return fmt.Errorf("the listed peers belong to two clusters, %s and %s", existing, s.Cluster)
		case s.Cluster != "":
			existing = s.Cluster
		case n.config.Join != "":
			absent = append(absent, fmt.Errorf("peer %s has no cluster yet", s.address))
		case !slices.Equal(s.Peers, n.config.Peers):
			absent = append(absent, fmt.Errorf("peer %s lists other peers: %q", s.address, s.Peers))
		}
	}
	// A founder may find that the others have been quicker. Any other node joins.
	listed := slices.ContainsFunc(sightings, func(s sighting) bool { return s.Node == n.id })
	if existing != "" && (!listed || existing != clusterOf(sightings)) {
		return n.adopt(existing)
	}
	if len(absent) > 0 && existing == "" {
		return errors.Join(absent...)
	}
	return n.found(sightings)
}

// clusterOf derives a cluster's id from the random ids of its founders.
func clusterOf(founders []sighting) string {
	digest := sha256.New()
	for _, founder := range founders {
		digest.Write([]byte(founder.Node))
	}
	return hex.EncodeToString(digest.Sum(nil)[:8])
}

// found writes the first entry. Every founder that gets here writes the same one, and derives the
// same cluster id, so they need no further agreement.
func (n *Node) found(founders []sighting) error {
	var members raft.Configuration
	seen := map[string]string{}
	for _, founder := range founders {
		if other, twice := seen[founder.Node]; twice {
			return fatalError{fmt.Errorf("the peers %s and %s are one node; list each node once", other, founder.address)}
		}
		seen[founder.Node] = founder.address
		members.Servers = append(members.Servers, raft.Server{ID: raft.ServerID(founder.Node), Address: raft.ServerAddress(founder.address)})
	}
	if seen[n.id] == "" {
		return fatalError{fmt.Errorf("the peers %q do not include this node, %s; add it to the list on every node", n.config.Peers, n.config.Advertise)}
	}
	// Raft has never run here, so an entry can only be from an attempt that a crash cut short.
	if err := errors.Join(n.log.DeleteRange(1, 1), n.log.SetTerm(1), n.log.StoreLog(membersEntry(1, 1, members))); err != nil {
		return err
	}
	return n.setCluster(clusterOf(founders))
}

func (n *Node) adopt(cluster string) error {
	return errors.Join(n.log.DeleteRange(1, 1), n.setCluster(cluster))
}

func (n *Node) setCluster(cluster string) error {
	identity := n.log.Identity()
	identity.Cluster = cluster
	return n.log.SetIdentity(identity)
}

func membersEntry(index, term uint64, members raft.Configuration) *raft.Log {
	return &raft.Log{Index: index, Term: term, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(members)}
}

package cluster

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/hashicorp/raft"

	"github.com/cloakroom-mq/cloakroom/cluster/internal/raftlog"
	"github.com/cloakroom-mq/cloakroom/internal/system/remedy"
)

// termLeap puts a recovered node's terms beyond any that the lost majority reached without it.
const termLeap = 1 << 20

// Recover makes the stopped node in dir the only member of its cluster, for when a majority is lost
// for good. All that its log holds counts as committed; what never reached it is lost. The node takes
// a new id, so that former members that come back cannot overwrite it.
func Recover(dir string) error {
	if _, err := os.Stat(filepath.Join(dir, raftlog.FileName)); err != nil {
		return fmt.Errorf("%s is not a node's data directory: %w", dir, err)
	}
	return withLog(dir, func(log *raftlog.Store) error {
		if _, last := log.Bounds(); last == 0 && log.Snapshot().Index == 0 {
			return fmt.Errorf("the node in %s never received anything from a cluster; recover another", dir)
		}
		if err := log.SetTerm(log.Term() + termLeap); err != nil {
			return err
		}
		if err := log.SetIdentity(raftlog.Identity{Node: newID(), Cluster: log.Identity().Cluster, Admitted: true, Refound: true}); err != nil {
			return err
		}
		return log.SetDiverged("") // its data is now the cluster's
	})
}

// checkRecovery refuses the first start of a recovered node while the majority that was given up has a leader.
// Both would confirm messages.
func (n *Node) checkRecovery() error {
	if !n.log.Identity().Refound || n.config.foundsAlone() {
		return nil
	}
	for _, s := range n.survey(n.ctx, anyoneAt(n.config.contacts())) {
		if s.Cluster == n.ClusterID() && s.Leader.ID != "" && s.Leader.ID != n.id {
			return fmt.Errorf("this node was recovered, but its cluster has not lost its majority: %s has a leader. "+
				"To go on from this node's data, stop all the others for good. To go on from theirs, %s", s.address, remedy.Replace)
		}
	}
	return nil
}

// settledTerm is the term that peers are told. A recovered node keeps its leap to itself until it has passed checkRecovery.
func (n *Node) settledTerm() uint64 {
	if n.log.Identity().Refound {
		return 0
	}
	return n.log.Term()
}

// succeeded stops a leader that finds a recovered node in a member's place: its majority was given up for
// lost, and has come back. Elections alone never put a term so far ahead.
func (n *Node) succeeded(address string, term uint64) {
	if term >= n.log.Term()+termLeap/2 {
		n.fail(fmt.Errorf("the cluster was recovered without this node, and goes on at %s. To bring this node back, %s. %s",
			address, remedy.Replace, remedy.Salvage))
	}
}

// Seed makes dir the directory of a new cluster of one, whose state machine starts from a restored
// backup. Its terms will all be later than lastTerm. Seed returns the new cluster's id.
func Seed(dir string, lastTerm uint64) (clusterID string, err error) {
	clusterID = newID()
	return clusterID, withLog(dir, func(log *raftlog.Store) error {
		if log.Identity().Node != "" {
			return fmt.Errorf("%s already belongs to a node; use an empty directory", dir)
		}
		if err := log.SetTerm(lastTerm + 1); err != nil {
			return err
		}
		return log.SetIdentity(raftlog.Identity{Node: newID(), Cluster: clusterID, Admitted: true, Refound: true})
	})
}

// Verify checks every entry of the log in the directory of a stopped node, and changes nothing.
func Verify(dir string) error { return raftlog.Verify(dir) }

func withLog(dir string, use func(*raftlog.Store) error) error {
	if dir == "" {
		return errors.New("no data directory was given")
	}
	log, err := raftlog.Open(dir, func(error) {}) // the call that fails returns the error too
	if err != nil {
		return err
	}
	log.Interrupt() // a command should report a full disk, not wait
	return errors.Join(use(log), log.Close())
}

// refound makes this node the only member, if its identity asks for that. Unlike Raft's
// RecoverCluster it copies no state, and a crash at any step only makes it run again.
func (n *Node) refound(applied uint64) error {
	identity := n.log.Identity()
	if !identity.Refound {
		return nil
	}
	alone := raft.Configuration{Servers: []raft.Server{{ID: raft.ServerID(n.id), Address: raft.ServerAddress(n.config.Advertise)}}}
	term := max(n.log.Term(), 1)
	if err := n.log.SetTerm(term); err != nil {
		return err
	}
	_, last := n.log.Bounds()
	last = max(last, n.log.Snapshot().Index)
	var err error
	if applied > last { // the state came from a backup or a snapshot, and the log does not lead up to it
		err = n.log.SetSnapshot(raftlog.Snapshot{
			Index: applied + 1, Term: term, Applied: applied, Members: alone, MembersIndex: applied + 1, Installed: true,
		})
	} else {
		err = n.log.StoreLog(membersEntry(last+1, term, alone))
	}
	if err = errors.Join(err, n.log.DropNote()); err != nil {
		return err
	}
	identity.Refound = false
	return n.log.SetIdentity(identity)
}

package packs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

// ErrReplaced, from Peers.Dial, means that another node answers in the member's place, as after a wipe.
var ErrReplaced = errors.New("the member has been replaced")

// Peers is the cluster, as far as packs need it. It is safe for concurrent use.
type Peers interface {
	// Members returns the latest membership. It is called for each pack, and must be quick.
	Members() Members
	// Dial opens an authenticated stream to a member, where it comes out of the listener given to Manager.Serve.
	Dial(ctx context.Context, member string) (net.Conn, error)
}

// Members are the ids of a cluster's nodes. Self is normally among the others too.
type Members struct {
	Self      string
	Leader    string // "" if none is known
	Voters    []string
	NonVoters []string
}

func (m Members) others() []string {
	return slices.DeleteFunc(slices.Concat(m.Voters, m.NonVoters), func(id string) bool { return id == m.Self })
}

func (m *Manager) members() Members {
	if m.cfg.Peers == nil {
		return Members{}
	}
	return m.cfg.Peers.Members()
}

// errUnadmitted is not final, since any member may have the pack.
var errUnadmitted = errors.New("this node does not know the cluster's members yet")

// sources lists the peers to read from. The one that failed last comes last, however long ago that
// was: finding that it is still silent would take seconds.
//
// A node that joins serves clients before the log has told it of the members. Its list is then short, or
// empty, and unseen says so.
func (m *Manager) sources() (peers []string, unseen error) {
	members := m.members()
	peers = members.others()
	if m.cfg.Peers != nil && len(peers) == len(members.Voters)+len(members.NonVoters) {
		unseen = errUnadmitted
	}
	slices.SortStableFunc(peers, func(a, b string) int {
		return m.links.to(m, a).lastFailure().Compare(m.links.to(m, b).lastFailure())
	})
	return peers, unseen
}

// A quorum is met by this node and enough peers for a majority in each of its sets of voters.
type quorum struct {
	self string
	sets [][]string
}

func (q quorum) met(has func(peer string) bool) bool {
	for _, voters := range q.sets {
		if !majority(voters, func(id string) bool { return id == q.self || has(id) }) {
			return false
		}
	}
	return true
}

func majority(voters []string, has func(string) bool) bool {
	n := 0
	for _, id := range voters {
		if has(id) {
			n++
		}
	}
	return 2*n > len(voters)
}

// quorum reads the coming voters before the current ones: a change that ends in between is then seen in the latter.
func (m *Manager) quorum() quorum {
	if m.cfg.Peers == nil {
		return quorum{}
	}
	var q quorum
	m.mu.Lock()
	for voters := range m.joint {
		q.sets = append(q.sets, *voters)
	}
	m.mu.Unlock()
	members := m.members()
	q.self, q.sets = members.Self, append(q.sets, members.Voters)
	return q
}

// Guard prepares a change of voters, on the leader. It returns when every pack that is or may
// become live is on a majority of the given voters. New packs need such a majority too, until
// release is called, which the caller does when the change has committed or failed.
func (m *Manager) Guard(ctx context.Context, voters []string) (release func(), err error) {
	if m.cfg.Peers == nil {
		return func() {}, nil
	}
	m.mu.Lock()
	m.joint[&voters] = struct{}{}
	m.mu.Unlock()
	release = func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.joint, &voters)
	}
	if err := m.awaitCopies(ctx, voters); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

func (m *Manager) awaitCopies(ctx context.Context, voters []string) error {
	// A pack passes from handed out to live, so looking in that order misses none.
	wanted := m.leader().handedOut()
	for pack, err := range m.livePacks(ctx) {
		if err != nil {
			return err
		}
		wanted[pack.ID] = struct{}{}
	}
	for {
		silent := map[string]error{}
		for ids := range slices.Chunk(slices.Collect(maps.Keys(wanted)), maxAsked) {
			holds, everyoneAnswered := m.census(ctx, voters, ids, silent)
			handedOut := m.leader().handedOut()
			for i, id := range ids {
				_, pending := handedOut[id]
				live, err := m.isLive(id)
				if err != nil {
					return err
				}
				has := func(member string) bool { return holds[member][i] }
				// No wait brings back a pack of which no member has a sound copy.
				lost := everyoneAnswered && !slices.ContainsFunc(slices.Collect(maps.Keys(holds)), has)
				if !pending && (!live || lost) || majority(voters, has) {
					delete(wanted, id)
				}
			}
		}
		if len(wanted) == 0 {
			return nil
		}
		if !wakeup.Sleep(ctx, m.cfg.Tick/4) {
			return fmt.Errorf("%d packs are not yet on a majority of the new voters: %w", len(wanted), context.Cause(ctx))
		}
	}
}

// census says which of the packs each voter has. One that does not answer has none. The other
// members are asked only about packs that no voter has, since a member that is leaving may be dead.
// silent collects those that did not answer, so that a long list waits for each only once.
func (m *Manager) census(ctx context.Context, voters []string, ids []claim.PackID, silent map[string]error) (holds map[string][]bool, everyoneAnswered bool) {
	holds, everyoneAnswered = map[string][]bool{}, true
	members, seen := m.members(), make([]bool, len(ids))
	for _, member := range slices.Concat(voters, members.Voters, members.NonVoters) {
		if holds[member] != nil || !slices.Contains(voters, member) && !slices.Contains(seen, false) {
			continue
		}
		if member == members.Self {
			holds[member] = m.holds(ctx, ids)
		} else if silent[member] == nil {
			holds[member], silent[member] = m.links.to(m, member).has(ctx, ids)
		}
		if err := silent[member]; err != nil {
			wiped := errors.Is(err, ErrReplaced) && !slices.Contains(voters, member)
			holds[member], everyoneAnswered = make([]bool, len(ids)), everyoneAnswered && wiped
		}
		for i, held := range holds[member] {
			seen[i] = seen[i] || held
		}
	}
	return holds, everyoneAnswered && ctx.Err() == nil
}

// Lacking counts the live packs that this node lacks now. Stats gives an older count, at no cost.
func (m *Manager) Lacking() (int, error) {
	if m.cfg.Peers == nil {
		return 0, nil
	}
	ids, err := m.lacking()
	return len(ids), err
}

func (m *Manager) holds(ctx context.Context, ids []claim.PackID) []bool {
	holds := make([]bool, len(ids))
	for i, id := range ids {
		_, err := m.cfg.Store.Size(ctx, m.name(id))
		holds[i] = err == nil && !m.isUnsound(id) && !m.isIncoming(id)
	}
	return holds
}

// handedOut returns the durable packs that commands may be about to name. w may be nil.
func (w *Writer) handedOut() map[claim.PackID]struct{} {
	ids := map[claim.PackID]struct{}{}
	if w == nil {
		return ids
	}
	w.judging.Lock()
	defer w.judging.Unlock()
	w.mu.Lock()
	defer w.mu.Unlock()
	for id, places := range w.inUse {
		if places > 0 {
			ids[id] = struct{}{}
		}
	}
	return ids
}

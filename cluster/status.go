package cluster

import "context"

// Status is the cluster as one node sees it.
type Status struct {
	Cluster string
	// Node is the id of the node that was asked.
	Node string
	// Leader has an empty ID if the node knows of none.
	Leader Member
	// Obstacle is that of [Node.Obstacle].
	Obstacle string
	Term     uint64
	// Level is the state's format level: the highest that any member which answered has reached.
	Level   int
	Members []MemberStatus
}

// MemberStatus is what a member said of itself.
type MemberStatus struct {
	Member
	// Err says why the member did not answer. The fields below are then zero.
	Err error
	// Applied is the index of the last entry that the member has taken to apply.
	Applied uint64
	// Lag is how many entries it is behind the member furthest ahead. With no leader nothing is
	// applied, so it then compares the logs, which are what Recover keeps.
	Lag uint64
	// Missing is the count from its Guard.
	Missing int
	// Level is the highest format level that its build knows.
	Level int
	// Compared is the last entry after which it found its state to be the cluster's, or 0 since it started.
	Compared uint64
	// Draining is what it was last given by SetDraining.
	Draining bool
	// Warnings say what is amiss with it, in phrases that begin with "its".
	Warnings []string
}

// Status asks every member how it stands, and waits up to a second for those that do not answer.
func (n *Node) Status(ctx context.Context) Status {
	self, members := n.describe(), n.Members()
	status := Status{Cluster: self.Cluster, Node: n.id, Leader: self.Leader, Term: n.log.Term()}
	sightings := n.survey(ctx, members)
	status.Level, status.Obstacle = self.Level, n.Obstacle()
	position := func(s sighting) uint64 {
		if self.Leader.ID == "" {
			return s.Logged
		}
		return s.Applied
	}
	var furthest uint64
	for _, s := range sightings {
		furthest = max(furthest, position(s))
		status.Level = max(status.Level, s.Level)
	}
	for i, s := range sightings {
		member := MemberStatus{Member: members[i], Err: s.err}
		if s.err == nil {
			member.Applied, member.Lag, member.Missing = s.Applied, furthest-position(s), s.Missing
			member.Level, member.Compared, member.Warnings = s.Build, s.Compared, warnings(s, sightings)
			member.Draining = s.Draining
		}
		status.Members = append(status.Members, member)
	}
	return status
}

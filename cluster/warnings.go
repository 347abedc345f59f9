package cluster

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// clockTolerance is how far a member's clock may be from the leader's without a warning.
const clockTolerance = 2 * time.Second

const disputeWarning = "its state differs from another member's, and too few voters answer to tell which is right: start the absent ones"

// warnings returns what is amiss with a member that runs. An election would make its clock and its
// settings the cluster's, so they are set against the leader's, if that is among the sightings.
func warnings(member sighting, all []sighting) (found []string) {
	if member.Disputed {
		found = append(found, disputeWarning)
	}
	at := slices.IndexFunc(all, func(s sighting) bool { return s.err == nil && s.Leader.ID == s.Node })
	if at < 0 || member.err != nil {
		return found
	}
	leader := all[at]
	// Each clock was read at some moment between question and answer.
	if (member.clockOffset - leader.clockOffset).Abs() > clockTolerance+(member.roundTrip+leader.roundTrip)/2 {
		found = append(found, fmt.Sprintf("its clock is more than %s from the leader's, so deferral and expiry would jump if it came to lead", clockTolerance))
	}
	for _, name := range slices.Sorted(maps.Keys(member.Settings)) {
		if theirs, known := leader.Settings[name]; known && theirs != member.Settings[name] {
			found = append(found, fmt.Sprintf("its %s is %s and the leader's is %s, so that would change if it came to lead", name, member.Settings[name], theirs))
		}
	}
	return found
}

// logWarnings logs those of this node's warnings that are new, and returns them all.
func (n *Node) logWarnings(all []sighting, logged []string) []string {
	at := slices.IndexFunc(all, func(s sighting) bool { return s.Node == n.id })
	if at < 0 {
		return logged
	}
	found := warnings(all[at], all)
	for _, warning := range found {
		if warning != disputeWarning && !slices.Contains(logged, warning) { // a dispute has its own line
			n.logger.Warn("this node is out of step with its cluster", "reason", warning)
		}
	}
	return found
}

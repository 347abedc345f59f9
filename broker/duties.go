package broker

import (
	"cmp"
	"fmt"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

const (
	// compareInterval is how often the replicas' states are compared. A new leader asks at once.
	compareInterval = 5 * time.Second
	// leaderPoll is how often the node looks whether it leads, and has either duty to do.
	leaderPoll = 250 * time.Millisecond
	// levelInterval is how often a leader asks again whether every member has its build's level.
	levelInterval = time.Second
)

// whileLeading runs a duty as soon as the node serves as the leader, and then at intervals.
func (n *node) whileLeading(interval time.Duration, duty func(*leader.Leader)) {
	var last *leader.Leader
	var due time.Time
	for wakeup.Sleep(n.ctx, min(interval, leaderPoll)) {
		e := n.Leader()
		if e != nil && (e != last || time.Now().After(due)) {
			duty(e)
			due = time.Now().Add(interval)
		}
		last = e
	}
}

// tendReplicas starts the leader's duties towards the other members.
func (n *node) tendReplicas() {
	n.tasks.Go(func() { n.whileLeading(compareInterval, n.compareReplicas) })
	var waitingFor string
	n.tasks.Go(func() {
		n.whileLeading(levelInterval, func(e *leader.Leader) {
			if err := n.raiseLevel(e); err != nil && err.Error() != waitingFor {
				waitingFor = err.Error()
				n.config.Logger.Info("the cluster keeps its format level for now", "level", n.state.FormatLevel(), "reason", err)
			}
		})
	})
}

func (n *node) compareReplicas(e *leader.Leader) {
	if len(n.member.Members()) > 1 {
		_ = e.CompareReplicas() // fails only when the term is over, and the next leader asks again
	}
}

// raiseLevel brings the cluster to this build's level, if every member can follow. The leader was there
// before the pledges, so its command commits only if no other leader has admitted a member since.
func (n *node) raiseLevel(e *leader.Leader) error {
	if n.state.FormatLevel() >= int(state.BuildLevel) {
		return nil
	}
	if err := n.member.PledgeLevel(n.ctx); err != nil {
		return err
	}
	if err := e.Commit(&state.RaiseLevel{To: state.BuildLevel}); err != nil {
		return err
	}
	n.config.Logger.Info("every member has this build's format level, so the cluster now uses it", "level", state.BuildLevel)
	return nil
}

// leaderSettings returns the settings that only count on whichever node leads, named as their flags are.
func (c Config) leaderSettings() map[string]string {
	oauth := cmp.Or(c.OAuth, &OAuth{})
	return map[string]string{
		"--oauth-issuer":         cmp.Or(oauth.Issuer, "not set"),
		"--oauth-audience":       cmp.Or(oauth.Audience, "not set"),
		"--oauth-username-claim": cmp.Or(oauth.UsernameClaim, "not set"),
		"--oauth-scope-claim":    cmp.Or(oauth.ScopeClaim, "not set"),
		"--inline-threshold":     fmt.Sprint(c.InlineThreshold),
		"--max-message-size":     fmt.Sprint(c.MaxMessageSize),
		"--blob-ttl":             c.BlobTTL.String(),
		"--blob-extra-ttl":       c.BlobExtraTTL.String(),
		"--keep-unroutable":      fmt.Sprint(c.KeepUnroutable),
	}
}

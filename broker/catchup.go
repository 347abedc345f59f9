package broker

import (
	"errors"
	"fmt"
	"sync"
	"time"
)

// verdictLife is how long a verdict is given again. Anyone may ask, and each new one calls on every member.
const verdictLife = 250 * time.Millisecond

// catchUp is the latest verdict on whether the node has caught up. mu is held while the next is reached.
type catchUp struct {
	mu      sync.Mutex
	at      time.Time
	verdict error
}

// caughtUp returns why the cluster could not yet rely on this node in another's place, or nil.
func (n *node) caughtUp() error {
	c := &n.catchUp
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.at) >= verdictLife {
		c.verdict = n.judgeCatchUp(!c.at.IsZero() && c.verdict == nil)
		c.at = time.Now()
	}
	return c.verdict
}

func (n *node) judgeCatchUp(passedLast bool) error {
	leastMissing, err := n.member.CheckCaughtUp(n.ctx)
	switch {
	case err != nil:
		return err
	case !n.storeAgreed.Load():
		return errors.New("this node's blob store is not yet known to be the cluster's")
	case leastMissing < 0:
		return nil
	}
	manager := n.packs.Load()
	missing := int(manager.Stats().Missing)
	// That count may be from before the node learnt of the packs. A new one looks at each, so it is not made every time.
	if missing <= leastMissing && !passedLast {
		if missing, err = manager.Lacking(); err != nil {
			return err
		}
	}
	if missing > leastMissing {
		return fmt.Errorf("this node has yet to fetch %d packs", missing)
	}
	return nil
}

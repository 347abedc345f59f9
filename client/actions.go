package client

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Resent says what a redrive or a replay has done.
type Resent struct {
	Count int `json:"count"`
	// Left counts what did not fit under a queue's length limits, and so is only where it was.
	Left int `json:"left"`
	// ResumeFrom is the lookup id at which a replay that left some has stopped.
	ResumeFrom uint64 `json:"resume_from"`
	// BodyDropped counts the entries that a replay has passed over, because their blobs are gone.
	BodyDropped int `json:"body_dropped"`
}

// Cancel deletes the deferred messages that filter selects, and returns how many. Those are the delayed
// ones, and those that wait for a retry. One that is due already is left.
//
// Like [Client.Reschedule] and [Client.Redrive], it is repeated if a node fails meanwhile. The count is
// then that of the last try.
func (c *Client) Cancel(ctx context.Context, queue string, filter Filter) (int, error) {
	done, err := c.act(ctx, action{queue: queue, route: []string{"messages", "delete"}, state: Deferred, filter: filter})
	return done.Count, failed(fmt.Sprintf("cancel messages in queue %q", queue), err)
}

// Reschedule makes the deferred messages that filter selects due at another time, and returns how many.
// Each moves in one commit, and keeps all else. That includes its ExpiresAt, so a time at or after that is
// an [ErrInvalid]. A time that has passed makes them ready.
func (c *Client) Reschedule(ctx context.Context, queue string, filter Filter, due time.Time) (int, error) {
	doing := fmt.Sprintf("reschedule messages in queue %q", queue)
	if due.IsZero() {
		return 0, failed(doing, invalid("the time is not set"))
	}
	done, err := c.act(ctx, action{queue: queue, route: []string{"reschedule"}, state: Deferred, filter: filter, DueAt: due.UnixMilli()})
	return done.Count, failed(doing, err)
}

// Redrive sends the parked or dead-lettered messages that filter selects to the queue to, with a fresh
// count of attempts. If to is "", each goes back to where it came from. If some do not fit, they stay,
// and the error is an [ErrFull].
func (c *Client) Redrive(ctx context.Context, queue string, filter Filter, to string) (Resent, error) {
	done, err := c.act(ctx, action{queue: queue, route: []string{"redrive"}, state: Ready, filter: filter, To: to})
	return done, failed(fmt.Sprintf("redrive queue %q", queue), err)
}

// Replay puts copies of the entries that filter selects, from the lookup id from on, into the queue to.
// If to is "", that is the journal's own queue. At the first that does not fit it stops with an [ErrFull].
//
// It waits for a node that serves, but is never repeated, since that could copy an entry twice. If the
// node fails meanwhile, the error is an [ErrUnconfirmed].
func (j Journal) Replay(ctx context.Context, from uint64, filter Filter, to string) (Resent, error) {
	done, err := j.client.act(ctx, action{queue: j.queue, replay: true, from: from, filter: filter, To: to})
	return done, failed("replay "+j.String(), err)
}

// An action is a request that changes chosen messages. Its exported fields are the request's body.
type action struct {
	All   bool   `json:"all"`
	To    string `json:"to,omitempty"`
	DueAt int64  `json:"due_at,omitempty"`

	queue  string
	filter Filter
	route  []string // behind the queue's name
	state  State
	replay bool // in place of those two
	from   uint64
}

func (c *Client) act(ctx context.Context, a action) (Resent, error) {
	query := a.filter.query()
	switch {
	case !c.publisher.Extended:
		return Resent{}, needsCloakroom("acting on chosen messages")
	case len(query) == 0 && !a.filter.All:
		return Resent{}, invalid("the Filter is empty: set a field, or All for every message")
	}
	if err := checkQueue(a.queue); err != nil {
		return Resent{}, err
	}
	var answer struct {
		Resent
		Full []string `json:"full"`
	}
	var err error
	a.All = true // that the query selects
	if a.replay {
		query.Set("from", strconv.FormatUint(a.from, 10))
		journal := c.http.Path("journals", a.queue)
		err = c.http.PostOnce(ctx, journal+"?limit=1&truncate=0", journal+"/replay?"+query.Encode(), a, &answer)
	} else {
		query.Set("state", string(a.state))
		err = c.http.Post(ctx, c.http.Path("queues", append([]string{a.queue}, a.route...)...)+"?"+query.Encode(), a, &answer)
	}
	if err == nil && answer.Left > 0 {
		err = &kindError{ErrFull, fmt.Sprintf("%d were sent, and %d did not fit in %q", answer.Count, answer.Left, strings.Join(answer.Full, ", "))}
	}
	return answer.Resent, err
}

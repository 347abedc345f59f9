package outbox

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/cloakroom-mq/cloakroom/client"
)

// maxListed is the most refusals that one call returns.
const maxListed = 1000

// A Status is what a health check or a metric needs of an outbox.
type Status struct {
	// Waiting counts the committed messages that are not sent yet, the refused ones included.
	Waiting int64
	// Refused counts those that the broker refuses.
	Refused int64
	// Oldest is when the oldest waiting message was added, or zero if none waits.
	Oldest time.Time
}

// Status counts what waits.
func (o *Outbox[Tx]) Status(ctx context.Context) (Status, error) {
	var s Status
	var oldest int64
	_, err := o.pool().row(ctx, `SELECT count(*), coalesce(min(added_at), 0), (SELECT count(*) FROM @_outbox_holds) FROM @_outbox`,
		nil, &s.Waiting, &oldest, &s.Refused)
	if s.Waiting > 0 {
		s.Oldest = time.UnixMilli(oldest)
	}
	return s, failed("read the status", err)
}

// A Refusal is a message that the broker refuses. Relays keep trying it.
type Refusal struct {
	ID, Type string
	To       client.Address
	Reason   string    // from the latest try
	Since    time.Time // the first
	Tries    int64

	turn int64
}

// Refused returns the messages that the broker refuses: the oldest 1,000, in order.
func (o *Outbox[Tx]) Refused(ctx context.Context) ([]Refusal, error) {
	var all []Refusal
	query := `SELECT h.turn, m.message_id, m.message_type, m.exchange, m.routing_key, h.reason, h.refused_at, h.tries
		FROM @_outbox_holds h JOIN @_outbox_turns t ON t.turn = h.turn JOIN @_outbox m ON m.id = t.message
		ORDER BY h.turn LIMIT ` + strconv.Itoa(maxListed)
	err := o.pool().query(ctx, query, nil, func(row Row) error {
		var r Refusal
		var since int64
		err := row.Scan(&r.turn, &r.ID, &r.Type, &r.To.Exchange, &r.To.Key, &r.Reason, &since, &r.Tries)
		r.Since = time.UnixMilli(since)
		all = append(all, r)
		return err
	})
	if err != nil {
		return nil, failed("list the refused messages", err)
	}
	return all, nil
}

// Discard deletes a message that [Outbox.Refused] has listed, so that those behind it go on. It returns
// [client.ErrNotFound] if the message is no longer refused. A try that is under way may still succeed.
func (o *Outbox[Tx]) Discard(ctx context.Context, refusal Refusal) error {
	err := o.transact(ctx, func(s session) error {
		held, err := s.exec(ctx, `DELETE FROM @_outbox_holds WHERE turn = $1`, refusal.turn)
		if err != nil {
			return err
		}
		if !held {
			return fmt.Errorf("%w among the refused messages", client.ErrNotFound)
		}
		rows, err := s.load(ctx, []int64{refusal.turn})
		if err != nil {
			return err
		}
		return s.remove(ctx, rows)
	})
	if err == nil {
		o.logger.Warn("cloakroom: outbox: a refused message was discarded", "id", refusal.ID, "to", refusal.To.String())
	}
	return failed("discard message "+refusal.ID, err)
}

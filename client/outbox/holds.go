package outbox

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/cloakroom-mq/cloakroom/client"
)

const firstRetry, longestRetry = 100 * time.Millisecond, 10 * time.Second

// A hold is a refused message, which keeps back the later ones for the same place.
type hold struct {
	row
	sequence      string
	number, tries int64
	refusal       error
}

// wholeExchange returns 1 if the hold covers every key of its exchange. It does unless the fault is
// with the key or the message, since other keys may lead to the same full queue.
func (h *hold) wholeExchange() int64 {
	if h.exchange == "" || errors.Is(h.refusal, client.ErrUnroutable) || errors.Is(h.refusal, client.ErrInvalid) {
		return 0
	}
	return 1
}

// retryAt is by the system's clock. Relays whose clocks differ only try at another pace.
func retryAt(tries int64) int64 {
	return time.Now().Add(min(firstRetry<<min(tries-1, 10), longestRetry)).UnixMilli()
}

func (s session) addHold(ctx context.Context, h *hold, now time.Time) error {
	_, err := s.exec(ctx, `INSERT INTO @_outbox_holds VALUES ($1, $2, $3, $4, $5, $6, $7, 1, $8, $9)`,
		h.turn, h.exchange, h.key, h.wholeExchange(), h.sequence, h.number, printable(h.refusal.Error()), now.UnixMilli(), retryAt(1))
	return err
}

func (s session) dropHold(ctx context.Context, h *hold) (dropped bool, err error) {
	return s.exec(ctx, `DELETE FROM @_outbox_holds WHERE turn = $1 AND sequence = $2`, h.turn, h.sequence)
}

func (r *relay) reportRefusal(h *hold) {
	r.logger.Error("cloakroom: outbox: the broker refuses a message, which stays and is tried again; later ones for the same place wait",
		"id", h.messageID, "to", client.Address{Exchange: h.exchange, Key: h.key}.String(), "error", h.refusal)
}

// retryHold tries the next refused message that is due, and reports whether there was one. It goes
// round the holds by their turns, so one round tries each at most once.
func (r *relay) retryHold(ctx context.Context) (bool, error) {
	now := time.Now().UnixMilli()
	if r.flushing {
		now = math.MaxInt64 / 2
	}
	var h hold
	// A time too far ahead comes from a wrong clock.
	found, err := r.pool.row(ctx, `SELECT turn, sequence, number, tries FROM @_outbox_holds
		WHERE turn > $1 AND (retry_at <= $2 OR retry_at > $3) ORDER BY turn LIMIT 1`,
		[]any{r.retried, now, now + 2*longestRetry.Milliseconds()}, &h.turn, &h.sequence, &h.number, &h.tries)
	if err != nil {
		return false, err
	}
	r.retried = h.turn
	if !found {
		return false, nil
	}
	mine, err := r.pool.exec(ctx, `UPDATE @_outbox_holds SET tries = tries + 1, retry_at = $1 WHERE turn = $2 AND tries = $3`,
		retryAt(h.tries+1), h.turn, h.tries)
	if err != nil || !mine && !r.flushing {
		return true, err
	}
	rows, err := r.pool.load(ctx, []int64{h.turn})
	if err != nil {
		return true, err
	}
	if len(rows) == 0 {
		_, err := r.pool.dropHold(ctx, &h)
		return true, err
	}
	h.row = rows[0]
	return true, r.sendHeld(ctx, &h)
}

func (r *relay) sendHeld(ctx context.Context, h *hold) error {
	receipt, err := r.courier.Send(ctx, h.sequence, uint64(h.number), []client.Parcel{r.parcel(h.row, func(context.Context) {})})
	if err != nil {
		return err
	}
	if receipt.Refusal == nil {
		return r.release(ctx, h)
	}
	last, err := r.courier.Seal(ctx, h.sequence) // which also keeps the broker from forgetting it
	if err != nil {
		return err
	}
	if int64(last) < h.number { // the broker has lost the sequence, so the message needs a new number
		_, err := r.pool.dropHold(ctx, h)
		return err
	}
	h.refusal = receipt.Refusal
	held, err := r.pool.exec(ctx, `UPDATE @_outbox_holds SET reason = $1, whole_exchange = $2 WHERE turn = $3 AND sequence = $4`,
		printable(h.refusal.Error()), h.wholeExchange(), h.turn, h.sequence)
	if held && h.tries%30 == 0 { // about every five minutes
		r.reportRefusal(h)
	}
	return err
}

// release deletes a held message that is now stored.
func (r *relay) release(ctx context.Context, h *hold) error {
	var dropped bool
	err := r.transact(ctx, func(s session) (err error) {
		dropped, err = s.dropHold(ctx, h)
		if err != nil || !dropped {
			return err
		}
		return s.remove(ctx, []row{h.row})
	})
	if err != nil || !dropped {
		return err
	}
	r.logger.Info("cloakroom: outbox: the broker has taken a message that it had refused", "id", h.messageID)
	return r.courier.Retire(ctx, h.sequence)
}

package outbox

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/cloakroom-mq/cloakroom/client"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

const (
	// takeOverAfter is how long a relay watches another's batch stand still before it sends that too.
	// It only spares double work.
	takeOverAfter = 2 * time.Second
	// fullPatience is how long a batch waits for room in a queue before that is held and the others go on.
	fullPatience = time.Second
)

// A batch is the messages that have numbers and may be on their way. At most one is open.
type batch struct {
	version  int64  // grows with every change, and as a sign of life
	sequence string // empty if none is open
	first    int64  // the number of turns[0]
	turns    []int64
}

func (s session) readBatch(ctx context.Context) (b batch, err error) {
	var turns string
	found, err := s.row(ctx, `SELECT version, sequence, first_number, turns FROM @_outbox_batch`, nil, &b.version, &b.sequence, &b.first, &turns)
	switch {
	case err != nil:
		return b, err
	case !found:
		return b, errors.New("the table that ends in _outbox_batch has lost its one row: run the SQL of Outbox.Schema again")
	case b.sequence == "":
		return b, nil
	}
	return b, json.Unmarshal([]byte(turns), &b.turns)
}

// moveBatch sends the open batch or a new one. It reports false if there is nothing for this relay to do.
func (r *relay) moveBatch(ctx context.Context) (bool, error) {
	b, err := r.pool.readBatch(ctx)
	if err != nil {
		return false, err
	}
	if b.sequence == "" {
		r.impatient = r.flushing
		return r.openBatch(ctx, b.version)
	}
	if b.version != r.watched {
		r.watched, r.watchedSince = b.version, time.Now()
	}
	if !r.impatient && time.Since(r.watchedSince) < takeOverAfter {
		return false, nil
	}
	rows, err := r.pool.load(ctx, b.turns)
	if err != nil {
		return false, err
	}
	_, err = r.finishBatch(ctx, b, rows)
	return true, err
}

// openBatch numbers the next messages and sends them, unless the batch has changed since it had this version.
func (r *relay) openBatch(ctx context.Context, version int64) (bool, error) {
	turns, err := r.pool.nextTurns(ctx, r.window)
	if err != nil || len(turns) == 0 {
		return false, err
	}
	rows, err := r.pool.load(ctx, turns)
	if err != nil {
		return false, err
	}
	if len(rows) < len(turns) { // most likely, another relay has sent them
		return true, r.pool.dropEmptyTurns(ctx, turns)
	}
	b := batch{sequence: r.sequence, first: r.used + 1, turns: turns}
	if b.sequence == "" {
		b.sequence, b.first = rand.Text(), 1
	}
	own := r.sequence
	r.sequence = "" // after an error, its numbers may or may not be taken
	opened, err := r.pool.exec(ctx, `UPDATE @_outbox_batch SET version = version + 1, sequence = $1, first_number = $2, turns = $3 WHERE version = $4`,
		b.sequence, b.first, list(turns), version)
	if err != nil {
		return false, err
	}
	if !opened {
		r.sequence = own
		return r.flushing, nil
	}
	r.showedLife = time.Now()
	whole, err := r.finishBatch(ctx, b, rows)
	if whole {
		r.sequence, r.used = b.sequence, b.first+int64(len(turns))-1
	}
	return true, err
}

// finishBatch sends a batch and closes it. It reports whether it was this relay that closed it, with every message stored.
func (r *relay) finishBatch(ctx context.Context, b batch, rows []row) (whole bool, err error) {
	r.impatient = true // if this fails, the next try need not wait for anyone
	receipt, err := r.sendBatch(ctx, b, rows)
	if err != nil {
		return false, err
	}
	stored := receipt.Stored
	var held *hold
	if stored < len(b.turns) {
		// A gap or a missing attachment may only mean that another relay has closed the batch.
		if now, err := r.pool.readBatch(ctx); err != nil || now.sequence != b.sequence || now.first != b.first {
			r.impatient = r.flushing || err != nil
			return false, err
		}
		if stored, held, err = r.seal(ctx, b, rows, receipt); err != nil {
			return false, err
		}
	}
	closed, err := r.closeBatch(ctx, b, rows, stored, held)
	if err != nil {
		return false, err
	}
	r.impatient = r.flushing
	if closed && held != nil {
		r.reportRefusal(held)
	}
	return closed && receipt.Stored == len(b.turns), nil
}

// sendBatch sends the messages up to the first that is refused, or gone from the database.
func (r *relay) sendBatch(ctx context.Context, b batch, rows []row) (total client.Receipt, err error) {
	var parcels []client.Parcel
	for i, m := range rows {
		if m.turn != b.turns[i] {
			break
		}
		parcels = append(parcels, r.parcel(m, r.showLife))
	}
	for pause, movedAt := shortestPause, time.Now(); total.Stored < len(parcels); {
		some := parcels[total.Stored:min(total.Stored+r.window, len(parcels))]
		receipt, err := r.courier.Send(ctx, b.sequence, uint64(b.first)+uint64(total.Stored), some)
		if err != nil {
			return total, err
		}
		total = client.Receipt{Stored: total.Stored + receipt.Stored, Refusal: receipt.Refusal}
		r.showLife(ctx)
		if receipt.Stored > 0 {
			pause, movedAt = shortestPause, time.Now()
		}
		if receipt.Refusal == nil {
			r.window = min(2*r.window, maxBatch)
			continue
		}
		r.window = max(receipt.Stored, 1) // all that follows a refusal is sent in vain
		if !errors.Is(receipt.Refusal, client.ErrFull) || time.Since(movedAt) > fullPatience {
			break
		}
		if !wakeup.Sleep(ctx, pause) {
			return total, context.Cause(ctx)
		}
		pause = min(2*pause, fullPatience/4)
	}
	return total, nil
}

func (r *relay) parcel(m row, progress func(context.Context)) client.Parcel {
	return client.Parcel{Encoded: m.content, Open: func(ctx context.Context, index int, size int64) io.ReadSeeker {
		return io.NewSectionReader(&chunkReader{ctx: ctx, session: r.pool, owner: m.chunkOwner, attachment: int64(index), progress: progress}, 0, size)
	}}
}

// showLife keeps other relays from taking over a batch that is slow but moving.
func (r *relay) showLife(ctx context.Context) {
	if time.Since(r.showedLife) > takeOverAfter/4 {
		r.showedLife = time.Now()
		_, _ = r.pool.exec(ctx, `UPDATE @_outbox_batch SET version = version + 1 WHERE sequence <> ''`) // at worst, work is done twice
	}
}

// seal settles what has become of a batch that was not stored whole. The receipt cannot, since another
// relay may be sending the same batch, with more luck.
func (r *relay) seal(ctx context.Context, b batch, rows []row, receipt client.Receipt) (stored int, held *hold, err error) {
	last, err := r.courier.Seal(ctx, b.sequence)
	if err != nil {
		return 0, nil, err
	}
	at := int(min(int64(last)-b.first, int64(len(b.turns))))
	if at < receipt.Stored { // it was sealed before, or the broker has lost the sequence
		return receipt.Stored, nil, nil
	}
	i := slices.IndexFunc(rows, func(m row) bool { return at < len(b.turns) && m.turn == b.turns[at] })
	if i < 0 {
		return at, nil, nil
	}
	held = &hold{row: rows[i], sequence: b.sequence, number: int64(last), refusal: receipt.Refusal}
	if at > receipt.Stored || receipt.Refusal == nil {
		held.refusal = errors.New("an earlier refusal interrupted its batch")
	}
	return at, held, nil
}

// closeBatch deletes the first so many messages and records the hold, unless another relay has done that.
func (r *relay) closeBatch(ctx context.Context, b batch, rows []row, stored int, held *hold) (closed bool, err error) {
	sent := rows
	if stored < len(b.turns) {
		sent = slices.DeleteFunc(slices.Clone(rows), func(m row) bool { return m.turn >= b.turns[stored] })
	}
	err = r.transact(ctx, func(s session) (err error) {
		closed, err = s.exec(ctx, `UPDATE @_outbox_batch SET version = version + 1, sequence = '', turns = '' WHERE sequence = $1 AND first_number = $2`,
			b.sequence, b.first)
		if err != nil || !closed {
			return err
		}
		if held != nil {
			if err := s.addHold(ctx, held, r.now()); err != nil {
				return err
			}
		}
		return s.remove(ctx, sent)
	})
	if err != nil {
		return false, fmt.Errorf("delete what was sent: %w", err)
	}
	return closed, nil
}

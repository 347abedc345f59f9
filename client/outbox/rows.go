package outbox

import (
	"context"
	"strconv"
)

const (
	// maxBatch and maxBatchBytes bound what a relay holds and sends at once. One message may pass the bytes.
	maxBatch      = 1000
	maxBatchBytes = 8 << 20
)

// A row is a message that waits in the outbox.
type row struct {
	turn, id                             int64
	messageID, exchange, key, chunkOwner string
	content                              []byte
}

// nextTurns returns the oldest turns that no hold keeps back.
func (s session) nextTurns(ctx context.Context, limit int) (turns []int64, err error) {
	// A limit that is part of the text lets a prepared plan rely on it.
	query := `SELECT turn, size FROM @_outbox_turns t
		WHERE NOT EXISTS (SELECT 1 FROM @_outbox_holds h WHERE h.exchange = t.exchange AND h.whole_exchange = 1)
		AND NOT EXISTS (SELECT 1 FROM @_outbox_holds h WHERE h.exchange = t.exchange AND h.whole_exchange = 0 AND h.routing_key = t.routing_key)
		ORDER BY turn LIMIT ` + strconv.Itoa(maxBatch)
	var bytes int64
	err = s.query(ctx, query, nil, func(r Row) error {
		var turn, size int64
		if err := r.Scan(&turn, &size); err != nil {
			return err
		}
		bytes += size
		if len(turns) == 0 || len(turns) < limit && bytes <= maxBatchBytes {
			turns = append(turns, turn)
		}
		return nil
	})
	return turns, err
}

// load returns the messages of those turns that still have one, in order.
func (s session) load(ctx context.Context, turns []int64) (rows []row, err error) {
	const query = `SELECT t.turn, m.id, m.message_id, m.exchange, m.routing_key, m.chunk_owner, m.content
		FROM @_outbox_turns t JOIN @_outbox m ON m.id = t.message WHERE t.turn {in list $1} ORDER BY t.turn`
	err = s.query(ctx, query, []any{list(turns)}, func(r Row) error {
		var m row
		err := r.Scan(&m.turn, &m.id, &m.messageID, &m.exchange, &m.key, &m.chunkOwner, &m.content)
		rows = append(rows, m)
		return err
	})
	return rows, err
}

// dropEmptyTurns removes those of the turns whose message someone has deleted by hand.
func (s session) dropEmptyTurns(ctx context.Context, turns []int64) error {
	_, err := s.exec(ctx, `DELETE FROM @_outbox_turns WHERE turn {in list $1}
		AND NOT EXISTS (SELECT 1 FROM @_outbox m WHERE m.id = @_outbox_turns.message)`, list(turns))
	return err
}

// remove deletes messages with all that belongs to them. s is in a transaction.
func (s session) remove(ctx context.Context, rows []row) error {
	ids := make([]int64, len(rows))
	attachments := false
	for i, m := range rows {
		ids[i], attachments = m.id, attachments || m.chunkOwner != ""
	}
	if attachments {
		const statement = `DELETE FROM @_outbox_chunks WHERE chunk_owner IN (SELECT chunk_owner FROM @_outbox WHERE id {in list $1})`
		if _, err := s.exec(ctx, statement, list(ids)); err != nil {
			return err
		}
	}
	if _, err := s.exec(ctx, `DELETE FROM @_outbox WHERE id {in list $1}`, list(ids)); err != nil {
		return err
	}
	_, err := s.exec(ctx, `DELETE FROM @_outbox_turns WHERE turn {in list $1}`, list(turnsOf(rows)))
	return err
}

func turnsOf(rows []row) []int64 {
	turns := make([]int64, len(rows))
	for i, m := range rows {
		turns[i] = m.turn
	}
	return turns
}

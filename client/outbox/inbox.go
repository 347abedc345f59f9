package outbox

import (
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/cloakroom-mq/cloakroom/client"
)

const (
	pruneEvery = time.Minute
	// pruneRows is the most that one pruning deletes, since a handler or a relay waits for it.
	pruneRows = 2000
)

// Handle is [client.Handle] for a handler that changes the database: see [Outbox.Once].
func Handle[Tx, T any](o *Outbox[Tx], consumer string, handle func(ctx context.Context, tx Tx, m *client.Message, body T) error) client.Route {
	if handle == nil {
		return client.Handle[T](nil) // which Consume refuses
	}
	return client.Handle(func(ctx context.Context, m *client.Message, body T) error {
		return o.Once(ctx, consumer, m, func(ctx context.Context, tx Tx) error { return handle(ctx, tx, m, body) })
	})
}

// Once calls change in a transaction that also records m's ID, and commits if that returns nil. If the
// consumer has committed that ID before, it does nothing and returns nil. The consumer is any name that
// stays the same, such as the queue's. Each name handles a message once.
//
// What change sends with its context is added to the outbox in the same transaction, and needs a relay.
// Sent with the ack, it would be lost if the process died after the commit, since change is not called again.
func (o *Outbox[Tx]) Once(ctx context.Context, consumer string, m *client.Message, change func(ctx context.Context, tx Tx) error) error {
	err := o.db.Transact(ctx, func(tx Tx) error {
		first, err := o.Record(ctx, tx, consumer, m.ID)
		if err != nil || !first {
			return err
		}
		var adding sync.Mutex // a handler may send from several goroutines, and a transaction has one connection
		return change(client.Divert(ctx, func(ctx context.Context, to client.Address, body any, options ...client.SendOption) error {
			adding.Lock()
			defer adding.Unlock()
			return o.Add(ctx, tx, to, body, options...)
		}), tx)
	})
	if err == nil {
		o.pruneInbox(ctx)
	}
	return err
}

// Record is the inbox for a handler that begins its own transaction. It records a message's ID in tx, and
// reports whether that is the first time for the consumer. If it is not, the handler should do nothing.
// Such a handler must send through [Outbox.Add]. An empty ID is a [client.Permanent] error.
func (o *Outbox[Tx]) Record(ctx context.Context, tx Tx, consumer, messageID string) (first bool, err error) {
	if consumer == "" {
		return false, invalid("the inbox needs the name of a consumer")
	}
	if messageID == "" {
		return false, client.Permanent(invalid("the message has no id, so the inbox cannot tell whether it is a repeat"))
	}
	first, err = o.in(tx).exec(ctx, `INSERT INTO @_inbox VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`,
		consumer, []byte(messageID), o.now().UnixMilli())
	return first, failed("record a message in the inbox", err)
}

// pruneInbox deletes some of what is past its retention, if it is time to look.
func (o *Outbox[Tx]) pruneInbox(ctx context.Context) {
	now, due := o.now(), o.pruneAt.Load()
	if o.options.InboxRetention < 0 || now.UnixMilli() < due || !o.pruneAt.CompareAndSwap(due, now.Add(pruneEvery).UnixMilli()) {
		return
	}
	statement := `DELETE FROM @_inbox WHERE (consumer, message_id) IN
		(SELECT consumer, message_id FROM @_inbox WHERE handled_at < $1 LIMIT ` + strconv.Itoa(pruneRows) + `)`
	n, err := o.db.Exec(ctx, o.words.Replace(statement), now.Add(-o.options.InboxRetention).UnixMilli())
	if err != nil && ctx.Err() == nil {
		o.logger.Warn("cloakroom: outbox: could not prune the inbox", "error", err)
	}
	if n == pruneRows {
		o.pruneAt.Store(0)
	}
}

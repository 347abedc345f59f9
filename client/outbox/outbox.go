package outbox

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cloakroom-mq/cloakroom/client"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

// Options are an outbox's settings. The zero value has safe defaults.
type Options struct {
	// Prefix starts the names of the tables. The default is "cloakroom". Outboxes with different prefixes
	// know nothing of each other, so each may serve another broker or virtual host.
	Prefix string
	// Dialer is how messages are put together, and gives the logger and the clock. Pass the one that the
	// program's client is dialled with.
	Dialer client.Dialer
	// PollInterval is the longest that an idle relay waits before it looks for what another process has
	// added. The default is 200 ms. It notices this Outbox's own messages within milliseconds.
	PollInterval time.Duration
	// InboxRetention is how long the inbox remembers a message. The default is 30 days, and a negative
	// value means for ever.
	InboxRetention time.Duration
}

// An Outbox is the outbox and the inbox in one database. It is safe for concurrent use.
type Outbox[Tx any] struct {
	db       Database[Tx]
	options  Options // with the defaults filled in
	words    *strings.Replacer
	composer *client.Composer
	logger   *slog.Logger
	now      func() time.Time // message time, by which nothing is paced

	added   chan struct{} // tells a relay that a commit may be near
	pruneAt atomic.Int64  // when the inbox is next pruned, in Unix milliseconds
}

// A prefix leaves room for the longest name within PostgreSQL's 63 bytes.
var validPrefix = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,39}$`)

// New returns an outbox in db. It uses neither the database nor a broker yet: see [Outbox.Migrate].
func New[Tx any](db Database[Tx], options Options) (*Outbox[Tx], error) {
	options.Prefix = cmp.Or(options.Prefix, "cloakroom")
	options.PollInterval = cmp.Or(options.PollInterval, 200*time.Millisecond)
	options.InboxRetention = cmp.Or(options.InboxRetention, 30*24*time.Hour)
	switch {
	case db == nil || grammars[db.Dialect()].words == nil:
		return nil, invalid("it needs a database from Postgres, SQLite or pgxoutbox.Pool")
	case !validPrefix.MatchString(options.Prefix):
		return nil, invalid("the prefix %.50q is not up to 40 small letters, digits and underscores, with no digit first", options.Prefix)
	case options.PollInterval < 0:
		return nil, invalid("the poll interval of %v is negative", options.PollInterval)
	}
	composer, err := options.Dialer.Composer()
	if err != nil {
		return nil, err
	}
	o := &Outbox[Tx]{
		db: db, options: options, composer: composer, added: make(chan struct{}, 1),
		words:  strings.NewReplacer(append([]string{"@", options.Prefix}, grammars[db.Dialect()].words...)...),
		logger: cmp.Or(options.Dialer.Logger, slog.Default()), now: options.Dialer.Now,
	}
	if o.now == nil {
		o.now = time.Now
	}
	return o, nil
}

// Add writes a message in tx. A relay sends it if tx commits, and not if it rolls back. It takes the
// bodies and options of [client.Client.Send], and needs no broker: attachments and streams are read now,
// into the database. The id, the times and the trace context are those of this call.
func (o *Outbox[Tx]) Add(ctx context.Context, tx Tx, to client.Address, body any, options ...client.SendOption) error {
	s := o.in(tx)
	chunks := chunkWriter{session: s}
	m, err := o.composer.Compose(ctx, chunks.keep, to, body, options...)
	if err != nil {
		chunks.discard(ctx) // the caller may commit all the same
		return err
	}
	_, err = s.exec(ctx, `INSERT INTO @_outbox (message_id, message_type, exchange, routing_key, added_at, size, chunk_owner, content)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8)`,
		printable(m.ID), printable(m.Type), printable(to.Exchange), printable(to.Key), o.now().UnixMilli(),
		int64(len(m.Encoded))+chunks.size, chunks.owner, m.Encoded)
	if err != nil {
		chunks.discard(ctx)
		return failed("add a message to "+to.String(), err)
	}
	wakeup.Signal(o.added)
	return nil
}

func (o *Outbox[Tx]) pool() session    { return session{o.db, o.words} }
func (o *Outbox[Tx]) in(tx Tx) session { return session{o.db.In(tx), o.words} }

func (o *Outbox[Tx]) transact(ctx context.Context, work func(session) error) error {
	return o.db.Transact(ctx, func(tx Tx) error { return work(o.in(tx)) })
}

// failed says what was being done. nil stays nil.
func failed(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cloakroom: outbox: %s: %w", doing, err)
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("cloakroom: outbox: %w: %s", client.ErrInvalid, fmt.Sprintf(format, args...))
}

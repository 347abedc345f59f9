// Package pgxoutbox lets package outbox use the pools and transactions of pgx. It is a package of its
// own so that only programs that use pgx link it.
package pgxoutbox

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/cloakroom-mq/cloakroom/client/outbox"
)

// Pool returns pool as a database for [outbox.New]. Its tables are the same as with [outbox.Postgres].
func Pool(pool *pgxpool.Pool) outbox.Database[pgx.Tx] { return database{querier{pool}, pool} }

type database struct {
	querier
	pool *pgxpool.Pool
}

func (database) Dialect() outbox.Dialect     { return outbox.DialectPostgres }
func (database) In(tx pgx.Tx) outbox.Querier { return querier{tx} }

func (d database) Transact(ctx context.Context, work func(pgx.Tx) error) error {
	return pgx.BeginFunc(ctx, d.pool, work)
}

type querier struct {
	on interface {
		Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
		Query(context.Context, string, ...any) (pgx.Rows, error)
	}
}

func (q querier) Exec(ctx context.Context, statement string, args ...any) (int64, error) {
	tag, err := q.on.Exec(ctx, statement, args...)
	return tag.RowsAffected(), err
}

func (q querier) Query(ctx context.Context, query string, args []any, each func(outbox.Row) error) error {
	rows, err := q.on.Query(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := each(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

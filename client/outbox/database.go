package outbox

import (
	"context"
	"database/sql"
)

// A Dialect is a kind of SQL.
type Dialect int

// The dialects that an outbox speaks.
const (
	DialectPostgres Dialect = iota + 1
	DialectSQLite
)

// A Database is a pool of connections, whose transactions have the type Tx. [Postgres], [SQLite] and
// package pgxoutbox return one.
type Database[Tx any] interface {
	// Querier runs each statement in a transaction of its own.
	Querier
	Dialect() Dialect
	// Transact commits if work returns nil. If work fails or panics, it rolls back.
	Transact(ctx context.Context, work func(Tx) error) error
	// In returns a Querier that runs its statements in tx.
	In(tx Tx) Querier
}

// A Querier runs SQL.
type Querier interface {
	// Exec returns how many rows the statement has changed.
	Exec(ctx context.Context, statement string, args ...any) (int64, error)
	// Query calls each for every row.
	Query(ctx context.Context, query string, args []any, each func(Row) error) error
}

// A Row is one row of a query's result.
type Row interface {
	Scan(into ...any) error
}

// Postgres returns db, which may use any driver for PostgreSQL, as a Database.
func Postgres(db *sql.DB) Database[*sql.Tx] { return sqlDatabase{sqlQuerier{db}, db, DialectPostgres} }

// SQLite returns db, which may use any driver for SQLite, as a Database. A relay writes too, so db
// needs a busy timeout and immediate transactions, or else a limit of one connection.
func SQLite(db *sql.DB) Database[*sql.Tx] { return sqlDatabase{sqlQuerier{db}, db, DialectSQLite} }

type sqlDatabase struct {
	sqlQuerier
	db      *sql.DB
	dialect Dialect
}

func (d sqlDatabase) Dialect() Dialect    { return d.dialect }
func (sqlDatabase) In(tx *sql.Tx) Querier { return sqlQuerier{tx} }

func (d sqlDatabase) Transact(ctx context.Context, work func(*sql.Tx) error) error {
	tx, err := d.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // which does nothing after a commit
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit()
}

type sqlQuerier struct {
	on interface {
		ExecContext(context.Context, string, ...any) (sql.Result, error)
		QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	}
}

func (q sqlQuerier) Exec(ctx context.Context, statement string, args ...any) (int64, error) {
	result, err := q.on.ExecContext(ctx, statement, args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (q sqlQuerier) Query(ctx context.Context, query string, args []any, each func(Row) error) error {
	rows, err := q.on.QueryContext(ctx, query, args...)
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

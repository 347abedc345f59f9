//go:build !postgres

package outbox_test

import (
	"database/sql"
	"path/filepath"
	"testing"

	"github.com/cloakroom-mq/cloakroom/client/outbox"
)

var backends = []backend{{
	name: "sqlite",
	create: func(t testing.TB) string {
		return filepath.Join(t.TempDir(), "db") + "?_pragma=busy_timeout(60000)&_pragma=journal_mode(wal)&_pragma=synchronous(off)&_txlock=immediate"
	},
	open: func(address string) (database, func(), error) {
		db, err := sql.Open("sqlite", address)
		if err != nil {
			return nil, nil, err
		}
		db.SetMaxOpenConns(1) // which must not deadlock a relay
		return anyTx[*sql.Tx]{outbox.SQLite(db)}, func() { db.Close() }, nil
	},
}}

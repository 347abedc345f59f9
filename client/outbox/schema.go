package outbox

import (
	"context"
	"strings"
)

// Statements are written once, for PostgreSQL, with @ for the prefix of the tables. Times are Unix milliseconds.

var tables = []string{
	`CREATE TABLE IF NOT EXISTS @_outbox (
	id {serial},
	message_id text NOT NULL,
	message_type text NOT NULL,
	exchange text NOT NULL,
	routing_key text NOT NULL,
	added_at bigint NOT NULL,
	size bigint NOT NULL,
	chunk_owner text NOT NULL,
	content {bytes} NOT NULL
)`,
	`CREATE TABLE IF NOT EXISTS @_outbox_chunks (
	chunk_owner text NOT NULL,
	attachment bigint NOT NULL,
	chunk bigint NOT NULL,
	content {bytes} NOT NULL,
	PRIMARY KEY (chunk_owner, attachment, chunk)
)`,
	// It repeats what a relay chooses by, so that no choice needs a join.
	`CREATE TABLE IF NOT EXISTS @_outbox_turns (
	turn {serial},
	message bigint NOT NULL,
	exchange text NOT NULL,
	routing_key text NOT NULL,
	size bigint NOT NULL
)`,
	`CREATE TABLE IF NOT EXISTS @_outbox_holds (
	turn bigint PRIMARY KEY,
	exchange text NOT NULL,
	routing_key text NOT NULL,
	whole_exchange bigint NOT NULL,
	sequence text NOT NULL,
	number bigint NOT NULL,
	reason text NOT NULL,
	tries bigint NOT NULL,
	refused_at bigint NOT NULL,
	retry_at bigint NOT NULL
)`,
	`CREATE INDEX IF NOT EXISTS @_outbox_holds_to ON @_outbox_holds (exchange, whole_exchange, routing_key)`,
	`CREATE TABLE IF NOT EXISTS @_inbox (
	consumer text NOT NULL,
	message_id {bytes} NOT NULL,
	handled_at bigint NOT NULL,
	PRIMARY KEY (consumer, message_id)
)`,
	`CREATE INDEX IF NOT EXISTS @_inbox_age ON @_inbox (handled_at)`,
	`CREATE TABLE IF NOT EXISTS @_outbox_batch (
	id bigint PRIMARY KEY CHECK (id = 1),
	version bigint NOT NULL,
	sequence text NOT NULL,
	first_number bigint NOT NULL,
	turns text NOT NULL
)`,
	`INSERT INTO @_outbox_batch VALUES (1, 0, '', 0, '') ON CONFLICT DO NOTHING`,
}

const takeTurn = `INSERT INTO @_outbox_turns (message, exchange, routing_key, size) VALUES (NEW.id, NEW.exchange, NEW.routing_key, NEW.size);`

// A grammar is what differs between the dialects.
type grammar struct {
	words   []string // in pairs: what the statements say, and what the database needs
	trigger []string
	exists  string // counts the tables with a given name
	lock    string // keeps two migrations apart; may be empty
}

var grammars = map[Dialect]grammar{
	DialectPostgres: {
		words: []string{
			"{serial}", "bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY", "{bytes}", "bytea",
			"{in list $1}", "= ANY (translate($1::text, '[]', '{}')::bigint[])",
		},
		// The trigger is deferred to the commit, when the transaction has all its locks. So of two that
		// change the same row, the first to do so has the earlier turns, whichever added its messages
		// first. It reads nothing, and so causes no serialization failure.
		trigger: []string{
			"CREATE OR REPLACE FUNCTION @_outbox_turn() RETURNS trigger LANGUAGE plpgsql AS $$\nBEGIN\n\t" + takeTurn + "\n\tRETURN NULL;\nEND $$",
			"DROP TRIGGER IF EXISTS @_outbox_turn ON @_outbox",
			"CREATE CONSTRAINT TRIGGER @_outbox_turn AFTER INSERT ON @_outbox\n" +
				"DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION @_outbox_turn()",
		},
		exists: "SELECT count(*) FROM pg_class WHERE relname = $1 AND pg_table_is_visible(oid)",
		lock:   "SELECT pg_advisory_xact_lock(hashtext('@_outbox'))",
	},
	DialectSQLite: {
		words: []string{
			"{serial}", "integer PRIMARY KEY AUTOINCREMENT", "{bytes}", "blob", "turn bigint PRIMARY", "turn integer PRIMARY",
			"{in list $1}", "IN (SELECT value FROM json_each(?1))", "$", "?",
		},
		// One transaction writes at a time, so the order of adding is that of committing.
		trigger: []string{"CREATE TRIGGER IF NOT EXISTS @_outbox_turn AFTER INSERT ON @_outbox\nBEGIN\n\t" + takeTurn + "\nEND"},
		exists:  "SELECT count(*) FROM sqlite_master WHERE name = $1",
	},
}

func (o *Outbox[Tx]) schema() []string {
	return append(tables[:len(tables):len(tables)], grammars[o.db.Dialect()].trigger...)
}

// Schema returns the SQL that [Outbox.Migrate] runs, for a program that has a migration tool of its own.
func (o *Outbox[Tx]) Schema() string {
	return o.words.Replace(strings.Join(o.schema(), ";\n\n") + ";\n")
}

// Migrate creates the tables of the outbox and the inbox, unless they exist. Any number of processes may
// call it at every start. Once the tables exist it takes no lock, and needs no right to create any.
func (o *Outbox[Tx]) Migrate(ctx context.Context) error {
	g := grammars[o.db.Dialect()]
	exists := func(s session) (bool, error) {
		var n int64
		_, err := s.row(ctx, g.exists, []any{o.options.Prefix + "_outbox_batch"}, &n)
		return n > 0, err
	}
	if done, err := exists(o.pool()); done || err != nil {
		return failed("migrate", err)
	}
	return failed("migrate", o.transact(ctx, func(s session) error {
		if g.lock != "" {
			if _, err := s.exec(ctx, g.lock); err != nil {
				return err
			}
			if done, err := exists(s); done || err != nil {
				return err
			}
		}
		for _, statement := range o.schema() {
			if _, err := s.exec(ctx, statement); err != nil {
				return err
			}
		}
		return nil
	}))
}

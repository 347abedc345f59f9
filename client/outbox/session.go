package outbox

import (
	"context"
	"strconv"
	"strings"
)

// A session runs this package's statements, in a transaction or on the pool.
type session struct {
	on    Querier
	words *strings.Replacer
}

func (s session) exec(ctx context.Context, statement string, args ...any) (changed bool, err error) {
	n, err := s.on.Exec(ctx, s.words.Replace(statement), args...)
	return n > 0, err
}

func (s session) query(ctx context.Context, query string, args []any, each func(Row) error) error {
	return s.on.Query(ctx, s.words.Replace(query), args, each)
}

// row runs a query that has at most one row.
func (s session) row(ctx context.Context, query string, args []any, into ...any) (found bool, err error) {
	err = s.query(ctx, query, args, func(row Row) error {
		found = true
		return row.Scan(into...)
	})
	return found, err
}

// list returns numbers as a JSON array, which any driver can pass, for {in list $1}.
func list(numbers []int64) string {
	text := []byte{'['}
	for i, n := range numbers {
		if i > 0 {
			text = append(text, ',')
		}
		text = strconv.AppendInt(text, n, 10)
	}
	return string(append(text, ']'))
}

// printable returns what a text column takes. AMQP's names may hold any bytes.
func printable(s string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(s, "\uFFFD"), "\x00", "\uFFFD")
}

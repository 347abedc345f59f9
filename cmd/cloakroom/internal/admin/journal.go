package admin

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

type journals struct {
	List   listJournals `cmd:"" default:"withargs" help:"List journals with their sizes."`
	Tail   tail         `cmd:"" help:"Follow a journal, and disturb no one."`
	Peek   peek         `cmd:"" help:"Show entries, oldest first."`
	Replay replay       `cmd:"" help:"Put copies of entries into a queue."`
	Purge  purgeJournal `cmd:"" help:"Delete all entries."`

	Cursors      listCursors  `cmd:"" help:"List a journal's cursors, with the lag and the losses of each."`
	DeleteCursor deleteCursor `cmd:"" help:"Forget a cursor, so that the journal keeps nothing for it."`
}

// A journalName is a queue's name. The journal's own, with its suffix, is taken too.
type journalName struct{ queue name }

func (j *journalName) UnmarshalText(text []byte) error {
	queue, _ := journalOf(string(text))
	return j.queue.UnmarshalText([]byte(queue))
}

type listJournals struct{ scope }

func (c *listJournals) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return list(ctx, env, b, c.route(b, "journals"), c.heading("QUEUE ENABLED ENTRIES SIZE BLOBS NEWEST SPIES CURSORS LAG"), func(j view.Journal) []any {
		var lag int64
		for _, cursor := range j.CursorDetails {
			lag = max(lag, cursor.Lag)
		}
		return c.cells(j.VHost, j.Queue, j.Enabled, j.Entries, cli.Size(j.Bytes), cli.Size(j.BlobBytes), j.Newest, j.Spies, len(j.Cursors), lag)
	})
}

const entryColumns = "LOOKUP-ID CONSUMED BY TAG ID TYPE SIZE BODY"

func entryRow(m view.Message) []any {
	return []any{m.LookupID, moment(m.ConsumedAt), m.ConsumedBy, m.AppSpecific, m.Properties.MessageID, m.Properties.Type, cli.Size(m.PayloadBytes), preview(m)}
}

type peek struct {
	Queue journalName `arg:""`
	After uint64      `placeholder:"LOOKUP-ID" help:"Start behind this entry."`
	pager
}

func (c *peek) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	more, err := c.gather(ctx, env, b, route(b, "journals", c.Queue.queue), url.Values{"after": {fmt.Sprint(c.After)}})
	if err != nil {
		return err
	}
	if more {
		defer env.Done("There are more: go on with --after %d.", c.found[len(c.found)-1].LookupID)
	}
	return printList(env, c.found, entryColumns, entryRow)
}

type replay struct {
	Queue     journalName `arg:""`
	LookupIDs []uint64    `arg:"" optional:"" name:"lookup-id"`
	All       bool        `help:"Every entry."`
	From      uint64      `placeholder:"LOOKUP-ID" help:"With --all or a filter, start at this entry."`
	To        name        `placeholder:"QUEUE" help:"Put them here, and not into the journal's own queue."`
	filter
}

func (c *replay) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	if c.All == (c.given() || len(c.LookupIDs) > 0) {
		return cli.Exitf(cli.Usage, "say which entries: give lookup ids or a filter, or else --all")
	}
	path := route(b, "journals", c.Queue.queue, "replay") + "?"
	if c.From > 0 {
		if len(c.LookupIDs) > 0 {
			return cli.Exitf(cli.Usage, "give lookup ids or --from, not both")
		}
		path += fmt.Sprintf("from=%d&", c.From)
	}
	answer, err := c.choose(ctx, b, path, view.Choice{LookupIDs: c.LookupIDs, To: string(c.To)})
	if err != nil {
		return err
	}
	if answer.BodyDropped > 0 {
		env.Warn("passed over %s, as retention has dropped the blobs", counted(answer.BodyDropped, "entry"))
	}
	if answer.Count+answer.Left == 0 && !c.All {
		return cli.Exitf(cli.NotFound, "no entry in the journal of queue %q matches", c.Queue.queue)
	}
	advice := fmt.Sprintf("make room, and go on with --from %d", answer.ResumeFrom)
	if len(c.LookupIDs) > 0 {
		advice = fmt.Sprintf("make room, and give the lookup ids from %d on again", answer.ResumeFrom)
	}
	summary := fmt.Sprintf("Replayed %s into queue %q.", counted(answer.Count, "entry"), cmp.Or(c.To, c.Queue.queue))
	return reportResent(env, answer, "entry", summary, advice)
}

type listCursors struct {
	Queue journalName `arg:""`
}

func (c *listCursors) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return list(ctx, env, b, route(b, "journals", c.Queue.queue, "cursors"), "NAME LOOKUP-ID LAG SPIES MISSED MISSED-BODIES LAST-MISSED", func(x view.Cursor) []any {
		return []any{x.Name, x.LookupID, x.Lag, x.Spies, x.Missed, x.MissedBodies, moment(x.MissedAt)}
	})
}

type deleteCursor struct {
	Queue  journalName `arg:""`
	Cursor name        `arg:""`
}

func (c *deleteCursor) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return done(env, b.Delete(ctx, route(b, "journals", c.Queue.queue, "cursors", c.Cursor)), "Deleted cursor %q.", c.Cursor)
}

type purgeJournal struct {
	Queue journalName `arg:""`
}

func (c *purgeJournal) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	var answer view.Count
	if err := b.Call(ctx, http.MethodDelete, route(b, "journals", c.Queue.queue), nil, &answer); err != nil {
		return err
	}
	return report(env, answer.Count, "Purged %s.", counted(answer.Count, "entry"))
}

package admin

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

type check struct {
	Holes bool `help:"List only the holes in the topology."`
	scope
}

func (c *check) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	kind := "attention"
	if c.Holes {
		kind = "holes"
	}
	var problems []view.Problem
	if err := b.Get(ctx, c.route(b, kind), &problems); err != nil {
		return err
	}
	if len(problems) == 0 && !env.JSON {
		env.Done("No problems were found.")
		return nil
	}
	err := printList(env, problems, c.heading("PROBLEM KIND NAME DETAIL"), func(p view.Problem) []any {
		return c.cells(p.VHost, p.Problem, p.Kind, p.Name, p.Text)
	})
	if err == nil && len(problems) > 0 {
		return cli.Exitf(cli.Problems, "found %s", counted(len(problems), "problem"))
	}
	return err
}

type discards struct {
	Reason name `placeholder:"REASON" help:"Only this reason, such as unroutable or expired."`
	scope
}

func (c *discards) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	path := c.route(b, "discards") + "?reason=" + url.QueryEscape(string(c.Reason))
	return list(ctx, env, b, path, c.heading("TIME REASON KIND NAME KEY ID TYPE SIZE"), func(d view.Discard) []any {
		return c.cells(d.VHost, moment(d.At), d.Reason, d.Kind, exchangeName(d.Name), d.RoutingKey, d.MessageID, d.Type, cli.Size(d.PayloadBytes))
	})
}

type find struct {
	ID          name `arg:"" name:"id" help:"The message id."`
	Correlation bool `help:"Take it as a correlation id, and find the whole conversation."`
	scope
}

func (c *find) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	found, err := c.allPages(ctx, b)
	if err != nil {
		return err
	}
	if found.Truncated {
		env.Warn("the search stopped at its limit, so there may be more")
	}
	if found.Total == 0 {
		notFound := cli.Exitf(cli.NotFound, "no queue, journal or discard has the id %q; %s", c.ID, strings.Join(c.blindSpots(found.Unseen), "; "))
		return cmp.Or(env.Print(found, cli.Table{}), notFound)
	}
	return env.Print(found, c.table(found))
}

func (c *find) allPages(ctx context.Context, b *remote.Broker) (all view.Found, err error) {
	query := url.Values{"id": {string(c.ID)}, "limit": {"1000"}}
	if c.Correlation {
		query["correlation_id"] = query["id"]
		delete(query, "id")
	}
	for {
		var page view.Found
		if err := b.Get(ctx, c.route(b, "find")+"?"+query.Encode(), &page); err != nil {
			return all, err
		}
		page.Queues, page.Journals, page.Discards = slices.Insert(page.Queues, 0, all.Queues...), slices.Insert(page.Journals, 0, all.Journals...), slices.Insert(page.Discards, 0, all.Discards...)
		all = page
		if page.Next == nil {
			return all, nil
		}
		query.Set("after", *page.Next)
	}
}

// table has the steps in the order of sending.
func (c *find) table(found view.Found) cli.Table {
	type row struct {
		step  int
		cells []any
	}
	var rows []row
	for _, s := range found.Queues {
		rows = append(rows, row{s.Step, c.cells(s.VHost, "queue", s.Queue, moment(s.Message.ArrivedAt), fmt.Sprintf("%s, ref %s", s.Message.State, s.Message.Ref))})
	}
	for _, s := range found.Journals {
		kind, what := "journal", fmt.Sprintf("consumed by %s, lookup id %d", s.Message.ConsumedBy, s.Message.LookupID)
		if offset := s.Message.StreamOffset; offset != nil {
			kind, what = "stream", fmt.Sprintf("offset %d, lookup id %d", *offset, s.Message.LookupID)
		}
		rows = append(rows, row{s.Step, c.cells(s.VHost, kind, s.Queue, moment(s.Message.ConsumedAt), what)})
	}
	for _, d := range found.Discards {
		rows = append(rows, row{d.Step, c.cells(d.VHost, d.Kind, exchangeName(d.Name), moment(d.At), "discarded: "+d.Reason)})
	}
	slices.SortStableFunc(rows, func(a, b row) int { return cmp.Compare(a.step, b.step) })
	t := cli.NewTable(strings.Fields(c.heading("WHERE NAME TIME WHAT"))...)
	for _, r := range rows {
		t.Add(r.cells...)
	}
	return t
}

func (c *find) blindSpots(unseen view.Unseen) []string {
	spots := []string{"a message that was consumed without a journal leaves no trace"}
	if !c.All {
		spots = append(spots, "only one virtual host was searched")
	}
	if unseen.VHosts+unseen.Unreadable > 0 {
		spots = append(spots, "you may not read all that there is")
	}
	if unseen.Forgotten > 0 || unseen.Crowded {
		spots = append(spots, "older discards are no longer in the log")
	}
	return spots
}

package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"net/url"
	"strconv"
	"strings"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// previewBytes is how much of a body a table shows.
const previewBytes = 60

// A filter picks messages by their envelopes. All that is given must match.
type filter struct {
	ID            name           `group:"Filter" name:"id" placeholder:"ID" help:"Only this message id."`
	CorrelationID name           `group:"Filter" name:"correlation-id" placeholder:"ID" help:"Only this correlation id."`
	Type          name           `group:"Filter" placeholder:"NAME" help:"Only this message type."`
	AppSpecific   []uint32       `group:"Filter" placeholder:"TAG" help:"Only these tags."`
	Header        []headerFilter `group:"Filter" short:"H" sep:"none" placeholder:"NAME[=TEXT]" help:"Only with this header. Repeat it for more."`
}

func (f *filter) query() url.Values {
	query := url.Values{}
	for key, value := range map[string]name{"message_id": f.ID, "correlation_id": f.CorrelationID, "type": f.Type} {
		if value != "" {
			query.Set(key, string(value))
		}
	}
	for _, tag := range f.AppSpecific {
		query.Add("app_specific", fmt.Sprint(tag))
	}
	for _, header := range f.Header {
		query.Add("header", string(header))
	}
	return query
}

func (f *filter) given() bool { return len(f.query()) > 0 }

// selects is the broker's filter, for a message that is already here. The broker has applied the tags.
func (f *filter) selects(p *message.Properties) bool {
	is := func(want name, got []byte) bool { return want == "" || string(want) == string(got) }
	for _, header := range f.Header {
		key, want, valued := strings.Cut(string(header), "=")
		if value, ok := p.Headers.Get(key); !ok || valued && value.String() != want {
			return false
		}
	}
	return is(f.ID, p.MessageID) && is(f.CorrelationID, p.CorrelationID) && is(f.Type, p.Type)
}

// A pager gathers copies of messages, over as many pages as it takes.
type pager struct {
	filter
	Limit count `short:"n" default:"100" help:"Show no more than this many."`

	found []view.Message
}

// gather reads from the position after, and reports whether the limit has left some out.
func (p *pager) gather(ctx context.Context, env *cli.Env, b *remote.Broker, path string, query url.Values) (more bool, err error) {
	maps.Copy(query, p.query())
	if !env.JSON {
		query.Set("truncate", strconv.Itoa(previewBytes))
	}
	for {
		room := int(p.Limit) - len(p.found)
		query.Set("limit", strconv.Itoa(min(max(room, 1), math.MaxInt32)))
		var page struct {
			Messages []view.Message
			Next     json.RawMessage // a ref, or a lookup id
		}
		if err := b.Get(ctx, path+"?"+query.Encode(), &page); err != nil {
			return false, err
		}
		if room == 0 {
			return len(page.Messages) > 0, nil
		}
		p.found = append(p.found, page.Messages...)
		if len(page.Next) == 0 || string(page.Next) == "null" {
			return false, nil
		}
		query.Set("after", strings.Trim(string(page.Next), `"`))
	}
}

func preview(m view.Message) string {
	switch {
	case m.BodyDropped:
		return "(dropped)"
	case m.PayloadEncoding != view.EncodingString:
		return "(binary)"
	case int64(len(m.Payload)) < m.PayloadBytes:
		return m.Payload + "…"
	}
	return m.Payload
}

type browse struct {
	Queue name   `arg:""`
	State string `enum:"all,ready,deferred,unacked" default:"all" help:"One of ${enum}."`
	pager
}

func (c *browse) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	states := []string{c.State}
	if c.State == "all" {
		states = []string{"ready", "deferred", "unacked"}
	}
	for _, state := range states {
		more, err := c.gather(ctx, env, b, route(b, "queues", c.Queue, "messages"), url.Values{"state": {state}})
		if err != nil {
			return err
		}
		if more {
			defer env.Done("There are more: raise --limit.")
			break
		}
	}
	if q := (view.Queue{}); len(c.found) == 0 && b.Get(ctx, route(b, "queues", c.Queue), &q) == nil && q.Stream != nil {
		env.Warn("%q is a stream, whose messages `cloakroom journal peek` shows", c.Queue)
	}
	return printList(env, c.found, "REF STATE ID TYPE ARRIVED DUE ATTEMPTS SIZE BODY", func(m view.Message) []any {
		p := m.Properties
		return []any{m.Ref, m.State, p.MessageID, p.Type, moment(m.ArrivedAt), moment(m.DueAt), m.Attempts, cli.Size(m.PayloadBytes), preview(m)}
	})
}

// choose asks the broker to act on the messages that are listed, or else on all that the filter selects.
// The filter's query is appended to path. A route that only deletes answers with just the count.
func (f *filter) choose(ctx context.Context, b *remote.Broker, path string, choice view.Choice) (answer view.Resent, err error) {
	choice.All = len(choice.Refs)+len(choice.LookupIDs) == 0
	if !choice.All && f.given() {
		return answer, cli.Exitf(cli.Usage, "name the messages or give a filter, not both")
	}
	err = b.Post(ctx, path+f.query().Encode(), choice, &answer)
	return answer, err
}

// reportResent is report for a redrive or a replay. It fails if some were left, with the advice.
func reportResent(env *cli.Env, answer view.Resent, noun, summary, advice string) error {
	if !env.JSON {
		env.Done("%s", summary)
	} else if err := env.PrintJSON(answer); err != nil {
		return err
	}
	if answer.Left > 0 {
		return cli.Exitf(cli.Rejected, "%s did not fit in %q: %s", counted(answer.Left, noun), strings.Join(answer.Full, ", "), advice)
	}
	return nil
}

type redrive struct {
	Queue name   `arg:"" help:"The error or dead-letter queue."`
	To    name   `placeholder:"QUEUE" help:"Send them here, and not each to the queue that it came from."`
	Ref   []name `sep:"none" placeholder:"REF" help:"Only the message that 'queues browse' calls so. Repeat it for more."`
	filter
}

func (c *redrive) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	answer, err := c.choose(ctx, b, route(b, "queues", c.Queue, "redrive")+"?", view.Choice{Refs: texts(c.Ref), To: string(c.To)})
	if err != nil {
		return err
	}
	if answer.Count+answer.Left == 0 && (c.given() || len(c.Ref) > 0) {
		return cli.Exitf(cli.NotFound, "no ready message in queue %q matches", c.Queue)
	}
	return reportResent(env, answer, "message", fmt.Sprintf("Redrove %s.", counted(answer.Count, "message")),
		fmt.Sprintf("what is left stays in queue %q, so make room and redrive again", c.Queue))
}

// waiting picks the messages to cancel or reschedule.
type waiting struct {
	Queue     name   `arg:""`
	MessageID name   `arg:"" optional:"" name:"message-id"`
	Ref       []name `sep:"none" placeholder:"REF" help:"The message that 'queues browse' calls so. Repeat it for more."`
	All       bool   `help:"Every message in that state."`
	State     string `enum:"deferred,ready" default:"deferred" help:"One of ${enum}."`
	filter
}

// act posts the choice to path, and returns how many messages that hit.
func (c *waiting) act(ctx context.Context, b *remote.Broker, path string, choice view.Choice) (int64, error) {
	if c.MessageID != "" && c.ID != "" {
		return 0, cli.Exitf(cli.Usage, "give the message id once: as an argument, or with --id")
	}
	c.ID = cmp.Or(c.MessageID, c.ID)
	if c.All == (c.given() || len(c.Ref) > 0) {
		return 0, cli.Exitf(cli.Usage, "say which messages: give a message id, a filter or --ref, or else --all")
	}
	choice.Refs = texts(c.Ref)
	answer, err := c.choose(ctx, b, path+"?state="+c.State+"&", choice)
	if err == nil && answer.Count == 0 && !c.All {
		err = cli.Exitf(cli.NotFound, "no %s message in queue %q matches", c.State, c.Queue)
	}
	return answer.Count, err
}

type cancel struct{ waiting }

func (c *cancel) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	count, err := c.act(ctx, b, route(b, "queues", c.Queue, "messages", "delete"), view.Choice{})
	if err != nil {
		return err
	}
	return report(env, count, "Cancelled %s.", counted(count, "message"))
}

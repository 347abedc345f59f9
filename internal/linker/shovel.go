package linker

import (
	"cmp"
	"context"
	"errors"

	"github.com/cloakroom-mq/cloakroom/internal/ferry"
	"github.com/cloakroom-mq/cloakroom/internal/link"
	"github.com/cloakroom-mq/cloakroom/internal/linkdef"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// pump makes the pump of a run of any kind.
func (k *Linker) pump(r *run) *ferry.Pump {
	from, to := &end{linker: k, plan: r.plan, uris: r.sourceURIs()}, &end{linker: k, plan: r.plan, uris: r.destinationURIs()}
	pace := cmp.Or(r.shovel.Pace, r.source.Pace)
	p := &ferry.Pump{From: from.dial, To: to.dial, Name: "link " + r.id(), Prefetch: pace.Prefetch, LongestPause: pace.LongestPause, Gauge: r.gauge}
	p.Queue, _ = r.sourceQueue()
	switch r.kind {
	case view.LinkShovel:
		k.fitShovel(r, p, from, to)
	case view.LinkExchange:
		k.fitExchange(r, p, from)
	default:
		k.fitQueue(r, p, from)
	}
	return p
}

func (k *Linker) fitShovel(r *run, p *ferry.Pump, from, to *end) {
	s := &r.shovel
	p.Arguments, p.Shape, p.Bookmark = s.ConsumerArguments, k.shapeShovelled(r), bookmark{k.config.Leader, r.parameter}
	if s.DeleteAfter != linkdef.Never {
		p.Limit = limitOf(s.DeleteAfter, p.Queue)
	}
	from.prepare = needQueue(s.From)
	if s.From.Queue == "" {
		only := binding{key: textOf(s.From.Key)}
		t := &tap{queue: p.Queue, arguments: s.From.QueueArguments, exchange: *s.From.Exchange, wanted: func() (bindings, error) {
			return bindings{only.identity(): only}, nil
		}}
		from.prepare, p.Attend = t.open, t.keepUp
	}
	switch {
	case s.To.Queue != "":
		p.Route, to.prepare = ferry.ToQueue, needQueue(s.To)
	case s.To.Exchange == nil:
		p.Route = ferry.AsPublished
	case *s.To.Exchange == "" && s.To.Key != nil:
		p.Route = ferry.ToQueue
	default:
		p.Route = ferry.ToExchange
	}
	if s.WouldCircle() {
		keepApart(p)
	}
}

var errCircle = errors.New("the destination is the same place, so its messages would go round for ever: give another dest-queue or dest-exchange, or a src-delete-after")

// keepApart has a pump fail while its ends are one virtual host of one Cloakroom, by whatever URIs.
func keepApart(p *ferry.Pump) {
	dialFrom, dialTo := p.From, p.To
	var to ferry.Conn // which is dialled first
	p.To = func(ctx context.Context) (_ ferry.Conn, err error) {
		to, err = dialTo(ctx)
		return to, err
	}
	p.From = func(ctx context.Context) (ferry.Conn, error) {
		from, err := dialFrom(ctx)
		if err != nil || from.ClusterID == "" || from.ClusterID != to.ClusterID || from.Dialer.VirtualHost != to.Dialer.VirtualHost {
			return from, err
		}
		_ = from.Close() // it holds nothing
		return ferry.Conn{}, errCircle
	}
}

func textOf(given *string) string { return *cmp.Or(given, new(string)) }

func needQueue(e linkdef.End) func(context.Context, ferry.Conn) error {
	return func(ctx context.Context, c ferry.Conn) error {
		if e.Predeclared {
			return nil
		}
		return ensureQueue(ctx, c, e.Queue, e.QueueArguments)
	}
}

func ensureQueue(ctx context.Context, c ferry.Conn, name string, arguments field.Table) error {
	return ferry.Ensure[*wire.QueueDeclareOk](ctx, c, &wire.QueueDeclare{Queue: name, Passive: true}, &wire.QueueDeclare{Queue: name, Durable: true, Arguments: arguments})
}

// limitOf measures the length of the queue only at the first connection.
func limitOf(deleteAfter int64, queue string) func(context.Context, ferry.Conn, int64) (int64, error) {
	total := deleteAfter
	return func(ctx context.Context, from ferry.Conn, moved int64) (int64, error) {
		if total == linkdef.QueueLength {
			found, err := link.Call[*wire.QueueDeclareOk](ctx, from.Conn, &wire.QueueDeclare{Queue: queue, Passive: true})
			if err != nil {
				return 0, err
			}
			total = int64(found.MessageCount)
		}
		return total - moved, nil
	}
}

func (k *Linker) shapeShovelled(r *run) func(*ferry.Message) bool {
	s := &r.shovel
	var note field.Value
	if s.ForwardHeaders {
		note = k.shovelNote(r)
	}
	return func(m *ferry.Message) bool {
		if s.To.Queue != "" {
			m.Exchange, m.Key = "", s.To.Queue
		} else {
			m.Exchange, m.Key = *cmp.Or(s.To.Exchange, &m.Exchange), *cmp.Or(s.To.Key, &m.Key)
		}
		if s.Properties != nil {
			s.Override(&m.Properties)
		}
		if s.ForwardHeaders {
			m.Properties.Headers = prepend(m.Properties.Headers, "x-shovelled", note)
		}
		if s.TimestampHeader {
			m.Properties.Headers = m.Properties.Headers.With("x-shovelled-timestamp", field.Int64(k.config.Leader.Config.Clock.Now().Unix()))
		}
		return true
	}
}

func (k *Linker) shovelNote(r *run) field.Value {
	from, to := r.shovel.From, r.shovel.To
	var note field.Table
	for _, pair := range [...][2]string{
		{"shovelled-by", k.config.ClusterName()}, {"shovel-type", "dynamic"}, {"shovel-name", r.name}, {"shovel-vhost", r.vhost},
		{"src-uri", from.URIs[0].String()}, {"src-queue", from.Queue}, {"src-exchange", textOf(from.Exchange)}, {"src-exchange-key", textOf(from.Key)},
		{"dest-uri", to.URIs[0].String()}, {"dest-queue", to.Queue}, {"dest-exchange", textOf(to.Exchange)}, {"dest-exchange-key", textOf(to.Key)},
	} {
		if pair[1] != "" {
			note = note.Append(pair[0], field.String(pair[1]))
		}
	}
	return field.Nested(note)
}

// prepend puts an entry at the head of the array under a name.
func prepend(t field.Table, name string, entry field.Value) field.Table {
	return t.With(name, field.Array(append([]field.Value{entry}, entriesOf(t, name)...)...))
}

func entriesOf(t field.Table, name string) []field.Value {
	v, _ := t.Get(name)
	entries, _ := v.Array()
	return entries
}

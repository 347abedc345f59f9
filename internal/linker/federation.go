package linker

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/ferry"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// As in RabbitMQ, these two list where a message has come from, and where a binding has. The latest is first.
const (
	receivedFrom = "x-received-from"
	boundFrom    = "x-bound-from"
)

var errOwnUpstream = errors.New("the queue is its own upstream")

// A stop is a place on the way of a message or a binding.
type stop struct{ cluster, clusterID, vhost, kind, name string }

func (k *Linker) here(r *run) stop {
	return stop{k.config.ClusterName(), k.config.ClusterID, r.vhost, r.kind, r.name}
}

func there(r *run, c ferry.Conn) stop {
	return stop{c.ClusterName, c.ClusterID, c.Dialer.VirtualHost, r.kind, r.remote}
}

func (s stop) entry() field.Table {
	entry := field.Table(nil).Append("cluster-name", field.String(s.cluster)).Append("vhost", field.String(s.vhost)).Append(s.kind, field.String(s.name))
	if s.clusterID != "" {
		entry = entry.Append("cluster-id", field.String(s.clusterID))
	}
	return entry
}

// isIn goes by the cluster's id where there is one, since two clusters may have been given one name.
func (s stop) isIn(v field.Value) bool {
	entry, _ := v.Table()
	text := func(key string) string {
		v, _ := entry.Get(key)
		text, _ := v.Text()
		return text
	}
	sameCluster := text("cluster-id") == s.clusterID && (s.clusterID != "" || text("cluster-name") == s.cluster)
	return sameCluster && text("vhost") == s.vhost && text(s.kind) == s.name
}

func receipt(r *run, m *ferry.Message) field.Table {
	return there(r, m.From).entry().Append("uri", field.String(m.From.URI)).Append("redelivered", field.Bool(m.Redelivered))
}

func (k *Linker) fitExchange(r *run, p *ferry.Pump, from *end) {
	here := k.here(r)
	t := &tap{queue: p.Queue, arguments: r.source.QueueArguments, exchange: r.remote, changed: r.redefined, declaration: declarationOf(r.remote, r.exchange)}
	from.prepare = func(ctx context.Context, c ferry.Conn) error {
		t.wanted = func() (bindings, error) { return k.bindingsFor(r, here, there(r, c)) }
		return t.open(ctx, c)
	}
	p.Route, p.Attend = ferry.ToExchange, t.keepUp
	p.Shape = func(m *ferry.Message) bool {
		way := entriesOf(m.Properties.Headers, receivedFrom)
		if int64(len(way)) >= r.source.MaxHops || slices.ContainsFunc(way, here.isIn) || there(r, m.From) == here {
			return false
		}
		m.Exchange, m.Properties.Headers = r.name, prepend(m.Properties.Headers, receivedFrom, field.Nested(receipt(r, m)))
		if !r.source.TrustUserID {
			ferry.DisownUser(&m.Properties)
		}
		return true
	}
}

// declarationOf returns that of an exchange which routes as x does. A delay would act twice.
func declarationOf(name string, x *state.Exchange) *wire.ExchangeDeclare {
	return &wire.ExchangeDeclare{Exchange: name, Type: string(x.Kind()), Durable: x.Durable, Arguments: x.Arguments.Without(state.DelayedTypeArgument)}
}

// bindingsFor returns the bindings that the upstream is to have for a federated exchange.
func (k *Linker) bindingsFor(r *run, here, upstream stop) (bindings, error) {
	l, wanted := k.config.Leader, bindings{}
	err := l.Do(func() error {
		v := l.State.VHosts[r.vhost]
		if v == nil {
			return nil
		}
		for local := range leader.Paced(l, v.Graph.From(r.name)) {
			if b, ok := passUp(local, r.source.MaxHops, here, upstream); ok {
				wanted[b.identity()] = b
			}
		}
		if l.Stopped() { // so the walk may have been cut short
			return leader.ErrStopped
		}
		return nil
	})
	return wanted, err
}

// passUp returns a binding as the upstream is to have it. One that another link has made here goes on only while it has
// hops left, and never to where it has been. Otherwise the bindings in a ring of brokers would keep each other alive.
func passUp(local exchange.Binding, maxHops int64, here, upstream stop) (binding, bool) {
	b, hops := binding{key: local.Key, arguments: local.Arguments}, maxHops
	way := entriesOf(b.arguments, boundFrom)
	if len(way) > 0 {
		latest, _ := way[0].Table()
		v, _ := latest.Get("hops")
		left, _ := message.Number(v)
		hops = min(left-1, maxHops)
	} else if strings.HasPrefix(local.Destination, federationPrefix) {
		hops = 0
	}
	if hops <= 0 || slices.ContainsFunc(way, upstream.isIn) {
		return b, false
	}
	v, _ := b.arguments.Get("x-match")
	if match, _ := v.Text(); !strings.HasSuffix(match, "-with-x") { // which would look for it among the headers
		b.arguments = prepend(b.arguments, boundFrom, field.Nested(here.entry().Append("hops", field.Int64(hops))))
	}
	return b, true
}

// fitQueue makes a link that is the last of the upstream queue's consumers, and takes only what is wanted here.
func (k *Linker) fitQueue(r *run, p *ferry.Pump, from *end) {
	from.prepare = func(ctx context.Context, c ferry.Conn) error {
		if there(r, c) == k.here(r) {
			return errOwnUpstream
		}
		return ensureQueue(ctx, c, r.remote, nil)
	}
	p.Route, p.Arguments = ferry.ToQueue, field.Table(nil).Append("x-priority", field.Int64(-1))
	p.Wanted = func(taking bool) bool { return k.isHungry(r, taking) }
	p.Shape = func(m *ferry.Message) bool {
		// A message may pass between queues any number of times, so each has one entry, with a count.
		way, visits := entriesOf(m.Properties.Headers, receivedFrom), int64(0)
		if i := slices.IndexFunc(way, there(r, m.From).isIn); i >= 0 {
			earlier, _ := way[i].Table()
			v, _ := earlier.Get("visit-count")
			visits, _ = message.Number(v)
			way = slices.Delete(way, i, i+1)
		}
		entry := field.Nested(receipt(r, m).Append("visit-count", field.Int64(visits+1)))
		m.Exchange, m.Key, m.Properties.Headers = "", r.name, m.Properties.Headers.With(receivedFrom, field.Array(slices.Insert(way, 0, entry)...))
		if !r.source.TrustUserID {
			ferry.DisownUser(&m.Properties)
		}
		return true
	}
}

// isHungry reports whether a federated queue has a consumer that waits for a message. Another link is none. Once it
// takes messages it goes on until a few have piled up, or it would stop and start with each.
func (k *Linker) isHungry(r *run, taking bool) (hungry bool) {
	const pile = 100
	l := k.config.Leader
	_ = l.Do(func() error { // at the end of the term nothing is wanted
		v := l.State.VHosts[r.vhost]
		if v == nil {
			return nil
		}
		if q := l.VHost(v).Queue(r.name); q != nil && q.PausedAt == 0 && (q.Ready().Count == 0 || taking && q.Ready().Count < pile) {
			hungry = slices.ContainsFunc(q.Consumers(), func(c *queue.Consumer) bool { return c.Priority >= 0 })
		}
		return nil
	})
	return hungry
}

package accounting

import (
	"fmt"
	"maps"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
	"github.com/cloakroom-mq/cloakroom/journal"
	"github.com/cloakroom-mq/cloakroom/queue"
)

const (
	vhost = "/"
	// The exchange front leads to fanout and to direct, whose alternate is spare.
	fanout, direct, front, spare = "fanout", "direct", "front", "spare"
)

var (
	queueNames    = []string{"a", "b", "c", "dead"}
	administrator = access.Identity{Name: access.Guest, Tags: []string{"administrator"}}
)

func (r *run) operator() admin.Operator { return r.admin.Operator(administrator, "node") }

func (r *run) firstDefinitions() *state.Define {
	d := access.FirstDefinitions()
	d.Exchanges = []state.Exchange{
		{VHost: vhost, Name: fanout, Type: "fanout"}, {VHost: vhost, Name: front, Type: "fanout"}, {VHost: vhost, Name: spare, Type: "fanout"},
		{VHost: vhost, Name: direct, Type: "direct", Arguments: field.Table(nil).Append("alternate-exchange", field.String(spare))},
	}
	d.Bindings = []state.Binding{
		{VHost: vhost, Source: front, Destination: fanout, ToExchange: true}, {VHost: vhost, Source: front, Destination: direct, ToExchange: true},
	}
	for _, name := range queueNames {
		d.Queues = append(d.Queues, state.QueueDef{VHost: vhost, Name: name, Durable: true, Arguments: r.anySettings("x-")})
		d.Bindings = append(d.Bindings, r.anyBinding(name))
	}
	d.Queues, d.Bindings, d.Schedules = append(d.Queues, r.anyStream()), append(d.Bindings, streamBinding), []state.ScheduleDef{r.anySchedule()}
	return d
}

// anySettings returns arguments, or without the prefix the definition of a policy.
func (r *run) anySettings(prefix string) (settings field.Table) {
	set := func(key string, v field.Value) { settings = settings.Append(prefix+key, v) }
	sometimes := func(odds int, key string, values ...int64) {
		if r.chance(odds) {
			set(key, field.Int64(pick(r, values...)))
		}
	}
	sometimes(2, "max-length", 1, 3, 6)
	sometimes(8, "max-length-bytes", 200)
	sometimes(4, "message-ttl", 0, 4000, 20_000)
	sometimes(12, "expires", 8000)
	sometimes(4, "max-priority", 2)
	sometimes(3, "dedup-window", 30_000)
	sometimes(2, "delivery-limit", 0, 0, 1)
	set("overflow", field.String(pick(r, "drop-head", "reject-publish", "reject-publish-dlx")))
	set("journal", field.Bool(r.chance(2)))
	set("journal-max-age", field.Int64(pick[int64](r, 20_000, 600_000)))
	if r.chance(3) {
		set("retry-delays", field.String("2s"))
	}
	if r.chance(2) {
		set("group-by", field.String("header:"+groupHeader))
	}
	switch r.random.IntN(4) {
	case 0:
		set("dead-letter-exchange", field.String(pick(r, direct, spare, "missing")))
	case 1, 2:
		set("dead-letter-exchange", field.String(""))
		set("dead-letter-routing-key", field.String(pick(r, "dead", "dead", "a")))
	}
	return settings
}

func (r *run) anyBinding(queue string) state.Binding {
	return state.Binding{VHost: vhost, Source: pick(r, fanout, fanout, direct, spare), Destination: queue, Key: queue}
}

// anyQueue may name one that does not exist, or one that the broker has made.
func (r *run) anyQueue() string {
	if v := r.ledger.books.VHosts[vhost]; v != nil && len(v.Queues) > 0 && r.chance(2) {
		return pick(r, slices.Sorted(maps.Keys(v.Queues))...)
	}
	return pick(r, queueNames...)
}

func declare(r *run, c *connection) {
	def := state.QueueDef{Name: pick(r, queueNames...), Durable: true, AutoDelete: r.chance(6), Arguments: r.anySettings("x-")}
	exclusive, binding := r.chance(12), r.anyBinding(def.Name)
	r.do(c, fmt.Sprint("declare ", def.Name, " and bind it to ", binding.Source), func() error {
		if status, err := c.session.DeclareQueue(def, exclusive); err != nil || !status.Created {
			return nil // it exists, most likely with other arguments
		}
		return c.session.Bind(binding)
	})
}

func bind(r *run, c *connection) {
	b := r.anyBinding(pick(r, queueNames...))
	r.do(c, "bind "+b.Destination+" to "+b.Source, func() error { return c.session.Bind(b) })
}

// bindMany gives a queue more bindings than one command can remove.
func bindMany(r *run, c *connection) {
	if !r.chance(30) {
		return
	}
	o, d, name := r.operator(), &state.Define{}, pick(r, queueNames...)
	for i := range 4200 {
		d.Bindings = append(d.Bindings, state.Binding{VHost: vhost, Source: direct, Destination: name, Key: fmt.Sprint(i)})
	}
	r.do(c, "bind "+name+" many times", func() error {
		return o.Import(func(*state.Machine) (*state.Define, error) { return d, nil }, false)
	})
}

func unbind(r *run, c *connection) {
	b := r.anyBinding(pick(r, queueNames...))
	r.do(c, "unbind "+b.Destination+" from "+b.Source, func() error {
		_, err := c.session.Unbind(b)
		return err
	})
}

func deleteQueue(r *run, c *connection) {
	name, ifUnused, ifEmpty := r.anyQueue(), r.chance(4), !r.chance(4)
	r.do(c, fmt.Sprint("delete ", name, ", if empty: ", ifEmpty), func() error {
		_, _, err := c.session.DeleteQueue(name, ifUnused, ifEmpty)
		return err
	})
	// Chance alone would seldom send a dead letter after the deletion.
	for _, other := range r.clients {
		r.observe()
		if conn := other.connection; other.role == worker && conn != nil && !conn.busy() {
			settle(r, conn)
		}
	}
}

func purge(r *run, c *connection) {
	name := r.anyQueue() + pick(r, "", "", journal.Suffix)
	r.do(c, "purge "+name, func() error {
		_, err := c.session.Purge(name)
		return err
	})
}

func setPolicy(r *run, c *connection) {
	o, p := r.operator(), state.Policy{VHost: vhost, Name: "policy", Pattern: pick(r, allButTheStream, "^a", "^[bc]"), ApplyTo: "queues", Definition: r.anySettings("")}
	if r.chance(3) {
		r.do(c, "delete the policy", func() error { return o.DeletePolicy(vhost, p.Name, false) })
		return
	}
	r.do(c, fmt.Sprint("set a policy for ", p.Pattern, ": ", field.Nested(p.Definition)), func() error {
		_, err := o.PutPolicy(p)
		return err
	})
}

// withFirstRefs acts on the first few messages that browsing shows.
func withFirstRefs(c *connection, name string, in queue.State, act func([]admin.Ref) error) error {
	found, _, err := c.session.Browse(name, in, admin.Filter{}, "", 3)
	if err != nil {
		return err
	}
	var refs []admin.Ref
	for _, m := range found {
		refs = append(refs, m.Ref)
	}
	return act(refs)
}

func deleteMessages(r *run, c *connection) {
	name, in := r.anyQueue(), pick(r, queue.Ready, queue.Deferred)
	r.do(c, fmt.Sprint("delete ", in, " messages of ", name), func() error {
		return withFirstRefs(c, name, in, func(refs []admin.Ref) error {
			_, err := c.session.Discard(name, refs)
			return err
		})
	})
}

func redrive(r *run, c *connection) {
	name, to := r.anyQueue(), pick(r, "", r.anyQueue())
	r.do(c, "redrive from "+name+" to "+to, func() error {
		return withFirstRefs(c, name, queue.Ready, func(refs []admin.Ref) error {
			_, err := c.session.Redrive(name, admin.Choice{Refs: refs}, to)
			return err
		})
	})
}

func replay(r *run, c *connection) {
	name, to, books := pick(r, queueNames...), r.anyQueue(), r.ledger.books
	var ids []uint64
	books.Lock()
	if j := books.Journal(vhost, name); j != nil {
		books.Entries.Scan(&j.Entries, 0, nil, func(e journal.Entry) bool {
			r.ledger.sentOf(message.Decode(e.Envelope)).replays++
			ids = append(ids, e.LookupID)
			return len(ids) < 2
		})
	}
	books.Unlock()
	r.do(c, fmt.Sprint("replay ", ids, " of ", name, " to ", to), func() error {
		_, err := c.session.Replay(name, ids, to)
		return err
	})
}

func deleteVHost(r *run, c *connection) {
	if o := r.operator(); r.chance(20) {
		r.do(c, "delete the virtual host", func() error { return o.DeleteVHost(vhost) })
	}
}

func (r *run) restoreVHost() {
	r.note("the virtual host is made again")
	definitions := r.firstDefinitions()
	definitions.Users = nil
	r.await("the definitions", func() error {
		return r.admin.Leader.Define(func(*state.Machine) (*state.Define, error) { return definitions, nil })
	})
}

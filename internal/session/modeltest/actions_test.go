package modeltest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/session"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
	"github.com/cloakroom-mq/cloakroom/journal"
	"github.com/cloakroom-mq/cloakroom/queue"
)

var actions = slices.Concat(
	often(14, (*run).publish), often(6, (*run).receive), often(12, (*run).answer), often(4, (*run).wait), often(2, (*run).spy),
	[]func(*run){
		(*run).ackAll, (*run).ackAll, (*run).takeAtOnce, (*run).reconnect, (*run).restart, (*run).checkpoint, (*run).purge,
		(*run).discard, (*run).redrive, (*run).replay, (*run).takeEntry, (*run).deleteCursor,
	},
)

func often(times int, action func(*run)) []func(*run) {
	return slices.Repeat([]func(*run){action}, times)
}

func (r *run) publish() {
	name := fmt.Sprint("m", r.step)
	n := note{
		body: name + strings.Repeat(".", pick(r, 0, 0, 150)), id: pick(r, name, name, "a", "b"),
		priority: pick[uint8](r, 0, 0, 1, 2, 255), tag: pick[uint32](r, 0, 1, 2, 3),
	}
	p := message.Properties{Type: []byte(name), MessageID: []byte(n.id), Priority: n.priority}
	p.Headers = p.Headers.Append(message.HeaderAppSpecific, field.Int64(int64(n.tag)))
	if pick(r, true, false, false) {
		n.journal = pick(r, true, false)
		n.noJournal, p.Headers = !n.journal, p.Headers.Append(message.HeaderJournal, field.Bool(n.journal))
	}
	if wait := pick[int64](r, 0, 0, 0, -epoch, epoch, 4*epoch); wait != 0 {
		n.due = r.model.now + wait
		p.Headers = p.Headers.Append(message.HeaderIgnoreUntil, field.Int64(n.due))
	}
	switch ttl := pick[int64](r, epoch, 2*epoch, 10*epoch); r.random.IntN(5) {
	case 0:
		n.expiresAt, p.Expiration = max(n.due, r.model.now)+ttl, fmt.Append(nil, ttl)
	case 1:
		n.expiresAt = r.model.now + ttl
		p.Headers = p.Headers.Append(message.HeaderExpiresAt, field.Int64(n.expiresAt))
	}
	r.t.Logf("publish %s with %v, expiration %s, id %s, priority %d", name, field.Nested(p.Headers), p.Expiration, n.id, n.priority)
	same(r.t, "confirmed", []bool{r.client.publish("work", p, n.body)}, []bool{r.model.publish(r.work, n)})
}

// expect requires the deliveries to be the first of l's ready messages, and returns those.
func (r *run) expect(got []session.Delivery, l *line, most int) []*note {
	r.t.Helper()
	want := l.ready()
	want = want[:min(most, len(want))]
	same(r.t, "deliveries", each(got, func(d session.Delivery) string { return string(d.Body) }), each(want, func(n *note) string { return n.body }))
	for i, n := range want {
		if got[i].Redelivered != n.delivered && (n.delivered || !n.suspect) {
			r.t.Fatalf("%s has redelivered = %v", nameOf(n.body), got[i].Redelivered)
		}
		n.held, n.delivered = true, true
	}
	return want
}

func (r *run) receive() {
	var got []session.Delivery
	prefetch := pick(r, 0, 1, 3)
	if slices.ContainsFunc(r.work.ready(), func(n *note) bool { return n.lost }) {
		prefetch = 0 // a consumer would put it on trial, which the model leaves to other tests
	}
	r.t.Log("receive with prefetch", prefetch)
	if prefetch == 0 {
		got = r.client.get("work", false)
	} else {
		got = r.client.fetch("work", prefetch, nil)
	}
	for i, n := range r.expect(got, r.work, max(prefetch, 1)) {
		r.held = append(r.held, heldNote{n, got[i].Tag})
	}
}

func (r *run) answer() {
	if len(r.held) == 0 {
		r.receive()
		return
	}
	i, how := r.random.IntN(len(r.held)), pick(r, "ack", "ack", "ack", "requeue", "requeue", "requeue", "reject", "release")
	h, ch := r.held[i], r.client.channel
	r.held = slices.Delete(r.held, i, i+1)
	r.t.Log(how, nameOf(h.body))
	switch how {
	case "ack":
		check(r.t, ch.Ack(h.tag, false))
		r.model.consume(r.work, h.note)
	case "requeue":
		check(r.t, ch.Nack(h.tag, false, true))
		r.model.fail(r.work, h.note, false)
	case "reject":
		check(r.t, ch.Nack(h.tag, false, false))
		r.model.deadLetter(r.work, h.note, true)
	case "release":
		check(r.t, ch.Release(h.tag, false))
		h.held = false
	}
}

func (r *run) ackAll() {
	r.t.Log("ack all")
	check(r.t, r.client.channel.Ack(0, true))
	for _, h := range r.held {
		r.model.consume(r.work, h.note)
	}
	r.held = nil
}

func (r *run) anyLine() *line { return r.model.lines[pick(r, r.model.names()...)] }

func (r *run) takeAtOnce() {
	l := r.anyLine()
	r.t.Log("get with no ack from", l.name)
	for _, n := range r.expect(r.client.get(l.name, true), l, 1) {
		r.model.consume(l, n)
	}
}

func (r *run) wait() {
	epochs := pick[int64](r, 1, 1, 1, 1, 1, 1, 2, 2, 5, 5, 90) // the last is over a day
	r.t.Log("wait", epochs)
	r.advance(epochs * epoch)
}

func (r *run) handBack(lost bool) {
	for _, h := range r.held {
		h.held = false
		if lost {
			r.model.lose(r.work, h.note, len(r.held))
		}
	}
	r.held, r.client = nil, r.node.connect()
}

func (r *run) reconnect() {
	lost := pick(r, true, false) && !slices.ContainsFunc(r.held, func(h heldNote) bool { return h.lost })
	r.t.Log("reconnect, lost:", lost)
	r.client.session.Close(lost)
	r.handBack(lost)
}

func (r *run) restart() {
	crash, downtime := pick(r, true, true, false), pick[int64](r, 0, 2*epoch)
	if !r.mayLeap() {
		downtime = 0
	}
	r.t.Log("restart, crash:", crash, "down for", downtime/epoch)
	r.node.restart(crash, func() { r.setClock(r.model.now + downtime) })
	r.handBack(false)
	for _, l := range r.model.lines {
		l.sharedLossAt = 0
		for _, n := range l.notes {
			n.suspect = true
		}
	}
}

func (r *run) checkpoint() {
	r.t.Log("checkpoint")
	_, err := r.node.machine.Checkpoint()
	check(r.t, err)
}

func (r *run) purge() {
	l := r.anyLine()
	name, want := l.name, len(l.notes)-len(l.unacked())
	if pick(r, true, false, false) {
		name, want, l.entries = name+journal.Suffix, len(l.entries), nil
	} else {
		l.notes = l.unacked()
	}
	r.t.Log("purge", name)
	count, err := r.client.session.Purge(name)
	check(r.t, err)
	same(r.t, "purged", []int64{count}, []int64{int64(want)})
}

func (r *run) discard() {
	in, notes := queue.Deferred, r.work.deferred()
	if len(notes) == 0 {
		in, notes = queue.Ready, r.work.ready()
	}
	if len(notes) > 0 {
		i := r.random.IntN(len(notes))
		r.t.Log("discard", nameOf(notes[i].body))
		_, err := r.client.session.Discard("work", []admin.Ref{r.client.browse("work", in)[i].Ref})
		check(r.t, err)
		r.work.remove(notes[i])
	}
}

func (r *run) redrive() {
	from := r.model.lines["dead"]
	if parking := r.model.lines["work.error"]; parking != nil {
		from = parking
	}
	notes := from.ready()
	if len(notes) == 0 {
		return
	}
	r.t.Log("redrive from", from.name)
	chosen := admin.Choice{All: true, In: queue.Ready}
	if pick(r, true, false) {
		notes, chosen = notes[:1], admin.Choice{Refs: []admin.Ref{r.client.browse(from.name, queue.Ready)[0].Ref}}
	}
	got, err := r.client.session.Redrive(from.name, chosen, "")
	check(r.t, err)
	var moved int64
	for _, n := range notes {
		if r.work.hasRoom() {
			moved++
			from.remove(n)
			r.model.addAfresh(r.work, *n, nil)
		}
	}
	same(r.t, "moved and left", []int64{got.Count, got.Left}, []int64{moved, int64(len(notes)) - moved})
}

func (r *run) replay() {
	if len(r.work.entries) == 0 {
		return
	}
	e := pick(r, r.work.entries...)
	r.t.Log("replay", e.lookupID)
	got, err := r.client.session.Replay("work", []uint64{e.lookupID}, "")
	same(r.t, fmt.Sprint("refused and left: ", err), []bool{err != nil, got.Left > 0}, []bool{e.stripped, !e.stripped && !r.work.hasRoom()})
	if got.Count > 0 {
		r.model.addAfresh(r.work, e.note, nil)
	}
}

func (r *run) expectEntries(got []session.Delivery, want []copyOfNote) {
	r.t.Helper()
	same(r.t, "entries", each(got, func(d session.Delivery) string {
		id, _ := header(d.Properties, message.HeaderLookupID)
		return fmt.Sprint(id, " ", string(d.Body))
	}), each(want, func(e copyOfNote) string {
		if e.stripped {
			e.body = ""
		}
		return fmt.Sprint(e.lookupID, " ", e.body)
	}))
}

func (r *run) takeEntry() {
	r.t.Log("take an entry")
	count := min(1, len(r.work.entries))
	r.expectEntries(r.client.get("work"+journal.Suffix, true), r.work.entries[:count])
	r.work.entries = r.work.entries[count:]
}

// spy reads on from a durable cursor, and acknowledges some of what it gets.
func (r *run) spy() {
	const prefetch = 3
	arguments := field.Table(nil).Append("x-cursor", field.String("audit"))
	if r.tags != nil {
		tags := each(r.tags, func(tag uint32) field.Value { return field.Int64(int64(tag)) })
		arguments = arguments.Append(message.HeaderAppSpecific, field.Array(tags...))
	}
	if r.work.cursor == nil {
		r.work.cursor = new(uint64)
	}
	want := slices.DeleteFunc(slices.Clone(r.work.entries), func(e copyOfNote) bool {
		return e.lookupID <= *r.work.cursor || r.tags != nil && !slices.Contains(r.tags, e.tag)
	})
	want = want[:min(prefetch, len(want))]
	acks := r.random.IntN(len(want) + 1)
	r.t.Log("spy on tags", r.tags, "and ack", acks)
	spy := r.node.connect()
	defer spy.session.Close(false)
	got := spy.fetch("work"+journal.Suffix, prefetch, arguments)
	r.expectEntries(got, want)
	if acks > 0 {
		check(r.t, spy.channel.Ack(got[acks-1].Tag, true))
	}
	// The cursor also passes the entries that the spy does not want, as far as the spy has looked.
	switch {
	case acks < len(want):
		*r.work.cursor = want[acks].lookupID - 1
	case len(want) == prefetch:
		*r.work.cursor = want[acks-1].lookupID
	default:
		*r.work.cursor = r.work.lookupID
	}
}

func (r *run) deleteCursor() {
	r.t.Log("delete the cursor")
	err := r.client.session.DeleteCursor("work", "audit")
	same(r.t, fmt.Sprint("refused: ", err), []bool{err != nil}, []bool{r.work.cursor == nil})
	r.work.cursor, r.work.missed = nil, 0
}

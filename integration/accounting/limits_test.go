package accounting

import (
	"context"
	"fmt"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
	"github.com/cloakroom-mq/cloakroom/journal"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// setLimit puts max-bytes near what is stored, above or below, so that it is met from both sides.
func setLimit(r *run, c *connection) {
	usage := r.ledger.page.usage
	near := usage.Definitions + (usage.Total()-usage.Definitions)*pick[int64](r, 3, 9, 11, 15)/10
	o, l := r.operator(), state.Limit{VHost: vhost, Name: state.MaxBytes, Value: near}
	if r.chance(4) {
		l.Name, l.Value = state.MaxPublishRate, pick[int64](r, 50, 1000)
	}
	if r.chance(2) {
		r.do(c, "clear "+l.Name, func() error { return o.ClearLimits(l) })
		return
	}
	r.do(c, fmt.Sprint("set ", l.Name, " to ", l.Value), func() error { return o.SetLimits(l) })
}

func setOperatorPolicy(r *run, c *connection) {
	definition := field.Table(nil).Append(pick(r, "max-length", "delivery-limit"), field.Int64(pick[int64](r, 1, 4)))
	o, p := r.operator(), state.Policy{VHost: vhost, Name: "policy", Pattern: allButTheStream, ApplyTo: "queues", Definition: definition, Operator: true}
	if r.chance(2) {
		r.do(c, "delete the operator policy", func() error { return o.DeletePolicy(vhost, p.Name, true) })
		return
	}
	r.do(c, fmt.Sprint("set an operator policy: ", field.Nested(definition)), func() error {
		_, err := o.PutPolicy(p)
		return err
	})
}

func deleteUploads(r *run, c *connection) {
	o := r.operator()
	r.do(c, "delete the uploads", func() error {
		_, err := o.DeleteUploads(context.Background(), vhost)
		return err
	})
}

// requireUsageCounted adds up all that the virtual host stores, once the page has its claims.
func (l *ledger) requireUsageCounted(v *state.VHost) {
	found := state.Usage{Definitions: weighDefinitions(v)}
	for _, q := range v.Queues {
		found.MessageIDs += q.MessageIDs * state.MessageIDBytes
		add := func(m queue.Message) bool { found.Queues += state.Weight(m.Envelope); return true }
		l.books.Messages.Due(&q.Messages, queue.First, add)
		l.books.Messages.Deferred(&q.Messages, queue.Position{}, add)
	}
	for _, j := range v.Journals {
		l.books.Entries.Scan(&j.Entries, 0, nil, func(e journal.Entry) bool { found.Journals += state.Weight(e.Envelope); return true })
	}
	for _, s := range v.Schedules {
		found.Schedules += state.Weight(s.Envelope)
	}
	for id := range l.page.claims {
		place, _ := l.books.Blob(v, id)
		found.Blobs += state.BlobWeight(place.Size)
	}
	l.page.usage = l.books.Usage(v)
	l.page.maxBytes, l.page.bounded = v.Limits.Bound(state.MaxBytes)
	// Other blobs are uploads, or wait for the messages of a purged queue to be cleared.
	found.Blobs = max(found.Blobs, l.page.usage.Blobs)
	if found != l.page.usage {
		l.run.fail("the usage is counted as %+v, and is %+v", l.page.usage, found)
	}
}

func weighDefinitions(v *state.VHost) (bytes int64) {
	for _, q := range v.Queues {
		bytes += q.Weight()
	}
	for _, x := range v.Exchanges {
		bytes += x.Weight()
		for edge := range v.Graph.From(x.Name) {
			b := v.Binding(edge)
			bytes += b.Weight()
		}
	}
	for _, p := range v.Policies {
		bytes += p.Weight()
	}
	for _, s := range v.Schedules {
		bytes += s.Weight()
	}
	for _, j := range v.Journals {
		bytes += state.DefinitionBytes * int64(len(j.Entries.Cursors))
	}
	return bytes
}

// requireBlobsCounted is for the end, when no blob is left but those that messages name.
func (l *ledger) requireBlobsCounted() {
	live, err := l.books.Packs(claim.PackID{}, 1<<20)
	l.run.check(err)
	var bytes int64
	for _, pack := range live {
		bytes += pack.LiveBytes
	}
	for id := range l.page.claims {
		place, _ := l.books.Blob(l.books.VHosts[vhost], id)
		bytes += state.BlobWeight(place.Size) - place.Size
	}
	if bytes != l.page.usage.Blobs {
		l.run.fail("blobs are counted as %d bytes, and have %d", l.page.usage.Blobs, bytes)
	}
}

// requireWithinQuota is for a command that has only stored new messages. One that has also consumed some may
// add their successors' ids, and for each a KiB and as much as its blobs have.
func (l *ledger) requireWithinQuota(before page, consumed []stored) {
	var allowed int64
	for _, c := range consumed {
		allowed += 1<<10 + c.blobBytes
	}
	if len(consumed) > 0 {
		allowed += max(0, l.page.usage.MessageIDs-before.usage.MessageIDs)
	}
	if used := l.page.usage.Total(); l.page.bounded && used > l.page.maxBytes && used > before.usage.Total()+allowed {
		l.run.fail("new messages take the usage from %d to %d, past max-bytes of %d", before.usage.Total(), used, l.page.maxBytes)
	}
}

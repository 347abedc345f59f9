package accounting

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/journal"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// A page is all that the books hold between two commands.
type page struct {
	ids      map[string]uint64 // of the queues
	copies   map[place]stored
	claims   map[claim.ID]bool // that messages and journal entries name
	recorded map[uint64]uint64 // by each log of discards
	counted  map[state.DiscardReason]int64
	progress state.ScheduleProgress
	tick     *sent // that the last command has published
	usage    state.Usage
	maxBytes int64 // if bounded
	bounded  bool
}

type place struct{ queue, seq uint64 }

type stored struct {
	copyID
	queueName string
	diedIn    string // the queue that last dead-lettered it, if any has
	member    membership
	blobBytes int64
	streamed  bool // it is an entry of the stream, which retention may take
}

// A record is a discard that one command has logged.
type record struct {
	source  string
	message *sent
	reason  state.DiscardReason
}

// apply carries out one command, and requires a reason for each copy that it adds or removes.
func (l *ledger) apply(term uint64, command []byte) {
	l.run.check(leader.NewReplica(l.books).Apply(l.books.Applied()+1, term, [][]byte{command}))
	before := l.page
	records := l.turnPage()
	for name, id := range l.page.ids {
		if before.ids[name] != id {
			l.run.note("  queue %s is made as number %d", name, id)
			l.declarations[name]++
		}
	}
	l.keepRanks(before)
	removed, added := missingFrom(l.page, before), missingFrom(before, l.page)
	removed = slices.DeleteFunc(removed, func(c stored) bool { return c.streamed })
	// A log records only so many discards at a time, and that of a deleted virtual host none.
	unrecorded := -int64(len(records))
	for reason, count := range l.page.counted {
		unrecorded += count - before.counted[reason]
	}
	records = slices.DeleteFunc(records, func(r record) bool { return l.neverEntered(r, before, removed) })
	passedOn := map[*sent]stored{}
	unclaimed := slices.Clone(added)
	for _, c := range removed {
		recorded := slices.IndexFunc(records, func(r record) bool { return r.message == c.message && r.source == c.queueName })
		heir := slices.IndexFunc(unclaimed, func(a stored) bool { return a.message == c.message })
		switch account := l.of(c.copyID); {
		case recorded >= 0:
			l.discarded(c, records[recorded].reason)
			records = slices.Delete(records, recorded, recorded+1)
		case heir >= 0:
			passedOn[c.message], unclaimed = c, slices.Delete(unclaimed, heir, heir+1)
		case unrecorded > 0:
			unrecorded--
			l.discarded(c, "unrecorded")
		case account.acks > 0:
			l.run.note("  %v is consumed", c.copyID)
			l.total["consumed"]++
			account.acks--
			account.consumed++
			l.consumedIDs[messageID{c.queue, string(c.message.properties.MessageID)}] = true
		default:
			l.run.fail("%v is lost: it has left queue %s, and is neither consumed, passed on nor counted", c.message, c.queueName)
		}
	}
	if len(records) > 0 || unrecorded < 0 || unrecorded > 0 && len(removed) > 0 {
		l.run.fail("discards are counted that did not happen: %v, and %d more", records, unrecorded)
	}
	for _, c := range added {
		if from, ok := passedOn[c.message]; ok {
			l.moved(from, c)
		} else {
			l.entered(c)
		}
	}
	l.requireTickStored()
	if len(added) > 0 && len(passedOn) == 0 {
		l.requireWithinQuota(before, removed)
	}
	if !maps.Equal(before.ids, l.page.ids) || len(removed)+len(added) == 0 {
		l.reroute()
	}
}

// missingFrom returns the copies that only the other page has, in a fixed order.
func missingFrom(p, other page) (missing []stored) {
	var places []place
	for at := range other.copies {
		if _, ok := p.copies[at]; !ok {
			places = append(places, at)
		}
	}
	slices.SortFunc(places, func(a, b place) int { return slices.Compare([]uint64{a.queue, a.seq}, []uint64{b.queue, b.seq}) })
	for _, at := range places {
		missing = append(missing, other.copies[at])
	}
	return missing
}

// neverEntered takes the record of a message that was unroutable, a duplicate or refused, and reports whether it is one.
func (l *ledger) neverEntered(r record, before page, removed []stored) bool {
	m := r.message
	switch {
	case r.reason == state.Unroutable:
		m.countedUnroutable = true
	case r.reason == state.Duplicate:
		id := messageID{l.page.ids[r.source], string(m.properties.MessageID)}
		if !l.consumedIDs[id] && !before.has(id) && !l.page.has(id) {
			l.run.fail("%v is dropped as a duplicate, though %s neither has nor has delivered the first with its id", m, r.source)
		}
		m.reached[id.queue] = true
	case r.reason != state.OverLimit || len(removed) > 0:
		return false
	}
	l.run.note("  %v is counted at %s: %s", m, r.source, r.reason)
	l.total[string(r.reason)]++
	return true
}

func (p page) has(id messageID) bool {
	for _, c := range p.copies {
		if c.queue == id.queue && string(c.message.properties.MessageID) == id.id {
			return true
		}
	}
	return false
}

func (l *ledger) discarded(c stored, reason state.DiscardReason) {
	l.run.note("  %v is discarded: %s", c.copyID, reason)
	l.total[string(reason)]++
	if reason != state.Rejected {
		return
	}
	account := l.of(c.copyID)
	account.rejections--
	if account.rejections < 0 {
		l.run.fail("%v is discarded from %s, where no one rejected it: it should have been parked", c.message, c.queueName)
	}
}

func (l *ledger) moved(from, to stored) {
	how := "redriven"
	switch {
	case from.queue == to.queue:
		how = "retried or promoted"
	case to.diedIn == from.queueName && strings.HasSuffix(to.queueName, ".error"):
		how = "parked"
	case to.diedIn == from.queueName:
		how = "dead-lettered"
	}
	l.run.note("  %v is %s to queue %d", from.copyID, how, to.queue)
	l.total[how]++
}

// entered explains a copy that has come from no other: it is a publish, its dead letter from a full queue, or a replay.
func (l *ledger) entered(c stored) {
	m, refusal := c.message, overflow{c.diedIn, c.queue}
	l.run.note("  %v is stored", c.copyID)
	switch {
	case c.diedIn == "" && !m.reached[c.queue]:
		m.reached[c.queue] = true
	case c.diedIn != "" && m.replays == 0 && m.overflows[refusal] < l.declarations[c.diedIn]:
		m.overflows[refusal]++
	case m.replays > 0:
		l.total["replayed"]++
		if c.diedIn == "" { // else it may also be a refusal's, and the replay still to come
			m.replays--
		}
	default:
		l.run.fail("%v is stored twice in queue %s", m, c.queueName)
	}
	if m.large {
		l.total["large body"]++
	}
	if m.attached {
		l.total["attachment"]++
	}
}

// turnPage reads the books, and returns the discards that they have recorded since the last page.
func (l *ledger) turnPage() (records []record) {
	books, before := l.books, l.page
	books.Lock()
	defer books.Unlock()
	l.page = page{
		ids: map[string]uint64{}, copies: make(map[place]stored, len(before.copies)), claims: map[claim.ID]bool{}, recorded: map[uint64]uint64{},
		counted: maps.Clone(books.DiscardTotals().Discards),
	}
	v := books.VHosts[vhost]
	if v == nil {
		l.forgiveUnroutable() // they are counted, but have no log to be recorded in
		return nil
	}
	l.readSchedule(v, before)
	for name, q := range v.Queues {
		l.page.ids[name] = q.ID
		l.readQueue(v, q, before)
		l.requireGroupsCounted(q)
		if q.Stream {
			l.readStream(v, q, before)
		}
	}
	for _, j := range v.Journals {
		books.Entries.Scan(&j.Entries, 0, nil, func(e journal.Entry) bool {
			if !e.Stripped {
				l.readClaims(v, e.Envelope)
			}
			return true
		})
	}
	l.requireUsageCounted(v)
	for _, log := range v.DiscardLogs() {
		l.page.recorded[log.ID] = log.Recorded
		if fresh := int(log.Recorded - before.recorded[log.ID]); fresh > 0 {
			all := books.Discards(log)
			for _, d := range all[max(0, len(all)-fresh):] {
				records = append(records, record{log.Source.Name, l.named(cmp.Or(d.CorrelationID, d.MessageID)), d.Reason})
			}
		}
	}
	return records
}

func (l *ledger) readQueue(v *state.VHost, q *state.Queue, before page) {
	var count int64
	read := func(m queue.Message) bool {
		at := place{q.ID, m.Seq}
		c, known := before.copies[at]
		if !known {
			envelope := message.Decode(m.Envelope)
			c = stored{copyID: copyID{q.ID, l.sentOf(envelope)}, queueName: q.Name, diedIn: envelope.LastDeathQueue(), member: membershipOf(m, envelope)}
			if message.ClaimBytesOf(m.Envelope) > 0 {
				c.blobBytes = state.BlobWeight(m.Size)
			}
		}
		l.page.copies[at] = c
		l.readClaims(v, m.Envelope)
		count++
		return true
	}
	l.books.Messages.Due(&q.Messages, queue.First, read)
	l.books.Messages.Deferred(&q.Messages, queue.Position{}, read)
	if summed := q.Messages.Count + q.Messages.Deferred; summed != count {
		l.run.fail("queue %s counts %d messages, and has %d", q.Name, summed, count)
	}
}

// readClaims finds a blob with too few references, once the others have gone.
func (l *ledger) readClaims(v *state.VHost, envelope []byte) {
	for id := range message.ClaimsOf(envelope) {
		l.page.claims[id] = true
		if _, alive := l.books.Blob(v, id); !alive {
			l.run.fail("%v names a blob that is gone", l.sentOf(message.Decode(envelope)))
		}
	}
}

// requireNoOtherBlobs finds a blob with too many references, once every lease has ended.
func (l *ledger) requireNoOtherBlobs() {
	live, err := l.books.Packs(claim.PackID{}, 1<<20)
	l.run.check(err)
	var blobs int64
	for _, pack := range live {
		blobs += pack.LiveBlobs
	}
	if blobs != int64(len(l.page.claims)) {
		l.run.fail("%d blobs are alive, and messages and journals name %d", blobs, len(l.page.claims))
	}
}

// requireNoRecords finds any other leak, such as a shared envelope, once the virtual host is gone.
func (l *ledger) requireNoRecords() {
	const userSettingsAndTotals = 600
	const deletionBytes = 2*8 + (9 + 16) + (17 + 10) // two records with their lengths, which stay until later ones push them out
	_, size, stream, err := l.books.Snapshot()
	l.run.check(err)
	l.run.check(stream.Close())
	if size > userSettingsAndTotals+deletionBytes*l.books.RememberedDeletions() {
		l.run.fail("the state still has %d bytes", size)
	}
}

// route returns the queues that m would go to if it were published now.
func (l *ledger) route(m *sent) map[uint64]bool {
	queues, v := map[uint64]bool{}, l.books.VHosts[vhost]
	if v == nil {
		return queues
	}
	var result exchange.Result
	v.Graph.Route(m.exchange, exchange.Message{Keys: []string{m.key}}, resolver{v}, &result)
	for _, name := range result.Queues {
		queues[v.Queues[name].ID] = true
	}
	return queues
}

type resolver struct{ *state.VHost }

func (v resolver) HasQueue(name string) bool { return v.Queues[name] != nil }

func (v resolver) Alternate(name string) (string, bool) {
	return settings.Alternate(v.Exchanges[name].Arguments, nil)
}

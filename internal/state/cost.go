package state

import (
	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// A Cost is the work of applying a command, which can be many times its size in the log. The leader
// states one for each command before it proposes it, and paces and refuses commands by that. Apply
// reports what it has spent, which must be no more.
type Cost struct {
	// Records counts writes and deletions.
	Records int64
	// Bytes is what those hold beyond RecordBytes each.
	Bytes int64
}

// RecordBytes is the room that a record's key and small fields take, in memory or on disk.
const RecordBytes = 128

// Plus returns the sum.
func (c Cost) Plus(d Cost) Cost { return Cost{c.Records + d.Records, c.Bytes + d.Bytes} }

// Minus returns the difference.
func (c Cost) Minus(d Cost) Cost { return Cost{c.Records - d.Records, c.Bytes - d.Bytes} }

// Negated returns what takes c out of a sum again.
func (c Cost) Negated() Cost { return Cost{}.Minus(c) }

// Below reports whether there is room left under a limit.
func (c Cost) Below(limit Cost) bool { return c.Records < limit.Records && c.Bytes < limit.Bytes }

// Size returns about how much memory or disk the records take.
func (c Cost) Size() int64 { return c.Bytes + c.Records*RecordBytes }

// Covers reports whether c, as stated, is enough for what a command has spent.
func (c Cost) Covers(spent Spent) bool { return spent.Records <= c.Records && spent.Size <= c.Size() }

// Spent is what a command's apply has written. Size counts whole keys and values.
type Spent struct{ Records, Size int64 }

const (
	// claimRecords is the most that one reference to a blob touches: the blob, its place in its pack, and the pack.
	claimRecords = 3
	// sharedRecords are a shared envelope and the count of its holders.
	sharedRecords = 2
	// idRecords are a remembered message id and its timer.
	idRecords = 2
	// logRecords is what it takes to push out a log of discards.
	logRecords = 2
	// maxDiscardBytes is a Discard whose six names have 255 bytes each.
	maxDiscardBytes = 6 * 255
)

func claimCost(envelope []byte) int64 {
	return claimRecords * int64(message.ClaimBytesOf(envelope)/claim.IDSize)
}

// Cost returns the most that storing p can cost.
func (p *Put) Cost() Cost {
	c := Cost{Records: claimCost(p.Envelope) + p.HeaderReads(), Bytes: int64(len(p.Envelope))}
	if len(p.Targets) > 1 {
		c.Records += sharedRecords
	}
	for i := range p.Targets {
		t := &p.Targets[i]
		c.Records += 1 + int64(queue.IndexEntries(t.Due, t.ExpiresAt)) + t.Extra
		if t.Replaces != 0 {
			c.Records++
		}
		if t.DedupWindow > 0 && len(p.MessageID) > 0 { // either the id is remembered and an old timer goes, or the duplicate is logged
			c.Records += max(idRecords+1, logRecords)
			c.Bytes += discardBytes(p.Envelope, p.Size)
		}
	}
	return c
}

// HeaderReads returns, as records, the work of the streams and the queues with groups that p goes to.
// They share its envelope, but each searches the headers for its key.
func (p *Put) HeaderReads() int64 {
	var readers int64
	for i := range p.Targets {
		if p.Targets[i].Extra > 0 {
			readers++
		}
	}
	if readers == 0 {
		return 0
	}
	return readers * int64(len(message.Decode(p.Envelope).Properties)/queue.HeaderBytesPerRecord)
}

// discardBytes bounds the record of a message's discard, which has none of its body.
func discardBytes(envelope []byte, size int64) int64 {
	bytes := int64(len(envelope))
	if message.ClaimBytesOf(envelope) == 0 {
		bytes -= size
	}
	return min(max(bytes, 0), maxDiscardBytes)
}

// recordsOf returns how many removing a message from q touches.
func (q *Queue) recordsOf(m queue.Footprint) int64 {
	records := 1 + int64(m.Indexes) + claimRecords*int64(m.Claims)
	if m.Shared {
		records += sharedRecords
	}
	if q.Deduplicates {
		records += idRecords
	}
	return records
}

// RewritingCost returns that of storing a message of q in another place, or with another envelope of about its size.
func (q *Queue) RewritingCost(m queue.Footprint) Cost {
	return Cost{2 * q.recordsOf(m), int64(m.EnvelopeBytes)}
}

// Add adds a message of q to t, and returns what that adds to the cost.
func (t *Take) Add(q *Queue, p queue.Position, m queue.Footprint) Cost {
	// Reading an envelope takes about a sixteenth as long as writing it.
	c := Cost{q.recordsOf(m), int64(m.EnvelopeBytes) / 16}
	first := len(t.Positions) == 0
	t.Positions = append(t.Positions, p)
	switch {
	case t.Discard != "" && len(t.Positions) <= DiscardsPerSource:
		c = c.Plus(Cost{1, maxDiscardBytes})
		if first {
			c.Records += logRecords
		}
	case t.Consumed && (t.JournalAll || m.AsksJournal):
		c = c.Plus(Cost{entryRecords + trimRecords, int64(m.EnvelopeBytes) + int64(len(t.ConsumedBy))})
		if !t.journals {
			t.journals, c = true, c.Plus(TrimCost)
		}
	}
	return c
}

// Cost returns the most that applying c can cost.
func (c *Change) Cost() Cost {
	cost := c.Removals
	for i := range c.Puts {
		cost = cost.Plus(c.Puts[i].Cost())
	}
	for _, e := range c.Edits {
		cost = cost.Plus(Cost{2 + sharedRecords + 2*claimCost(e.Envelope), int64(len(e.Envelope))})
	}
	if len(c.Producer) > 0 { // a new producer's timer, and the queues of a partial publish
		cost = cost.Plus(Cost{2, int64(len(c.Producer))})
		if len(c.Puts) > 0 { // a sequence also records a number that goes into no queue
			cost = cost.Plus(Cost{0, 10 * int64(len(c.Puts[0].Targets))})
		}
	}
	return cost
}

// Cost returns the most that applying c can cost.
func (c *NoteDiscards) Cost() (cost Cost) {
	for _, note := range c.Notes {
		cost.Records += logRecords + int64(len(note.Records))
		for _, d := range note.Records {
			cost.Bytes += int64(len(d.Exchange) + len(d.RoutingKey) + len(d.MessageID) + len(d.CorrelationID) + len(d.Type))
		}
	}
	return cost
}

// Cost returns the most that applying c can cost.
func (c *Purge) Cost() Cost { return c.Keeping.Plus(discardAllCost) }

// discardAllCost is that of logging the first messages of a key prefix, and of leaving it and its index of groups to Tidy.
var discardAllCost = Cost{DiscardsPerSource + logRecords + 2, DiscardsPerSource * maxDiscardBytes}

// Cost returns the most that applying c can cost, beside c's own bytes.
func (c *Define) Cost() Cost {
	records := len(c.Settings) + len(c.Users) + len(c.VHosts) + len(c.Permissions) + len(c.Policies) + len(c.Exchanges) + len(c.Queues) + len(c.Bindings)
	records += 2 * len(c.TopicPermissions) // their keys have three names
	records += len(c.Limits)
	records += parameterWeight / namedWeight * len(c.Parameters)
	// The keys repeat up to two names. A logout rewrites its user's list, and a restoration grants every virtual host.
	return Cost{Records: int64(namedWeight*records + scheduleWeight*len(c.Schedules) + 128*len(c.Logouts) + 1024*len(c.Restorations))}
}

// Cost returns the most that applying c can cost.
func (c *Promote) Cost() Cost {
	const messageRecords = 3 + 2 + 1 // out of the deferred ones, into the due ones, and its id
	cost := Cost{(messageRecords + c.Extra) * int64(c.Messages), int64(c.Bytes)}
	if c.Extra > 0 { // a stream writes each message once more
		cost.Bytes *= 2
	}
	return cost
}

// Cost returns the most that applying c can cost, beside c's own bytes.
func (c *TendJournal) Cost() Cost {
	// Entries are removed, and then stripped. Stripping rewrites blocks.
	trimming := Cost{2 * trimRecords * int64(c.Trim), int64(c.Trim) << 11}
	return TrimCost.Plus(c.Removals).Plus(trimming).Plus(Cost{Records: 2 * namedWeight})
}

const (
	// entryRecords are a journal entry's block and its tag.
	entryRecords = 2
	// trimRecords is the most that removing an entry with no blob touches.
	trimRecords = entryRecords + sharedRecords
	// trimsInPassing is how many entries a command trims beyond those that it adds.
	trimsInPassing = 16
)

// TrimCost is that of the little trimming which every command on a journal does, of entries that hold no blob.
var TrimCost = Cost{Records: trimsInPassing*trimRecords + 2, Bytes: 8 << 10}

// EntryCost returns that of taking an entry out of its journal, which rewrites the rest of its block.
func EntryCost(envelope []byte) Cost { return Cost{trimRecords + claimCost(envelope), 8 << 10} }

// WithdrawCost is that of a blob and its timer.
var WithdrawCost = Cost{Records: claimRecords + 1}

// TidyCost bounds a Tidy. The last part is for the one message that a slice always takes, whatever its attachments.
var TidyCost = Cost{Records: 8*sliceRecords + claimRecords*message.MaxAttachments, Bytes: 512 << 10}

// SummaryCost is that of writing q's own record, which a checkpoint does once if any command has changed q.
func (q *Queue) SummaryCost() Cost { return Cost{2, int64(len(q.Name) + len(q.Arguments))} }

// releaser is the Machine as the stores' cleaning up sees it.
type releaser struct{ *Machine }

// Weigh counts 2 KiB as a record, so that a slice reads and rewrites a bounded amount.
func (m releaser) Weigh(envelope []byte) int {
	if m.Level() < Level2 {
		return 0
	}
	return int(claimCost(envelope)) + len(envelope)>>11
}

func (m releaser) Release(shared uint64, envelope []byte) { m.dropReferences(shared, envelope) }

// spent returns what the command being applied has written so far.
func (m *Machine) spent() Spent {
	records, size := m.db.Written()
	return Spent{records - m.writtenBefore.Records, size - m.writtenBefore.Size}
}

package state

import (
	"errors"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
)

// What a virtual host stores is counted as it changes, so that MaxBytes is exact on every replica. A blob
// counts once. An envelope counts for each queue and journal that has it, even while they share it, since
// any of them may get a copy of its own by a failure or a dead-lettering, and those cannot be refused.

// messageBytes is what a message or an entry counts as beside its envelope, for its key and its record.
const messageBytes = 64

// leastBlobBytes is what a smaller blob counts as. It may have a pack to itself, and a file takes a block of the disk.
const leastBlobBytes = 4 << 10

// A Usage is the bytes that a virtual host stores. Streams are among the Journals.
type Usage struct{ Queues, Journals, Schedules, Blobs, Definitions, MessageIDs, Producers int64 }

// Total is what MaxBytes bounds.
func (u Usage) Total() int64 {
	return u.Queues + u.Journals + u.Schedules + u.Blobs + u.Definitions + u.MessageIDs + u.Producers
}

// Usage returns that of v.
func (m *Machine) Usage(v *VHost) Usage {
	u := v.usage
	bindings, bindingBytes := v.Graph.Bindings()
	u.Definitions += bindings*DefinitionBytes + bindingBytes
	u.Blobs, u.Producers = m.blobBytes.sums[v.ID], max(0, m.producerBytes.sums[v.ID]-freeProducerBytes)
	return u
}

// Weight returns what an envelope counts as in one queue.
func Weight(envelope []byte) int64 { return int64(len(envelope)) + messageBytes }

// BlobWeight returns what a blob of this size counts as.
func BlobWeight(size int64) int64 { return max(size, leastBlobBytes) }

// ErrOverQuota marks the refusal of what would take a virtual host past its MaxBytes.
var ErrOverQuota = errors.New("over quota")

// CheckRoom fails unless v may store so many more bytes.
func (m *Machine) CheckRoom(v *VHost, bytes int64) error {
	limit, bounded := v.Limits.Bound(MaxBytes)
	if !bounded {
		return nil
	}
	if used := m.Usage(v).Total(); bytes > 0 && bytes > limit-used {
		return OverQuota("%d more would pass the limit of %d, with %d stored in vhost '%s'", bytes, limit, used, v.Name)
	}
	return nil
}

// OverQuota returns an ErrOverQuota with its reason.
func OverQuota(format string, args ...any) error {
	return errors.Join(refusal.Errorf(refusal.Exhausted, "max-bytes is reached: "+format, args...), ErrOverQuota)
}

// handlingBytes is how much more than a message its successors may take, for the ids and headers that a handler adds.
const handlingBytes = 1 << 10

// checkRoom lets a change through that frees as much as it adds, however full its virtual host is. One that
// passes a message on may use the reserve.
func (c *Change) checkRoom(m *Machine) error {
	v := c.vhost(m)
	if v == nil || len(v.Limits) == 0 {
		return nil
	}
	if err := m.checkRoomForProducer(v, c.Producer); err != nil {
		return err
	}
	var growth, ids int64
	for _, b := range c.Blobs {
		if _, alive := m.blob(b.ID); !alive {
			growth += BlobWeight(b.Place.Size)
		}
	}
	stores := false
	for i := range c.Puts {
		p := &c.Puts[i]
		for _, t := range p.Targets {
			if q := m.Queues[t.Queue]; q != nil && !m.isDuplicate(q, p, t) {
				growth, stores = growth+Weight(p.Envelope), true
				if t.remembers(p) {
					ids += MessageIDBytes
				}
			}
		}
	}
	if !stores || m.CheckRoom(v, growth+ids) == nil {
		return nil
	}
	freed, allowed := c.freed(m)
	growth -= freed
	limit, _ := v.Limits.Bound(MaxBytes)
	if growth > 0 && (growth > allowed || m.Usage(v).Total()+growth+ids-limit > Reserve(limit)) {
		return m.CheckRoom(v, growth+ids)
	}
	// A handler that passes a message on must not be stopped by its id, unless it does so without end.
	if ids > 0 && v.usage.MessageIDs-limit > Reserve(limit) {
		return OverQuota("remembered message ids alone take %d, and the limit is %d in vhost '%s'", v.usage.MessageIDs, limit, v.Name)
	}
	return nil
}

// Reserve returns how much more a full virtual host may take for what its consumers need in order to drain it.
func Reserve(maxBytes int64) int64 { return 1<<20 + maxBytes/8 }

// vhost returns the one that c puts messages into or, failing that, the one of its sequence. It may be nil.
func (c *Change) vhost(m *Machine) *VHost {
	for i := range c.Puts {
		for _, t := range c.Puts[i].Targets {
			if q := m.Queues[t.Queue]; q != nil {
				return q.host
			}
		}
	}
	return m.hostNamedBy(c.Producer)
}

// freed leaves blobs out, since others may hold them too. They are in allowed, which is how much of the reserve c may use.
func (c *Change) freed(m *Machine) (bytes, allowed int64) {
	for i := range c.Takes {
		t := &c.Takes[i]
		q := m.Queues[t.Queue]
		if q == nil {
			continue
		}
		for _, p := range t.Positions {
			msg, ok := m.Messages.Get(&q.Messages, p)
			if !ok {
				continue
			}
			allowed += handlingBytes
			if message.ClaimBytesOf(msg.Envelope) > 0 {
				allowed += BlobWeight(msg.Size)
			}
			if !t.makesEntry(msg.Envelope) {
				bytes += Weight(msg.Envelope)
			}
		}
	}
	return bytes, allowed
}

func (q *Queue) bytes() int64 {
	return q.Messages.EnvelopeBytes + messageBytes*(q.Messages.Count+q.Messages.Deferred)
}

func (j *Journal) bytes() int64 { return j.Entries.Bytes + messageBytes*j.Entries.Count }

// countAs makes a queue's messages count as so many bytes in the usage of its virtual host.
func (q *Queue) countAs(bytes int64) {
	q.host.usage.Queues += bytes - q.counted
	q.counted = bytes
}

// countJournal is countAs for a journal, with so many cursors.
func (m *Machine) countJournal(j *Journal, bytes int64, cursors int) {
	usage := &m.VHosts[j.VHost].usage
	usage.Journals += bytes - j.counted
	usage.Definitions += DefinitionBytes * int64(cursors-j.countedCursors)
	j.counted, j.countedCursors = bytes, cursors
}

// countBlob takes a negative weight for one that goes.
func (m *Machine) countBlob(vhost uint64, weight int64) {
	if m.Level() >= Level2 {
		m.blobBytes.add(vhost, weight)
	}
}

func (m *Machine) loadUsage() {
	m.blobBytes, m.producerBytes = m.loadHostSums(tableBlobBytes), m.loadHostSums(tableProducerBytes)
	for _, v := range m.VHosts {
		for _, j := range v.Journals {
			m.countJournal(j, j.bytes(), len(j.Entries.Cursors))
		}
		for _, s := range v.Schedules {
			v.countSchedule(&s.ScheduleDef, 1)
		}
		for _, p := range v.Policies {
			v.usage.Definitions += p.Weight()
		}
	}
}

// countUsage reads all that level 1 has stored, which kept no such counts. It runs once, as the level is raised.
func (m *Machine) countUsage() {
	for _, q := range m.Queues {
		q.Messages.RetriedSeq = 0 // which only a replica that has just replayed the log would know
		m.Messages.Recount(&q.Messages)
		m.rewriteQueue(q)
	}
	m.eachBlob(claim.ID{}, func(_ claim.ID, b blob) bool {
		m.blobBytes.add(b.vhost, BlobWeight(b.place.Size))
		return true
	})
}

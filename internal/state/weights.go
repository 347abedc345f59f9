package state

import "github.com/cloakroom-mq/cloakroom/internal/varint"

// What a virtual host keeps beside its messages counts too, or its users could add to that without end. What only
// administrators make does not, and neither does what has a bound of its own.

const (
	// DefinitionBytes is what a definition counts as beside its names and arguments, and all that a cursor does.
	DefinitionBytes = 512
	// MessageIDBytes is a remembered message id with its timer.
	MessageIDBytes = 128
	// freeProducerBytes is how much of a virtual host's producers does not count. A publisher that a full queue refuses
	// for a while leaves megabytes, which must not then keep it out of a small virtual host.
	freeProducerBytes = 16 << 20
)

func definitionWeight(size int) int64 { return DefinitionBytes + int64(size) }

// Weight returns what the queue counts as without its messages. The one that the broker gives to every virtual host has none.
func (d *QueueDef) Weight() int64 {
	if d.Parking && d.Name == UnroutableQueue {
		return 0
	}
	return definitionWeight(len(d.Name) + len(d.Arguments))
}

// Weight returns what the exchange counts as.
func (x *Exchange) Weight() int64 {
	if Builtin(x.Name) != nil {
		return 0
	}
	return definitionWeight(len(x.Name) + len(x.Arguments))
}

// Weight returns what the binding counts as.
func (b *Binding) Weight() int64 {
	edge := b.Edge()
	return definitionWeight(edge.Size())
}

// Weight returns what the policy counts as. It may be nil.
func (p *Policy) Weight() int64 {
	if p == nil || p.Operator {
		return 0
	}
	return definitionWeight(len(p.Name) + len(p.Pattern) + len(p.Definition))
}

// Weight returns what the schedule counts as without its message.
func (d *ScheduleDef) Weight() int64 { return definitionWeight(len(d.Name) + len(d.Cron)) }

// countSchedule adds one if by is 1, and takes it out if by is -1.
func (v *VHost) countSchedule(d *ScheduleDef, by int64) {
	v.usage.Schedules += by * Weight(d.Envelope)
	v.usage.Definitions += by * d.Weight()
}

// countIDs notes that q remembers so many more message ids. The caller must rewrite q.
func (m *Machine) countIDs(q *Queue, more int64) {
	if m.Level() >= Level2 {
		q.MessageIDs += more
		q.host.usage.MessageIDs += more * MessageIDBytes
	}
}

// weight has the id twice, since the key of its timer repeats it.
func (p *producer) weight(id []byte) int64 {
	const gapBytes, spanBytes, queueBytes = 16, 32, 8
	bytes := RecordBytes + 2*len(id) + gapBytes*len(p.Gaps)
	if r := p.Receipts; r != nil {
		bytes += spanBytes * len(r.Spans)
		for _, known := range r.Partials {
			bytes += queueBytes * (len(known.Stored) + len(known.Refused))
		}
	}
	return int64(bytes) + p.PartialBytes
}

// partialWeight is for a stored one, which may be nil.
func partialWeight(value []byte) int64 {
	if value == nil {
		return 0
	}
	return messageBytes + int64(len(value))
}

// countProducer is for the producer of c, which has just been used. It counts for the virtual host in which it last
// changed its size. A slot counts for none, since it goes from one to another.
func (c *Change) countProducer(m *Machine, id []byte, p *producer) {
	weight := p.weight(id)
	if weight == p.Counted || isSlot(id) || m.Level() < Level2 {
		return
	}
	if v := c.vhost(m); v != nil {
		m.uncountProducer(p)
		p.VHost, p.Counted = v.ID, weight
		m.producerBytes.add(v.ID, weight)
	}
}

func (m *Machine) uncountProducer(p *producer) {
	if p.Counted != 0 {
		m.producerBytes.add(p.VHost, -p.Counted)
	}
}

// hostNamedBy returns the virtual host of a sequence or a carrier, if that still exists, and else nil.
func (m *Machine) hostNamedBy(id []byte) *VHost {
	var r varint.Reader
	switch {
	case IsCarrier(id):
		r = varint.NewReader(id[3:])
	case IsSequence(id):
		r = varint.NewReader(id[2:])
	default:
		return nil
	}
	return m.VHosts[string(r.Bytes())]
}

// checkRoomForProducer bounds what producers leave behind by commands that store no more than they free, which
// a full virtual host must otherwise take. v may be nil, and id empty.
func (m *Machine) checkRoomForProducer(v *VHost, id []byte) error {
	if v == nil || len(id) == 0 || isSlot(id) {
		return nil
	}
	limit, bounded := v.Limits.Bound(MaxBytes)
	if used := m.producerBytes.sums[v.ID] - freeProducerBytes; bounded && used > limit {
		return OverQuota("the records of producers alone take %d, and the limit is %d in vhost '%s'", used, limit, v.Name)
	}
	return nil
}

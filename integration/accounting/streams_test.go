package accounting

import (
	"fmt"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/session"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
	"github.com/cloakroom-mq/cloakroom/journal"
)

const (
	streamName = "log"
	// allButTheStream keeps a policy's limit of bytes from it. See anyStream.
	allButTheStream = "^[^l]"
	// inStream marks the places of a stream's entries, whose lookup ids could pass for sequence numbers.
	inStream = 1 << 62
)

var reader = &role{"reader", follow, slices.Concat(often(6, readOn), often(1, follow), often(1, declareStream))}

// anyStream is limited by age alone. A limit of bytes can take an entry in the command that brings it, unseen by the ledger.
func (r *run) anyStream() state.QueueDef {
	arguments := field.Table(nil).Append(state.TypeArgument, field.String(state.StreamType)).Append("x-max-age", field.String(pick(r, "5s", "1m")))
	if r.chance(2) {
		arguments = arguments.Append("x-dedup-window", field.Int64(30_000))
	}
	return state.QueueDef{VHost: vhost, Name: streamName, Durable: true, Arguments: arguments}
}

var streamBinding = state.Binding{VHost: vhost, Source: fanout, Destination: streamName}

func declareStream(r *run, c *connection) {
	def := r.anyStream()
	r.do(c, "declare the stream", func() error {
		if status, err := c.session.DeclareQueue(def, false); err != nil || !status.Created {
			return nil // it exists, perhaps with other arguments
		}
		return c.session.Bind(streamBinding)
	})
}

func follow(r *run, c *connection) {
	start := pick(r, field.String("first"), field.String("last"), field.String("10s"), field.Int64(5))
	request := session.ConsumeRequest{Queue: streamName, Tag: fmt.Sprint("reader", len(r.history)), Arguments: field.Table(nil).Append(message.HeaderStreamOffset, start)}
	if r.chance(3) {
		request.Arguments = request.Arguments.Append("x-cursor", field.String("place"))
	}
	r.do(c, fmt.Sprint("follow the stream from ", start), func() error {
		if err := c.channel.Prefetch(3, false); err != nil {
			return err
		}
		return c.channel.Consume(request)
	})
}

func readOn(r *run, c *connection) {
	r.do(c, "ack all that it has read", func() error { return c.channel.Ack(0, true) })
}

// readStream enters the entries of a stream as its copies.
func (l *ledger) readStream(v *state.VHost, q *state.Queue, before page) {
	l.books.Entries.Scan(&v.Journals[q.Name].Entries, q.StreamBase, nil, func(e journal.Entry) bool {
		at := place{q.ID, inStream | e.LookupID}
		c, known := before.copies[at]
		if !known {
			envelope := message.Decode(e.Envelope)
			c = stored{copyID: copyID{q.ID, l.sentOf(envelope)}, queueName: q.Name, diedIn: envelope.LastDeathQueue(), streamed: true}
			l.streamed[place{q.ID, uint64(q.AsStream().Offset(e.LookupID - 1))}] = c.message
			l.consumedIDs[messageID{q.ID, string(c.message.properties.MessageID)}] = true
		}
		l.page.copies[at] = c
		return true
	})
}

// wasStreamed reports whether a delivery is from the stream. It requires that each reader gets the message of each offset,
// one offset after the other, unless it is told of a gap.
func (r *run) wasStreamed(c *connection, d session.Delivery, m *sent) bool {
	headers := (&message.Envelope{Properties: d.Properties}).Parsed().Headers
	v, _ := headers.Get(message.HeaderStreamOffset)
	offset, streamed := v.Int()
	if !streamed {
		return false
	}
	id := r.ledger.page.ids[streamName]
	r.note("%v is read by %s at offset %d", m, c.client.name, offset)
	r.ledger.total["streamed"]++
	if there := r.ledger.streamed[place{id, uint64(offset)}]; there != m {
		r.fail("%v is read at offset %d, where the stream had %v", m, offset, there)
	}
	_, gap := headers.Get(message.HeaderJournalGap)
	if c.client.role != reader || d.Redelivered { // a worker uses one tag for consumer after consumer
		return true
	}
	if last, begun := c.offsets[d.ConsumerTag]; begun && (offset <= last || offset > last+1 && !gap) {
		r.fail("%v is read at offset %d, after %d", m, offset, last)
	}
	c.offsets[d.ConsumerTag] = offset
	return true
}

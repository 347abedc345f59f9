package drain

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
	"github.com/cloakroom-mq/cloakroom/internal/wire/reply"
)

// maxRefused bounds the messages that are passed over. They stay unacknowledged until the end, so
// there must be fewer than a follower's prefetch.
const maxRefused = 256

// Where a moved message keeps what could not stay in its place.
const (
	HeaderMovedUser = "x-moved-user-id"
	HeaderMovedCC   = "x-moved-cc"
)

// A Target is a [Sink] that publishes to a queue on a Cloakroom broker. A message is safe once it is
// confirmed. One that is refused for what it holds is passed over, so that it cannot block the rest.
type Target struct {
	Queue string
	// Impersonator says that the login may publish with any user-id.
	Impersonator bool
	// Progress is given every byte of the bodies.
	Progress io.Writer
	// OnRefused is told of each message that is passed over.
	OnRefused func(id string, reason error)

	// Refused counts those messages, and Renamed the ones whose user-id became a header.
	Refused, Renamed int64

	conn       *Conn
	published  uint64    // the number of the last publish
	waiting    []publish // the last publishes, in order
	properties []byte    // scratch space
}

type publish struct {
	tag      uint64
	id       string
	answered bool
}

// Open readies a connection, which stays the caller's to close. It makes the queue if it is missing.
func (t *Target) Open(ctx context.Context, c *Conn) (created bool, err error) {
	if !c.link.Extended {
		return false, cli.Exitf(cli.Usage, "the broker at %s is not Cloakroom: --url names where the messages go, and --from where they are", c.broker.Address)
	}
	t.conn = c
	_, err = c.Count(ctx, t.Queue)
	created = cli.CodeOf(err) == cli.NotFound
	if created {
		if err = c.openChannel(ctx); err == nil {
			_, err = call[*wire.QueueDeclareOk](ctx, c, &wire.QueueDeclare{Queue: t.Queue, Durable: true})
		}
	}
	if err == nil {
		_, err = call[*wire.ConfirmSelectOk](ctx, c, &wire.ConfirmSelect{})
	}
	// A producer gets an answer for each publish. Plain AMQP would close the channel at a refusal, and
	// leave open which of the publishes before it were stored.
	c.link.Send(&wire.Producer{ID: rand.Text(), Next: 1})
	return created, err
}

// Take publishes a message.
func (t *Target) Take(d *Delivery) error {
	c := t.conn
	t.properties = t.adapt(d.Properties).Append(t.properties[:0])
	if len(t.properties)+wire.HeaderPrefixSize > c.link.FrameMax() {
		if _, err := d.Body.WriteTo(io.Discard); err != nil {
			return err
		}
		return t.passOver(string(d.Properties.MessageID), fmt.Errorf("its properties take %d bytes, more than a frame holds", len(t.properties)))
	}
	body, err := c.link.Stream(&wire.BasicPublish{RoutingKey: t.Queue, Mandatory: true}, t.properties, d.Size)
	if err != nil {
		return c.explain(context.Background(), err)
	}
	if _, err := d.Body.WriteTo(io.MultiWriter(bodyWriter{c, body}, t.Progress)); err != nil {
		c.lost = true // A publish that is cut short leaves no way to close cleanly.
		return err
	}
	t.published++
	t.waiting = append(t.waiting, publish{tag: d.Tag, id: string(d.Properties.MessageID)})
	return nil
}

// adapt changes only what would act a second time, or be refused for no fault of the message.
func (t *Target) adapt(p message.Properties) *message.Properties {
	if cc, ok := p.Headers.Get(message.HeaderCC); ok { // It would route more copies.
		p.Headers = p.Headers.Without(message.HeaderCC).With(HeaderMovedCC, cc)
	}
	if p.UserID != nil && string(p.UserID) != t.conn.user && !t.Impersonator {
		p.Headers, p.UserID = p.Headers.With(HeaderMovedUser, field.String(string(p.UserID))), nil
		t.Renamed++
	}
	return &p
}

// Settle waits for the answer to each publish. A signal does not cut that short, or what is stored
// here would stay at the source too.
func (t *Target) Settle() (safe []uint64, stop error) {
	waiting := t.waiting
	t.waiting = t.waiting[:0]
	first := t.published - uint64(len(waiting)) + 1
	for open := len(waiting); open > 0; {
		m, err := t.conn.next(context.Background())
		if err != nil {
			return safe, err
		}
		from, to, refused := answered(m)
		for n := max(from, first); n <= min(to, t.published); n++ {
			p := &waiting[n-first]
			if p.answered {
				continue
			}
			p.answered = true
			open--
			if refused == nil {
				safe = append(safe, p.tag)
			} else if reason := t.conn.refusal(refused.Code, refused.Text); refused.Code != reply.PreconditionFailed {
				stop = reason
			} else if err := t.passOver(p.id, reason); err != nil {
				stop = err
			}
		}
	}
	return safe, stop
}

// answered returns the numbers of the publishes that m answers, and why they were not stored.
func answered(m wire.Method) (from, to uint64, refused *wire.Refused) {
	switch m := m.(type) {
	case *wire.Refused:
		return m.DeliveryTag, m.DeliveryTag, m
	case *wire.BasicAck:
		if m.Multiple {
			return 0, m.DeliveryTag, nil
		}
		return m.DeliveryTag, m.DeliveryTag, nil
	}
	return 0, 0, nil
}

func (t *Target) passOver(id string, reason error) error {
	t.OnRefused(id, reason)
	t.Refused++
	if t.Refused >= maxRefused {
		return cli.Exitf(cli.Rejected, "gave up after %d messages were refused", maxRefused)
	}
	return nil
}

// A bodyWriter blames the target's connection for a failed write.
type bodyWriter struct {
	conn *Conn
	body io.Writer
}

func (w bodyWriter) Write(p []byte) (int, error) {
	n, err := w.body.Write(p)
	return n, w.conn.explain(context.Background(), err)
}

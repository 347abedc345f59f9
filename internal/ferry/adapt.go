package ferry

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/link"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
	"github.com/cloakroom-mq/cloakroom/internal/wire/reply"
)

// Where a message keeps what could not stay in its place.
const (
	HeaderMovedUser = "x-moved-user-id"
	HeaderMovedCC   = "x-moved-cc"
)

// An impersonation is whether the login may publish under other users' names.
type impersonation struct{ known, allowed bool }

// adapt returns the encoded properties, which are valid until the next call. It changes only what would
// act a second time, or be refused for no fault of the message.
func (t *Target) adapt(ctx context.Context, m *Message) ([]byte, error) {
	p := m.Properties
	if cc, ok := p.Headers.Get(message.HeaderCC); ok && t.Route == ToQueue { // it would route more copies
		p.Headers = p.Headers.Without(message.HeaderCC).With(HeaderMovedCC, cc)
	}
	if p.UserID != nil && string(p.UserID) != t.conn.Dialer.UserName() {
		if !t.impersonation.known {
			allowed, err := mayImpersonate(ctx, t.conn.Dialer, m.Exchange)
			if err != nil {
				return nil, err
			}
			t.impersonation = impersonation{true, allowed}
		}
		if !t.impersonation.allowed {
			DisownUser(&p)
			t.Renamed++
		}
	}
	t.properties = p.Append(t.properties[:0])
	return t.properties, nil
}

// DisownUser turns the user id, if there is one, into a header that vouches for nothing.
func DisownUser(p *message.Properties) {
	if p.UserID != nil {
		p.Headers, p.UserID = p.Headers.With(HeaderMovedUser, field.String(string(p.UserID))), nil
	}
}

// mayImpersonate finds out in the only way that AMQP has, by a publish under another name that can reach no queue.
// A Cloakroom refuses it in any case, for its reply-to, and so does not count it as unroutable.
func mayImpersonate(ctx context.Context, dialer *link.Dialer, exchange string) (bool, error) {
	conn, err := dialer.Dial(ctx)
	if err != nil {
		return false, err
	}
	defer conn.Close()
	publish, properties := wire.BasicPublish{RoutingKey: rand.Text(), Mandatory: true}, message.Properties{UserID: []byte(rand.Text())}
	if conn.Extended {
		publish.Exchange, properties.ReplyTo = exchange, []byte("amq.rabbitmq.reply-to")
	}
	conn.Send(&wire.ConfirmSelect{})
	if _, err := conn.Stream(&publish, properties.Append(nil), 0); err != nil {
		return false, err
	}
	_, err = link.Call[*wire.BasicAck](ctx, conn, nil)
	if closed, ok := errors.AsType[*link.CloseError](err); ok && !closed.Connection {
		return closed.Code == reply.PreconditionFailed && !strings.Contains(closed.Text, "user_id"), nil
	}
	return err == nil, err
}

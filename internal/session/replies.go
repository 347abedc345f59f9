package session

import (
	"crypto/rand"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// replyToQueue is RabbitMQ's pseudo-queue for direct replies, which are not stored.
const replyToQueue = "amq.rabbitmq.reply-to"

// maxReplyBacklog is how far a client may fall behind in reading before its replies are dropped.
const maxReplyBacklog = 32 << 20

func (c *consumer) takeReplies() error {
	switch {
	case c.ch.replier != nil:
		return refusal.Errorf(refusal.Invalid, "reply consumer already set")
	case !c.NoAck:
		return refusal.Errorf(refusal.Invalid, "reply consumer cannot acknowledge")
	}
	c.takeRepliesAt(replyToQueue + "." + rand.Text())
	return nil
}

func (c *consumer) takeRepliesAt(address string) {
	c.source, c.ch.replier, c.ch.r.repliers[address] = address, c, c
}

// IsReplyAddress reports whether a routing key of the default exchange is one for direct replies.
func IsReplyAddress(key string) bool { return strings.HasPrefix(key, replyToQueue+".") }

// replyAddress returns the key that reaches the channel's consumer of direct replies, or "".
func (ch *Channel) replyAddress() string {
	if ch.replier == nil {
		return ""
	}
	return ch.replier.source
}

// replier returns the consumer in the session's virtual host that the key reaches, or nil.
func (s *Session) replier(key string) *consumer {
	if c := s.r.repliers[key]; c != nil && c.ch.session.vhost == s.vhost {
		return c
	}
	return nil
}

func (c *consumer) sendReply(envelope *message.Envelope, p *publication) {
	l, s := c.ch.l, c.ch.session
	if s.link.Backlog() > maxReplyBacklog || !c.Connection.Fits(envelope.Properties) {
		l.Discard(state.OverLimit, leader.Source{VHost: s.vhost.VHost, Source: state.Source{Name: replyToQueue}}, envelope)
		return
	}
	out := c.outgoing(envelope)
	out.Stamp = p.stamp
	if envelope.Claimed {
		place := p.blob.Place
		if !p.packInUse {
			place, _ = l.State.Blob(s.vhost.VHost, envelope.BodyClaim())
		}
		c.attachBody(out, envelope, place)
	}
	c.ch.outlet.Deliver(out)
}

package engine

import (
	"crypto/rand"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/wire/reply"
)

// replyToQueue is RabbitMQ's pseudo-queue for direct replies, which are not stored.
const replyToQueue = "amq.rabbitmq.reply-to"

// maxReplyBacklog is how far a client may fall behind in reading before its replies are dropped.
const maxReplyBacklog = 32 << 20

func (c *consumer) awaitReplies() error {
	switch {
	case c.ch.replier != nil:
		return reply.Errorf(reply.PreconditionFailed, "reply consumer already set")
	case !c.noAck:
		return reply.Errorf(reply.PreconditionFailed, "reply consumer cannot acknowledge")
	}
	c.source = replyToQueue + "." + rand.Text()
	c.ch.replier, c.ch.e.repliers[c.source] = c, c
	return nil
}

// replyAddress returns the key that reaches the channel's consumer of direct replies, or "".
func (ch *Channel) replyAddress() string {
	if ch.replier == nil {
		return ""
	}
	return ch.replier.source
}

// replier returns the consumer in the virtual host that the key reaches, or nil.
func (e *Engine) replier(v *vhost, key string) *consumer {
	if c := e.repliers[key]; c != nil && c.ch.session.vhost == v {
		return c
	}
	return nil
}

func (c *consumer) sendReply(envelope *message.Envelope, p *publication) {
	e, s := c.ch.e, c.ch.session
	if s.link.Backlog() > maxReplyBacklog || !s.fits(envelope.Properties) {
		e.discard(state.OverLimit, source{s.vhost.VHost, state.Source{Name: replyToQueue}}, envelope)
		return
	}
	out := c.outgoing(envelope)
	if envelope.Claimed {
		place := p.blob.Place
		if !p.packInUse {
			place, _ = e.m.Blob(s.vhost.VHost, envelope.BodyClaim())
		}
		c.attachBody(out, envelope, place)
	}
	c.ch.outlet.Deliver(out)
}

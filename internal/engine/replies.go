package engine

import (
	"crypto/rand"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// replyToQueue is RabbitMQ's pseudo-queue for direct replies, which are not stored.
const replyToQueue = "amq.rabbitmq.reply-to"

// maxReplyBacklog is how far a client may fall behind in reading before its replies are dropped.
const maxReplyBacklog = 32 << 20

func (c *consumer) awaitReplies() error {
	switch {
	case c.ch.replier != nil:
		return refusal.Errorf(refusal.Invalid, "reply consumer already set")
	case !c.noAck:
		return refusal.Errorf(refusal.Invalid, "reply consumer cannot acknowledge")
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

// failureReply returns the message that tells a request's sender that it has failed for good, or none. The
// reply queue must have asked for that: others would take it for an answer, and no one's right to write is checked.
func (v *vhost) failureReply(request *message.Envelope) []state.Put {
	asked := request.Parsed()
	to := v.queue(string(asked.ReplyTo))
	if to == nil || to.doomed() {
		return nil
	}
	argument, _ := to.Arguments.Get(message.ArgumentFailureReplies)
	if wanted, _ := message.Flag(argument); !wanted {
		return nil
	}
	answer := message.Properties{CorrelationID: asked.CorrelationID}
	answer.Headers = answer.Headers.Append(message.HeaderRequestFailed, field.String(lastFailure(asked.Headers))).
		Append(message.HeaderReceivedID, field.String(string(asked.MessageID)))
	token, _ := asked.Headers.Get(message.HeaderReplyToken)
	if text, ok := token.Text(); ok && len(text) <= maxName {
		answer.Headers = answer.Headers.Append(message.HeaderReplyToken, token)
	}
	envelope := message.Envelope{RoutingKey: asked.ReplyTo, Properties: answer.Append(nil)}
	return []state.Put{{Envelope: envelope.Append(nil), Targets: []state.Target{to.target(0)}}}
}

// lastFailure returns the text of a message's latest failure, without its time.
func lastFailure(headers field.Table) string {
	recorded, _ := headers.Get(message.HeaderFailures)
	failures, _ := recorded.Array()
	if len(failures) == 0 {
		return "it was parked"
	}
	entry, _ := failures[len(failures)-1].Text()
	_, text, _ := strings.Cut(entry, "] : ")
	return text
}

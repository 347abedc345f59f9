package engine

import "github.com/cloakroom-mq/cloakroom/internal/view"

// events counts, for the whole broker, what only RabbitMQ's tools ask about. What has closed is worked out from what is open.
type events struct{ view.Events }

func (n *events) countSession(s *Session) {
	if s.link != nil {
		n.Churn.ConnectionCreated++
	}
}

func (n *events) countChannel(s *Session) {
	if s.link != nil {
		n.Churn.ChannelCreated++
	}
}

func (n *events) countPublish(p *publication) {
	if p.number > 0 {
		n.PublishedForConfirm++
	}
}

func (n *events) countDelivery(c *consumer) {
	switch {
	case c.isGet && c.noAck:
		n.GotAutoAck++
	case c.isGet:
		n.GotManualAck++
	case c.noAck:
		n.ConsumedAutoAck++
	default:
		n.ConsumedManualAck++
	}
}

func (n *events) countAck(c *consumer) {
	if c == nil || !c.noAck {
		n.AckedByClient++
	}
}

func (n *events) show(open view.ObjectTotals) view.Events {
	shown := n.Events
	shown.Churn.ConnectionClosed = shown.Churn.ConnectionCreated - int64(open.Connections)
	shown.Churn.ChannelClosed = shown.Churn.ChannelCreated - int64(open.Channels)
	return shown
}

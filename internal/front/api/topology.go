package api

import (
	"cmp"
	"net/http"
	"strconv"

	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// exchange reads an exchange's name from the path.
func (c *Call) exchange(wildcard string) string {
	if name := c.path(wildcard); name != "amq.default" {
		return name
	}
	return ""
}

// detailedQueues is RabbitMQ's second list of all queues. A virtual host of that name comes first, since it has no other route.
func detailedQueues(o admin.Operator, _ string) ([]view.Queue, error) {
	if queues, err := o.Queues("detailed"); err == nil {
		return queues, nil
	}
	return o.Queues(admin.Everywhere)
}

func showQueue(c *Call, o admin.Operator) error {
	q, err := o.Queue(c.path("vhost"), c.path("queue"))
	return sendOne(c, q, err)
}

func declareQueue(c *Call, s *admin.Session) error {
	var given view.QueueSettings
	if err := Read(c, &given); err != nil {
		return err
	}
	status, err := s.DeclareQueue(state.QueueDef{Name: c.path("queue"), Durable: given.Durable, AutoDelete: given.AutoDelete, Arguments: given.Arguments}, false)
	return c.put(status.Created, err)
}

func deleteQueue(c *Call, s *admin.Session) error {
	ifUnused, ifEmpty := c.flag("if-unused"), c.flag("if-empty")
	if c.malformed != nil {
		return c.malformed
	}
	_, existed, err := s.DeleteQueue(c.path("queue"), ifUnused, ifEmpty)
	if err == nil && !existed {
		return state.NotFound("queue", c.path("queue"), c.path("vhost"))
	}
	return c.done(err)
}

func purgeQueue(c *Call, s *admin.Session) error {
	count, err := s.Purge(c.path("queue"))
	c.Writer.Header().Set(view.PurgedHeader, strconv.FormatInt(count, 10))
	return c.done(err)
}

func showExchange(c *Call, o admin.Operator) error {
	x, err := o.Exchange(c.path("vhost"), c.exchange("exchange"))
	return sendOne(c, x, err)
}

func declareExchange(c *Call, s *admin.Session) error {
	var given view.ExchangeSettings
	if err := Read(c, &given); err != nil {
		return err
	}
	return c.put(s.DeclareExchange(state.Exchange{
		Name: c.exchange("exchange"), Type: cmp.Or(given.Type, "direct"),
		Durable: given.Durable, AutoDelete: given.AutoDelete, Internal: given.Internal, Arguments: given.Arguments,
	}))
}

func deleteExchange(c *Call, s *admin.Session) error {
	ifUnused := c.flag("if-unused")
	if c.malformed != nil {
		return c.malformed
	}
	existed, err := s.DeleteExchange(c.exchange("exchange"), ifUnused)
	if err == nil && !existed {
		return state.NotFound("exchange", c.exchange("exchange"), c.path("vhost"))
	}
	return c.done(err)
}

func explain(c *Call, s *admin.Session) error {
	var probe view.Probe
	if err := Read(c, &probe); err != nil {
		return err
	}
	answer, err := s.Explain(c.exchange("exchange"), probe.RoutingKey, &message.Properties{
		Headers: probe.Headers, MessageID: []byte(probe.MessageID), CorrelationID: []byte(probe.CorrelationID), Timestamp: probe.Timestamp,
	})
	if err != nil {
		return err
	}
	return Send(c, http.StatusOK, answer)
}

func listUses(c *Call, o admin.Operator) error {
	place := leader.Place{Kind: view.KindExchange, Name: c.exchange("exchange")}
	if name := c.path("queue"); name != "" {
		place = leader.Place{Kind: view.KindQueue, Name: name}
	}
	uses, err := o.Uses(c.path("vhost"), place)
	return sendList(c, uses, err)
}

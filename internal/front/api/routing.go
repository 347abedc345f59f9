package api

import (
	"fmt"
	"net/http"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// place reads the queue or the exchange that the query names, if any.
func (c *Call) place() *leader.Place {
	switch q := c.query(); {
	case q.Has("queue"):
		return &leader.Place{Kind: view.KindQueue, Name: q.Get("queue")}
	case q.Get("exchange") == "amq.default":
		return &leader.Place{Kind: view.KindExchange}
	case q.Has("exchange"):
		return &leader.Place{Kind: view.KindExchange, Name: q.Get("exchange")}
	}
	return nil
}

func showMap(c *Call, o admin.Operator) error {
	around, depth, limit := c.place(), c.number("depth", 3, 0, 100), c.number("limit", 200, 1, 2000)
	if c.malformed != nil {
		return c.malformed
	}
	m, err := o.Map(c.path("vhost"), around, depth, limit)
	if err != nil {
		return err
	}
	return Send(c, http.StatusOK, m)
}

func (s *Server) attention(c *Call, o admin.Operator) error {
	var first []view.Problem
	alarm := func(effect, reason string) {
		if reason != "" {
			first = append(first, view.Problem{Problem: view.ProblemAlarm, Kind: "node", Name: s.nodeName(), Text: effect + ": " + reason + "."})
		}
	}
	short := s.shortages()
	alarm("Publishers are blocked", short.Disk)
	alarm("Publishers are blocked, and new connections, declarations and consumers are refused", short.Memory)
	if c.User.Require(access.Monitoring) == nil {
		for _, m := range s.survey(c.Request.Context()).Members {
			if !m.Running {
				first = append(first, view.Problem{
					Problem: view.ProblemNodeDown, Kind: "node", Name: nodeName(m.Address), Text: fmt.Sprintf("The node at %s does not answer: %s.", m.Address, m.Error),
				})
			}
		}
	}
	problems, err := o.Problems(c.path("vhost"))
	return sendList(c, append(first, problems...), err)
}

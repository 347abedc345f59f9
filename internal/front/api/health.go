package api

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cloakroom-mq/cloakroom/cluster"
	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// health answers a check, which has failed if there is a reason.
func (c *Call) health(reason string) error {
	if reason != "" {
		return Send(c, http.StatusServiceUnavailable, view.Health{Status: "failed", Reason: reason})
	}
	return Send(c, http.StatusOK, view.Health{Status: "ok"})
}

func checkUp(c *Call) error { return c.health("") }

func (s *Server) checkReady(c *Call) error {
	if !s.config.Ready() {
		return c.health(s.whyNotReady())
	}
	return c.health("")
}

// CatchUpRoutes returns the check by which an orchestrator knows that it may stop the next node. Clients
// need not wait for that, since a node that is behind serves them through the leader.
func CatchUpRoutes(caughtUp func() error) []Route {
	return []Route{{"GET /readyz/caught-up", public, func(c *Call) error {
		if !c.server.config.Ready() {
			return c.health(c.server.whyNotReady())
		}
		if err := caughtUp(); err != nil {
			return c.health(err.Error())
		}
		return c.health("")
	}}}
}

func (s *Server) whyNotReady() string {
	if s.config.Draining() {
		return "this node is draining, and takes no new clients"
	}
	return s.whyNoLeader()
}

func (s *Server) whyNoLeader() string {
	if obstacle := s.config.Node.Obstacle(); obstacle != "" {
		return "no leader is serving: " + obstacle
	}
	return "no leader is serving"
}

// shortages returns why publishers are blocked. Only the leader knows.
func (s *Server) shortages() leader.Shortages {
	if e := s.config.Admin(); e != nil {
		return e.Leader.Shortages()
	}
	return leader.Shortages{}
}

// alarm returns all those reasons, or "".
func (s *Server) alarm() string {
	short := s.shortages()
	if short.Disk != "" && short.Memory != "" {
		return short.Disk + "; " + short.Memory
	}
	return cmp.Or(short.Disk, short.Memory)
}

func (s *Server) checkAlarms(c *Call) error {
	reason := s.alarm()
	if s.config.Admin() == nil {
		reason = s.whyNoLeader()
	}
	if reason == "" {
		return c.health("")
	}
	return Send(c, http.StatusServiceUnavailable, view.Health{Status: "failed", Reason: reason, Alarms: s.nodeAlarms(c.Request.Context())})
}

// checkQuorum fails if stopping one more voter would stop the cluster. A lone node passes, as in RabbitMQ.
func (s *Server) checkQuorum(c *Call) error {
	voters, running := 0, 0
	for _, m := range s.survey(c.Request.Context()).Members {
		if m.Voter {
			voters++
			if m.Running {
				running++
			}
		}
	}
	if voters > 1 && running-1 <= voters/2 {
		reason := fmt.Sprintf("%d of %d voters are running, so stopping one would leave no majority", running, voters)
		return Send(c, http.StatusServiceUnavailable, view.Health{Status: "failed", Reason: reason, Queues: endangeredQueues(c)})
	}
	return c.health("")
}

const noListener = "No active listener"

// checkPort looks at every member, since it is the leader that answers, whichever node was asked.
func (s *Server) checkPort(c *Call) error {
	port := c.path("port")
	if slices.ContainsFunc(s.listeners(c), func(l view.Listener) bool { return strconv.Itoa(l.Port) == port }) ||
		slices.ContainsFunc(s.config.Node.Members(), func(m cluster.Member) bool { return strings.HasSuffix(m.Address, ":"+port) }) {
		return c.health("")
	}
	return c.health(noListener)
}

func (s *Server) checkProtocols(c *Call) error {
	for name := range strings.SplitSeq(strings.ToLower(c.path("protocols")), ",") {
		protocol := cmp.Or(protocolAliases[name], name)
		if !slices.ContainsFunc(s.listeners(c), func(l view.Listener) bool { return l.Protocol == protocol }) {
			return c.health(noListener)
		}
	}
	return c.health("")
}

var protocolAliases = map[string]string{"amqp091": "amqp", "amqp0-9-1": "amqp", "amqps": "amqp/ssl", "amqp091+tls": "amqp/ssl"}

func checkVHost(c *Call, _ *admin.Session) error { return c.health("") }

// certificateExpiry returns the zero time if the port has no TLS.
func (s *Server) certificateExpiry() (at time.Time) {
	config := s.config.TLS
	if config == nil {
		return at
	}
	certificates := config.Certificates
	if config.GetCertificate != nil {
		if present, err := config.GetCertificate(&tls.ClientHelloInfo{}); err == nil && present != nil {
			certificates = []tls.Certificate{*present}
		}
	}
	for _, chain := range certificates {
		for _, der := range chain.Certificate {
			if c, err := x509.ParseCertificate(der); err == nil && (at.IsZero() || c.NotAfter.Before(at)) {
				at = c.NotAfter
			}
		}
	}
	return at
}

func (s *Server) checkCertificate(c *Call) error {
	within, err := strconv.ParseUint(c.path("within"), 10, 16)
	days := map[string]int{"days": 1, "weeks": 7, "months": 30, "years": 365}[c.path("unit")]
	if err != nil || days == 0 {
		return badRequest("want a whole number, and then days, weeks, months or years")
	}
	if at := s.certificateExpiry(); !at.IsZero() && at.Before(time.Now().AddDate(0, 0, int(within)*days)) {
		return c.health("the certificate expires at " + at.Format(time.RFC3339))
	}
	return c.health("")
}

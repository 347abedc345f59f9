package api

import (
	"net/http"
	"net/netip"
	"runtime"

	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// ratesMode is RabbitMQ's word for rates of queues, exchanges and channels, but not of pairs of them.
const ratesMode = "basic"

// software has a version of Erlang that parses, and that no release has.
var software = view.Software{RabbitMQVersion: view.RabbitMQVersion, ErlangVersion: "0.0.0", ErlangFullVersion: "none (" + runtime.Version() + ")"}

func showVersion(c *Call) error { return Send(c, http.StatusOK, view.RabbitMQVersion) }

func listFeatureFlags(c *Call) error {
	flag := func(name, description string) view.FeatureFlag {
		return view.FeatureFlag{Name: name, Description: description, State: "enabled", Stability: "required", ProvidedBy: "cloakroom"}
	}
	return sendList(c, []view.FeatureFlag{
		flag("quorum_queue", "Queues of type quorum"),
		flag("stream_queue", "Queues of type stream"),
	}, nil)
}

func (s *Server) overview(c *Call, o admin.Operator) error {
	totals, err := o.Totals()
	overview := view.Overview{
		ProductName: view.ProductName, ProductVersion: s.config.Version, Software: software, ManagementVersion: view.RabbitMQVersion,
		ClusterName: ClusterName(s.config.State, s.config.Node), Node: s.nodeName(), RatesMode: ratesMode, Listeners: s.listeners(c), Totals: totals,
	}
	for _, name := range settings.ExchangeTypes() {
		overview.ExchangeTypes = append(overview.ExchangeTypes, view.ExchangeType{Name: name, Enabled: true})
	}
	return sendOne(c, overview, err)
}

// listeners names the protocols of the one port as RabbitMQ does.
func (s *Server) listeners(c *Call) (listeners []view.Listener) {
	address, _ := netip.ParseAddrPort(s.config.Node.Addr().String()) // a port that is not TCP has neither
	protocols := []string{"amqp", "http", "clustering"}
	switch {
	case s.config.TLSOptional:
		protocols = append(protocols, "amqp/ssl", "https")
	case c.Request.TLS != nil:
		protocols = []string{"amqp/ssl", "https", "clustering"}
	}
	for _, protocol := range protocols {
		listeners = append(listeners, view.Listener{Node: s.nodeName(), Protocol: protocol, IPAddress: address.Addr().String(), Port: int(address.Port())})
	}
	return listeners
}

func history(c *Call, o admin.Operator) error {
	samples, err := o.History()
	return sendList(c, samples, err)
}

type clusterName struct {
	Name string `json:"name" form:"required"`
}

func (s *Server) showClusterName(c *Call) error {
	return Send(c, http.StatusOK, clusterName{ClusterName(s.config.State, s.config.Node)})
}

func setClusterName(c *Call, o admin.Operator) error {
	var given clusterName
	if err := Read(c, &given); err != nil {
		return err
	}
	return c.done(o.SetClusterName(given.Name))
}

package view

import (
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// KindLink is that of a link in a Problem and in a Map.
const KindLink = "link"

// The kinds of link: a shovel, and the link of a federated exchange or queue to one of its upstreams.
const (
	LinkShovel   = "shovel"
	LinkExchange = KindExchange
	LinkQueue    = KindQueue
)

// The states of a link.
const (
	LinkStarting = "starting"
	LinkRunning  = "running"
	LinkBlocked  = "blocked"
	LinkFailed   = "failed"
	LinkPaused   = "paused"
)

// The problems of links.
const (
	ProblemLinkDown        = "link-down"
	ProblemLinkRefused     = "link-refused"
	ProblemLinkPaused      = "link-paused"
	ProblemMissingUpstream = "missing-upstream"
)

// A Parameter is a shovel, an upstream or a set of upstreams, as it was set.
type Parameter struct {
	VHost     string      `json:"vhost"`
	Component string      `json:"component"`
	Name      string      `json:"name"`
	Value     field.Value `json:"value"`
	User      string      `json:"user,omitempty"`
	Paused    bool        `json:"paused,omitempty"`
}

// ParameterSettings is the body that sets one. Without Paused, it stays as it is.
type ParameterSettings struct {
	Value field.Value `json:"value" form:"required"`
	// User is heeded only from a token, whose own permissions end with it.
	User   string `json:"user,omitempty"`
	Paused *bool  `json:"paused,omitempty"`
}

// A Link is how a shovel or a federation link stands.
type Link struct {
	ID    string `json:"id"`
	Kind  string `json:"kind"`
	VHost string `json:"vhost"`
	// Name is that of the shovel, or of the federated exchange or queue.
	Name     string `json:"name"`
	Upstream string `json:"upstream,omitempty"`
	// Title names it in a sentence.
	Title string  `json:"title"`
	User  string  `json:"user"`
	From  LinkEnd `json:"from"`
	To    LinkEnd `json:"to"`
	State string  `json:"state"`
	// Reason says why it has failed or is blocked. Since is when it began or ceased to run, in Unix milliseconds.
	Reason string `json:"reason,omitempty"`
	Since  int64  `json:"since"`
	LinkCounts
}

// LinkCounts are from a link's last start, which an election is too.
type LinkCounts struct {
	Moved    int64 `json:"forwarded"`
	Failures int64 `json:"failures"`
	// Refused counts the messages that stay at the source, and Refusal says why the latest does.
	Refused int64  `json:"refused"`
	Refusal string `json:"refusal,omitempty"`
}

// A LinkEnd is a queue or an exchange at a broker.
type LinkEnd struct {
	// URI has no login.
	URI      string `json:"uri"`
	Local    bool   `json:"local"`
	VHost    string `json:"vhost"`
	Queue    string `json:"queue,omitempty"`
	Exchange string `json:"exchange,omitempty"`
	Key      string `json:"key,omitempty"`
	// WaitsIn is the queue that the link has bound to a source's Exchange.
	WaitsIn string `json:"waits_in,omitempty"`
}

// A Shovel is a Link as RabbitMQ shows one of that kind.
type Shovel struct {
	Node          string `json:"node"`
	Timestamp     string `json:"timestamp"`
	Name          string `json:"name"`
	VHost         string `json:"vhost"`
	Type          string `json:"type"`
	State         string `json:"state"`
	BlockedStatus string `json:"blocked_status"`
	Reason        string `json:"reason,omitempty"`

	SourceURI           string `json:"src_uri"`
	SourceProtocol      string `json:"src_protocol"`
	SourceQueue         string `json:"src_queue,omitempty"`
	SourceExchange      string `json:"src_exchange,omitempty"`
	SourceKey           string `json:"src_exchange_key,omitempty"`
	DestinationURI      string `json:"dest_uri"`
	DestinationProtocol string `json:"dest_protocol"`
	DestinationQueue    string `json:"dest_queue,omitempty"`
	DestinationExchange string `json:"dest_exchange,omitempty"`
	DestinationKey      string `json:"dest_exchange_key,omitempty"`
	LinkCounts
}

// A FederationLink is a Link as RabbitMQ shows one of the other kinds.
type FederationLink struct {
	Node             string `json:"node"`
	Timestamp        string `json:"timestamp"`
	ID               string `json:"id"`
	Type             string `json:"type"`
	VHost            string `json:"vhost"`
	Upstream         string `json:"upstream"`
	URI              string `json:"uri"`
	Exchange         string `json:"exchange,omitempty"`
	UpstreamExchange string `json:"upstream_exchange,omitempty"`
	Queue            string `json:"queue,omitempty"`
	UpstreamQueue    string `json:"upstream_queue,omitempty"`
	Status           string `json:"status"`
	Error            string `json:"error,omitempty"`
	LinkCounts
}

// inRabbitMQ returns the state in RabbitMQ's words, given its word for one that has failed.
func (l *Link) inRabbitMQ(failed string) (state, reason, timestamp string) {
	state, reason = l.State, l.Reason
	switch l.State {
	case LinkFailed:
		state = failed
	case LinkBlocked:
		state = LinkRunning
	}
	if reason == "" && l.Refused > 0 {
		reason = "a message is refused, and stays at the source: " + l.Refusal
	}
	return state, reason, time.UnixMilli(l.Since).UTC().Format(time.DateTime)
}

// AsShovel takes the name of the node that runs it.
func (l *Link) AsShovel(node string) Shovel {
	s := Shovel{
		Node: node, Name: l.Name, VHost: l.VHost, Type: "dynamic", BlockedStatus: LinkRunning, LinkCounts: l.LinkCounts,
		SourceURI: l.From.URI, SourceProtocol: "amqp091", SourceQueue: l.From.Queue, SourceExchange: l.From.Exchange, SourceKey: l.From.Key,
		DestinationURI: l.To.URI, DestinationProtocol: "amqp091", DestinationQueue: l.To.Queue, DestinationExchange: l.To.Exchange, DestinationKey: l.To.Key,
	}
	s.State, s.Reason, s.Timestamp = l.inRabbitMQ("terminated")
	if l.State == LinkBlocked {
		s.BlockedStatus = LinkBlocked
	}
	return s
}

// AsFederationLink takes the name of the node that runs it.
func (l *Link) AsFederationLink(node string) FederationLink {
	f := FederationLink{
		Node: node, ID: l.ID, Type: l.Kind, VHost: l.VHost, Upstream: l.Upstream, URI: l.From.URI, LinkCounts: l.LinkCounts,
		Exchange: l.To.Exchange, UpstreamExchange: l.From.Exchange, Queue: l.To.Queue, UpstreamQueue: l.From.Queue,
	}
	f.Status, f.Error, f.Timestamp = l.inRabbitMQ("error")
	return f
}

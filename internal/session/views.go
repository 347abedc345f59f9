package session

import (
	"cmp"
	"iter"
	"maps"
	"net/netip"
	"slices"
	"strconv"

	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// What operators are shown of clients. All of it needs the lock.

// Connections yields the sessions that are connections, in no order.
func (r *Registry) Connections() iter.Seq[*Session] {
	return func(yield func(*Session) bool) {
		for _, s := range r.sessions {
			if s.IsConnection() && !yield(s) {
				return
			}
		}
	}
}

// IsConnection is false for the session of an HTTP request, and for one that is over.
func (s *Session) IsConnection() bool {
	return s.link != nil && s.err == nil && s.r.sessions[s.connection.ID] == s
}

// ID is higher for each later session. It needs no lock.
func (s *Session) ID() uint64 { return s.connection.ID }

// Name is that of the connection in the API.
func (s *Session) Name() string { return s.peer.RemoteAddr + " -> " + s.peer.LocalAddr }

func (ch *Channel) name() string { return ch.session.Name() + " (" + strconv.Itoa(ch.number) + ")" }

// ChannelCount returns how many are open.
func (s *Session) ChannelCount() int { return len(s.channels) }

func hostAndPort(address string) (string, int) {
	parsed, err := netip.ParseAddrPort(address)
	if err != nil {
		return address, 0
	}
	return parsed.Addr().Unmap().String(), int(parsed.Port())
}

// Show describes the connection. node is the name of the one that it is on.
func (s *Session) Show(node string) view.Connection {
	p := &s.peer
	shown := view.Connection{
		Name: s.Name(), VHost: s.vhost.Name, User: s.User(), Node: cmp.Or(s.peer.Node, node), State: "running", Type: "network", Protocol: p.Protocol,
		SSL: p.TLS, AuthMechanism: p.Mechanism, ClientProperties: p.Properties, FrameMax: p.FrameMax, ChannelMax: p.ChannelMax,
		TimeoutSeconds: int(p.Heartbeat.Seconds()), ConnectedAt: s.openedAt.UnixMilli(), Channels: len(s.channels),
	}
	if token := s.identity.Token; token != nil {
		shown.TokenExpiresAt = token.ExpiresAt * 1000
	}
	shown.SSLProtocol, shown.PeerCertSubject = p.TLSVersion, p.Subject
	shown.Host, shown.Port = hostAndPort(p.LocalAddr)
	shown.PeerHost, shown.PeerPort = hostAndPort(p.RemoteAddr)
	given, _ := p.Properties.Get("connection_name")
	shown.UserProvidedName, _ = given.Text()
	if alarm := s.l.Alarm(); alarm != nil {
		shown.State = "blocking"
		if s.blockedBy == alarm {
			shown.State = "blocked"
		}
	}
	return shown
}

func (s *Session) openChannels() []*Channel {
	return slices.SortedFunc(maps.Keys(s.channels), func(a, b *Channel) int { return cmp.Compare(a.number, b.number) })
}

// ShowChannels appends those of the session. Only the one named detailed has its consumers.
func (s *Session) ShowChannels(views []view.Channel, node, detailed string) []view.Channel {
	connection := view.ConnectionDetails{Name: s.Name()}
	connection.PeerHost, connection.PeerPort = hostAndPort(s.peer.RemoteAddr)
	for _, ch := range s.openChannels() {
		shown := view.Channel{
			Name: ch.name(), Number: ch.number, VHost: s.vhost.Name, User: s.User(), Node: cmp.Or(s.peer.Node, node), State: "running", ConnectionDetails: connection,
			Confirm: ch.confirms, Transactional: ch.tx != nil, PrefetchCount: ch.prefetch.count, GlobalPrefetchCount: ch.sharedPrefetch,
			ConsumerCount: len(ch.consumers), MessagesUnacknowledged: ch.unacked.len(), MessageStats: ch.counters.Show(),
			MessagesUnconfirmed: ch.unconfirmed(),
		}
		if shown.Name == detailed {
			shown.ConsumerDetails = ch.showConsumers([]view.Consumer{}, node)
		}
		views = append(views, shown)
	}
	return views
}

// unconfirmed counts the publishes since the last confirm, while any answer is owed. Those that were nacked
// since then are among them.
func (ch *Channel) unconfirmed() int {
	if !ch.confirms || len(ch.waiting) == 0 && ch.l.IsIdle(&ch.session.account) {
		return 0
	}
	return int(ch.lastNumber - ch.confirmedTo)
}

// ShowConsumers appends those of the session. Spies are among them.
func (s *Session) ShowConsumers(views []view.Consumer, node string) []view.Consumer {
	for _, ch := range s.openChannels() {
		views = ch.showConsumers(views, node)
	}
	return views
}

func (ch *Channel) showConsumers(views []view.Consumer, node string) []view.Consumer {
	for _, tag := range slices.Sorted(maps.Keys(ch.consumers)) {
		if c := ch.consumers[tag]; c != ch.replier { // whose name is the right to send it replies
			views = append(views, ShowConsumer(&c.Consumer, node))
		}
	}
	return views
}

// ShowConsumer describes one.
func ShowConsumer(of *queue.Consumer, node string) view.Consumer {
	c := of.Receiver.(*consumer)
	s := c.ch.session
	shown := view.Consumer{
		ConsumerTag: c.tag, Queue: view.Name{Name: c.source, VHost: s.vhost.Name}, AckRequired: !c.NoAck, Exclusive: c.Exclusive,
		PrefetchCount: c.Prefetch, Arguments: c.arguments, MessagesUnacknowledged: c.Unacked(), Active: true, ActivityStatus: "up",
		ChannelDetails: view.ChannelDetails{Name: c.ch.name(), Number: c.ch.number, ConnectionName: s.Name(), Node: cmp.Or(s.peer.Node, node), User: s.User()},
	}
	shown.TimeoutMillis = max(0, (&delivery{consumer: c, queue: c.queue}).timeout())
	shown.ChannelDetails.PeerHost, shown.ChannelDetails.PeerPort = hostAndPort(s.peer.RemoteAddr)
	if c.queue != nil && c.queue.Settings.SingleActive {
		shown.ActivityStatus = "single_active"
		if c.queue.SingleActive() != of {
			shown.Active, shown.ActivityStatus = false, "waiting"
		}
	}
	return shown
}

// HeldSince yields the messages that were delivered no later than a time, and are unacknowledged.
func (r *Registry) HeldSince(at int64) iter.Seq2[*leader.Queue, queue.Position] {
	return func(yield func(*leader.Queue, queue.Position) bool) {
		for ch := range r.channels() {
			for _, d := range ch.unacked.deliveries { // oldest first
				if d.at > at {
					break
				}
				if d.queue != nil && !d.queue.Gone() && !yield(d.queue, d.position) {
					return
				}
			}
		}
	}
}

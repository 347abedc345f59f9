package engine

import (
	"cmp"
	"iter"
	"maps"
	"net/netip"
	"slices"
	"strconv"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// Views of clients. A user below Monitoring sees only their own connections and channels.

func (s *Session) name() string { return s.peer.RemoteAddr + " -> " + s.peer.LocalAddr }

func (ch *Channel) name() string { return ch.session.name() + " (" + strconv.Itoa(ch.number) + ")" }

func hostAndPort(address string) (string, int) {
	parsed, err := netip.ParseAddrPort(address)
	if err != nil {
		return address, 0
	}
	return parsed.Addr().Unmap().String(), int(parsed.Port())
}

// isConnection is false for the session of an HTTP request, and for one that is over.
func (s *Session) isConnection() bool {
	return s.link != nil && s.err == nil && s.e.sessions[s.id] == s
}

func (o Operator) sees(s *Session) bool { return s.user == o.id.Name || o.id.is(Monitoring) }

func sessionListing[V any](o Operator, show func([]V, *Session) []V) listing[*Session, V] {
	return listing[*Session, V]{
		pick: func(vhosts []*vhost) iter.Seq[*Session] {
			wanted := map[*vhost]bool{}
			for _, v := range vhosts {
				wanted[v] = true
			}
			return slices.Values(slices.DeleteFunc(slices.Collect(maps.Values(o.e.sessions)), func(s *Session) bool { return !wanted[s.vhost] }))
		},
		order: func(a, b *Session) int { return cmp.Compare(a.id, b.id) },
		show: func(views []V, s *Session) []V {
			if !s.isConnection() {
				return views
			}
			return show(views, s)
		},
	}
}

// Connections lists those to one virtual host, or Everywhere, oldest first.
func (o Operator) Connections(vhostName string) ([]view.Connection, error) {
	return sessionListing(o, func(views []view.Connection, s *Session) []view.Connection {
		if !o.sees(s) {
			return views
		}
		p := &s.peer
		shown := view.Connection{
			Name: s.name(), VHost: s.vhost.Name, User: s.user, Node: o.node, State: "running", Type: "network", Protocol: p.Protocol,
			SSL: p.TLS, AuthMechanism: p.Mechanism, ClientProperties: p.Properties, FrameMax: p.FrameMax, ChannelMax: p.ChannelMax,
			TimeoutSeconds: int(p.Heartbeat.Seconds()), ConnectedAt: s.openedAt.UnixMilli(), Channels: len(s.channels),
		}
		shown.Host, shown.Port = hostAndPort(p.LocalAddr)
		shown.PeerHost, shown.PeerPort = hostAndPort(p.RemoteAddr)
		given, _ := p.Properties.Get("connection_name")
		shown.UserProvidedName, _ = given.Text()
		if alarm := o.e.Alarm(); alarm != nil {
			shown.State = "blocking"
			if s.blockedBy == alarm {
				shown.State = "blocked"
			}
		}
		return append(views, shown)
	}).run(o, vhostName)
}

// Disconnect ends the connection with the given name, or if that is empty all those of a user, and
// returns how many. Only an administrator may end another's.
func (o Operator) Disconnect(name, user, reason string) (count int, err error) {
	return withLock(o, Management, func() (count int, err error) {
		for _, s := range o.e.sessions {
			if !s.isConnection() || !o.sees(s) || name == "" && s.user != user || name != "" && s.name() != name {
				continue
			}
			if s.user != o.id.Name {
				if err := o.id.Require(Administrator); err != nil {
					return count, err
				}
			}
			s.end(refusal.Errorf(refusal.Unavailable, "%.200s", reason))
			o.e.audit(o.id.Name, s.vhost.Name, "connection closed", "connection", s.name(), "reason", reason)
			count++
		}
		return count, nil
	})
}

func (s *Session) openChannels() []*Channel {
	return slices.SortedFunc(maps.Keys(s.channels), func(a, b *Channel) int { return cmp.Compare(a.number, b.number) })
}

// Channels lists those in one virtual host, or Everywhere. Only the one named detailed has its consumers.
func (o Operator) Channels(vhostName, detailed string) ([]view.Channel, error) {
	return sessionListing(o, func(views []view.Channel, s *Session) []view.Channel {
		if !o.sees(s) {
			return views
		}
		connection := view.ConnectionDetails{Name: s.name()}
		connection.PeerHost, connection.PeerPort = hostAndPort(s.peer.RemoteAddr)
		for _, ch := range s.openChannels() {
			shown := view.Channel{
				Name: ch.name(), Number: ch.number, VHost: s.vhost.Name, User: s.user, Node: o.node, State: "running", ConnectionDetails: connection,
				Confirm: ch.confirms, Transactional: ch.tx != nil, PrefetchCount: ch.prefetch.count, GlobalPrefetchCount: ch.sharedPrefetch,
				ConsumerCount: len(ch.consumers), MessagesUnacknowledged: ch.unacked.len(), MessageStats: ch.counters.show(),
				MessagesUnconfirmed: ch.unconfirmed(),
			}
			if shown.Name == detailed {
				shown.ConsumerDetails = o.showConsumers(ch.consumersInOrder())
			}
			views = append(views, shown)
		}
		return views
	}).run(o, vhostName)
}

// unconfirmed counts the publishes since the last confirm, while any answer is owed. Those that were nacked
// since then are among them.
func (ch *Channel) unconfirmed() int {
	if len(ch.waiting) == 0 && ch.session.lastOp <= ch.e.proposals.completed {
		return 0
	}
	return int(ch.lastNumber - ch.confirmedTo)
}

func (ch *Channel) consumersInOrder() iter.Seq[*consumer] {
	return slices.Values(slices.SortedFunc(maps.Values(ch.consumers), func(a, b *consumer) int { return cmp.Compare(a.tag, b.tag) }))
}

// Consumers lists those in one virtual host, or Everywhere. Spies are among them.
func (o Operator) Consumers(vhostName string) ([]view.Consumer, error) {
	return sessionListing(o, func(views []view.Consumer, s *Session) []view.Consumer {
		for _, ch := range s.openChannels() {
			views = append(views, o.showConsumers(ch.consumersInOrder())...)
		}
		return views
	}).run(o, vhostName)
}

func (o Operator) showConsumers(consumers iter.Seq[*consumer]) []view.Consumer {
	views := []view.Consumer{}
	for c := range consumers {
		s := c.ch.session
		if c == c.ch.replier { // its name is the right to send it replies
			continue
		}
		shown := view.Consumer{
			ConsumerTag: c.tag, Queue: view.Name{Name: c.source, VHost: s.vhost.Name}, AckRequired: !c.noAck, Exclusive: c.exclusive,
			PrefetchCount: c.prefetch, Arguments: c.arguments, MessagesUnacknowledged: c.unacked, Active: true, ActivityStatus: "up",
			ChannelDetails: view.ChannelDetails{Name: c.ch.name(), Number: c.ch.number, ConnectionName: s.name(), Node: o.node, User: s.user},
		}
		shown.TimeoutMillis = max(0, (&delivery{consumer: c, queue: c.queue}).timeout())
		shown.ChannelDetails.PeerHost, shown.ChannelDetails.PeerPort = hostAndPort(s.peer.RemoteAddr)
		if c.queue != nil && c.queue.settings.SingleActive {
			shown.ActivityStatus = "single_active"
			if c.queue.singleActive() != c {
				shown.Active, shown.ActivityStatus = false, "waiting"
			}
		}
		views = append(views, shown)
	}
	return views
}

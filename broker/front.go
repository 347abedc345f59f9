package broker

import (
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/front/amqp"
	"github.com/cloakroom-mq/cloakroom/internal/front/api"
	"github.com/cloakroom-mq/cloakroom/internal/front/certname"
	"github.com/cloakroom-mq/cloakroom/internal/front/console"
	"github.com/cloakroom-mq/cloakroom/internal/front/forward"
	"github.com/cloakroom-mq/cloakroom/internal/relay"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// openFrontEnds starts the parts that face clients. They answer even while the node has no cluster.
func (n *node) openFrontEnds() {
	logger, version, logins := n.config.Logger, Version(), access.NewLogins(n.state)
	logins.TrustIssuer(n.startIssuer())
	n.logins = logins
	n.host = relay.Start(relay.Config{
		Cluster: n.member, Alone: len(n.config.ClusterSecret) == 0, Name: func() string { return api.NodeName(n.member) },
		Sessions: n.sessions, Packs: n.packs.Load, Logins: logins, SpoolDir: n.config.DataDir, Logger: logger,
	})
	n.accept(relay.Service, n.host.ServePeer)
	n.router = forward.New(n.member, func() bool { return n.Leader() != nil }, logger)
	n.api = api.New(api.Config{
		Admin: n.Admin, Logins: logins, State: n.state, Node: n.member, Packs: n.packs.Load, Ready: n.ready,
		Commits: n.commits, Logger: logger, Version: version, Disk: n.disks, TLS: n.config.TLS, TLSOptional: n.config.TLSOptional,
		Memory: n.memory, Draining: n.host.Draining, DroppedLogLines: n.logs.Dropped,
		Routes: slices.Concat(api.MemberRoutes(), api.DrainRoutes(n), api.BackupRoutes(n.config.BlobKeys), api.CatchUpRoutes(n.caughtUp)),
	})
	n.accept(api.UsageService, n.api.ServeUsage)
	names := certname.Source(n.config.TLSClientName)
	n.router.ServeOn(n.port.HTTP, names.Naming(n.router.HTTP(console.New(n.api, n.config.ClusterSecret, n.config.OldClusterSecret))))
	n.amqp = amqp.Serve(n.port.AMQP, amqp.Config{
		Host: n.host, Obstacle: n.member.Obstacle, Logger: logger, CertificateName: names,
		Version:     view.RabbitMQVersion, // clients such as NServiceBus compare it with RabbitMQ's
		ClusterID:   n.member.ClusterID,
		ClusterName: func() string { return api.ClusterName(n.state, n.member) },
	})
}

// Routes is for harness.Parts.
func (n *node) Routes() []string { return slices.Concat(n.api.Patterns(), console.Patterns()) }

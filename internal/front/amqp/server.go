package amqp

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"

	"github.com/cloakroom-mq/cloakroom/internal/front/certname"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/relay"
)

// maxConnections bounds a node's AMQP connections.
const maxConnections = 50_000

// Config is what a Server works with. Every field must be set.
type Config struct {
	Host *relay.Host
	// Obstacle returns why there is no leader, or "" if no more is known than that.
	Obstacle    func() string
	Logger      *slog.Logger
	Version     string
	ClusterName func() string
	ClusterID   func() string
	// CertificateName is where a client certificate names its user.
	CertificateName certname.Source
}

// A Server answers the AMQP connections of a listener.
type Server struct {
	config      Config
	listener    net.Listener
	stop        context.CancelFunc
	running     sync.WaitGroup
	connections atomic.Int64
	crowd       crowd
}

// Serve starts answering. The listener's first error ends it. The caller must Close the server.
func Serve(listener net.Listener, config Config) *Server {
	ctx, stop := context.WithCancel(context.Background())
	s := &Server{config: config, listener: listener, stop: stop}
	s.crowd.room = roomForClients(descriptorLimit())
	s.running.Go(func() {
		for {
			socket, err := listener.Accept()
			if err != nil {
				return
			}
			s.running.Go(func() { s.serve(ctx, socket) })
		}
	})
	return s
}

func (s *Server) serve(ctx context.Context, socket net.Conn) {
	c := newConn(&s.config, &s.crowd, socket)
	defer s.crowd.join()()
	defer context.AfterFunc(ctx, func() { c.Disconnect(leader.ErrStopped) })()
	defer s.connections.Add(-1)
	c.serve(s.connections.Add(1) > maxConnections)
}

// Close closes the listener, tells every client that the node is stopping, and waits for their connections to end.
func (s *Server) Close() {
	_ = s.listener.Close()
	s.stop()
	s.running.Wait()
}

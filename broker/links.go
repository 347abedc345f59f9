package broker

import (
	"bufio"
	"context"
	"net"

	"github.com/cloakroom-mq/cloakroom/internal/front/api"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/link"
	"github.com/cloakroom-mq/cloakroom/internal/linker"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
)

// startLinks starts the shovels and the federation links of a term.
func (n *node) startLinks(e *leader.Leader) *linker.Linker {
	return linker.Start(linker.Config{
		Leader: e, Logger: n.config.Logger, ClusterID: n.member.ClusterID(),
		ClusterName: func() string { return api.ClusterName(n.state, n.member) },
		Local: func(user, vhost string) *link.Dialer {
			return &link.Dialer{Addresses: []string{nowhere.String()}, NetDial: n.dialForLink, User: user, Password: n.logins.Ticket(user), VirtualHost: vhost}
		},
	})
}

// dialForLink is Dial that goes straight to a front end, since the port may ask for a certificate that a link does not have.
func (n *node) dialForLink(context.Context, string, string) (net.Conn, error) {
	near, far := n.pipe()
	go func() { // it ends when the link has written its first byte, or has closed its end
		conn := peekedConn{far, bufio.NewReaderSize(far, len(wire.ProtocolHeader))}
		to := n.port.HTTP
		if first, _ := conn.reader.Peek(1); string(first) == wire.ProtocolHeader[:1] {
			to = n.port.AMQP
		}
		to.OfferUntil(n.ctx.Done(), conn)
	}()
	return near, nil
}

type peekedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c peekedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

package api

import (
	"net/netip"

	lru "github.com/hashicorp/golang-lru/v2"
)

// rememberedClear bounds the clients that are known to have been logged.
const rememberedClear = 10_000

type clearClient struct {
	user string
	from netip.Addr
}

func newClearClients() *lru.Cache[clearClient, struct{}] {
	clients, _ := lru.New[clearClient, struct{}](rememberedClear) // fails only on a size below 1
	return clients
}

// noteIfClear logs, once, a client that has yet to move to TLS. The list of connections has only those of AMQP.
func (s *Server) noteIfClear(c *Call) {
	if !s.config.TLSOptional || c.Request.TLS != nil {
		return
	}
	client := clearClient{c.User.Name, remoteAddr(c.Request)}
	if known, _ := s.clearClients.ContainsOrAdd(client, struct{}{}); !known {
		s.config.Logger.Warn("an HTTP client is still in the clear", "client", client.from.String(), "user", client.user)
	}
}

package amqp

import (
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/cloakroom-mq/cloakroom/internal/system/netqueue"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
)

func TestAConnectionOverTheLimitIsToldSo(t *testing.T) {
	listener := netqueue.New(&net.TCPAddr{})
	s := Serve(listener, Config{Logger: slog.New(slog.DiscardHandler)})
	defer s.Close()
	s.connections.Add(maxConnections)
	client, server := net.Pipe()
	defer client.Close()
	listener.Offer(server)
	if _, err := io.WriteString(client, wire.ProtocolHeader); err != nil {
		t.Fatal(err)
	}
	frame, err := wire.NewReader(client).Next()
	if err != nil || wire.MethodID(frame.Payload) != wire.IDConnectionClose || !strings.Contains(string(frame.Payload), "NOT_ALLOWED - this node has its limit of 50000") {
		t.Errorf("got %q, %v", frame.Payload, err)
	}
}

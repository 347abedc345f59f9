package broker_test

import (
	"bytes"
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/broker"
)

func TestABlockedPublisherThatHangsUpIsNoticedThroughTLS(t *testing.T) {
	issuer := httptest.NewTLSServer(nil)
	issuer.Close()
	trust := &tls.Config{RootCAs: issuer.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs, ServerName: "127.0.0.1"}
	member := func(config broker.Config) *broker.Broker {
		config.DataDir, config.DiskFreeLimit, config.ClusterSecret = t.TempDir(), 1<<60, bytes.Repeat([]byte("s"), 32)
		config.TLS = &tls.Config{Certificates: issuer.TLS.Certificates}
		b := open(t, config)
		must(t, b.WaitReady(t.Context()))
		return b
	}
	leader := member(broker.Config{Peers: []string{anyPort}})
	for name, b := range map[string]*broker.Broker{"leader": leader, "follower": member(broker.Config{Join: leader.Addr().String()})} {
		// own fails for as long as another connection has the exclusive queue.
		own := func() (socket net.Conn, ch *amqp.Channel, err error) {
			socket, err = net.Dial("tcp", b.Addr().String())
			must(t, err)
			t.Cleanup(func() { _ = socket.Close() })
			dial := func(string, string) (net.Conn, error) { return socket, nil }
			conn, err := amqp.DialConfig(b.URL(), amqp.Config{Heartbeat: time.Hour, TLSClientConfig: trust, Dial: dial})
			must(t, err)
			ch, err = conn.Channel()
			must(t, err)
			_, err = ch.QueueDeclare(name, false, false, true, false, nil)
			return socket, ch, err
		}
		socket, ch, err := own()
		must(t, err)
		must(t, socket.SetWriteDeadline(time.Now().Add(200*time.Millisecond)))
		if ch.Publish("", name, false, false, amqp.Publishing{Body: make([]byte, 64<<20)}) == nil {
			t.Fatal("the publisher was not blocked")
		}
		_ = socket.Close()
		// The first heartbeat, which would find it out too, is due after 30 s.
		for deadline := time.Now().Add(25 * time.Second); ; time.Sleep(200 * time.Millisecond) {
			if _, _, err = own(); err == nil {
				break
			}
			if time.Now().After(deadline) {
				t.Fatalf("the %s's client is still there: %v", name, err)
			}
		}
	}
}

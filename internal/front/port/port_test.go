package port

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/cloakroom-mq/cloakroom/cluster"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const amqpHeader = "AMQP\x00\x00\x09\x01"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func serve(t *testing.T, config *tls.Config, proxies ...netip.Prefix) *Port {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	p := Serve(listener, Config{TLS: config, Proxies: proxies})
	t.Cleanup(func() { must(t, p.Close()) })
	return p
}

func send(t *testing.T, p *Port, text string) net.Conn {
	conn, err := net.Dial("tcp", p.AMQP.Addr().String())
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	_, err = io.WriteString(conn, text)
	must(t, err)
	return conn
}

func receive(t *testing.T, from net.Listener, want string) net.Conn {
	t.Helper()
	conn, err := from.Accept()
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	if got, _ := io.ReadAll(io.LimitReader(conn, int64(len(want)))); string(got) != want {
		t.Errorf("read %q, want %q", got, want)
	}
	return conn
}

func TestConnectionsAreSortedByTheirFirstBytes(t *testing.T) {
	p := serve(t, nil)
	send(t, p, "") // a silent connection holds up neither the others nor Close
	for text, listener := range map[string]net.Listener{
		amqpHeader: p.AMQP, "?": p.AMQP, "GEX": p.AMQP, "PATCH /": p.HTTP, "GET ": p.HTTP, cluster.PeerPrefix: p.Peers,
	} {
		send(t, p, text)
		receive(t, listener, text)
	}
	must(t, p.HTTP.Close())
	client := send(t, p, amqpHeader)
	served := receive(t, p.AMQP, amqpHeader).(*plainConn)
	_, err := served.WriteBuffers(&net.Buffers{[]byte("one "), []byte("two")})
	must(t, err)
	must(t, served.CloseWrite())
	if got, err := io.ReadAll(client); string(got) != "one two" {
		t.Errorf("the client read %q: %v", got, err)
	}
}

func TestProxyHeaderIsBelievedFromListedBalancersOnly(t *testing.T) {
	const (
		version1 = "PROXY TCP4 203.0.113.9 192.0.2.1 4711 5672\r\n"
		version2 = "\r\n\r\n\x00\r\nQUIT\n\x21\x11\x00\x0c\xcb\x00\x71\x09\xc0\x00\x02\x01\x12\x67\x16\x28"
	)
	trusting := serve(t, nil, netip.MustParsePrefix("127.0.0.0/8"))
	for header, want := range map[string]string{version1: "203.0.113.9:4711", version2: "203.0.113.9:4711", "": "127.0.0.1:"} {
		send(t, trusting, header+amqpHeader)
		if got := receive(t, trusting.AMQP, amqpHeader).RemoteAddr().String(); !strings.HasPrefix(got, want) {
			t.Errorf("after %q the client is %s", header, got)
		}
	}
	if answer, _ := io.ReadAll(send(t, trusting, "PROXY TCP4 nonsense\r\n")); len(answer) > 0 {
		t.Errorf("a malformed header was answered with %q", answer)
	}

	wary := serve(t, nil, netip.MustParsePrefix("192.0.2.0/24"))
	client := send(t, wary, version1+amqpHeader)
	if got := receive(t, wary.AMQP, version1).RemoteAddr().String(); got != client.LocalAddr().String() {
		t.Errorf("an unlisted balancer made the client %s", got)
	}
}

func TestTLSWrapsClientsAndIsThenRequired(t *testing.T) {
	donor := httptest.NewTLSServer(nil) // for its certificate
	defer donor.Close()
	p := serve(t, &tls.Config{Certificates: donor.TLS.Certificates})
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.TLS == nil {
			w.WriteHeader(http.StatusUpgradeRequired)
		}
	})}
	go func() { _ = server.Serve(p.HTTP) }()
	defer server.Close()
	for scheme, want := range map[string]int{"https://": http.StatusOK, "http://": http.StatusBadRequest} {
		response, err := donor.Client().Get(scheme + p.HTTP.Addr().String())
		must(t, err)
		if must(t, response.Body.Close()); response.StatusCode != want {
			t.Errorf("%s gave %s", scheme, response.Status)
		}
	}
	client, err := tls.Dial("tcp", p.AMQP.Addr().String(), donor.Client().Transport.(*http.Transport).TLSClientConfig)
	must(t, err)
	defer client.Close()
	_, err = io.WriteString(client, amqpHeader)
	must(t, err)
	receive(t, p.AMQP, amqpHeader)
	send(t, p, cluster.PeerPrefix)
	receive(t, p.Peers, cluster.PeerPrefix)
}

func TestListenRefusesWhatCannotWork(t *testing.T) {
	for want, address := range map[string]string{"listen on another": serve(t, nil).Peers.Addr().String(), "no address": ""} {
		if _, err := Listen(address); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

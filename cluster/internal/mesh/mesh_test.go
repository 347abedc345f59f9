package mesh

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// The first release goes on only if the other's version is its own, so what it must be sent is another.
func TestTheFirstReleaseIsRefusedAndReportedWhicheverCalls(t *testing.T) {
	peers, met := listen(t), make(chan string, 1)
	m, err := Serve(peers, Config{
		Node: "new", Secret: []byte("the secret of this test"), Cluster: func() string { return "c" }, Leading: func() bool { return false },
		Dial: func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		},
		Level: func() int { return 1 }, Term: func() uint64 { return 1 }, Build: 2, FirstRelease: func(address string) { met <- address },
	})
	must(t, err)
	defer m.Close()
	old := greeting{Version: 1, Cluster: "c", Node: "old", Address: "old:5672", Service: "raft"}

	raw, err := net.Dial("tcp", peers.Addr().String())
	must(t, err)
	defer raw.Close()
	_, err = io.WriteString(raw, Prefix)
	must(t, err)
	secure := tls.Client(raw, m.keys[0].tls)
	must(t, Send(secure, old))
	answer, err := Receive[greeting](secure)
	must(t, err)
	if _, err := secure.Read(make([]byte, 1)); err == nil || answer.Version == old.Version || <-met != old.Address {
		t.Errorf("called by it, the node answered %+v, and then %v", answer, err)
	}

	oldPort := listen(t)
	go func() {
		if raw, err := oldPort.Accept(); err == nil {
			defer raw.Close()
			_, _ = io.CopyN(io.Discard, raw, int64(len(Prefix))) // the caller sees any failure
			secure := tls.Server(raw, m.keys[0].tls)
			_, _ = Receive[greeting](secure)
			_ = Send(secure, old)
		}
	}()
	if _, err := m.Dial(t.Context(), "old", oldPort.Addr().String(), "raft"); !errors.Is(err, ErrFirstRelease) || <-met != old.Address {
		t.Errorf("calling it gave %v", err)
	}
}

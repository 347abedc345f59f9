package forward

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/cloakroom-mq/cloakroom/internal/system/netqueue"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/reply"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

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

// A pair is a leader and a follower whose election the test decides.
type pair struct {
	t                *testing.T
	leader, follower *Router
	clients          *netqueue.Listener // the follower's
	services         map[string]net.Listener

	mu      sync.Mutex
	elected string
	changed chan struct{}
}

type member struct {
	*pair
	id string
}

func (m member) ID() string                         { return m.id }
func (m member) Listen(service string) net.Listener { return m.services[m.id+service] }

func (m member) Dial(ctx context.Context, id, service string) (net.Conn, error) {
	if id == "dead" {
		m.elect("a")
		return nil, net.ErrClosed
	}
	return new(net.Dialer).DialContext(ctx, "tcp", m.services[id+service].Addr().String())
}

func (p *pair) Leader() (string, <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.elected, p.changed
}

func (p *pair) elect(id string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	close(p.changed)
	p.elected, p.changed = id, make(chan struct{})
}

func newPair(t *testing.T) *pair {
	t.Parallel()
	p := &pair{t: t, elected: "a", changed: make(chan struct{}), services: map[string]net.Listener{}, clients: netqueue.New(nil)}
	for _, name := range []string{"a" + amqpService, "a" + httpService, "b" + amqpService, "b" + httpService} {
		p.services[name] = listen(t)
	}
	p.leader = New(member{p, "a"}, listen(t), func() bool { id, _ := p.Leader(); return id == "a" }, slog.Default())
	p.follower = New(member{p, "b"}, p.clients, func() bool { return false }, slog.Default())
	t.Cleanup(p.leader.Close)
	t.Cleanup(p.follower.Close)
	return p
}

const farAway = "203.0.113.9:4711"

type remoteConn struct{ net.Conn }

func (remoteConn) RemoteAddr() net.Addr {
	return &net.TCPAddr{IP: net.IPv4(203, 0, 113, 9), Port: 4711}
}

// connect returns a client of the follower, and the connection that the given router hands out for it.
func (p *pair) connect(server *Router) (client, served net.Conn) {
	client, accepted := net.Pipe()
	p.clients.Offer(remoteConn{accepted})
	served, err := server.AMQP().Accept()
	must(p.t, err)
	p.t.Cleanup(func() { _, _ = client.Close(), served.Close() })
	must(p.t, client.SetDeadline(time.Now().Add(time.Minute)))
	must(p.t, served.SetDeadline(time.Now().Add(time.Minute)))
	return client, served
}

func TestLeaderGetsTheClientsBytesAndAddress(t *testing.T) {
	p := newPair(t)
	client, served := p.connect(p.leader)
	sent := bytes.Repeat([]byte("0123456789"), 50_000)
	go func() { _, _ = client.Write(sent); _ = client.Close() }()
	got, err := io.ReadAll(served)
	must(t, err)
	if !bytes.Equal(got, sent) || served.RemoteAddr().String() != farAway || served.(*forwarded).ForwarderLost() {
		t.Errorf("%d of %d bytes from %s; blamed on the follower: %t", len(got), len(sent), served.RemoteAddr(), served.(*forwarded).ForwarderLost())
	}
}

func TestClientIsToldBetweenFramesWhenTheLeaderGoes(t *testing.T) {
	for name, lose := range map[string]func(*pair, net.Conn){
		"killed":          func(_ *pair, served net.Conn) { _ = served.Close() },
		"paused":          func(p *pair, _ net.Conn) { p.elect("") },
		"follower closes": func(p *pair, _ net.Conn) { go p.follower.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t)
			client, served := p.connect(p.leader)
			body := bytes.Repeat([]byte("x"), 100_000)
			frame := wire.AppendBody(nil, 1, body, wire.DefaultFrameMax)
			go func() { _, _ = served.(*forwarded).WriteBuffers(&net.Buffers{frame, frame[:1000]}) }()
			frames := wire.NewReader(client)
			if got, err := frames.Next(); err != nil || !bytes.Equal(got.Payload, body) {
				t.Fatalf("the first frame has %d bytes: %v", len(got.Payload), err)
			}
			lose(p, served)
			last, err := frames.Next()
			must(t, err)
			if wire.MethodID(last.Payload) != wire.IDConnectionClose || !bytes.Contains(last.Payload, []byte(reply.ConnectionForced.String())) {
				t.Errorf("the last frame is %q", last.Payload)
			}
			if _, _ = io.Copy(io.Discard, served); name != "killed" && !served.(*forwarded).ForwarderLost() {
				t.Error("the leader blames the client")
			}
		})
	}
}

func TestLeadersOwnGoodbyeIsNotRepeated(t *testing.T) {
	p := newPair(t)
	client, served := p.connect(p.leader)
	goodbye := wire.AppendMethod(nil, 0, &wire.ConnectionCloseOk{})
	_, err := served.Write(goodbye)
	must(t, err)
	must(t, served.Close())
	if got, _ := io.ReadAll(client); !bytes.Equal(got, goodbye) {
		t.Errorf("the client got %q", got)
	}
}

func TestWithoutALeaderTheNodeAnswersItself(t *testing.T) {
	p := newPair(t)
	if !p.follower.Ready(t.Context()) {
		t.Error("not ready with a leader")
	}
	p.elect("")
	if _, served := p.connect(p.follower); served.RemoteAddr().String() != farAway || p.follower.Ready(t.Context()) {
		t.Errorf("served %s; ready: %t", served.RemoteAddr(), p.follower.Ready(t.Context()))
	}
}

func TestRequestsReachTheLeaderAsTheClientSentThem(t *testing.T) {
	p := newPair(t)
	echo := func(node string) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			_, _ = fmt.Fprintln(w, node, r.RemoteAddr, r.Host, r.URL.RequestURI(), r.TLS != nil, string(body))
		})
	}
	p.leader.HTTP(echo("leader"))
	handler := p.follower.HTTP(echo("follower"))
	for target, node := range map[string]string{"/api/queues/%2F/a%3Bb?x=1;2": "leader", "/metrics": "follower", "/api/cluster": "follower"} {
		req := httptest.NewRequest(http.MethodPut, "https://mq.example"+target, strings.NewReader("body"))
		req.RemoteAddr = farAway
		req.Header.Set(originHeader, "127.0.0.1:1")
		recorder := httptest.NewRecorder()
		handler.ServeHTTP(recorder, req)
		if want := fmt.Sprintln(node, farAway, "mq.example", target, true, "body"); recorder.Body.String() != want {
			t.Errorf("got %q, want %q", recorder.Body, want)
		}
	}
}

func TestARequestThatNeverReachedADeadLeaderGoesToTheNext(t *testing.T) {
	p := newPair(t)
	p.leader.HTTP(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) }))
	p.elect("dead")
	recorder := httptest.NewRecorder()
	p.follower.HTTP(http.NotFoundHandler()).ServeHTTP(recorder, httptest.NewRequest(http.MethodPost, "/api/blobs/v", strings.NewReader("body")))
	if recorder.Code != http.StatusOK || recorder.Body.String() != "body" {
		t.Errorf("got %d %q", recorder.Code, recorder.Body)
	}
}

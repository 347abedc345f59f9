package forward

import (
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

	"go.uber.org/goleak"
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
	p := &pair{t: t, elected: "a", changed: make(chan struct{}), services: map[string]net.Listener{}}
	for _, name := range []string{"a" + httpService, "b" + httpService} {
		p.services[name] = listen(t)
	}
	p.leader = New(member{p, "a"}, func() bool { id, _ := p.Leader(); return id == "a" }, slog.Default())
	p.follower = New(member{p, "b"}, func() bool { return false }, slog.Default())
	t.Cleanup(p.leader.Close)
	t.Cleanup(p.follower.Close)
	return p
}

const farAway = "203.0.113.9:4711"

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
	for target, node := range map[string]string{"/api/queues/%2F/a%3Bb?x=1;2": "leader", "/metrics": "follower", "/api/cluster": "follower",
		"/console/app.js": "follower", "/console/session": "leader", "/console/api/queues": "leader"} {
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

func TestWithoutALeaderTheNodeAnswersItself(t *testing.T) {
	p := newPair(t)
	p.elect("")
	recorder := httptest.NewRecorder()
	p.follower.HTTP(http.NotFoundHandler()).ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, "/api/queues", nil))
	if recorder.Code != http.StatusNotFound {
		t.Errorf("got %d %q", recorder.Code, recorder.Body)
	}
}

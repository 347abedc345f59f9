//go:build browser

package browser

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
)

const mountPath = "/ops/mq"

// A fault answers a request in the broker's place, or passes it on.
type fault func(w http.ResponseWriter, r *http.Request, broker http.Handler)

// A proxiedScene has a reverse proxy, which mounts the console under a path, between its tab and its broker.
type proxiedScene struct {
	*scene
	// direct calls the API past the proxy.
	direct *tab
	fault  *atomic.Pointer[fault]
}

func newProxiedScene(t *testing.T, topology ...client.Declaration) proxiedScene {
	t.Helper()
	b := brokertest.New(t)
	target, _ := url.Parse(b.HTTP)
	forward := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Host = r.In.Host
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}
	s := proxiedScene{direct: &tab{t: t, base: b.HTTP}, fault: new(atomic.Pointer[fault])}
	proxy := httptest.NewServer(http.StripPrefix(mountPath, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if f := s.fault.Load(); f != nil {
			(*f)(w, r, forward)
		} else {
			forward.ServeHTTP(w, r)
		}
	})))
	t.Cleanup(proxy.Close)
	s.scene = &scene{asGuest(t, proxy.URL+mountPath), b, b.Client()}
	s.check(s.client.Declare(t.Context(), topology...))
	return s
}

// spoil applies a fault to the requests whose method and path contain the text, in place of any earlier fault.
func (s proxiedScene) spoil(text string, f fault) {
	s.fault.Store(new(fault(func(w http.ResponseWriter, r *http.Request, broker http.Handler) {
		if strings.Contains(r.Method+" "+r.URL.Path, text) {
			f(w, r, broker)
		} else {
			broker.ServeHTTP(w, r)
		}
	})))
}

func (s proxiedScene) mend() { s.fault.Store(nil) }

// hang holds every request, as a paused node does, and carries each out when it wakes, wanted or not.
func (s proxiedScene) hang() (wake func()) {
	woken := make(chan struct{})
	s.spoil("", func(w http.ResponseWriter, r *http.Request, broker http.Handler) {
		select {
		case <-woken:
			broker.ServeHTTP(w, r.WithContext(s.t.Context()))
		case <-s.t.Context().Done():
		}
	})
	return func() { close(woken) }
}

func badGateway(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
	http.Error(w, "<h1>Bad Gateway</h1>", http.StatusBadGateway)
}

func loseTheAnswer(w http.ResponseWriter, r *http.Request, broker http.Handler) {
	broker.ServeHTTP(httptest.NewRecorder(), r)
	w.WriteHeader(http.StatusGatewayTimeout)
}

// cutTheLine makes the browser send the request again, if that went on a connection which it had used before.
func cutTheLine(_ http.ResponseWriter, r *http.Request, broker http.Handler) {
	broker.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

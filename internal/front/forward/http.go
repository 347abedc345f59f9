package forward

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/front/certname"
)

const (
	// originHeader gives the leader the client's address, and if it used TLS, securePrefix before that and the name in
	// its certificate after.
	originHeader = "Cloakroom-Origin"
	securePrefix = "tls "
	bufferBytes  = 64 << 10
	// stallAfter is how long an HTTP client may send or take nothing in the middle of a body.
	stallAfter = 2 * time.Minute
	// headerPatience is how long it may take over the head of a request.
	headerPatience = 30 * time.Second
)

// originOf puts all in one header, which a follower always sets, so that no client can supply a part.
func originOf(req *http.Request) string {
	if req.TLS == nil {
		return req.RemoteAddr
	}
	return securePrefix + req.RemoteAddr + " " + url.QueryEscape(certname.From(req))
}

// fromOrigin returns a follower's request as its client made it.
func fromOrigin(req *http.Request) (*http.Request, error) {
	origin, secure := strings.CutPrefix(req.Header.Get(originHeader), securePrefix)
	address, escaped, _ := strings.Cut(origin, " ")
	client, badAddress := netip.ParseAddrPort(address)
	name, badName := url.QueryUnescape(escaped)
	req = certname.With(req, name)
	req.RemoteAddr, req.TLS = client.String(), nil
	if secure {
		req.TLS = &tls.ConnectionState{HandshakeComplete: true}
	}
	return req, cmp.Or(badAddress, badName)
}

// answersItself reports whether a path is about the node that is asked, or is a file of the console.
func answersItself(path string) bool {
	if rest, ok := strings.CutPrefix(path, "/console/"); ok {
		return rest != "session" && rest != "sign-on" && !strings.HasPrefix(rest, "api/")
	}
	return path == "/" || path == "/favicon.ico" || path == "/healthz" || path == "/readyz" || strings.HasPrefix(path, "/readyz/") || path == "/metrics" || strings.HasPrefix(path, "/metrics/") ||
		path == "/api/cluster" || strings.HasPrefix(path, "/api/cluster/") || strings.HasPrefix(path, "/debug/pprof/")
}

func (r *Router) newPool() *http.Transport {
	return &http.Transport{
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(r.ctx, cancel)()
			leader, _, _ := strings.Cut(address, ":")
			return r.cluster.Dial(ctx, leader, httpService)
		},
		MaxIdleConnsPerHost: 16, IdleConnTimeout: time.Minute, DisableCompression: true,
		ExpectContinueTimeout: time.Second, ReadBufferSize: bufferBytes, WriteBufferSize: bufferBytes,
	}
}

// HTTP starts serving followers' requests with local, and returns the handler for this node's own
// clients. Call it once.
func (r *Router) HTTP(local http.Handler) http.Handler {
	r.servePeers(local)
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		passOn := func(leader string) bool {
			ctx, stop := r.whileLeading(req.Context(), leader)
			defer stop()
			return r.proxy(w, req.WithContext(ctx), leader)
		}
		if answersItself(req.URL.Path) || !r.seek(req.Context(), passOn) {
			local.ServeHTTP(w, req)
		}
	})
}

// proxy has the leader answer a request. If it gets no connection it leaves both the request and the
// response untouched, for the next leader, and returns false.
func (r *Router) proxy(w http.ResponseWriter, req *http.Request, leader string) bool {
	var connected atomic.Bool
	req = req.WithContext(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	}))
	control := http.NewResponseController(w)
	defer func() { _ = control.SetWriteDeadline(time.Time{}) }()
	if req.Body != http.NoBody {
		req.Body = timedBody{req.Body, control}
	}
	proxy := httputil.ReverseProxy{
		Transport: r.pool,
		ErrorLog:  log.New(io.Discard, "", 0), // it reports only clients that went away
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.RawQuery = "http", leader, p.In.URL.RawQuery
			p.Out.Header.Set(originHeader, originOf(p.In))
			// The leader must judge the request as the client sent it, and ReverseProxy drops these.
			for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
				if values, ok := p.In.Header[name]; ok {
					p.Out.Header[name] = values
				}
			}
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
			if !connected.Load() {
				return
			}
			w.Header().Set("Content-Type", "application/json")
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusServiceUnavailable)
			_ = json.NewEncoder(w).Encode(map[string]string{
				"error": "service_unavailable", "reason": "the leader was lost, and the request may or may not have taken effect; try again",
			})
		},
	}
	proxy.ServeHTTP(timedWriter{w, control}, req)
	return connected.Load()
}

func (r *Router) servePeers(local http.Handler) {
	r.ServeOn(r.cluster.Listen(httpService), http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		req, err := fromOrigin(req)
		if err != nil {
			http.Error(w, "the follower gave no client address", http.StatusBadRequest)
			return
		}
		// Followers hear of a new leader a moment before it is serving.
		r.seek(req.Context(), func(string) bool { return true })
		local.ServeHTTP(w, req)
	}))
}

// ServeOn answers the requests of a listener until Close, which waits for the handlers.
func (r *Router) ServeOn(listener net.Listener, handler http.Handler) {
	requests, abandon := context.WithCancel(context.Background())
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: headerPatience, IdleTimeout: stallAfter,
		ErrorLog:    slog.NewLogLogger(r.logger.Handler(), slog.LevelError),
		BaseContext: func(net.Listener) context.Context { return requests },
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew: // reported from within Serve, which is a task too
				r.tasks.Add(1)
			case http.StateClosed, http.StateHijacked:
				r.tasks.Done()
			default:
			}
		},
	}
	r.tasks.Go(func() { _ = server.Serve(listener) })
	r.tasks.Go(func() {
		<-r.ctx.Done()
		ctx, cancel := context.WithTimeout(context.Background(), farewell)
		defer cancel()
		_ = server.Shutdown(ctx)
		abandon()
		_ = server.Close()
	})
}

type timedBody struct {
	io.ReadCloser
	control *http.ResponseController
}

func (b timedBody) Read(p []byte) (int, error) {
	_ = b.control.SetReadDeadline(time.Now().Add(stallAfter))
	n, err := b.ReadCloser.Read(p)
	if err == io.EOF {
		_ = b.control.SetReadDeadline(time.Time{})
	}
	return n, err
}

type timedWriter struct {
	http.ResponseWriter
	control *http.ResponseController
}

func (w timedWriter) Write(p []byte) (int, error) {
	_ = w.control.SetWriteDeadline(time.Now().Add(stallAfter))
	return w.ResponseWriter.Write(p)
}

func (w timedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

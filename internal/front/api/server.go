package api

import (
	"crypto/tls"
	"log/slog"
	"net/http"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"

	"github.com/cloakroom-mq/cloakroom/blobstore/packs"
	"github.com/cloakroom-mq/cloakroom/cluster"
	"github.com/cloakroom-mq/cloakroom/cluster/diskwatch"
	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/system/memwatch"
)

// Config is what a Server works with. Every field but those for TLS and Routes must be set.
type Config struct {
	// Admin returns nil while the node does not lead.
	Admin  func() *admin.Admin
	Logins *access.Logins
	// State is the node's own copy, from which a follower logs users in.
	State *state.Machine
	Node  *cluster.Node
	// Packs returns nil until a new node has found its cluster.
	Packs func() *packs.Manager
	// Ready reports whether a leader is serving, here or within reach, and the node is not Draining.
	Ready    func() bool
	Draining func() bool
	Commits  *CommitTimer
	Logger   *slog.Logger
	Version  string
	// DroppedLogLines counts those that the log had no room for.
	DroppedLogLines func() int64
	// TLS is the port's, or nil. TLSOptional means that the port takes clients without it too.
	TLS         *tls.Config
	TLSOptional bool
	Disk        *diskwatch.Watcher
	Memory      *memwatch.Watcher
	// Routes are served beside the package's own.
	Routes []Route
}

// A Server answers HTTP requests. It has no goroutines of its own.
type Server struct {
	config    Config
	routes    []route
	crossSite http.CrossOriginProtection
	startedAt time.Time
	// tokenWarnings keeps bad tokens from flooding the log.
	tokenWarnings rate.Sometimes
	// clearClients have been logged for not using TLS.
	clearClients *lru.Cache[clearClient, struct{}]
	// turns order the changes to objects that have versions. Each is shared by those whose names hash alike.
	turns [objectTurns]sync.Mutex
	// importing is held by an import, which may change any of them, and read-held by a change that has a condition.
	importing sync.RWMutex
}

const objectTurns = 256

// New returns the handler for all of a node's routes.
func New(config Config) *Server {
	s := &Server{config: config, startedAt: time.Now(), tokenWarnings: rate.Sometimes{First: 10, Interval: time.Second}}
	s.clearClients = newClearClients()
	s.routes = compile(s.ownRoutes(), config.Routes)
	return s
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Content-Security-Policy", "default-src 'none'; sandbox; frame-ancestors 'none'")
	c := &Call{server: s}
	c.Writer, c.Request = watchForStalls(w, r)
	if err := s.serve(c); err != nil {
		c.refuse(err)
	}
}

func (s *Server) serve(c *Call) error {
	route, err := s.match(c)
	if err != nil {
		return err
	}
	if route.Rank != public {
		// A browser sends remembered basic credentials with any page's request.
		if err := s.crossSite.Check(c.Request); err != nil {
			return statusf(http.StatusForbidden, "%v", err)
		}
		c.User, err = s.identify(c.Request)
		if err != nil {
			return err
		}
		s.noteIfClear(c)
		if err := c.User.Require(route.Rank); err != nil {
			return err
		}
	}
	if c.changes() {
		if err := route.inputs.check(c); err != nil {
			return err
		}
	}
	return route.Handle(c)
}

package console

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/front/api"
	"github.com/cloakroom-mq/cloakroom/internal/front/certname"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

const (
	prefix      = "/console/"
	sessionPath = prefix + "session"
	signOnPath  = prefix + "sign-on"
	apiPrefix   = prefix + "api/"
	clusterPath = apiPrefix + "cluster"

	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)

// routes are the console's own, beside its files and the API.
var routes = map[string]func(*sessions, http.ResponseWriter, *http.Request){
	"GET " + sessionPath:    (*sessions).offerLogins,
	"POST " + sessionPath:   (*sessions).logIn,
	"DELETE " + sessionPath: (*sessions).logOut,
	"POST " + signOnPath:    (*sessions).signOn,
}

// Patterns returns those of the console's own routes.
func Patterns() []string { return slices.Sorted(maps.Keys(routes)) }

type handler struct {
	api       *api.Server
	sessions  *sessions
	changes   changes
	crossSite http.CrossOriginProtection
}

// New returns a handler that serves the console, and passes every other request to server.
//
// Nodes with the same secret honour each other's sessions, so that a new leader logs nobody out.
// Sessions from oldSecret, which may be empty, are honoured too, and none is moved to the new one: it could be forged.
// With no secret, sessions end with the process.
func New(server *api.Server, secret, oldSecret []byte) http.Handler {
	return &handler{api: server, sessions: newSessions(server, secret, oldSecret), changes: newChanges()}
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	path := r.URL.Path
	if path != "/" && path != "/favicon.ico" && !strings.HasPrefix(path, prefix) {
		h.api.ServeHTTP(w, r)
		return
	}
	header := w.Header()
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")

	own := routes[r.Method+" "+path]
	// SameSite is not enough: another port of this host counts as the same site.
	switch err := h.crossSite.Check(r); {
	case err != nil:
		refuse(w, http.StatusForbidden, err.Error())
	case strings.HasPrefix(path, apiPrefix):
		h.callAPI(w, r)
	case own != nil:
		own(h.sessions, w, r)
	case r.Method == http.MethodGet || r.Method == http.MethodHead:
		site().serve(w, r)
	default:
		header.Set("Allow", "GET, HEAD")
		refuse(w, http.StatusMethodNotAllowed, "this is a page of the console: the API is under /api/")
	}
}

func (s *sessions) offerLogins(w http.ResponseWriter, r *http.Request) {
	answer(w, http.StatusOK, map[string]bool{"guest": s.api.OffersGuest(r), "sign_on": s.api.Issuer() != nil, "certificate": certname.From(r) != ""})
}

func (h *handler) callAPI(w http.ResponseWriter, r *http.Request) {
	// A request reaches a follower's own handler only if that is cut off, and then it may have missed a logout.
	// It still shows which nodes it reaches, since that is what an operator needs most then.
	if err := h.api.CheckLeading(); err != nil && (r.URL.Path != clusterPath || r.Method != http.MethodGet) {
		status, reason := api.Refusal(err)
		refuse(w, status, reason)
		return
	}
	user, err := h.sessions.resume(w, r)
	if err != nil {
		refuse(w, http.StatusUnauthorized, err.Error())
		return
	}
	if h.changes.isRepeat(user.Name, r) {
		refuse(w, http.StatusServiceUnavailable, "this came before and its answer was lost, so it was not done a second time")
		return
	}
	// Browsers resolve the segments "." and "..", however they are escaped, and both are lawful names.
	// So the page puts a tilde before each name.
	inner := *r.URL
	inner.RawPath = strings.ReplaceAll(strings.TrimPrefix(r.URL.EscapedPath(), "/console"), "/~", "/")
	inner.Path, _ = url.PathUnescape(inner.RawPath) // EscapedPath always decodes
	r = api.AsUser(r, user)
	r.URL = &inner
	h.api.ServeHTTP(w, r)
}

// refuse answers in the form of the API's errors.
func refuse(w http.ResponseWriter, status int, reason string) {
	answer(w, status, view.Error{Error: http.StatusText(status), Reason: reason})
}

func answer[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // a client that has gone needs no answer
}

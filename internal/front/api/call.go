package api

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/jsonform"
	"github.com/cloakroom-mq/cloakroom/internal/session"
)

const (
	maxBody      = 1 << 20
	maxLargeBody = 64 << 20
)

// A Call is one request that has passed its route's login.
type Call struct {
	Writer  http.ResponseWriter
	Request *http.Request
	User    access.Identity

	server *Server
	values url.Values
	// malformed is the first fault that the readers of the query have met.
	malformed error
}

// Admin returns the way in to the leader, or the refusal of a node that does not lead.
func (c *Call) Admin() (*admin.Admin, error) {
	if e := c.server.config.Admin(); e != nil {
		return e, nil
	}
	return nil, c.server.noLeader()
}

// inVHost makes a handler that works with the user's permissions in the path's virtual host.
func inVHost(handle func(*Call, *admin.Session) error) func(*Call) error {
	return func(c *Call) error {
		s, err := c.connect(c.path("vhost"))
		if err != nil {
			return err
		}
		defer s.Close(false)
		return handle(c, s)
	}
}

// connect opens a session, which the caller must Close.
func (c *Call) connect(vhost string) (*admin.Session, error) {
	e, err := c.Admin()
	if err != nil {
		return nil, err
	}
	return e.Connect(c.User, vhost, session.Peer{Protocol: "HTTP", RemoteAddr: c.Request.RemoteAddr}, nil)
}

func (c *Call) path(name string) string { return c.Request.PathValue(name) }

func (c *Call) query() url.Values {
	if c.values == nil {
		var err error
		// Dropping a pair that does not parse, as URL.Query does, could drop a filter.
		c.values, err = url.ParseQuery(c.Request.URL.RawQuery)
		if err != nil {
			c.malformed = badRequest("the query is malformed: %v", err)
		}
	}
	return c.values
}

func (c *Call) invalid(name, text, want string) {
	if c.malformed == nil {
		c.malformed = badRequest("the query's %s is %.60q: want %s", name, text, want)
	}
}

// number, flag and choice read the query. The caller checks c.malformed before it acts.
func (c *Call) number(name string, absent, least, most int) int {
	text := c.query().Get(name)
	if text == "" {
		return absent
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > most {
		c.invalid(name, text, "a whole number from "+strconv.Itoa(least)+" to "+strconv.Itoa(most))
	}
	return n
}

// flag takes a bare name for true.
func (c *Call) flag(name string) bool {
	text := c.query().Get(name)
	if text == "" {
		return c.query().Has(name)
	}
	value, err := strconv.ParseBool(text)
	if err != nil {
		c.invalid(name, text, "true or false")
	}
	return value
}

// choice returns the first of the choices if the query names none.
func choice[T ~string](c *Call, name string, choices ...T) T {
	text := c.query().Get(name)
	for _, choice := range choices {
		if text == "" || T(text) == choice {
			return choice
		}
	}
	c.invalid(name, text, jsonform.OneOf(choices))
	return choices[0]
}

func (c *Call) body(limit int64) ([]byte, error) {
	if c.Request.ContentLength > limit {
		return nil, &http.MaxBytesError{Limit: limit}
	}
	return io.ReadAll(http.MaxBytesReader(c.Writer, c.Request.Body, limit))
}

// Read decodes the request's JSON over the defaults in into. No body reads as an empty object.
func Read[T any](c *Call, into *T) error { return readUpTo(c, maxBody, into) }

func readUpTo[T any](c *Call, limit int64, into *T) error {
	text, err := c.body(limit)
	if err != nil {
		return err
	}
	if len(bytes.TrimSpace(text)) == 0 {
		text = []byte("{}")
	}
	// RabbitMQ ignores keys that it does not know, and its tools send back all that they were given.
	return invalid(jsonform.Decode(text, into))
}

func marshal[T any](value T) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // the type is never sniffed, and connections have "->" in their names
	err := encoder.Encode(value)
	return bytes.TrimSuffix(text.Bytes(), []byte("\n")), err
}

// Send answers with JSON.
func Send[T any](c *Call, status int, answer T) error {
	text, err := marshal(answer)
	if err != nil {
		return err
	}
	return sendText(c, status, text)
}

func sendText(c *Call, status int, text []byte) error {
	text = append(text, '\n')
	c.Writer.Header().Set("Content-Type", "application/json")
	c.Writer.Header().Set("Content-Length", strconv.Itoa(len(text)))
	c.Writer.WriteHeader(status)
	_, _ = c.Writer.Write(text) // a client that has gone needs no answer
	return nil
}

// done answers with no body, unless err is set.
func (c *Call) done(err error) error { return c.put(false, err) }

// put answers a request that may have created something.
func (c *Call) put(created bool, err error) error {
	switch {
	case err != nil:
		return err
	case created:
		c.Writer.WriteHeader(http.StatusCreated)
	default:
		c.Writer.WriteHeader(http.StatusNoContent)
	}
	return nil
}

// orEmpty makes JSON write [] for no items.
func orEmpty[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}

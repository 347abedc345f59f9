package linkdef

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	defaultHeartbeat = 10 * time.Second
	// hidden stands for a password.
	hidden = "****"
)

// A URI is one way to a broker.
type URI struct {
	// Address is "" for this broker.
	Address               string
	User, Password, VHost string
	Heartbeat             time.Duration
	Secure                bool
	// These are for a Secure one. The files are on the node that leads.
	CAFile, CertFile, KeyFile, ServerName string
	SkipVerify, External                  bool
}

var errURI = errors.New("want amqp://USER:PASSWORD@HOST:PORT/VHOST or amqps://…, with any of / ? # % @ inside a part percent-encoded, or amqp:// for this broker")

// ParseURI reads RabbitMQ's form. Like RabbitMQ it takes a missing virtual host for "/", and a missing login for guest's.
func ParseURI(text string) (URI, error) {
	u, err := url.Parse(text)
	// An @ behind the host means that a password was cut in two, and that its parts would be taken for other things.
	if err != nil || !strings.HasPrefix(text, u.Scheme+"://") || u.Scheme != "amqp" && u.Scheme != "amqps" ||
		strings.Contains(text, "#") || strings.Contains(u.EscapedPath()+u.RawQuery, "@") || strings.Count(u.EscapedPath(), "/") > 1 {
		return URI{}, errURI
	}
	uri := URI{VHost: cmp.Or(strings.TrimPrefix(u.Path, "/"), "/"), Heartbeat: defaultHeartbeat}
	if len(uri.VHost) > maxName {
		return URI{}, fmt.Errorf("its virtual host has more than %d bytes", maxName)
	}
	if u.Host == "" {
		return uri, nil
	}
	port := cmp.Or(u.Port(), map[string]string{"amqp": "5672", "amqps": "5671"}[u.Scheme])
	if _, err := strconv.ParseUint(port, 10, 16); err != nil || u.Hostname() == "" {
		return URI{}, errURI
	}
	uri.Address, uri.Secure, uri.User, uri.Password = net.JoinHostPort(u.Hostname(), port), u.Scheme == "amqps", "guest", "guest"
	if u.User != nil {
		uri.User = u.User.Username()
		if password, given := u.User.Password(); given {
			uri.Password = password
		} else if strings.Contains(uri.User, ":") { // the password would be shown and logged as a part of the name
			return URI{}, errors.New("the colon between its user and its password must not be percent-encoded")
		}
	}
	return uri, uri.readQuery(u.RawQuery)
}

// readQuery passes over what only tunes RabbitMQ's own client.
func (u *URI) readQuery(raw string) error {
	query, err := url.ParseQuery(raw)
	if err != nil {
		return errURI
	}
	if text := query.Get("heartbeat"); text != "" {
		seconds, err := strconv.ParseUint(text, 10, 16)
		if err != nil {
			return errors.New("its heartbeat is not a number of seconds up to 65535")
		}
		u.Heartbeat = cmp.Or(time.Duration(seconds)*time.Second, defaultHeartbeat) // without one, a dead peer would hold the link for good
	}
	u.CAFile, u.CertFile, u.KeyFile = query.Get("cacertfile"), query.Get("certfile"), query.Get("keyfile")
	u.SkipVerify, u.External = query.Get("verify") == "verify_none", strings.EqualFold(query.Get("auth_mechanism"), "external")
	if name := query.Get("server_name_indication"); name != "disable" {
		u.ServerName = name
	}
	if !u.Secure && (u.CAFile+u.CertFile+u.KeyFile != "" || u.External) {
		return errors.New("it names certificates, and yet would send everything in the clear: use amqps://")
	}
	return nil
}

// IsLocal reports whether u is this broker.
func (u URI) IsLocal() bool { return u.Address == "" }

// String leaves out the login and the query.
func (u URI) String() string {
	text := "amqp://" + u.Address
	if u.Secure {
		text = "amqps://" + u.Address
	}
	if u.VHost != "/" {
		text += "/" + url.PathEscape(u.VHost)
	}
	return text
}

var (
	// The user ends at the first colon, and the password at the last @, whatever it holds.
	loginPassword = regexp.MustCompile(`(?s)(://[^:]*:).*@`)
	queryPassword = regexp.MustCompile(`(?i)([?&]password=)[^&]*`)
)

// Hide blanks the passwords of URIs. It takes any text, since a URI may stand under a misspelt key.
func Hide(text string) string {
	return queryPassword.ReplaceAllString(loginPassword.ReplaceAllString(text, "${1}"+hidden+"@"), "${1}"+hidden)
}

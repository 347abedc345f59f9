package remote

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"
	"golang.org/x/oauth2"

	"github.com/cloakroom-mq/cloakroom/client"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/internal/link"
	"github.com/cloakroom-mq/cloakroom/internal/pemtext"
	"github.com/cloakroom-mq/cloakroom/internal/rest"
)

// connectionName labels the commands' AMQP connections in a broker's lists.
const connectionName = "cloakroom command line"

// Flags name a broker. In a grammar they let any command's Run take a *Broker.
type Flags struct {
	URL       string       `group:"Connection" env:"CLOAKROOM_URL" default:"amqp://guest:guest@127.0.0.1:5672/" help:"The broker, the login and the virtual host."`
	VHost     string       `group:"Connection" name:"vhost" short:"p" env:"CLOAKROOM_VHOST" placeholder:"NAME" help:"A virtual host, in place of the URL's."`
	CA        string       `group:"Connection" name:"tls-ca" env:"CLOAKROOM_TLS_CA" placeholder:"FILE" help:"Certificates to trust for amqps://, in place of the system's."`
	Cert      string       `group:"Connection" name:"tls-client-cert" env:"CLOAKROOM_TLS_CLIENT_CERT" placeholder:"FILE" help:"A client certificate, which is the login if the URL names no user."`
	Key       string       `group:"Connection" name:"tls-client-key" env:"CLOAKROOM_TLS_CLIENT_KEY" placeholder:"FILE" help:"Its private key, unless that is in the same file."`
	Token     string       `group:"Connection" env:"CLOAKROOM_TOKEN" placeholder:"TEXT" help:"An OAuth 2 token, in place of the URL's login. Prefer the variable, since others can see a command line."`
	TokenFile string       `group:"Connection" env:"CLOAKROOM_TOKEN_FILE" placeholder:"FILE" help:"A file that holds one, and is read again before that ends."`
	Timeout   cli.Duration `group:"Connection" env:"CLOAKROOM_TIMEOUT" type:"seconds" default:"1m" help:"How long to wait for each answer. A bare number is seconds."`
}

// BeforeReset is kong's hook. It keeps these flags out of the help of a command that needs no broker.
func (*Flags) BeforeReset(parsed *kong.Context) error {
	command := parsed.Selected()
	if command == nil || !command.Leaf() {
		return nil
	}
	run := command.Target.Addr().MethodByName("Run")
	if run.IsValid() && !slices.Contains(slices.Collect(run.Type().Ins()), reflect.TypeFor[*Broker]()) {
		for _, flag := range parsed.Model.Flags {
			flag.Hidden = flag.Group != nil && flag.Group.Key == "Connection"
		}
	}
	return nil
}

// ProvideBroker is called by kong for a command that needs it. It does not connect yet.
func (f *Flags) ProvideBroker(env *cli.Env) (*Broker, error) {
	b, err := Parse(f.URL, f.CA)
	if err != nil {
		return nil, cli.Exitf(cli.Usage, "--url: %w", err)
	}
	if err := b.useCertificate(f.Cert, f.Key); err != nil {
		return nil, cli.Exit(cli.Usage, err)
	}
	if err := b.useToken(f.Token, f.TokenFile); err != nil {
		return nil, cli.Exit(cli.Usage, err)
	}
	if f.Timeout <= 0 {
		return nil, cli.Exitf(cli.Usage, "--timeout: want a duration above 0, such as 30s")
	}
	b.VHost, b.Timeout = cmp.Or(f.VHost, b.VHost), f.Timeout.Std()
	b.env = env
	b.http = rest.New(context.Background(), b.Dialer(), rest.Spool{})
	return b, nil
}

// A Broker is an address, a login and a virtual host.
type Broker struct {
	Address, User, Password, VHost string
	// TLS is nil for a plain connection.
	TLS *tls.Config
	// TokenSource, if set, gives the login.
	TokenSource oauth2.TokenSource
	// Timeout bounds the wait for one answer, not a whole transfer.
	Timeout time.Duration

	anonymous bool // the URL names no user
	http      *rest.Client
	env       *cli.Env
}

// Parse reads an AMQP URL, and the file of certificates to trust, if one is named. Only the result's
// fields and URL are of use. One port serves both protocols, so http:// is taken too.
func Parse(text, caFile string) (*Broker, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.Hostname() == "" || u.RawQuery != "" || u.Fragment != "" || strings.Contains(u.EscapedPath(), "@") {
		return nil, errURL
	}
	b := &Broker{User: "guest", Password: "guest", VHost: cmp.Or(strings.TrimPrefix(u.Path, "/"), "/")}
	b.Address = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "5672"))
	b.anonymous = u.User == nil
	if u.User != nil {
		b.User = u.User.Username()
		b.Password, _ = u.User.Password()
	}
	switch u.Scheme {
	case "amqps", "https":
		b.TLS, err = trust(caFile)
		return b, err
	case "amqp", "http":
		if caFile != "" {
			return nil, errors.New("certificates are given, but this URL would send the password in the clear: use amqps://")
		}
		return b, nil
	}
	return nil, errURL
}

var errURL = errors.New("want amqp://USER:PASSWORD@HOST:PORT/VHOST or amqps://…, with any of / ? # % @ inside a part percent-encoded")

const maxPEM = 16 << 20

func trust(caFile string) (*tls.Config, error) {
	if caFile == "" {
		return new(tls.Config), nil
	}
	text, err := cli.ReadTextFile(caFile, maxPEM)
	if err != nil {
		return nil, err
	}
	roots, err := pemtext.Roots(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", caFile, err)
	}
	return &tls.Config{RootCAs: roots}, nil
}

// useCertificate does nothing without a file.
func (b *Broker) useCertificate(certFile, keyFile string) error {
	switch {
	case certFile == "" && keyFile == "":
		return nil
	case certFile == "":
		return errors.New("--tls-client-key needs --tls-client-cert")
	case b.TLS == nil:
		return errors.New("--tls-client-cert needs a --url with amqps://")
	}
	certPEM, badCert := cli.ReadTextFile(certFile, maxPEM)
	keyPEM, badKey := cli.ReadTextFile(cmp.Or(keyFile, certFile), maxPEM)
	pair, badPair := pemtext.Pair(certPEM, keyPEM)
	if err := cmp.Or(badCert, badKey, badPair); err != nil {
		return fmt.Errorf("--tls-client-cert and --tls-client-key: want a certificate and its key, in PEM form: %w", err)
	}
	b.TLS.Certificates = []tls.Certificate{pair}
	if b.anonymous {
		b.User, b.Password = "", ""
	}
	return nil
}

// certified reports whether the client certificate is the login.
func (b *Broker) certified() bool { return b.anonymous && b.User == "" }

// URL returns the AMQP URL, password included.
func (b *Broker) URL() string {
	scheme := "amqp://"
	if b.TLS != nil {
		scheme = "amqps://"
	}
	host := url.URL{User: url.UserPassword(b.User, b.Password), Host: b.Address}
	if b.certified() {
		host.User = nil
	}
	return scheme + strings.TrimPrefix(host.String(), "//") + "/" + url.PathEscape(b.VHost)
}

// Dialer returns what opens connections to the broker, with the login that it has now.
func (b *Broker) Dialer() *link.Dialer {
	return &link.Dialer{
		Addresses: []string{b.Address}, User: b.User, Password: b.Password, VirtualHost: b.VHost, Certified: b.certified(),
		TLS: b.TLS, Name: connectionName, Timeout: b.Timeout, Tokens: b.tokens(),
	}
}

// uploadFrom is the size from which a stream is worth a request of its own.
const uploadFrom = 1 << 20

// Dial connects the Go client.
func (b *Broker) Dial(ctx context.Context) (*client.Client, error) {
	ctx, cancel := context.WithTimeout(ctx, b.Timeout)
	defer cancel()
	logger := slog.New(slog.NewTextHandler(b.env.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	dialer := client.Dialer{Name: connectionName, TLS: b.TLS, TokenSource: b.TokenSource, Logger: logger, Data: client.DataOptions{Threshold: uploadFrom}}
	c, err := dialer.Dial(ctx, b.URL())
	if cli.CodeOf(err) == cli.Failed {
		return nil, b.Unreachable(err)
	}
	return c, err
}

// Unreachable explains a failure to connect, or a lost connection.
func (b *Broker) Unreachable(err error) error {
	return cli.Exitf(cli.Unreachable, "no answer from the broker at %s: %w", b.Address, err)
}

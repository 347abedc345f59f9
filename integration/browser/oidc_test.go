//go:build browser && oidc

package browser

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/cloakroom-mq/cloakroom/broker"
	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
)

// A provider is npm's oidc-provider, which NODE_PATH must lead to.
type provider struct {
	t    *testing.T
	url  string
	in   io.Writer
	out  *bufio.Scanner
	stop func()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startProvider returns one that answers with 503 until it is set up.
func startProvider(t *testing.T) *provider {
	node := exec.Command("node", "testdata/provider.cjs")
	node.Stderr = t.Output()
	in, err := node.StdinPipe()
	must(t, err)
	out, err := node.StdoutPipe()
	must(t, err)
	must(t, node.Start())
	p := &provider{t: t, in: in, out: bufio.NewScanner(out), stop: sync.OnceFunc(func() { _, _ = in.Close(), node.Wait() })}
	t.Cleanup(p.stop)
	p.url = p.line()
	return p
}

func (p *provider) line() string {
	if !p.out.Scan() {
		p.t.Fatal("the provider has ended")
	}
	return p.out.Text()
}

// setUp also replaces its key.
func (p *provider) setUp(life time.Duration, console string) {
	must(p.t, json.NewEncoder(p.in).Encode(map[string]any{"life": life.Seconds(), "redirects": []string{console + "/"}}))
	equal(p.t, "the provider", p.line(), "ready")
}

func (p *provider) option() brokertest.Option {
	return brokertest.WithConfig(func(c *broker.Config) { c.OAuth = &broker.OAuth{Issuer: p.url, Audience: "mq"} })
}

// source gives tokens for an audience, by the client credentials grant.
func (p *provider) source(audience string) oauth2.TokenSource {
	config := clientcredentials.Config{
		ClientID: "app", ClientSecret: "secret", TokenURL: p.url + "/token", EndpointParams: url.Values{"resource": {"urn:" + audience}},
		Scopes: []string{"mq.configure:*/app.*", "mq.write:*/*", "mq.read:*/app.*", "mq.write:*/amq.topic/eu.*"},
	}
	return config.TokenSource(context.Background())
}

func (p *provider) token(audience string) string {
	token, err := p.source(audience).Token()
	must(p.t, err)
	return token.AccessToken
}

func dialToken(t *testing.T, address, token string) (*amqp.Connection, error) {
	conn, err := amqp.DialConfig(address, amqp.Config{SASL: []amqp.Authentication{&amqp.PlainAuth{Password: token}}})
	if err == nil {
		t.Cleanup(func() { _ = conn.Close() })
	}
	return conn, err
}

// outlast returns once a token that is given now has ended its connection.
func (p *provider) outlast(address string) {
	conn, err := dialToken(p.t, address, p.token("mq"))
	must(p.t, err)
	if why := <-conn.NotifyClose(make(chan *amqp.Error, 1)); !strings.Contains(why.Reason, "the token has expired") {
		p.t.Fatalf("it ended with %v", why)
	}
}

func TestOIDCClientsThroughRotationAnElectionAndAnOutage(t *testing.T) {
	p := startProvider(t)
	c := brokertest.NewCluster(t, 3, p.option()) // which starts while the provider is down
	leader := c.Leader()
	follower := c.URLs[(leader+1)%3]
	p.setUp(4*time.Second, c.HTTP[0])

	dialer := c.Dialer()
	dialer.TokenSource = p.source("mq")
	app, err := dialer.Dial(t.Context(), follower)
	must(t, err)
	defer app.Close()
	must(t, app.Declare(t.Context(), client.Queue{Name: "app.jobs"}))
	equal(t, "another queue is refused", errors.Is(app.Declare(t.Context(), client.Queue{Name: "jobs"}), client.ErrAccessRefused), true)
	_, err = dialToken(t, follower, p.token("other"))
	equal(t, "another audience is refused", strings.Contains(fmt.Sprint(err), "not for the audience 'mq'"), true)
	p.outlast(follower)
	must(t, app.Send(t.Context(), client.ToQueue("app.jobs"), "after its first token"))

	p.setUp(time.Hour, c.HTTP[0])
	token := p.token("mq")
	conn, err := dialToken(t, follower, token)
	must(t, err)
	p.stop()
	c.Stop(leader)
	must(t, conn.UpdateSecret(token, "at the next leader"))
	conn, err = dialToken(t, follower, token)
	must(t, err)
	ch, err := conn.Channel()
	must(t, err)
	message, _, err := ch.Get("app.jobs", true)
	must(t, err)
	equal(t, "the sender", message.UserId, "app")
}

// signOn clicks through the provider's page. Each step leaves a page, in which no script can wait for the next.
func (p *tab) signOn(person string) {
	p.t.Helper()
	p.click("Use single sign-on")
	link := `a[href="?as=` + person + `"]`
	p.do(chromedp.WaitVisible(chromedp.CSS(link)), chromedp.Click(chromedp.CSS(link)), chromedp.WaitVisible(chromedp.CSS("main")))
}

func TestOIDCSingleSignOn(t *testing.T) {
	p := startProvider(t)
	c := brokertest.NewCluster(t, 3, p.option())
	leader := c.Leader()
	follower := (leader + 1) % 3
	// Under another name than the provider's, so that the return is from another site.
	base := strings.Replace(c.HTTP[follower], "127.0.0.1", "localhost", 1)
	p.setUp(4*time.Second, base)

	stranger := newTab(t, base)
	stranger.signOn("nobody")
	stranger.sees("The issuer refused the sign-on: no such person")
	stranger.signOn("visitor")
	stranger.sees("you may not use the console")
	stranger.do(chromedp.Navigate(base + "/?code=theirs&state=theirs"))
	stranger.sees("did not begin in this tab")

	ann := newTab(t, base)
	ann.visit("queues")
	ann.signOn("ann")
	ann.sees("ann", "New queue")
	equal(t, "the address", eval[string](ann, `() => location.search + location.hash`), link("queues"))
	equal(t, "what the page can read", eval[string](ann, `() => document.cookie + JSON.stringify(sessionStorage).includes("verifier")`), "false")

	c.Stop(leader)
	p.outlast(c.URLs[follower])
	ann.click("New queue")
	ann.fill("Name", "app.jobs")
	ann.click("Create")
	ann.sees("No message is waiting")
	ann.click("Log out")
	ann.sees("Use single sign-on")
}

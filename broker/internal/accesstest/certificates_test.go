package accesstest

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/broker"
	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
	"github.com/cloakroom-mq/cloakroom/internal/testcerts"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

func TestACertificateLogsInAtAFollowerAndOutlastsAnElection(t *testing.T) {
	t.Parallel()
	const name = "CN=ann é,O=a+b%" // which has to travel in a header
	authority := testcerts.New(t)
	c := brokertest.NewCluster(t, 3, brokertest.WithConfig(func(c *broker.Config) { c.TLS, c.TLSOptional = authority.Server(), true }))
	leader := c.Leader()
	s := &scene{t: t, address: strings.TrimPrefix(c.HTTP[(leader+1)%3], "https://"), authority: authority, clients: map[*tls.Config]*http.Transport{}}
	s.addUser(url.PathEscape(name), role{tag: "management"}, "")
	ann := s.byCertificate(authority.Sign(x509.Certificate{Subject: pkix.Name{CommonName: name}}))

	if got := s.must(ann, "GET /api/whoami", ""); !strings.Contains(got, name) {
		t.Errorf("over HTTP it is %s", got)
	}
	if got := s.must(proof{tls: ann.tls, header: guest.header}, "GET /api/whoami", ""); !strings.Contains(got, "guest") {
		t.Errorf("with a password beside it, it is %s", got)
	}
	for what, p := range map[string]proof{
		"a wrong password beside it": {tls: ann.tls, header: byPassword("guest", "wrong").header},
		"a header in its place":      {tls: s.byCertificate().tls, header: http.Header{"Cloakroom-Origin": {"tls 127.0.0.1:1 guest"}}},
		"the same in the clear":      {header: http.Header{"Cloakroom-Origin": {"tls 127.0.0.1:1 guest"}}},
	} {
		if a := s.ask(p, "GET /api/whoami", ""); a.status != http.StatusUnauthorized {
			t.Errorf("%s: %d %s", what, a.status, a.body)
		}
	}

	stock, err := amqp.DialTLS_ExternalAuth("amqps://"+s.address, ann.tls)
	check(t, err)
	defer stock.Close()
	plain, err := amqp.Dial("amqp://guest:guest@" + s.address)
	check(t, err)
	defer plain.Close()
	own, err := client.Dialer{TLS: ann.tls}.Dial(t.Context(), "amqps://"+s.address)
	check(t, err)
	defer own.Close()
	check(t, own.Declare(t.Context(), client.Queue{Name: "q"}))

	c.Stop(leader)
	c.WaitReady()
	ch, err := stock.Channel()
	check(t, err)
	check(t, own.Send(t.Context(), client.ToQueue("q"), "hello"))
	got, _, err := ch.Get("q", true)
	check(t, err)
	if got.UserId != name {
		t.Errorf("the Go client sent as %q", got.UserId)
	}
	_, err = own.Put(t.Context(), strings.NewReader("an upload goes over HTTP"), 0)
	check(t, err)
	_, err = plain.Channel()
	check(t, err)

	var listed []view.Connection
	check(t, json.Unmarshal([]byte(s.must(guest, "GET /api/connections?columns=user,ssl,auth_mechanism,ssl_protocol,peer_cert_subject", "")), &listed))
	users := map[string]bool{}
	for _, x := range listed {
		users[x.User] = true
		certified := x.User == name
		if x.SSL != certified || (x.AuthMechanism == "EXTERNAL") != certified || (x.SSLProtocol == "tlsv1.3") != certified || strings.HasPrefix(x.PeerCertSubject, "CN=") != certified {
			t.Errorf("the list has %+v", x)
		}
	}
	if len(users) != 2 {
		t.Errorf("the list has the users %v", users)
	}

	closed := stock.NotifyClose(make(chan *amqp.Error, 1))
	s.must(guest, "DELETE /api/users/"+url.PathEscape(name), "")
	<-closed
	if _, err := (client.Dialer{TLS: ann.tls}).Dial(t.Context(), "amqps://"+s.address); !errors.Is(err, client.ErrAccessRefused) {
		t.Errorf("once its user is deleted: %v", err)
	}
}

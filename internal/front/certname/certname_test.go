package certname

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"net/url"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/testcerts"
)

func TestEachSourceGivesItsName(t *testing.T) {
	authority := testcerts.New(t)
	part := func(value string, oid ...int) pkix.AttributeTypeAndValue {
		return pkix.AttributeTypeAndValue{Type: asn1.ObjectIdentifier(oid), Value: value}
	}
	whole := x509.Certificate{
		Subject:  pkix.Name{ExtraNames: []pkix.AttributeTypeAndValue{part("a,b", 0, 9, 2342, 19200300, 100, 1, 25), part("ann", 2, 5, 4, 3), part("Shop", 2, 5, 4, 10)}},
		DNSNames: []string{"a.example", "b.example"}, EmailAddresses: []string{"ann@example"}, URIs: []*url.URL{{Scheme: "spiffe", Host: "shop", Path: "/ann"}},
	}
	twice := x509.Certificate{Subject: pkix.Name{ExtraNames: []pkix.AttributeTypeAndValue{part("ann", 2, 5, 4, 3), part("admin", 2, 5, 4, 3)}}}
	expired := whole
	expired.NotAfter = time.Now().Add(-time.Minute)
	for _, c := range []struct {
		source   Source
		template x509.Certificate
		want     string
	}{
		{"", whole, "ann"}, {CommonName, whole, "ann"}, {Subject, whole, `O=Shop,CN=ann,DC=a\,b`},
		{DNS, whole, "a.example"}, {Email, whole, "ann@example"}, {URI, whole, "spiffe://shop/ann"},
		{CommonName, x509.Certificate{URIs: whole.URIs}, "spiffe://shop/ann"},
		{CommonName, twice, "ann,admin"}, {DNS, twice, ""}, {CommonName, expired, ""},
	} {
		leaf := authority.Sign(c.template).Leaf
		if got := c.source.Of(&tls.ConnectionState{VerifiedChains: [][]*x509.Certificate{{leaf, authority.Own.Leaf}}}); got != c.want {
			t.Errorf("%q: got %q, want %q", c.source, got, c.want)
		}
		if got := c.source.Of(&tls.ConnectionState{PeerCertificates: []*x509.Certificate{leaf}}); got != "" {
			t.Errorf("%q: one that was not verified gives %q", c.source, got)
		}
	}
}

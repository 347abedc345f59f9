// Package certname finds the user that a client certificate names.
//
// Invariant: only a certificate that TLS has verified, and that has not expired since, names anyone.
package certname

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

// A Source is the part of a certificate that holds the user's name. The zero Source is CommonName.
type Source string

// The sources. Of several alternative names of one kind, the first counts.
const (
	// CommonName is the subject's. A certificate that has none goes by DNS, or else by Email, or else by URI.
	CommonName Source = "common-name"
	// Subject is the whole distinguished name, as RFC 4514 writes it.
	Subject Source = "subject"
	DNS     Source = "dns"
	Email   Source = "email"
	URI     Source = "uri"
)

// Check refuses a source that does not exist.
func (s Source) Check() error {
	if !slices.Contains([]Source{"", CommonName, Subject, DNS, Email, URI}, s) {
		return fmt.Errorf("a certificate has no part %.60q to take a name from: want common-name, subject, dns, email or uri", string(s))
	}
	return nil
}

// Of returns the name in a connection's client certificate, or "" if there is none. state may be nil.
func (s Source) Of(state *tls.ConnectionState) string {
	if state == nil || !slices.ContainsFunc(state.VerifiedChains, isCurrent) {
		return ""
	}
	return s.in(state.VerifiedChains[0][0])
}

// isCurrent is for HTTP, where one handshake can serve requests for ever.
func isCurrent(chain []*x509.Certificate) bool {
	return !slices.ContainsFunc(chain, func(c *x509.Certificate) bool { return time.Now().After(c.NotAfter) })
}

func (s Source) in(c *x509.Certificate) string {
	var uris []string
	for _, uri := range c.URIs {
		uris = append(uris, uri.String())
	}
	switch s {
	case Subject:
		return distinguishedName(c)
	case DNS:
		return first(c.DNSNames)
	case Email:
		return first(c.EmailAddresses)
	case URI:
		return first(uris)
	default:
		return first(slices.Concat(commonName(c), c.DNSNames, c.EmailAddresses, uris))
	}
}

func first(names []string) string {
	if len(names) == 0 {
		return ""
	}
	return names[0]
}

var commonNameOID = asn1.ObjectIdentifier{2, 5, 4, 3}

// commonName returns one name or none. It joins several, as RabbitMQ does: x509 keeps the last, and the authority
// may have checked only the first.
func commonName(c *x509.Certificate) []string {
	var parts []string
	for _, attribute := range c.Subject.Names {
		if text, ok := attribute.Value.(string); ok && attribute.Type.Equal(commonNameOID) {
			parts = append(parts, text)
		}
	}
	if len(parts) == 0 {
		return nil
	}
	return []string{strings.Join(parts, ",")}
}

// labels are RabbitMQ's for the attributes that pkix writes as numbers.
var labels = map[string]string{"0.9.2342.19200300.100.1.25": "DC", "0.9.2342.19200300.100.1.1": "UID", "1.2.840.113549.1.9.1": "EMAILADDRESS"}

// distinguishedName reads the subject again, because c.Subject has lost the order of its parts.
func distinguishedName(c *x509.Certificate) string {
	var subject pkix.RDNSequence
	if _, err := asn1.Unmarshal(c.RawSubject, &subject); err != nil {
		return ""
	}
	var parts []string
	for _, set := range slices.Backward(subject) {
		var attributes []string
		for _, attribute := range set {
			attributes = append(attributes, spell(attribute))
		}
		parts = append(parts, strings.Join(attributes, "+"))
	}
	return strings.Join(parts, ",")
}

func spell(attribute pkix.AttributeTypeAndValue) string {
	label, labelled := labels[attribute.Type.String()]
	if !labelled {
		return pkix.RDNSequence{{attribute}}.String()
	}
	attribute.Type = commonNameOID // to have pkix escape the value
	return label + strings.TrimPrefix(pkix.RDNSequence{{attribute}}.String(), "CN")
}

type nameKey struct{}

// With returns r as the request of a client whose certificate has this name. It may be "".
func With(r *http.Request, name string) *http.Request {
	return r.WithContext(context.WithValue(r.Context(), nameKey{}, name))
}

// From returns what With was given, or "".
func From(r *http.Request) string {
	name, _ := r.Context().Value(nameKey{}).(string)
	return name
}

// Naming calls With for each request, with the name in its own connection's certificate.
func (s Source) Naming(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { next.ServeHTTP(w, With(r, s.Of(r.TLS))) })
}

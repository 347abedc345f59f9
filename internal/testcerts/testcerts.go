// Package testcerts is a certificate authority for tests.
package testcerts

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// An Authority signs certificates.
type Authority struct {
	// Own is its own certificate, and Pool trusts that alone.
	Own  tls.Certificate
	Pool *x509.CertPool

	t testing.TB
}

// New returns an authority with a new key. All have the same name, so a client offers its certificate to any of them.
func New(t testing.TB) *Authority {
	a := &Authority{t: t, Pool: x509.NewCertPool()}
	a.Own = a.Sign(x509.Certificate{Subject: pkix.Name{CommonName: "tests"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign})
	a.Pool.AddCert(a.Own.Leaf)
	return a
}

// Sign returns a certificate with a new key. It lasts a day, unless the template says otherwise.
func (a *Authority) Sign(template x509.Certificate) tls.Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	a.check(err)
	template.NotBefore = time.Now().Add(-time.Hour)
	if template.NotAfter.IsZero() {
		template.NotAfter = time.Now().Add(24 * time.Hour)
	}
	signer := a.Own
	if signer.Leaf == nil {
		signer = tls.Certificate{Leaf: &template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, &template, signer.Leaf, key.Public(), signer.PrivateKey)
	a.check(err)
	leaf, err := x509.ParseCertificate(der)
	a.check(err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}

// For returns a certificate with this common name.
func (a *Authority) For(name string) tls.Certificate {
	return a.Sign(x509.Certificate{Subject: pkix.Name{CommonName: name}})
}

// Server returns the configuration of a server on loopback, which takes the authority's certificates from clients.
func (a *Authority) Server() *tls.Config {
	own := a.Sign(x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}})
	return &tls.Config{Certificates: []tls.Certificate{own}, RootCAs: a.Pool, ClientCAs: a.Pool, ClientAuth: tls.VerifyClientCertIfGiven}
}

// Client returns the configuration of a client that trusts Server, and shows these certificates.
func (a *Authority) Client(own ...tls.Certificate) *tls.Config {
	return &tls.Config{RootCAs: a.Pool, Certificates: own}
}

// Write stores a certificate in dir as NAME.pem, and its key as NAME.key.
func (a *Authority) Write(dir, name string, c tls.Certificate) (certFile, keyFile string) {
	key, err := x509.MarshalPKCS8PrivateKey(c.PrivateKey)
	a.check(err)
	certFile, keyFile = filepath.Join(dir, name+".pem"), filepath.Join(dir, name+".key")
	a.check(os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Certificate[0]}), 0o600))
	a.check(os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	return certFile, keyFile
}

func (a *Authority) check(err error) {
	a.t.Helper()
	if err != nil {
		a.t.Fatal(err)
	}
}

package oauth

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strings"
	"unicode"
)

// Config names an issuer, and says how to read its tokens. broker.OAuth documents the fields.
type Config struct {
	Issuer, Audience          string
	RootCAs                   *x509.CertPool
	UsernameClaim, ScopeClaim string
	ClientID, ClientSecret    string
	SignOnScopes              []string
}

// Check refuses settings with which no token could be trusted. It does not call the issuer.
func (c Config) Check() error {
	if c.Issuer == "" || c.Audience == "" {
		return errors.New("OAuth needs both an issuer and an audience")
	}
	u, err := url.Parse(c.Issuer)
	switch {
	case err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http" || u.User != nil || strings.ContainsAny(c.Issuer, "?#"):
		return errors.New("the OAuth issuer must look like https://HOST/PATH, with no login, ? or #")
	case u.Scheme == "http" && !isLoopback(u):
		return fmt.Errorf("the OAuth issuer %s must use https: plain http is accepted only on loopback, since anyone on the way could swap its keys", c.Issuer)
	case strings.ContainsFunc(c.Audience, unicode.IsSpace):
		return fmt.Errorf("the OAuth audience %.60q has white space, which no scope can hold", c.Audience)
	}
	return nil
}

func isLoopback(u *url.URL) bool {
	addr, _ := netip.ParseAddr(u.Hostname()) // a name is no loopback address
	return strings.EqualFold(u.Hostname(), "localhost") || addr.Unmap().IsLoopback()
}

// checkAddress holds what the issuer points to, also by a redirect, to the rule for the issuer itself.
func (c Config) checkAddress(u *url.URL) error {
	issuer, _ := url.Parse(c.Issuer) // Check has passed it
	if u.Scheme == "https" || u.Scheme == "http" && isLoopback(u) && issuer.Scheme == "http" {
		return nil
	}
	return fmt.Errorf("the issuer points to %.100q, which does not use https", u.Redacted())
}

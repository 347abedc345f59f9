package oauth

import (
	"crypto/tls"
	"net/http"
	"time"
)

const (
	// callTimeout bounds one request to the issuer, and maxAnswerBytes its answer.
	callTimeout    = 5 * time.Second
	maxAnswerBytes = 1 << 20
)

// A guard is the transport of every request to the issuer. The libraries would follow any redirect, and read any amount.
type guard struct {
	config Config
	next   http.RoundTripper
}

func newClient(config Config) *http.Client {
	// Calls are rare, and with no idle connections there is nothing to close.
	next := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: config.RootCAs}, DisableKeepAlives: true}
	return &http.Client{Transport: guard{config, next}, Timeout: callTimeout}
}

func (g guard) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := g.config.checkAddress(r.URL); err != nil {
		return nil, err
	}
	response, err := g.next.RoundTrip(r)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxAnswerBytes)
	}
	return response, err
}

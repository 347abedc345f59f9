package mesh

import (
	"crypto/tls"
	"net"
	"testing"
)

func TestNodesShakeHandsIfTheyShareAnySecret(t *testing.T) {
	keys, err := deriveKeys([]byte("old"), []byte("new"), []byte("other"))
	must(t, err)
	old, next, other := keys[0], keys[1], keys[2]
	rings := map[string]keyring{"old": {old}, "both": {next, old}, "reversed": {old, next}, "new": {next}, "other": {other}}
	listener := listen(t)
	for calling, caller := range rings {
		for answering, callee := range rings {
			out, err := net.Dial("tcp", listener.Addr().String())
			must(t, err)
			in, err := listener.Accept()
			must(t, err)
			answered := make(chan error)
			go func() { answered <- tls.Server(in, callee.answering()).Handshake() }()
			called := tls.Client(out, caller.calling("label")).Handshake()
			pair := calling + " " + answering
			share := calling == answering || calling != "other" && answering != "other" && pair != "old new" && pair != "new old"
			if taken := <-answered; (called == nil) != share || (taken == nil) != share {
				t.Errorf("%s calls %s: %v, and %v", calling, answering, called, taken)
			}
			_, _ = out.Close(), in.Close()
		}
	}
}

func TestNamingAKeyIsNoProofOfIt(t *testing.T) {
	keys, err := deriveKeys([]byte("new"), []byte("old"), []byte("other"))
	must(t, err)
	listener := listen(t)
	out, err := net.Dial("tcp", listener.Addr().String())
	must(t, err)
	defer out.Close()
	in, err := listener.Accept()
	must(t, err)
	defer in.Close()
	config := keys[:2].calling("label")
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return keys[2].certificate(), nil }
	go func() { _ = tls.Client(out, config).Handshake() }()
	if tls.Server(in, keys[:2].answering()).Handshake() == nil {
		t.Error("a caller with another key was let in")
	}
}

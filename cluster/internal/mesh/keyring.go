package mesh

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"slices"
)

// A key is what one secret gives.
type key struct {
	tls *tls.Config
	// name is a digest of the certificate, which is shown to anyone who connects.
	name string
}

func (k key) certificate() *tls.Certificate { return &k.tls.Certificates[0] }

// A keyring has a key for each of a node's secrets, the newest first. The caller names all that it has in its
// first message, and the callee chooses.
type keyring []key

func deriveKeys(secrets ...[]byte) (keys keyring, _ error) {
	for _, secret := range secrets {
		if len(secret) == 0 {
			break
		}
		config, err := deriveTLS(secret)
		if err != nil {
			return nil, err
		}
		digest := sha256.Sum256(config.Certificates[0].Certificate[0])
		keys = append(keys, key{config, fmt.Sprintf("key:%x", digest[:8])})
	}
	return keys, nil
}

// calling returns the configuration for one call. It trusts every key, and shows the one that the callee has shown.
func (keys keyring) calling(label string) *tls.Config {
	config := keys[0].tls.Clone()
	config.NextProtos, config.RootCAs = []string{label}, x509.NewCertPool()
	for _, k := range keys {
		config.NextProtos = append(config.NextProtos, k.name)
		config.RootCAs.AddCert(k.certificate().Leaf)
	}
	var shared *tls.Certificate
	config.VerifyConnection = func(state tls.ConnectionState) error {
		for _, k := range keys {
			if k.certificate().Leaf.Equal(state.PeerCertificates[0]) {
				shared = k.certificate()
				return nil
			}
		}
		return ErrWrongSecret
	}
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return shared, nil }
	return config
}

// answering returns the configuration for a callee. If no key is shared it uses its newest, which the caller refuses.
func (keys keyring) answering() *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS13, GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		shared := slices.IndexFunc(keys, func(k key) bool { return slices.Contains(hello.SupportedProtos, k.name) })
		return keys[max(shared, 0)].tls, nil
	}}
}

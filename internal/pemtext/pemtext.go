// Package pemtext reads certificates and keys as people save, paste and join them.
//
// The standard library passes over a block that it cannot decode. That would drop one authority of a bundle, or the
// middle of a chain, without a word, so here every block is either read or refused.
package pemtext

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const begin = "-----BEGIN "

// Roots returns the certificates of a bundle.
func Roots(text []byte) (*x509.CertPool, error) {
	clean, err := tidy(text)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(clean) {
		return nil, errors.New("it holds no certificate in PEM form")
	}
	return roots, nil
}

// Pair returns a chain with its key. One text may be given as both.
func Pair(chain, key []byte) (tls.Certificate, error) {
	chain, err := tidy(chain)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err = tidy(key)
	if err != nil {
		return tls.Certificate{}, err
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil && (bytes.Contains(key, []byte(begin+"ENCRYPTED")) || bytes.Contains(key, []byte("Proc-Type: 4,ENCRYPTED"))) {
		return pair, errors.New("the key has a password: take that off with `openssl pkey`")
	}
	return pair, err
}

// tidy undoes byte order marks, indentation and line ends of any kind, and parts files that were joined with no line end between.
func tidy(raw []byte) ([]byte, error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	if err != nil {
		return nil, err
	}
	text := strings.NewReplacer("\uFEFF", "", "\r\n", "\n", "\r", "\n").Replace(string(decoded))
	lines := strings.Split(strings.ReplaceAll(text, "-----"+begin, "-----\n"+begin), "\n")
	for i, line := range lines {
		lines[i] = strings.TrimSpace(line)
	}
	text = "\n" + strings.Join(lines, "\n")
	for i, rest := range strings.Split(text, "\n"+begin)[1:] {
		if block, _ := pem.Decode([]byte(begin + rest)); block == nil || !isWhole(block) {
			return nil, fmt.Errorf("PEM block %d is damaged or cut short", i+1)
		}
	}
	return []byte(text), nil
}

// isWhole notices a certificate that has lost a line, whose base64 is still sound. It does not parse the certificate,
// since a system's bundle may have old ones that Go refuses and no one needs.
func isWhole(block *pem.Block) bool {
	if block.Type != "CERTIFICATE" {
		return true
	}
	_, err := asn1.Unmarshal(block.Bytes, new(asn1.RawValue))
	return err == nil
}

package pemtext

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/cloakroom-mq/cloakroom/internal/testcerts"
)

func saved(t *testing.T, authority *testcerts.Authority, c tls.Certificate) (cert, key string) {
	certFile, keyFile := authority.Write(t.TempDir(), "saved", c)
	read := func(path string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	return read(certFile), read(keyFile)
}

// joins are the ways in which two files become one.
var joins = map[string]func(a, b string) string{
	"plain":            func(a, b string) string { return a + b },
	"byte order marks": func(a, b string) string { return "\uFEFF" + a + "\uFEFF" + b },
	"no last line end": func(a, b string) string { return strings.TrimSpace(a) + "\uFEFF" + strings.TrimSpace(b) },
	"indented":         func(a, b string) string { return a + strings.ReplaceAll("\n"+b, "\n", "\n    ") },
	"CRLF and CR": func(a, b string) string {
		return strings.ReplaceAll(a, "\n", "\r\n") + strings.ReplaceAll(b, "\n", "\r")
	},
	"UTF-16": func(a, b string) string {
		text, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(a + b)
		return text
	},
}

func TestEveryBlockIsReadHoweverItWasSaved(t *testing.T) {
	one, other := testcerts.New(t), testcerts.New(t)
	first, key := saved(t, one, one.Own)
	second, _ := saved(t, other, other.Own)
	both := x509.NewCertPool()
	both.AppendCertsFromPEM([]byte(first + second))
	for name, join := range joins {
		if roots, err := Roots([]byte(join(first, second))); err != nil || !roots.Equal(both) {
			t.Errorf("%s: not both authorities: %v", name, err)
		}
		text := []byte(join(key+first, second))
		if pair, err := Pair(text, text); err != nil || len(pair.Certificate) != 2 {
			t.Errorf("%s: a chain of %d: %v", name, len(pair.Certificate), err)
		}
	}
	if roots, err := Roots([]byte(first + "# " + second)); err != nil || !roots.Equal(one.Pool) {
		t.Errorf("an authority that is commented out must not be trusted: %v", err)
	}
}

func TestADamagedBlockAndALockedKeyAreNamed(t *testing.T) {
	authority := testcerts.New(t)
	cert, key := saved(t, authority, authority.Own)
	lineLost := strings.Join(slices.Delete(strings.Split(cert, "\n"), 2, 3), "\n")
	for _, damaged := range []string{lineLost, cert[:len(cert)/2]} {
		_, badRoots := Roots([]byte(cert + damaged))
		_, badPair := Pair([]byte(cert+damaged), []byte(key))
		for _, err := range []error{badRoots, badPair} {
			if err == nil || !strings.Contains(err.Error(), "block 2") {
				t.Errorf("got %v for\n%s", err, damaged)
			}
		}
	}
	locked := "-----BEGIN ENCRYPTED PRIVATE KEY-----\nAAAA\n-----END ENCRYPTED PRIVATE KEY-----\n"
	if _, err := Pair([]byte(cert), []byte(locked)); err == nil || !strings.Contains(err.Error(), "password") {
		t.Errorf("got %v", err)
	}
}

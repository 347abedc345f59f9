package auth

import (
	"bytes"
	"crypto/pbkdf2"
	"crypto/sha256"
	"strings"
	"testing"
)

func TestTheSlowHashIsTheStandardLibrarys(t *testing.T) {
	salt := []byte("sixteen bytes ..")
	expect := func(got []byte, password string, rounds int) {
		t.Helper()
		if want, err := pbkdf2.Key(sha256.New, password, salt, rounds, sha256.Size); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%d rounds of %q: got %x, want %x, %v", rounds, password, got, want, err)
		}
	}
	for size := range 140 {
		password := strings.Repeat("pä\x00s", 30)[:size]
		expect(stretch(password, salt, 1+size), password, 1+size)
	}
	expect(algorithms[Slow].digest(salt, "secret"), "secret", 600_000)
}

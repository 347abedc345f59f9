package console

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"strings"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/cloakroom-mq/cloakroom/internal/access"
)

// A pass is a session from single sign-on. No user in the state stands behind it, so the browser keeps all that
// its token said. It is encrypted, for the sake of the refresh token.
type pass struct {
	_       struct{} `cbor:",toarray"`
	ID      string
	Expires int64 // Unix seconds; no renewal moves it
	User    access.Identity
	// Secure means that it began over TLS. Behind a proxy only a login shows that, and a renewal must not undo it.
	Secure bool
	// Refresh is empty if the session ends with its token. It is used from RenewAt, in Unix milliseconds.
	Refresh string
	RenewAt int64
}

const (
	// A cookie holds 4 KiB with its name, and proxies take about two such in a request.
	cookieBytes = 3800
	// These start the session's cookie if it is a whole pass, and if the rest is in a second one.
	wholePass, halfPass = "1.", "2."
	secondCookieSuffix  = "-2"
)

func passCipher(sessionKey []byte) cipher.AEAD {
	key := sha256.Sum256(append([]byte("cloakroom console pass 1"), sessionKey...))
	block, _ := aes.NewCipher(key[:])              // fails only on another size
	aead, _ := cipher.NewGCMWithRandomNonce(block) // and this on another cipher
	return aead
}

func (s *sessions) sealPass(p pass) string {
	plain, _ := cbor.Marshal(p) // strings and numbers always encode
	return base64.RawURLEncoding.EncodeToString(passCipher(s.keys()[0]).Seal(nil, nil, plain, []byte(s.api.Issuer().Realm())))
}

// setPass reports whether the pass fits.
func (s *sessions) setPass(w http.ResponseWriter, r *http.Request, p pass) bool {
	text := s.sealPass(p)
	if len(text) > 2*cookieBytes {
		p.Refresh = ""
		text = s.sealPass(p)
	}
	first, second := cookieFor(r), secondCookieFor(r)
	first.Secure, second.Secure = p.Secure, p.Secure
	switch {
	case len(text) > 2*cookieBytes:
		return false
	case len(text) > cookieBytes:
		first.Value, second.Value = halfPass+text[:cookieBytes], text[cookieBytes:]
	default:
		first.Value, second.MaxAge = wholePass+text, -1
	}
	http.SetCookie(w, first)
	http.SetCookie(w, second)
	return true
}

func secondCookieFor(r *http.Request) *http.Cookie {
	cookie := cookieFor(r)
	cookie.Name += secondCookieSuffix
	return cookie
}

// readPass takes the value of the session's cookie. It checks all but the token's end.
func (s *sessions) readPass(r *http.Request, value string) (p pass, ok bool) {
	text, ok := strings.CutPrefix(value, wholePass)
	if second, err := r.Cookie(secondCookieFor(r).Name); !ok && err == nil {
		text, ok = strings.CutPrefix(value+second.Value, halfPass)
	}
	sealed, err := base64.RawURLEncoding.DecodeString(text)
	if !ok || err != nil || s.api.Issuer() == nil {
		return p, false
	}
	for _, key := range s.keys() {
		if plain, err := passCipher(key).Open(nil, nil, sealed, []byte(s.api.Issuer().Realm())); err == nil {
			err = cbor.Unmarshal(plain, &p)
			return p, err == nil && p.User.Token != nil && time.Now().Unix() < p.Expires
		}
	}
	return p, false
}

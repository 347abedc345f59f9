package refs

import (
	"fmt"
	"io"
	"strings"
	"testing"
)

func TestClaimsAreFoundHoweverTheTextIsCut(t *testing.T) {
	const a, b = "urn:cloakroom:a", "urn:cloakroom:b"
	for text, want := range map[string]string{
		`{"x":{"data-ref":"` + a + `"},"y":[1.5e-3,true,null,{"data-ref" : "` + b + `"},{"data-ref":"` + a + `"}]}`: a + " " + b,
		"\ufeff\n [{\"Data-Ref\":\"" + a + "\"}]\n{\"data-ref\":\"" + b + "\"}":                                     a + " " + b,
		`{"data\u002dref":"urn\u003acloakroom:a"}`:                                                                  a,
		`{"long":"` + strings.Repeat(`\"`, 400) + `\\","data-ref":"` + a + `"}`:                                     a,

		`{"note":"` + a + `"}`:                            "",
		`["data-ref","` + a + `"]`:                        "",
		`{"data-ref":["` + a + `"]}`:                      "",
		`{"data-ref":null,"` + a + `":1}`:                 "",
		`{"data-ref":"urn:file:a"}`:                       "",
		`{"quoted":"{\"data-ref\":\"` + a + `\"}"}`:       "",
		`sent {"data-ref":"` + a + `"}`:                   "",
		`{"data-ref":"` + a + `"} was the body, it says.`: "",
	} {
		if got := strings.Join(In([]byte(text)), " "); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
		for cut := range len(text) {
			var s Scanner
			r := s.Tee(strings.NewReader(text)).(io.ReadSeeker)
			_, _ = io.CopyN(io.Discard, r, int64(cut))
			_, _ = r.Seek(0, io.SeekStart)
			_, _ = io.Copy(io.Discard, r)
			if got := strings.Join(s.Claims(), " "); got != want {
				t.Fatalf("%s, cut at %d: got %q, want %q", text, cut, got, want)
			}
		}
	}
}

func TestTheNumberOfClaimsIsBounded(t *testing.T) {
	var s Scanner
	for i := range 2 * maxClaims {
		s.Scan(fmt.Appendf(nil, `{"data-ref":"urn:cloakroom:%d"}`, i))
	}
	if n := len(s.Claims()); n != maxClaims {
		t.Errorf("got %d", n)
	}
}

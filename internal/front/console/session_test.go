package console

import (
	"bytes"
	"net/http"
	"reflect"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/access"
)

func TestTicketExpires(t *testing.T) {
	end := time.Unix(1_800_000_000, 0)
	value := ticket{User: "ünal; x=y", ID: "a", Expires: end.Unix()}.encode()
	if got, ok := readTicket(value, end.Add(-time.Second)); !ok || got.User != "ünal; x=y" {
		t.Errorf("before its end: %+v, %v", got, ok)
	}
	if _, ok := readTicket(value, end); ok {
		t.Error("it was good at its end")
	}
}

func TestSealCoversAllOfATicket(t *testing.T) {
	seal := func(t ticket) []byte { return access.Identity{Name: t.User}.Seal([]byte("key"), t.terms()) }
	genuine := seal(ticket{User: "a", ID: "b", Expires: 1})
	for _, altered := range []ticket{{User: "x", ID: "b", Expires: 1}, {User: "a", ID: "x", Expires: 1}, {User: "a", ID: "b", Expires: 2}} {
		if bytes.Equal(seal(altered), genuine) {
			t.Errorf("%+v has the same seal", altered)
		}
	}
}

func FuzzCookie(f *testing.F) {
	now := time.Unix(1_800_000_000, 0)
	genuine := ticket{User: "guest", ID: "a", Expires: now.Unix() + 1, Seal: []byte{1}}
	f.Add("localhost:5672", "x=y; cloakroom-5672="+genuine.encode())
	f.Add("[::1]", "cloakroom=bnVsbA; cloakroom=e30") // null and {}
	f.Fuzz(func(t *testing.T, host, header string) {
		r := &http.Request{Host: host, Header: http.Header{"Cookie": {header}}}
		if err := cookieFor(r).Valid(); err != nil {
			t.Fatalf("the host %q gets no cookie: %v", host, err)
		}
		for _, cookie := range r.CookiesNamed(cookieFor(r).Name) {
			read, ok := readTicket(cookie.Value, now)
			if !ok {
				continue
			}
			if again, ok := readTicket(read.encode(), now); !ok || read.Expires <= now.Unix() || !reflect.DeepEqual(again, read) {
				t.Fatalf("read %+v, and then %+v", read, again)
			}
		}
	})
}

package client

import (
	"encoding/json"
	"errors"
	"io"
	"os/exec"
	"strings"
	"testing"
	"time"
)

func TestURLsGetDefaultsAndDecoding(t *testing.T) {
	for text, want := range map[string]struct {
		login
		address string
	}{
		"amqp://":                          {login{"guest", "guest", "/", false, true}, "127.0.0.1:5672"},
		" amqp://node/%2F\n":               {login{"guest", "guest", "/", false, true}, "node:5672"},
		"amqps://a%40b:p%2F@[::1]:9/x%2Fy": {login{"a@b", "p/", "x/y", true, false}, "[::1]:9"},
	} {
		if l, address, err := parseURL(text); err != nil || l != want.login || address != want.address {
			t.Errorf("%q: got %+v at %s, %v", text, l, address, err)
		}
	}
}

func TestBadURLsAreRefusedWithoutShowingThePassword(t *testing.T) {
	for _, urls := range [][]string{
		{}, {"node:5672"}, {"http://u:secret@node"}, {"amqp://u:secret/@node"}, {"amqp://u:secret@node?heartbeat=1"},
		{"amqp://u:secret@a", "amqp://other:secret@b"}, {"amqp://a", "amqps://b"}, {"amqp://u:secret@a/,amqp://u:secret@b/"},
	} {
		if _, err := new(Dialer).broker(urls); !errors.Is(err, ErrInvalid) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v", urls, err)
		}
	}
}

func TestDataUsesMassTransitsJSON(t *testing.T) {
	for want, d := range map[string]Data{
		`null`:                             {},
		`{"text":""}`:                      Text(""),
		`{"text":"é"}`:                     Text("é"),
		`{"data":""}`:                      Bytes(nil),
		`{"data":"/w=="}`:                  Text("\xff"),
		`{"data-ref":"urn:file:a"}`:        {claim: "urn:file:a"},
		`{"data-ref":"urn:x","text":"hi"}`: {form: formText, inline: []byte("hi"), claim: "urn:x"},
	} {
		got, err := json.Marshal(d)
		if err != nil || string(got) != want {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
		back := Text("stale")
		if err := json.Unmarshal(got, &back); err != nil || back.HasValue() != d.HasValue() || string(back.inline) != string(d.inline) || back.claim != d.claim {
			t.Errorf("%s came back as %v, %v", want, back, err)
		}
	}
}

func TestDataThatCannotBeReadSaysWhy(t *testing.T) {
	for text, want := range map[string]error{
		`null`: ErrNoValue, `{"data-ref":null}`: ErrNoValue,
		`{"data-ref":"urn:mongodb:gridfs:1"}`: ErrForeignClaim, `{"data-ref":"urn:cloakroom:00"}`: ErrInvalid,
	} {
		var d Data
		if err := json.Unmarshal([]byte(text), &d); err != nil {
			t.Fatal(err)
		}
		if _, err := d.Text(t.Context()); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", text, err, want)
		}
	}
}

func TestALocalStreamIsReadFromItsStartEachTime(t *testing.T) {
	seeker := strings.NewReader("skip:content")
	_, _ = seeker.Seek(5, io.SeekStart)
	for _, d := range []Data{Stream(seeker), Stream(io.MultiReader(strings.NewReader("content")))} {
		for range 2 {
			if got, err := d.Text(t.Context()); got != "content" || err != nil {
				t.Errorf("got %q, %v", got, err)
			}
		}
	}
}

func TestLeasesFollowExpiryAndDeferral(t *testing.T) {
	now := time.Unix(1e9, 0)
	both := DataOptions{TTL: time.Hour, ExtraTTL: time.Minute}
	for name, c := range map[string]struct {
		options DataOptions
		Envelope
		want time.Duration
	}{
		"no options":    {DataOptions{}, Envelope{ExpiresAt: now.Add(time.Hour)}, 0},
		"default":       {both, Envelope{}, time.Hour},
		"deferred":      {both, Envelope{IgnoreUntil: now.Add(time.Hour)}, 2 * time.Hour},
		"expiring":      {both, Envelope{ExpiresAt: now.Add(time.Minute)}, 2 * time.Minute},
		"the year 9999": {both, Envelope{ExpiresAt: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)}, time.Hour},
		"only extra":    {DataOptions{ExtraTTL: time.Minute}, Envelope{}, 0},
	} {
		if got := c.options.lease(&draft{Envelope: c.Envelope, now: now}); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestTheClientLinksNoPartOfTheBroker(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, banned := range []string{"raft", "bolt", "cloakroom/broker", "amqp091", "protobuf", "otel/sdk"} {
		if strings.Contains(string(out), banned) {
			t.Errorf("the client depends on %s", banned)
		}
	}
}

package linkdef_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/cloakroom-mq/cloakroom/internal/linkdef"
)

func TestAURIWithNoHostIsThisBroker(t *testing.T) {
	for text, want := range map[string]linkdef.URI{
		"amqp://":                        {VHost: "/"},
		"amqp:///%2f":                    {VHost: "/"},
		"amqps:///shop":                  {VHost: "shop"},
		"amqp://ann:pw@/shop":            {VHost: "shop"},
		"amqp://east.invalid":            {Address: "east.invalid:5672", User: "guest", VHost: "/"},
		"amqps://ann:p%40@[::1]/a%2Fb?x": {Address: "[::1]:5671", User: "ann", VHost: "a/b"},
	} {
		got, err := linkdef.ParseURI(text)
		if err != nil || got.Address != want.Address || got.User != want.User || got.VHost != want.VHost {
			t.Errorf("%s is %+v (%v), want %+v", text, got, err, want)
		}
	}
}

func TestAPasswordThatIsLeftOutIsGuests(t *testing.T) {
	for text, want := range map[string]string{"amqp://guest@east.invalid": "guest", "amqp://ann:@east.invalid": ""} {
		if got, err := linkdef.ParseURI(text); err != nil || got.Password != want {
			t.Errorf("%s has the password %q (%v)", text, got.Password, err)
		}
	}
}

func TestAMalformedValueIsRefusedWithoutItsPassword(t *testing.T) {
	const to = `"src-queue": "q", "dest-uri": "amqp://", "dest-queue": "r"`
	for value, want := range map[string]string{
		`{"src-uri": "amqp://ann:12/s3cret@east.invalid", ` + to + `}`:                "src-uri: want amqp://",
		`{"src-uri": "amqp://ann:12?s3cret@east.invalid", ` + to + `}`:                "src-uri: want amqp://",
		`{"src-uri": "amqp://ann:s3cret@:5672", ` + to + `}`:                          "src-uri: want amqp://",
		`{"src-uri": "http://ann:s3cret@east.invalid", ` + to + `}`:                   "src-uri: want amqp://",
		`{"src-uri": "amqp://ann:s3cret@east.invalid?cacertfile=/ca", ` + to + `}`:    "use amqps://",
		`{"src-uri": "amqp://ann%3As3cret@east.invalid", ` + to + `}`:                 "must not be percent-encoded",
		`{"src-uri": "amqp://", "dest-qeue": "r", ` + to + `}`:                        `"dest-qeue" is an unknown key`,
		`{"src-uri": [], ` + to + `}`:                                                 "1 to 16 URIs",
		`{"src-uri": "amqp://", "src-protocol": "amqp10", ` + to + `}`:                "src-protocol: want one of",
		`{"src-uri": "amqp://", "src-exchange": "x", ` + to + `}`:                     "not both",
		`{"src-uri": "amqp://", "src-delete-after": "soon", ` + to + `}`:              "never, queue-length",
		`{"src-uri": "amqp://", "dest-publish-properties": {"a": 1}, ` + to + `}`:     "no property",
		`{"src-uri": "amqp://", "dest-uri": "amqp://"}`:                               "want src-queue or src-exchange",
		`{"src-uri":"amqp://","dest-uri":"amqp://","src-queue":"q","dest-queue":"q"}`: "the same queue",
		`"amqp://ann:s3cret@east.invalid"`:                                            "want an object",
	} {
		_, _, err := linkdef.Check(linkdef.ComponentShovel, "s", linkdef.Value(value))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: got %v, want %q", value, err, want)
		}
	}
}

func TestAShownValueHasNoPasswordAndCanBeSetAgain(t *testing.T) {
	const stored = `{"uri":["amqps://ann:s3cret@a.invalid/v?password=s3cret","amqp://bob:s3:cr@t@b.invalid"],"urii":"amqp://c:s3cret@c.invalid"}`
	text, err := linkdef.Shown(stored).MarshalJSON()
	shown := string(text)
	if err != nil || strings.Contains(shown, "s3") || !strings.Contains(shown, "amqp://bob:****@b.invalid") {
		t.Fatalf("it is shown as %s (%v)", shown, err)
	}
	if back, err := linkdef.Unhide(shown, stored); err != nil || linkdef.Value(back).Canonical() != linkdef.Value(stored).Canonical() {
		t.Errorf("it comes back as %s (%v)", back, err)
	}
	if _, err := linkdef.Unhide(strings.Replace(shown, "b.invalid", "other.invalid", 1), stored); !errors.Is(err, linkdef.ErrHiddenPassword) {
		t.Errorf("a password went to another host: %v", err)
	}
}

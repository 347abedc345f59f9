package definitions

import (
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/cloakroom-mq/cloakroom/internal/auth"
)

// rabbitmq4.json was exported by RabbitMQ 4.2. rabbitmq3.json is written in the forms of RabbitMQ 3, with all that is unsupported.
func sample(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func parse(t *testing.T, text string, options Options) *File {
	t.Helper()
	f, err := Parse([]byte(text), options)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	text := sample(t, "rabbitmq4.json")
	want := parse(t, text, Options{})
	if u := want.define.Users[0]; !auth.Verify(u.Algorithm, u.PasswordHash, "correct horse") {
		t.Error("RabbitMQ's hash does not verify")
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	for name, variant := range map[string]string{
		"BOM": "\uFEFF" + text, "CRLF": strings.ReplaceAll(text, "\n", "\r\n"), "UTF-16": utf16, "whole float": strings.Replace(text, `"priority": 3`, `"priority": 3.0`, 1),
		"quoted booleans": strings.ReplaceAll(text, ": true", `: "true"`), "null": strings.ReplaceAll(text, `"limits": {}`, `"limits": null`),
	} {
		if got := parse(t, variant, Options{}); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}

func TestWhatIsUnsupportedIsNamed(t *testing.T) {
	text := sample(t, "rabbitmq3.json")
	want := []string{
		"parameters[0].value: src-protocol: want one of amqp091, local, in shovel 'to-dc2' in vhost '/'",
		"exchange 'spread' in vhost '/' of type x-random", "queue 'events' in vhost '/' of type rabbit_mqtt_qos0_queue",
		"the binding from exchange 'spread' to queue 'work' in vhost '/'",
		"the binding from exchange 'amq.direct' to queue 'events' in vhost '/'",
		"the binding from exchange 'amq.rabbitmq.trace' to queue 'work' in vhost '/'",
	}
	if _, err := Parse([]byte(text), Options{}); err == nil || !strings.Contains(err.Error(), strings.Join(want, "; ")) {
		t.Errorf("got %v", err)
	}
	f := parse(t, text, Options{SkipUnsupported: true})
	if !slices.Equal(f.Skipped, want) || len(f.Warnings) != 5 {
		t.Errorf("skipped %q, and warned %q", f.Skipped, f.Warnings)
	}
	d := f.define
	if len(d.Queues) != 2 || len(d.Exchanges) != 1 || len(d.Bindings) != 1 || !slices.Equal(d.Users[0].Tags, []string{"management", "impersonator"}) {
		t.Errorf("kept %+v", d)
	}
}

func TestAFaultIsNamedWithItsPlaceAndTheAcceptedForm(t *testing.T) {
	const q = `{"queues":[{"name":"a","vhost":"/"},{"name":"q","vhost":"/",`
	const policy = `{"policies":[{"name":"p","vhost":"/","pattern":"","definition":`
	for text, want := range map[string]string{
		``:                           "line 1, column 1: this is not JSON",
		`null`:                       "the whole text: want an object",
		"{\n  \"queues\": [],\n}":    "line 3, column 1: this is not JSON",
		"{\"queues\":[],\"\xe9\":1}": "not UTF-8",
		`{"queus":[]}`:               `"queus" is an unknown key, and looks like queues`,
		`{"error":"not_authorized","reason":"Not_Authorized"}`: "the export has failed",
		`{"queues":{}}`:               "queues: want an array, not {}",
		`{"queues":[null]}`:           "queues[0]: want an object, not null",
		`{"queues":[],"queues":[{}]}`: "queues, which is given twice",
		`{"queues":[{"name":"q"}]}`:   "queues[0].vhost is missing",

		q + `"durabel":true}]}`:                     `"queues[1].durabel" is an unknown key, and looks like durable`,
		q + `"durable":"yes"}]}`:                    `queues[1].durable: want true or false, not "yes"`,
		q + `"arguments":{"x-max-length":"big"}}]}`: "queues[1].arguments: invalid arg 'x-max-length': want a whole number",

		policy + `{"x-max-length":1}}]}`:                   "in a policy, write max-length",
		policy + `{"message-ttl":"soon"}}]}`:               `policies[0].definition: message-ttl: want a whole number of milliseconds, 0 or more, or a duration such as "90s"`,
		policy + `{"max-length-bytes":"1,5G"}}]}`:          `or a size such as "4 KiB"`,
		policy + `{"max-length":1,"max-length":2}}]}`:      "given twice",
		policy + `{"max-length":1},"apply-to":"queue"}]}`:  "policies[0].apply-to: want one of all, queues",
		`{"exchanges":[{"name":"x","vhost":"/"}]}`:         "exchanges[0].type: want one of direct",
		`{"users":[{"name":"u","password_hash":"AAAA"}]}`:  "users[0].password_hash: want the base64",
		`{"users":[{"name":"u"},{"name":"u","tags":"a"}]}`: "users[1].name: user 'u' is defined twice",
		`{"queues":[{"name":"q;journal","vhost":"/"}]}`:    "the name of a journal",
	} {
		if _, err := Parse([]byte(text), Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func TestSeveralVirtualHostsAreNotMergedIntoOne(t *testing.T) {
	_, err := Parse([]byte(`{"queues":[{"name":"q","vhost":"a"},{"name":"r","vhost":"b"}]}`), Options{VHost: "v"})
	if err == nil || !strings.Contains(err.Error(), "both 'a' and 'b'") {
		t.Errorf("got %v", err)
	}
}

package definitions

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cloakroom-mq/cloakroom/internal/auth"
)

// RabbitMQ 4.2.5 imports each form of file here, unless a test says otherwise.

func TestUnknownKeysArePassedOverWithOneWarningEach(t *testing.T) {
	f := parse(t, `{"$schema":"s","_comment":["a"],"_comment":"b","rabbit_version":3.8,"_queues":[1],"exchanges":[
		{"name":"a","vhost":"/","type":"topic","description":"d","note":1,"type":"topic"},
		{"name":"b","vhost":"/","type":"topic","description":"d","external":true,"_durable":false}]}`, Options{})
	got := strings.Join(f.Warnings, "\n")
	if len(f.define.Exchanges) != 2 || len(f.Warnings) != 7 || !strings.Contains(got, `"exchanges[0].description" is passed over, there and in 1 more`) {
		t.Errorf("kept %+v, and warned %s", f.define.Exchanges, got)
	}
}

func TestANearMissIsRefusedEvenWhenSkipping(t *testing.T) {
	for key, meant := range map[string]string{
		"durabel": "durable", "Durable": "durable", "durable ": "durable", "autoDelete": "auto_delete", "auto-delete": "auto_delete",
		"argument": "arguments", "agruements": "arguments", "vhots": "vhost", "v_host": "vhost",
	} {
		_, err := Parse(fmt.Appendf(nil, `{"queues":[{"name":"q","vhost":"/",%q:1}]}`, key), Options{SkipUnsupported: true})
		if err == nil || !strings.Contains(err.Error(), "looks like "+meant) {
			t.Errorf("%s: got %v", key, err)
		}
	}
}

func TestAHashWithNoAlgorithmIsKnownByItsLength(t *testing.T) {
	for _, algorithm := range []string{auth.RabbitMD5, auth.RabbitSHA256, auth.RabbitSHA512} {
		text := fmt.Sprintf(`{"rabbit_version":"3.5.7","users":[{"name":"u","password_hash":%q,"administrator":true}]}`, auth.Hash(algorithm, "pw"))
		u := parse(t, text, Options{}).define.Users[0]
		if !auth.Verify(u.Algorithm, u.PasswordHash, "pw") || len(u.Tags) != 1 {
			t.Errorf("%s: got %+v", algorithm, u)
		}
	}
}

func TestWhatDoesNotSayIsDurable(t *testing.T) {
	d := parse(t, `{"queues":[{"name":"a"},{"name":"b","durable":false}],
		"exchanges":[{"name":"a","type":"topic"},{"name":"b","type":"topic","durable":false}]}`, Options{VHost: "/"}).define
	if !d.Queues[0].Durable || d.Queues[1].Durable || !d.Exchanges[0].Durable || d.Exchanges[1].Durable {
		t.Errorf("got %+v and %+v", d.Queues, d.Exchanges)
	}
}

func TestWhatRabbitMQPassesOverGetsAWarning(t *testing.T) {
	for _, text := range []string{
		`{"queues":[{"name":"amq.gen-1"}],"bindings":[{"source":"amq.topic","destination":"amq.gen-1","destination_type":"queue"}]}`,
		`{"exchanges":[{"name":"amq.mine","type":"topic"}]}`,
		`{"exchanges":[{"name":"amq.rabbitmq.log","type":"topic"}]}`,
		`{"bindings":[{"source":"","destination":"q","destination_type":"queue","routing_key":"other"}]}`,
		`{"global_parameters":[{"name":"cluster_name","value":""}]}`,
	} {
		f := parse(t, text, Options{VHost: "/"})
		if d := f.define; len(f.Warnings) != 1 || len(d.Queues)+len(d.Exchanges)+len(d.Bindings)+len(d.Settings) > 0 {
			t.Errorf("%s: kept %+v, and warned %q", text, d, f.Warnings)
		}
	}
}

func TestTheLaterOfTwoPoliciesCounts(t *testing.T) {
	const policy = `{"name":"p","pattern":"%s","definition":{"max-length":1}}`
	f := parse(t, fmt.Sprintf(`{"policies":[`+policy+`,`+policy+`]}`, "a", "b"), Options{VHost: "/"})
	if p := f.define.Policies; len(p) != 1 || p[0].Pattern != "b" {
		t.Errorf("got %+v", p)
	}
}

func TestWhatCannotMeanTheSameIsNamedAndCanBeSkipped(t *testing.T) {
	const bound = `,"bindings":[{"vhost":"/","source":"x","destination":"q","destination_type":"queue"}]}`
	for text, want := range map[string]string{
		`{"vhosts":[{"name":"v","tracing":true}]}`:                                                            "the tracing of vhost 'v'",
		`{"vhosts":[{"name":"v","metadata":{"protected_from_deletion":true}}]}`:                               "protection from deletion",
		`{"users":[{"name":"u","password_hash":"abcd"}]}`:                                                     "user 'u' can have no password",
		`{"users":[{"name":"u","password_hash":"abcd","hashing_algorithm":"SHA256"}]}`:                        "users[0].hashing_algorithm",
		`{"queues":[{"name":"q;journal","vhost":"/"}]}`:                                                       "journal",
		`{"queues":[{"name":"","vhost":"/"}]}`:                                                                "name is empty",
		`{"queues":[{"name":"q","vhost":"/","durable":true,"durable":false}]}`:                                "queues[0].durable",
		`{"queues":[{"name":"q","vhost":"/"},{"name":"q","vhost":"/","auto_delete":true}]}`:                   "defined twice",
		`{"queues":[{"name":"q","vhost":"/","arguments":{"x-journal":"daily"}}]` + bound:                      "x-journal",
		`{"exchanges":[{"name":"x","vhost":"/","type":"topic","arguments":{"alternate-exchange":5}}]` + bound: "alternate-exchange",
		`{"policies":[{"name":"p","vhost":"/","pattern":"(a(?1)?)","definition":{"max-length":1}}]}`:          "policies[0].pattern",
		`{"permissions":[{"user":"u","vhost":"/","configure":"(a(?1)?)","write":"","read":""}]}`:              "permissions[0].configure",
	} {
		if _, err := Parse([]byte(text), Options{}); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "--skip-unsupported") {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
		f := parse(t, text, Options{SkipUnsupported: true})
		if d := f.define; !strings.Contains(f.Skipped[0], want) || len(d.Bindings)+len(d.Policies)+len(d.Permissions) > 0 {
			t.Errorf("%s: skipped %q, and kept %+v", text, f.Skipped, d)
		}
	}
}

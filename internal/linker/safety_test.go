package linker_test

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloakroom-mq/cloakroom/blobstore/blobhome"
	"github.com/cloakroom-mq/cloakroom/broker"
	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/internal/auth"
	"github.com/cloakroom-mq/cloakroom/internal/backup"
	"github.com/cloakroom-mq/cloakroom/internal/linker/linktest"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// addUser gives a user the same pattern for all three permissions. The password is "pw", under the fast hash.
func addUser(at linktest.Site, name, tags, pattern string) linktest.Site {
	at.Do("PUT", "/api/users/"+name, fmt.Sprintf(`{"password_hash": %q, "hashing_algorithm": %q, "tags": %q}`, auth.Hash(auth.RabbitSHA256, "pw"), auth.RabbitSHA256, tags))
	at.Do("PUT", "/api/permissions/%2F/"+name, fmt.Sprintf(`{"configure": %[1]q, "write": %[1]q, "read": %[1]q}`, pattern))
	return at.As(name, "pw")
}

func TestALocalEndHasItsCreatorsPermissions(t *testing.T) {
	t.Parallel()
	a := newSite(t)
	a.Declare("q", nil)
	a.Publish("", "q", numbered(0, 1, 5)...)
	shovel(addUser(a, "ann", "administrator", "^(r|amq.default)$"), here, here)
	a.AwaitText("/api/shovels", "access to queue 'q' in vhost '/' refused for user 'ann'")
	a.AwaitReady("q", 1)
	addUser(a, "ann", "administrator", ".*")
	a.ExpectNumbered("r", 1)
	a.Do("DELETE", "/api/users/ann", "")
	a.AwaitText("/api/shovels", "user 'ann', whom this broker does not have")
}

func TestAFailureIsReportedEverywhereAndItsPasswordNowhere(t *testing.T) {
	t.Parallel()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	check(t, err)
	defer log.Close()
	node := brokertest.New(t, brokertest.WithConfig(func(c *broker.Config) { c.Logger = slog.New(slog.NewTextHandler(log, nil)) }))
	a, wrong := linktest.Site{T: t, URL: node.URL}, newSite(t).As("ann", "s3cret").URL
	shovel(a, here, wrong)
	a.Set("federation-upstream", "u", `{"uri": %q}`, wrong)
	a.Federate("exchanges", `^amq\.topic$`)
	a.AwaitLinks(2, view.LinkFailed)
	for path, want := range map[string]string{
		"/api/shovels": `"state":"terminated"`, "/api/federation-links": `"status":"error"`, "/api/links": "Login was refused",
		"/api/attention": "Login was refused", "/api/routing/%2F": "Login was refused", "/metrics": `cloakroom_links{state="failed"} 2`,
		"/api/parameters": "ann:****@", "/api/parameters/shovel/%2F/s": "ann:****@",
	} {
		if answer := a.AwaitText(path, want); strings.Contains(answer, "s3cret") {
			t.Errorf("%s has the password: %s", path, answer)
		}
	}
	a.Do("PUT", "/api/parameters/shovel/%2F/s", a.Do("GET", "/api/parameters/shovel/%2F/s", ""))
	if exported := a.Do("GET", "/api/definitions", ""); strings.Count(exported, "s3cret") != 2 {
		t.Errorf("an export could not be imported as it is: %s", exported)
	}
	node.Stop()
	if said, _ := os.ReadFile(log.Name()); !strings.Contains(string(said), "Login was refused") || strings.Contains(string(said), "s3cret") {
		t.Errorf("the log is:\n%s", said)
	}
}

func TestAnExportBringsItsLinksToAnotherBroker(t *testing.T) {
	t.Parallel()
	a := newSite(t)
	shovel(a, here, here)
	a.AwaitLinks(1, view.LinkRunning)
	exported := a.Do("GET", "/api/definitions", "")
	imported := newSite(t)
	imported.Do("POST", "/api/definitions", exported)
	if report := imported.Do("POST", "/api/definitions?dry_run", exported); !strings.Contains(report, `"changes":[]`) {
		t.Errorf("a second import would change something: %s", report)
	}
	started := newSite(t, brokertest.WithConfig(func(c *broker.Config) {
		c.Definitions = []byte(`{"parameters": [{"vhost": "/", "component": "shovel", "name": "s",
			"value": {"src-uri": "amqp://", "src-queue": "q", "dest-uri": "amqp://", "dest-queue": "r", "ack-mode": "on-confirm", "src-queue-args": []}}]}`)
	}))
	for _, b := range []linktest.Site{imported, started} {
		b.AwaitLinks(1, view.LinkRunning)
		b.Publish("", "q", numbered(0, 1, 5)...)
		b.ExpectNumbered("r", 1)
	}
}

func TestARestoredCopyStartsWithItsLinksAndSchedulesPaused(t *testing.T) {
	t.Parallel()
	original, source := newSite(t, brokertest.OnDisk()), newSite(t)
	original.Set("shovel", "s", `{"src-uri": %q, "src-exchange": "amq.topic", "src-exchange-key": "#", "dest-uri": "amqp://", "dest-queue": "r"}`, source.URL)
	original.Do("PUT", "/api/schedules/%2F/tick", `{"cron": "@daily", "routing_key": "r"}`)
	original.AwaitLinks(1, view.LinkRunning)
	reader, err := backup.NewReader(strings.NewReader(original.Do("GET", "/api/backup", "")))
	check(t, err)
	dir := filepath.Join(t.TempDir(), "copy")
	_, err = reader.Restore(t.Context(), blobhome.Config{Dir: dir})
	check(t, err)

	restored := newSite(t, brokertest.WithConfig(func(c *broker.Config) { c.DataDir = dir }))
	restored.AwaitText("/api/schedules", `"state":"paused"`)
	restored.Do("POST", "/api/definitions/%2F", strings.Replace(restored.Do("GET", "/api/definitions/%2F", ""), `,"paused":true`, "", 1))
	restored.AwaitLinks(1, view.LinkPaused)
	restored.AwaitText("/api/attention", `"link-paused"`)
	restored.Do("DELETE", "/api/parameters/shovel/%2F/s", "")
	source.Publish("amq.topic", "k", numbered(0, 20, 5)...)
	original.ExpectNumbered("r", 20)
}

func TestLimitsAndOperatorPoliciesAreParametersToo(t *testing.T) {
	t.Parallel()
	a := newSite(t)
	a.Set("vhost-limits", "limits", `{"max-queues": 5, "max-connections": 7}`)
	a.Set("vhost-limits", "limits", `{"max-queues": 6}`)
	a.Set("operator_policy", "cap", `{"pattern": ".", "apply-to": "queues", "definition": {"max-length": 9}}`)
	a.AwaitText("/api/vhost-limits", `"value":{"max-queues":6}`)
	a.AwaitText("/api/operator-policies", `"definition":{"max-length":9}`)
	a.AwaitText("/api/parameters?columns=component", `[{"component":"operator_policy"},{"component":"vhost-limits"}]`)
	a.Do("DELETE", "/api/parameters/vhost-limits/%2F/limits", "")
	a.Do("DELETE", "/api/parameters/operator_policy/%2F/cap", "")
	a.AwaitText("/api/parameters", "[]")
}

package api_test

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

func TestAChangeOfAnOldVersionIsRefused(t *testing.T) {
	c := start(t)
	c.addUser("bob", "", "")
	for path, body := range map[string]string{
		"policies/%2F/cap":    `{"pattern":"%d","definition":{"max-length":1}}`,
		"users/ann":           `{"password_hash":"","tags":["t%d"]}`,
		"permissions/%2F/bob": `{"configure":"%d","write":"","read":""}`,
	} {
		version := func(n int) string { return fmt.Sprintf(body, n) }
		c.with("If-Match", "*").want(http.StatusPreconditionFailed, "PUT "+path, version(0))
		c.with("If-None-Match", "*").want(http.StatusCreated, "PUT "+path, version(0))
		c.with("If-None-Match", "*").want(http.StatusPreconditionFailed, "PUT "+path, version(1))

		// Of those who have read the same version, and save at once, one wins.
		reader := c.with("If-Match", c.try("GET "+path, "").header.Get("ETag"))
		statuses := make([]int, 4)
		var saving sync.WaitGroup
		for i := range statuses {
			saving.Go(func() { statuses[i] = reader.try("PUT "+path, version(i+1)).status })
		}
		saving.Wait()
		equal(t, slices.Sorted(slices.Values(statuses)), []int{204, 412, 412, 412})
		reader.want(http.StatusPreconditionFailed, "DELETE "+path, "", "someone else")

		latest := c.with("If-Match", "W/"+c.try("GET "+path, "").header.Get("ETag"))
		latest.want(http.StatusNoContent, "DELETE "+path, "")
		latest.want(http.StatusPreconditionFailed, "PUT "+path, version(0))
	}
	c.with("If-Match", `"old"`).want(http.StatusPreconditionFailed, "PATCH users/bob", `{"tags":["administrator"]}`)
}

func TestRightsAreThoseOfTheUserWhoAsks(t *testing.T) {
	c := start(t)
	ann := c.addUser("ann", "management", ".*")
	c.want(http.StatusNoContent, "PUT permissions/%2F/ann", `{"configure":"","write":"^amq\\.default$","read":"^work$"}`)
	equal(t, decode[view.Rights](ann, "POST rights/%2F", `{"queues":["work","work;journal"],"exchanges":["","other"]}`), view.Rights{
		Permitted: true, Any: view.Grant{Write: true, Read: true}, Queues: []view.Grant{{Read: true}, {}}, Exchanges: []view.Grant{{Write: true}, {}},
	})
	equal(t, decode[view.Rights](c.addUser("mon", "monitoring", ""), "POST rights/%2F", `{"queues":["work"]}`), view.Rights{Queues: []view.Grant{{}}, Exchanges: []view.Grant{}})
	c.addUser("out", "management", "").want(http.StatusUnauthorized, "POST rights/%2F", "")
}

func TestASaveOfAnOlderVersionNeverUndoesAnImport(t *testing.T) {
	c := start(t, brokertest.OnDisk())
	const path, policy = "policies/%2F/cap", `{"vhost":"/","name":"cap","pattern":"%s","definition":{"max-length":1}}`
	c.create(path, fmt.Sprintf(policy, "first"))
	for i := range 40 {
		reader, imported := c.with("If-Match", c.try("GET "+path, "").header.Get("ETag")), fmt.Sprint("imported", i)
		var both sync.WaitGroup
		both.Go(func() { reader.try("PUT "+path, fmt.Sprintf(policy, "saved")) })
		both.Go(func() { c.try("POST definitions", `{"policies":[`+fmt.Sprintf(policy, imported)+`]}`) })
		both.Wait()
		// The save has either come first, or been refused.
		equal(t, get[view.Policy](c, path).Pattern, imported)
	}
}

package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// backtracking cannot be decided for hardName, and selects "aaaa".
const backtracking = `^(a|aa)+\1$`

var hardName = strings.Repeat("a", 100) + "b"

func policyWith(pattern string) string {
	return fmt.Sprintf(`{"pattern":%q,"definition":{"dead-letter-exchange":"amq.fanout"}}`, pattern)
}

func TestOneTenantCannotSwitchOffAnothersPolicy(t *testing.T) {
	c := start(t)
	for _, vhost := range []string{"one", "other"} {
		c.create("vhosts/"+vhost, "")
		c.create("policies/"+vhost+"/dead", policyWith(`^(?!amq\.).*\..*\..*\..*\.events$`))
	}
	for i := range 20 {
		c.create(fmt.Sprint("queues/one/", strings.Repeat("a.-", 80), i), "")
	}
	for _, path := range []string{"queues/other/a.b.c.d.events", "queues/one/" + strings.Repeat("a.-", 80) + ".events"} {
		c.create(path, "")
		equal(t, get[view.Queue](c, path).Policy, "dead")
	}
}

func TestOnlyWhatCannotBeDecidedIsRefused(t *testing.T) {
	c := start(t)
	const reason = "policy 'p' in vhost '/' cannot be decided, as it backtracks too much"
	c.create("policies/%2F/p", policyWith(backtracking))
	c.want(http.StatusBadRequest, "PUT queues/%2F/"+hardName, "", reason)
	c.want(http.StatusBadRequest, "PUT exchanges/%2F/"+hardName, `{"type":"direct"}`, reason)
	for _, route := range []string{"POST definitions/%2F", "POST definitions/%2F?dry_run=true"} {
		c.want(http.StatusBadRequest, route, `{"queues":[{"name":"fine"},{"name":"`+hardName+`"}]}`, reason)
	}
	_, ch := c.dial()
	_, err := ch.QueueDeclare(hardName, true, false, false, false, nil)
	contains(t, fmt.Sprint(err), "PRECONDITION_FAILED", reason)
	// This name matches at once, but the broker could not refuse to make its error queue.
	c.want(http.StatusBadRequest, "PUT queues/%2F/"+strings.Repeat("a", 100), "", reason, "error queue")
	equal(t, len(get[[]view.Queue](c, "queues")), 0)
	c.create("queues/%2F/aaaa", "")
	equal(t, get[view.Queue](c, "queues/%2F/aaaa").Policy, "p")

	// An import that replaces the policy is judged by the new one. Then it is the policy that comes second.
	c.want(http.StatusNoContent, "POST definitions/%2F", `{"queues":[{"name":"`+hardName+`"}],"policies":[{"name":"p",`+policyWith("^a")[1:]+`]}`)
	c.want(http.StatusBadRequest, "PUT policies/%2F/p", policyWith(backtracking), reason, hardName)
	c.want(http.StatusBadRequest, "POST policies/%2F/p/preview", policyWith(backtracking), reason)
	c.want(http.StatusBadRequest, "POST definitions", `{"vhosts":[{"name":"new"}],"queues":[{"vhost":"new","name":"`+hardName+
		`"}],"policies":[{"vhost":"new","name":"p",`+policyWith(backtracking)[1:]+`]}`, "cannot be decided")
	equal(t, get[view.Policy](c, "policies/%2F/p").Pattern, "^a")
}

func TestADeclarationAndAPolicyThatRaceNeverBothSucceed(t *testing.T) {
	c := start(t)
	for i := range 20 {
		vhost := fmt.Sprint("v", i)
		c.create("vhosts/"+vhost, "")
		var queue, policy answer
		var both sync.WaitGroup
		both.Go(func() { queue = c.try("PUT queues/"+vhost+"/"+hardName, "") })
		both.Go(func() { policy = c.try("PUT policies/"+vhost+"/p", policyWith(backtracking)) })
		both.Wait()
		equal(t, [2]int{min(queue.status, policy.status), max(queue.status, policy.status)}, [2]int{http.StatusCreated, http.StatusBadRequest})
	}
}

func TestAnUndecidedPermissionRefusesOnlyThatUse(t *testing.T) {
	c := start(t)
	ann := c.addUser("ann", "management", backtracking)
	for i := range 5 {
		ann.want(http.StatusUnauthorized, fmt.Sprint("PUT queues/%2F/", hardName, i), "", "configure pattern of user 'ann'", "cannot be decided")
	}
	ann.create("queues/%2F/aaaa", "")
}

//go:build browser

package browser

import (
	"bytes"
	"net/url"
	"testing"

	"github.com/cloakroom-mq/cloakroom/client"
)

func TestTopologyWithAwkwardNames(t *testing.T) {
	s := newScene(t)
	// A browser would take ".." for a step up the path, and the server strips one tilde.
	for _, name := range []string{markup, "..", "~x"} {
		s.visit("queues")
		s.click("New queue")
		s.fill("Name", name)
		s.click("Create")
		s.sees("No message is waiting")
		s.visit("exchanges")
		s.click("New exchange")
		s.fill("Name", name)
		s.click("Create", "New binding")
		s.fill("Name", name)
		s.fill("Routing key", name)
		s.click("Bind")
		s.sees("The binding was added.")
		s.check(s.client.Send(t.Context(), client.ToExchange(name, name), name))

		s.click("Unbind", "Delete")
		s.sees("No bindings")
		s.click("Delete", "Delete")
		s.sees("New exchange")
		s.visit("queue", "name", name)
		equal(t, "the heading", s.texts("h1"), []string{name})
		s.click("Delete")
		s.sees("and 1 message will be gone")
		s.click("Delete")
		s.sees("No queues yet")
	}
	equal(t, "the bindings left", s.api("GET", "bindings/%2F", ""), "[]")
}

func TestPolicyFormPreviewsItsMatches(t *testing.T) {
	s := newScene(t, client.Queue{Name: "orders.eu"}, client.Queue{Name: "orders.us"}, client.Queue{Name: "mail"})
	s.api("PUT", "policies/%2F/rival", `{"pattern":"us$","priority":5,"definition":{"max-length":1}}`)
	s.visit("policies")
	s.click("New policy")
	s.fill("Name", markup)
	s.fill("Pattern", "(")
	s.has(".matches .notice")
	s.fill("Pattern", `^(?!mail)`)
	s.choose("Apply to", "queues")
	s.choose("Definitions: add a known one", "journal")
	s.sees("2 queues and 0 exchanges", "loses to rival")
	equal(t, "the matches", s.texts(".matches a"), []string{"orders.eu", "orders.us"})
	s.fill("Priority", "6")
	s.sees("replaces rival")
	s.click("Save")
	s.sees("The policy was saved")
	equal(t, "the queue's settings", s.api("GET", "queues/%2F/orders.us?columns=effective_policy_definition", ""), `{"effective_policy_definition":{"journal":true}}`)

	s.click(markup, "Delete", "Delete")
	s.sees("New policy")
	equal(t, "the policies left", s.api("GET", "policies?columns=name", ""), `[{"name":"rival"}]`)
}

func TestUsersGetOnlyWhatTheyAreGranted(t *testing.T) {
	s := newScene(t, client.Queue{Name: "open"}, client.Queue{Name: "secret"})
	s.send("open", "public matter")
	s.send("secret", "private matter")
	s.visit("users")
	s.click("New user")
	s.fill("Name", markup)
	s.fill("Password", "first")
	s.click("management", "Create", "Grant")
	for _, kind := range []string{"Configure", "Write", "Read"} {
		s.fill(kind, "^open$")
	}
	s.click("Grant")
	s.sees("The permission was granted.")

	other := newTab(t, s.base)
	other.logIn(markup, "wrong")
	other.sees("the user name or the password is wrong")
	other.logIn(markup, "first")
	other.sees("Nothing needs attention")
	other.misses("Definitions")
	other.visit("users")
	other.sees("You may not see this")
	other.visit("queue", "name", "secret")
	other.sees("You may not see this")
	other.misses("Purge")
	other.visit("queue", "name", "open")
	other.sees("public matter")

	s.api("PATCH", "users/"+url.PathEscape(markup), `{"password":"second"}`)
	other.sees("Your session has ended")
	other.logIn(markup, "second")
	other.sees("public matter")
	other.click("Log out")
	other.sees("Log in")
	s.broker.Receive("secret")
}

func TestClosingAConnection(t *testing.T) {
	s := newScene(t)
	s.visit("connections")
	s.sees("running")
	before := s.texts("tbody td:first-child .muted")[0]
	s.click("Close", "Close")
	s.sees("Closed.")
	s.misses(before)
}

func TestDefinitionsGoOutAndIn(t *testing.T) {
	from := newScene(t, client.Queue{Name: markup})
	from.visit("definitions")
	from.choose("From", "vhost")
	file := from.download(func() { from.click("Download") })

	to := newScene(t)
	to.visit("definitions")
	to.choose("Into", "vhost")
	to.upload(bytes.Replace(file, []byte(`"durable"`), []byte(`"durabel"`), 1))
	to.click("Import")
	to.sees("durabel")
	to.upload(file)
	to.click("Check it")
	to.sees("Nothing has changed yet")
	equal(t, "the queues after a check", to.api("GET", "queues", ""), "[]")
	to.click("Import")
	to.sees("The definitions were imported.")
	to.visit("queues")
	to.sees(markup)
}

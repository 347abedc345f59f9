//go:build browser

package browser

import (
	"bytes"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/cloakroom-mq/cloakroom/client"
)

func (p *tab) ready(queue string) string {
	p.t.Helper()
	_, count, _ := strings.Cut(p.api("GET", "queues/%2F/"+queue+"?columns=messages_ready", ""), ":")
	return strings.TrimSuffix(count, "}")
}

func TestAPolicyAsksBeforeItDiscards(t *testing.T) {
	t.Parallel()
	s := newScene(t, client.Queue{Name: "deep"}, client.Queue{Name: "own", Arguments: arguments{"x-max-length": 1}})
	s.flood("deep", 7)
	s.visit("policy")
	s.fill("Name", "cap")
	s.choose("Definitions: add a known one", "max-length")
	s.fill("Definitions: value", "2")
	s.press(kb.Enter)
	s.has("input[name=pattern]:focus:invalid")

	s.fill("Pattern", ".")
	s.sees("This would discard 5 messages.", "Its own argument wins", "x-max-length 1")
	s.press(kb.Enter)
	s.sees("Save cap?", "This would discard 5 messages.")
	s.click("Cancel")
	equal(t, "the policies", s.api("GET", "policies", ""), "[]")
	s.click("Save", "Save anyway")
	s.sees("The policy was saved")
	equal(t, "what is left", s.ready("deep"), "2")

	s.api("PUT", "policies/%2F/beneath", `{"pattern":"deep","priority":-1,"definition":{"expires":3600000}}`)
	s.click("cap", "Delete")
	s.sees("delete 1 queue later, unless used in time")
}

func TestRedriveAllTakesWhatItHasCounted(t *testing.T) {
	t.Parallel()
	s := newProxiedScene(t, client.Queue{Name: "work"}, client.Queue{Name: "work.error"})
	s.send("work", "", client.WithType("Plain"))
	s.visit("queue", "name", "work")
	s.click("Choose Plain")
	s.sees("Move")
	s.misses("Redrive")

	s.flood("work.error", 2, client.WithType("Invoice"))
	s.flood("work.error", 3, client.WithType("Other"))
	s.visit("queue", "name", "work.error", "by", "type", "q", "Invoice")
	s.click("Redrive all")
	s.sees("2 ready messages with type Invoice")
	s.spoil("/redrive", func(w http.ResponseWriter, r *http.Request, broker http.Handler) {
		if err := s.client.Send(r.Context(), client.ToQueue("work.error"), "", client.WithType("Invoice")); err != nil {
			t.Error(err)
		}
		broker.ServeHTTP(w, r)
	})
	s.click("Redrive")
	s.sees("Redrove 2 messages.")
	equal(t, "what stayed", s.ready("work.error"), "4")
}

func TestADeletionNamesWhatItHitsNow(t *testing.T) {
	t.Parallel()
	s := newProxiedScene(t, client.Exchange{Name: "spare"}, client.Exchange{Name: "front", Alternate: "spare"},
		client.Queue{Name: "work", Arguments: arguments{"x-dead-letter-exchange": "spare"}})
	uses := []string{"The exchange front has it as its alternate", "The queue work sends its dead letters to it"}
	s.visit("exchange", "name", "spare", "tab", "to")
	s.sees(uses...)
	s.click("Delete")
	s.sees(uses...)

	s.visit("users")
	s.flood("work", 20)
	eval[bool](s.tab, `() => ([...document.querySelectorAll("tbody button")].at(-1).click(), true)`)
	s.sees("Delete the virtual host /?", "20 messages in 1 queue")

	// These come after the click, and before the last look.
	s.spoil("GET /console/api/vhosts/~/", func(w http.ResponseWriter, r *http.Request, broker http.Handler) {
		for range 10 {
			if err := s.client.Send(t.Context(), client.ToQueue("work"), make([]byte, 1)); err != nil && t.Context().Err() == nil {
				t.Error(err)
			}
		}
		broker.ServeHTTP(w, r)
	})
	eval[bool](s.tab, `() => (document.querySelector("dialog .danger").click(), true)`)
	s.sees("more is at stake now than was shown")
	s.mend()
	equal(t, "the virtual hosts", s.direct.api("GET", "vhosts?columns=name", ""), `[{"name":"/"}]`)
}

func TestPublishSaysWhatBecameOfTheMessage(t *testing.T) {
	t.Parallel()
	s := newProxiedScene(t, client.Queue{Name: "work", Arguments: arguments{"x-dedup-window": 3_600_000}})
	s.send("work", "", client.WithID("once"))
	s.visit("queue", "name", "work")
	s.click("Publish", "Properties")
	s.fill("Message id", "once")
	s.click("Publish")
	s.sees("The message was not queued. work dropped it: it is a duplicate")

	s.fill("Message id", "late")
	s.choose("Headers: add a known one", "x-expires-at")
	s.fill("Headers: value", "1000")
	s.click("Publish")
	s.sees("work dropped it: it has expired")

	s.fill("Message id", "unheard")
	s.click("Remove this row")
	s.spoil("/publish", loseTheAnswer)
	s.click("Publish")
	s.sees("This may or may not have taken effect")
	equal(t, "the messages", s.ready("work"), "2")

	s.click("Cancel", "Publish")
	s.spoil("/publish", cutTheLine)
	s.click("Publish")
	s.sees("This may or may not have taken effect")
	equal(t, "the messages, after the browser's resends", s.ready("work"), "3")
}

func TestAnUploadShowsItsProgressAndKeepsItsName(t *testing.T) {
	t.Parallel()
	s := newProxiedScene(t, client.Queue{Name: "work"})
	s.visit("queue", "name", "work")
	s.click("Publish")
	s.upload(make([]byte, 100_000))
	seen := make(chan struct{})
	s.spoil("POST /console/api/blobs", func(w http.ResponseWriter, r *http.Request, broker http.Handler) {
		select {
		case <-seen:
			broker.ServeHTTP(w, r)
		case <-t.Context().Done():
		}
	})
	s.click("Publish")
	s.has(`dialog progress[max="100000"]`)
	close(seen)
	s.sees("The message was published.", "upload.json")
	s.click("work")
	s.has(`a[download="upload.json"]`)

	s.spoil("GET /console/api/blobs", badGateway)
	s.click("Download 97.7 KiB")
	s.sees("The download failed")
}

func TestWhatFailsOrDoesNothingIsNoSuccess(t *testing.T) {
	t.Parallel()
	s := newProxiedScene(t, client.Queue{Name: "work"})
	s.send("work", "", client.WithType("Parcel"))
	s.visit("queue", "name", "work")
	s.click("Choose Parcel", "Delete chosen")
	s.broker.Receive("work")
	s.click("Delete")
	s.sees("Nothing was done")
	s.has(".toast.warn")

	s.spoil("GET /console/api/definitions", badGateway)
	s.visit("definitions")
	s.click("Download")
	s.sees("a proxy gave HTTP 502")

	s.spoil("DELETE /console/session", badGateway)
	s.click("Log out")
	s.sees("The logout failed")
	s.mend()
	s.click("Log out")
	s.sees("Log in")
}

func TestAnImportNamesWhatItChanges(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	file := []byte(`{"users":[{"name":"guest","password":"other","tags":["administrator"]}],
		"global_parameters":[{"name":"cluster_name","value":"staging"}],"queues":[{"vhost":"/","name":"fresh","durabel":true}]}`)
	s.visit("definitions")
	path := s.upload(file)
	s.click("Check it")
	s.sees("durabel")

	file = bytes.Replace(file, []byte(`,"durabel":true`), nil, 1)
	s.check(os.WriteFile(path, file, 0o600))
	s.check(os.Chtimes(path, time.Time{}, time.Now().Add(time.Hour)))
	s.click("Import")
	s.sees("upload.json has changed on disk")

	s.upload(file)
	s.click("Check it")
	told := []string{"your own password", "user guest: its password is replaced", "staging"}
	s.sees(append(told, "queue fresh in /")...)
	s.click("Import")
	s.sees(append(told, "Import, and change what exists?")...)
	equal(t, "the queues before the answer", s.api("GET", "queues", ""), "[]")
	s.click("Import anyway")
	s.sees("Log in", "The definitions were imported.")
}

func TestTwoUsersDoNotOverwriteEachOther(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.api("PUT", "policies/%2F/cap", `{"pattern":"^a","definition":{"max-length":10}}`)
	ann := s.logInAs("ann", "administrator", ".*")

	s.visit("policy", "name", "cap")
	s.fill("Priority", "3")
	ann.visit("policy", "name", "cap")
	ann.fill("Definitions: value", "500")
	ann.click("Save")
	ann.sees("The policy was saved")
	s.click("Save")
	s.sees("Nothing was saved: someone else has changed this policy", "max-length 500")
	s.click("Save")
	s.sees("The policy was saved")
	equal(t, "the policy", s.api("GET", "policies/%2F/cap?columns=priority,definition", ""), `{"definition":{"max-length":500},"priority":3}`)

	s.addUser("bob", "administrator,monitoring", "^b")
	for _, p := range []*tab{s.tab, ann} {
		p.visit("users", "q", "bob")
		p.click("Edit")
		p.sees("Edit bob")
	}
	ann.click("administrator", "Save")
	ann.sees("The user was saved.")
	s.fill("Password", "new")
	s.click("Save")
	s.sees("someone else has changed this user's tags to: monitoring")
	s.click("Save")
	s.sees("The user was saved.")
	equal(t, "the tags", s.api("GET", "users/bob?columns=tags", ""), `{"tags":["monitoring"]}`)

	s.click("/")
	s.fill("Read", "mine")
	s.api("PUT", "permissions/%2F/bob", `{"configure":"","write":"^b","read":"^b"}`)
	s.click("Grant")
	s.sees("someone else has set this permission to configure nothing")
	s.click("Grant")
	s.sees("The permission was granted.")
	equal(t, "the permission", s.api("GET", "permissions/%2F/bob?columns=configure,read", ""), `{"configure":"","read":"mine"}`)
}

//go:build browser

package browser

import (
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/cloakroom-mq/cloakroom/client"
)

func (p *tab) back() {
	p.t.Helper()
	eval[bool](p, `() => new Promise((resolve) => (addEventListener("hashchange", () => resolve(true), { once: true }), history.back()))`)
}

func (p *tab) address() string {
	p.t.Helper()
	return eval[string](p, `() => location.hash`)
}

func TestTheNextUserSeesNothingOfTheLast(t *testing.T) {
	t.Parallel()
	s := newProxiedScene(t)
	s.api("PUT", "vhosts/payroll", "{}")
	s.api("PUT", "queues/payroll/salaries", "{}")
	s.addUser("ann", "management", ".*")
	s.visit("queue", "vhost", "payroll", "name", "salaries")
	s.visit("queues", "vhost", "payroll")
	second := s.sibling()
	second.sees("Definitions")
	second.visit("queue", "vhost", "payroll", "name", "salaries")

	s.front()
	s.click("Log out")
	s.sees("This broker has the user guest")
	s.logIn("ann", password)
	s.sees("Nothing needs attention")
	s.back()
	second.sees("ann")
	for _, p := range []*tab{s.tab, second} {
		p.front()
		p.sees("Nothing needs attention")
		all := eval[string](p, `() => document.title + location.hash + document.body.textContent`)
		for _, leak := range []string{"payroll", "salaries", "guest", "Definitions"} {
			equal(t, "whether it shows "+leak, strings.Contains(all, leak), false)
		}
	}

	s.api("PATCH", "users/guest", `{"password":"secret"}`)
	second.click("Log out")
	second.sees("Log in")
	second.misses("guest")
}

func TestOnlyWhatAUserMayUseIsOffered(t *testing.T) {
	t.Parallel()
	s := newScene(t, client.Exchange{Name: "front"}, client.Queue{Name: "work", Journal: true}, client.Queue{Name: "work.error"}, client.Binding{Exchange: "front", Queue: "work"})
	s.send("work", "")
	s.broker.Receive("work")
	s.send("work.error", "", client.WithType("Parcel"))
	s.api("PUT", "policies/%2F/cap", `{"pattern":"work","definition":{"max-length":10}}`)
	ann := s.logInAs("ann", "monitoring", ".*")
	s.api("PUT", "permissions/%2F/ann", `{"configure":"","write":"","read":".*"}`)

	for _, c := range []struct {
		page     []string
		forGuest []string
	}{
		{[]string{"queues"}, []string{"New queue"}},
		{[]string{"exchanges"}, []string{"New exchange"}},
		{[]string{"queue", "name", "work.error"}, []string{"Delete", "Publish", "Redrive all"}},
		{[]string{"exchange", "name", "front"}, []string{"Delete", "Publish", "New binding", "Unbind"}},
		{[]string{"spy", "name", "work"}, []string{"Replay entry 1"}},
		{[]string{"connections"}, []string{"Close"}},
		{[]string{"policies"}, []string{"New policy"}},
		{[]string{"policy", "name", "cap"}, []string{"Save", "Delete"}},
	} {
		for p, offered := range map[*tab]bool{s.tab: true, ann: false} {
			p.visit(c.page[0], c.page[1:]...)
			for _, label := range c.forGuest {
				equal(t, c.page[0]+" offers "+label, eval[bool](p,
					`(_, label) => [...document.querySelectorAll("main button")].some((b) => (b.ariaLabel ?? b.textContent) === label)`, label), offered)
			}
		}
	}
}

func TestFiltersAndDraftsSurviveBack(t *testing.T) {
	t.Parallel()
	s := newScene(t, client.Queue{Name: "work"})
	s.send("work", "", client.WithType("Parcel"))
	s.send("work", "", client.WithType("Letter"))
	s.visit("policy")
	s.fill("Pattern", "^wo")
	s.choose("Definitions: add a known one", "max-length")
	s.fill("Definitions: value", "half typ")
	s.click("work")

	s.choose("Filter by", "type")
	s.fill("Exact value", "Letter")
	s.press(kb.Enter)
	s.misses("Parcel")
	equal(t, "the address", s.address(), "#/queue?name=work&by=type&q=Letter")
	s.click("Publish")
	s.fill("Body", "a long draft")

	s.back()
	s.sees("1 queue and 0 exchanges")
	equal(t, "the policy's draft", eval[[]string](s.tab, `() => [...document.querySelectorAll("main input")].map((input) => input.value)`),
		[]string{"", "^wo", "0", "max-length", "half typ"})
	eval[bool](s.tab, `() => (history.forward(), true)`)
	s.has("dialog[open]")
	s.click("Publish")
	s.sees("The message was published.")
	equal(t, "what the filter shows", s.texts(".summary strong"), []string{"Letter"})
	equal(t, "the draft was sent", strings.Contains(s.api("GET", "queues/%2F/work/messages", ""), "a long draft"), true)
}

func TestNamesThatDifferInSpacesAreToldApart(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	for _, name := range []string{" ", "  ", " a", "a", "a ", "a b", "a\u00a0", "a\u2423", "\u3164"} {
		s.api("PUT", "queues/%2F/"+url.PathEscape(name), "{}")
	}
	s.api("PUT", "vhosts/"+url.PathEscape("/ "), "{}")
	s.visit("queues")
	equal(t, "the queues", s.texts("tbody a"), []string{"␣", "␣␣", "␣a", "a", "a␣", "a b", `a\u00a0`, `a\u2423`, `\u3164`})
	s.visit("map", "queue", "a ")
	equal(t, "the node", s.texts(".node .title"), []string{"a␣"})
	eval[bool](s.tab, `() => (document.querySelector("[name=vhost]").dispatchEvent(new Event("focus")), true)`)
	s.has("[name=vhost] option + option")
	equal(t, "the virtual hosts", s.texts("[name=vhost] option"), []string{"/", "/␣"})
}

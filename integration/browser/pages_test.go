//go:build browser

package browser

import (
	"bufio"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/cloakroom-mq/cloakroom/broker"
	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
	"github.com/cloakroom-mq/cloakroom/integration/internal/daemon"
)

func TestEveryPageShowsMarkupAsTextAndFitsAPhone(t *testing.T) {
	name := markup + strings.Repeat("W", 150)
	s := newScene(t, client.Exchange{Name: name, Alternate: name + "2"}, client.Queue{Name: name, Journal: true}, client.Binding{Exchange: name, Key: name, Queue: name})
	for range 2 {
		s.send(name, []byte(name), client.WithEnvelope(client.Envelope{ID: name, Type: name, CorrelationID: name, Headers: arguments{name: name}}))
	}
	s.broker.Receive(name)
	s.check(s.client.Send(t.Context(), client.ToExchange(name, markup), "", client.AllowUnroutable()))
	s.api("PUT", "policies/%2F/"+url.PathEscape(name), `{"pattern":"img","definition":{"dead-letter-routing-key":`+strconv.Quote(name)+`,"dead-letter-exchange":""}}`)
	s.api("PUT", "users/"+url.PathEscape(name), `{"password_hash":"","tags":[`+strconv.Quote(markup)+`]}`)
	s.api("PUT", "vhosts/"+url.PathEscape(name), `{}`)
	s.do(chromedp.EmulateViewport(360, 740))

	check := func(where string) {
		t.Helper()
		s.sees(markup)
		equal(t, where+": images", len(s.texts("img:not(.brand img)")), 0)
		equal(t, where+": controls with no name", eval[[]string](s.tab, `() => [...document.querySelectorAll("a, button, input, select, textarea")]
			.filter((e) => !(e.ariaLabel || e.labels?.length || e.textContent)).map((e) => e.outerHTML)`), []string{})
		equal(t, where+": overflow", eval[int](s.tab, `() => Math.max(...[document.documentElement, ...document.querySelectorAll("dialog")].map((e) => e.scrollWidth - e.clientWidth))`), 0)
	}
	for _, page := range [][]string{
		{""}, {"map", "exchange", name}, {"queues"}, {"exchanges"}, {"exchange", "name", name}, {"spy"}, {"spy", "name", name}, {"find", "q", name},
		{"discards"}, {"policies"}, {"policy", "name", name}, {"users"}, {"limits"},
		{"queue", "name", name, "tab", "bindings"}, {"queue", "name", name, "tab", "settings"}, {"queue", "name", name},
	} {
		s.visit(page[0], page[1:]...)
		check("#/" + page[0])
	}
	eval[bool](s.tab, `() => (document.querySelector(".summary").click(), true)`)
	s.sees("Envelope")
	check("the message")
	s.press(kb.Escape)
	s.click("Menu", "Connections")
	s.sees("The AMQP clients")
}

func TestAPhoneShowsTheKeyThatWasUnroutable(t *testing.T) {
	s := newScene(t)
	s.check(s.client.Send(t.Context(), client.ToExchange("amq.topic", "reciept"), "", client.AllowUnroutable()))
	s.do(chromedp.EmulateViewport(360, 740))
	s.visit("discards")
	s.sees("reciept")
}

func TestCharactersThatHideInANameAreSpeltOut(t *testing.T) {
	s := newScene(t, client.Queue{Name: "a\u200f\u061c\u202e\u00ad\u2060\tb"})
	s.visit("queues")
	equal(t, "the names", s.texts("tbody a"), []string{`a\u200f\u061c\u202e\u00ad\u2060\u0009b`})
}

func TestKeyboardAloneReachesAMessage(t *testing.T) {
	s := newScene(t, client.Queue{Name: "work"})
	s.send("work", "", client.WithType("Parcel"))
	focused := func() string { return eval[string](s.tab, `() => document.activeElement.textContent`) }
	tabTo := func(text string) {
		t.Helper()
		s.sees(text)
		for range 60 {
			if s.press(kb.Tab); strings.HasPrefix(focused(), text) {
				s.press(kb.Enter)
				return
			}
		}
		t.Fatalf("Tab never reached %s", text)
	}
	tabTo("Queues")
	tabTo("work")
	tabTo("Parcel")
	s.sees("Envelope")
	s.press(kb.Escape)

	// The list is drawn again for the new message, and the focus stays where it was.
	s.send("work", "", client.WithType("Express"), client.WithPriority(9))
	s.sees("Express")
	equal(t, "the focus", strings.HasPrefix(focused(), "Parcel"), true)
}

func TestThemeFollowsTheSystemUntilItIsSwitched(t *testing.T) {
	s := newScene(t)
	isDark := func() bool {
		return eval[bool](s.tab, `() => getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 128`)
	}
	for _, scheme := range []string{"light", "dark"} {
		_, err := chromedp.Call(s.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
		s.check(err)
		equal(t, "dark, when the system is "+scheme, isDark(), scheme == "dark")
	}
	s.click("Switch between light and dark")
	s.do(chromedp.Reload())
	s.has("nav")
	equal(t, "dark, after the switch", isDark(), false)
}

func TestPageOutlivesItsLeaderAndThenItsNode(t *testing.T) {
	c := brokertest.NewCluster(t, 3)
	leader := c.Leader()
	follower := (leader + 1) % 3
	p := asGuest(t, c.HTTP[follower])
	p.sees("leader", "follower")
	c.Stop(leader)
	p.sees("Node down")
	c.Stop(follower)
	p.sees("The broker is not answering", "Node down")
}

func TestOverviewSaysFirstThatPublishersAreBlocked(t *testing.T) {
	b := brokertest.New(t, brokertest.OnDisk(), brokertest.WithConfig(func(c *broker.Config) { c.DiskFreeLimit = 1 << 60 }))
	p := asGuest(t, b.HTTP)
	p.sees("Publishers blocked", "The leader's disk")
	p.has("progress.bad")
	p.has(`.problems a[href="#/connections?all=true"]`) // the alarm is of every virtual host
}

func TestDemoTour(t *testing.T) {
	binary, err := daemon.Build(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	cmd := binary.Command(t.Context(), "demo", "--listen", "127.0.0.1:0")
	cmd.Dir, cmd.Stderr = t.TempDir(), t.Output()
	out, err := cmd.StdoutPipe()
	if err != nil || cmd.Start() != nil {
		t.Fatal("the demo did not start", err)
	}
	var links []string
	for lines := bufio.NewScanner(out); lines.Scan() && !strings.Contains(lines.Text(), "Ctrl-C"); {
		links = append(links, regexp.MustCompile(`http://\S+`).FindAllString(lines.Text(), -1)...)
	}
	shows := []string{"Missing alternate", "claim", `"euros"`, "It reaches lost-property", "3 failures", "held back", "@every 15s"}
	equal(t, "the tour's links", len(links), len(shows))

	p := asGuest(t, strings.TrimSuffix(links[0], "/"))
	for i, link := range links {
		eval[string](p, `(_, link) => location.hash = new URL(link).hash`, link)
		p.sees(shows[i])
	}
	p.check(cmd.Process.Signal(os.Interrupt))
	p.check(cmd.Wait())
	left, err := os.ReadDir(cmd.Dir)
	p.check(err)
	equal(t, "the files that it left", len(left), 0)
}

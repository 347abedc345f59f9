//go:build browser

package browser

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/broker"
	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
)

func TestQueuesAreSearchedSortedAndPaged(t *testing.T) {
	var queues []client.Declaration
	for i := range 60 {
		queues = append(queues, client.Queue{Name: fmt.Sprintf("q%02d", i)})
	}
	s := newScene(t, queues...)
	s.send("q41", "x")
	s.visit("queues")
	s.sees("1–50 of 60")
	s.click("Next page")
	s.sees("51–60 of 60", "q59")
	s.click("Ready")
	s.sees("1–50 of 60")
	equal(t, "the deepest queue", s.texts("tbody a")[0], "q41")
	s.fill("Search queues", "Q07")
	s.misses("q41")
	equal(t, "the search's result", s.texts("tbody a"), []string{"q07"})
	s.fill("Search queues", "nowhere")
	s.sees("No queues match")
}

func TestBrowsingTouchesNothing(t *testing.T) {
	s := newScene(t, client.Queue{Name: "work"})
	s.send("work", "first", client.WithType("Held"))
	s.send("work", "second", client.WithType("Waiting"))
	s.send("work", "third", client.WithType("Later"), client.WithDelay(time.Hour))
	s.check(s.client.Receive(t.Context(), "work", func(*client.Message) error {
		s.visit("queue", "name", "work")
		for tab, want := range map[string]string{"Ready": "Waiting", "Deferred": "Later", "Unacknowledged": "Held"} {
			s.click(tab, want)
			s.sees("Envelope")
			s.press(kb.Escape)
			equal(t, tab, s.texts(".summary strong"), []string{want})
		}
		return nil
	}))
	m := s.broker.Receive("work")
	equal(t, "the type", m.Type, "Waiting")
	equal(t, "redelivered", m.Redelivered, false)
}

func TestParkedMessagesAreInspectedRedrivenAndDeleted(t *testing.T) {
	s := newScene(t, client.Queue{Name: "work"})
	for _, kind := range []string{"Keep", "Drop", "Leave"} {
		s.send("work", []byte(`{"big":12345678901234567890}`), client.WithType(kind), client.WithHeader("wide", int64(1<<62+1)))
	}
	stop := s.broker.Consume(s.client, client.Consumer{Queue: "work"}, client.HandleAny(func(context.Context, *client.Message) error {
		return client.Permanent(errors.New("declined: " + markup))
	}))
	s.broker.WaitIdle("work")
	stop()

	s.visit("")
	s.sees("Error queue")
	s.click("Browse", "Keep")
	s.sees("declined: "+markup, `"big": 12345678901234567890`, "4611686018427387905", "Left work")
	s.press(kb.Escape)

	s.click("Choose Drop", "Delete chosen", "Delete")
	s.sees("Deleted 1 message.")
	s.click("Choose Keep", "Redrive", "Redrive")
	s.sees("Redrove 1 message.")
	equal(t, "what was redriven", s.broker.Receive("work").Type, "Keep")
	s.broker.ExpectNone("work")

	s.click("Purge")
	s.sees("1 ready or deferred message")
	s.press(kb.Enter) // the focus starts on Cancel
	s.sees("Leave")
	s.click("Purge", "Purge")
	s.sees("No message is waiting")
	s.broker.ExpectNone("work.error")
}

func TestARedriveSaysWhatDidNotFit(t *testing.T) {
	s := newScene(t, client.Queue{Name: "work", Arguments: arguments{"x-max-length": 2}}, client.Queue{Name: "work.error"})
	s.flood("work.error", 5)
	s.visit("queue", "name", "work.error")
	s.click("Choose this page", "Redrive", "Redrive")
	s.sees("Redrove 2 messages. 3 did not fit in work.")
}

func TestADeferredMessageIsRescheduled(t *testing.T) {
	s := newScene(t, client.Queue{Name: "work"})
	s.send("work", []byte("{}"), client.WithType("Later"), client.WithDelay(time.Hour))
	s.visit("queue", "name", "work", "tab", "deferred")
	s.click("Choose Later", "Reschedule", "Reschedule")
	s.sees("Rescheduled 1 message.")
	equal(t, "what came due", s.broker.Receive("work").Type, "Later")
}

func TestPublishing(t *testing.T) {
	s := newScene(t, client.Queue{Name: "work"})
	s.visit("queue", "name", "work")
	s.click("Publish")
	s.fill("Body", markup)
	s.choose("Headers: add a known one", "x-app-specific")
	s.fill("Headers: value", "seven")
	s.click("Publish")
	s.sees("The value of x-app-specific must be a number")
	s.fill("Headers: value", "7")
	s.click("Publish")
	s.sees("The message was published.")
	m := s.broker.Receive("work")
	body, err := m.Body.Text(t.Context())
	s.check(err)
	equal(t, "the body", body, markup)
	equal(t, "the tag", m.AppSpecific, 7)

	file := bytes.Repeat([]byte{0, 0xff, 7}, 100_000)
	s.click("Publish")
	s.upload(file)
	s.click("Publish")
	got, err := s.broker.Receive("work").Body.Bytes(t.Context())
	s.check(err)
	equal(t, "the file", bytes.Equal(got, file), true)

	s.visit("exchange", "name", "amq.topic")
	s.click("Publish", "Publish")
	s.sees("No queue took the message")
}

// A heldStore tells when a pack is begun, and takes none until it is released.
type heldStore struct {
	blobstore.Store
	begun    func()
	released <-chan struct{}
}

func (s heldStore) Create(ctx context.Context, name string, sizeHint int64) (blobstore.Writer, error) {
	if strings.HasPrefix(name, "pack.") {
		s.begun()
		select {
		case <-s.released:
		case <-ctx.Done():
		}
	}
	return s.Store.Create(ctx, name, sizeHint)
}

func TestAFileIsNotPublishedOnceItsUploadIsCancelled(t *testing.T) {
	uploading, begun := context.WithTimeout(t.Context(), time.Minute)
	defer begun()
	released := make(chan struct{})
	b := brokertest.New(t, brokertest.WithConfig(func(c *broker.Config) { c.BlobStore = heldStore{blobstore.NewMemory(), begun, released} }))
	p := asGuest(t, b.HTTP)
	p.api("PUT", "queues/%2F/work", "{}")
	p.visit("queue", "name", "work")
	p.click("Publish")
	p.upload(make([]byte, 100_000))
	p.click("Publish")
	<-uploading.Done()
	p.press(kb.Escape)
	p.has("body:not(:has(dialog))")
	close(released)

	p.click("Publish")
	p.fill("Body", "the only one")
	p.click("Publish")
	p.sees("the only one")
	equal(t, "messages", len(p.texts(".summary")), 1)
}

func TestBodiesAreDownloadedAndNeverRendered(t *testing.T) {
	s := newScene(t, client.Queue{Name: "pages"})
	small := "<!doctype html><script>throw 1</script>" + markup
	large := strings.Repeat(small, 2000)
	for kind, body := range map[string]string{"Small": small, "Large": large} {
		s.send("pages", []byte(body), client.WithEnvelope(client.Envelope{Type: kind, ContentType: "text/html"}))
	}
	s.send("pages", struct{ Page client.Data }{client.Text(large)}, client.WithType("Attached"))
	s.send("pages", []byte{0xff, 0, 'A'}, client.WithType("Binary"))
	s.visit("queue", "name", "pages")

	for _, c := range []struct{ message, shows, button, want string }{
		{"Small", small, "Download 80 B", small},
		{"Large", "The first 16.0 KiB of 156 KiB.", "Download 156 KiB", large},
		{"Attached", "Attachments", "Download", large},
		{"Binary", "ff 00 41", "Download 3 B", "\xff\x00A"},
	} {
		s.click(c.message)
		s.sees(c.shows)
		equal(t, c.message, string(s.download(func() { s.click(c.button) })), c.want)
		s.press(kb.Escape)
	}

	// Going to a blob's address saves it too, and leaves the console where it was.
	s.click("Large")
	s.has("a[download]")
	got := s.download(func() { eval[string](s.tab, `() => location.href = document.querySelector("a[download]").href`) })
	equal(t, "the blob", string(got), large)
	s.sees("Envelope")
}

func TestSelectingTextPastTheEdgeLeavesAMessageOpen(t *testing.T) {
	s := newScene(t, client.Queue{Name: "work"})
	s.send("work", "some text", client.WithType("Parcel"))
	s.visit("queue", "name", "work")
	s.click("Parcel")
	s.sees("Envelope")
	y := eval[[2]float64](s.tab, `(probe) => probe.place("Close")`)[1] // once the drawer has come to rest
	for _, step := range []input.DispatchMouseEventParams{{Type: "mousePressed", X: 1200, Y: y}, {Type: "mouseReleased", X: 100, Y: y}} {
		step.Button, step.ClickCount = "left", 1
		_, err := chromedp.Call(s.ctx, input.DispatchMouseEvent, step)
		s.check(err)
	}
	equal(t, "open messages", len(s.texts("dialog[open]")), 1)
	s.do(chromedp.MouseClickXY(100, y))
	s.misses("Envelope")
}

func TestAFilterFollowsItsField(t *testing.T) {
	s := newScene(t, client.Queue{Name: "work"})
	s.send("work", "", client.WithType("Parcel"))
	s.send("work", "", client.WithType("Letter"))
	s.visit("queue", "name", "work")
	s.fill("Exact value", "Letter")
	s.press(kb.Enter)
	s.sees("No message matches")
	s.choose("Filter by", "type")
	s.misses("No message matches")
	equal(t, "what is shown", s.texts(".summary strong"), []string{"Letter"})
}

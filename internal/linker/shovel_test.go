package linker_test

import (
	"bytes"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/broker"
	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
	"github.com/cloakroom-mq/cloakroom/internal/linker/linktest"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

const here = "amqp://"

var (
	check    = linktest.Check
	numbered = linktest.Numbered
)

func newSite(t *testing.T, options ...brokertest.Option) linktest.Site {
	return linktest.Site{T: t, URL: brokertest.New(t, options...).URL}
}

// shovel has a site move the queue "q" at one URI to the queue "r" at another.
func shovel(at linktest.Site, from, to string, more ...string) {
	at.T.Helper()
	at.Set("shovel", "s", `{"src-uri": %q, "src-queue": "q", "dest-uri": %q, "dest-queue": "r", "reconnect-delay": 1 %s}`, from, to, strings.Join(more, ""))
}

func TestAShovelKeepsOrderPropertiesAndLargeBodies(t *testing.T) {
	t.Parallel()
	a, b := newSite(t), newSite(t)
	a.Declare("q", nil)
	sent := amqp.Publishing{
		ContentType: "a/b", ContentEncoding: "gzip", DeliveryMode: 1, Priority: 3, CorrelationId: "c", ReplyTo: "r", Expiration: "600000",
		MessageId: "m", Timestamp: time.Unix(1700000000, 0), Type: "T", UserId: "guest", AppId: "app", Body: bytes.Repeat([]byte{0, 0xff, 7}, 1<<20),
		Headers: amqp.Table{"int8": int8(-1), "bytes": []byte{0xff}, "void": nil, "nested": amqp.Table{"list": []any{true, "x"}}},
	}
	a.Publish("", "q", append([]amqp.Publishing{sent}, numbered(0, 3000, 20)...)...)
	b.Declare("r", amqp.Table{"x-max-length": 100000}) // which the shovel takes as it is
	shovel(a, here, b.URL)
	a.AwaitDrained("q")
	d := b.Take("r", 1)[0]
	got := amqp.Publishing{
		ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, DeliveryMode: d.DeliveryMode, Priority: d.Priority,
		CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo, Expiration: d.Expiration, MessageId: d.MessageId, Timestamp: d.Timestamp,
		Type: d.Type, UserId: d.UserId, AppId: d.AppId, Body: d.Body, Headers: d.Headers,
	}
	if !reflect.DeepEqual(got, sent) {
		t.Errorf("got %.400v", fmt.Sprint(got))
	}
	b.ExpectNumbered("r", 3000)
	a.AwaitText("/api/shovels", `"forwarded":3001`)
}

func TestWhatWasStoredAndNotAcknowledgedIsNotStoredAgain(t *testing.T) {
	t.Parallel()
	a, b := newSite(t), newSite(t)
	cable := linktest.NewCable(t, b.Address())
	a.Declare("q", amqp.Table{"x-delivery-limit": 0}) // so a return that counted would park a message
	shovel(a, here, b.At(cable.Address()).URL)
	a.Publish("", "q", numbered(0, 100, 20)...) // which open the link's window
	a.AwaitDrained("q")
	cable.Drop(true, false)
	a.Publish("", "q", numbered(100, 100, 20)...)
	b.AwaitReady("r", 200)
	cable.Unplug()
	a.AwaitLinks(1, view.LinkFailed)
	a.Publish("", "q", numbered(200, 100, 20)...)
	cable.Mend()
	a.AwaitDrained("q")
	b.ExpectNumbered("r", 300)
}

func TestOrderHoldsWhenTheSourceHasNotNoticedThatTheLinkWasLost(t *testing.T) {
	t.Parallel()
	a, b := newSite(t), newSite(t)
	cable := linktest.NewCable(t, a.Address())
	shovel(b, a.At(cable.Address()).URL+"?heartbeat=600", here, `, "src-prefetch-count": 10`)
	b.AwaitLinks(1, view.LinkRunning)
	cable.Drop(true, true)
	a.Publish("", "q", numbered(0, 50, 20)...)
	a.AwaitReady("q", 40)
	cable.Strand()
	b.ExpectNumbered("r", 50)
}

func TestAFullQueueHoldsAShovelBackInOrder(t *testing.T) {
	t.Parallel()
	a, b := newSite(t), newSite(t)
	a.Declare("q", nil)
	a.Publish("", "q", numbered(0, 300, 20)...)
	b.Declare("r", amqp.Table{"x-max-length": 100, "x-overflow": "reject-publish"})
	shovel(a, here, b.URL)
	a.AwaitText("/api/attention", "Shovel 's' moves nothing: at the destination: RESOURCE_ERROR")
	b.ExpectNumbered("r", 300)
}

func TestARefusedMessageStaysAndBlocksNoOthers(t *testing.T) {
	t.Parallel()
	a, b := newSite(t), newSite(t, brokertest.WithConfig(func(c *broker.Config) { c.MaxMessageSize = 100_000 }))
	a.Declare("q", nil)
	b.Declare("r", nil)
	a.Publish("", "q", numbered(1000, 6, 200_000)...) // more than the prefetch
	a.Publish("", "q", numbered(0, 20, 20)...)
	shovel(a, here, b.URL, `, "src-prefetch-count": 2`)
	b.ExpectNumbered("r", 20)
	a.AwaitText("/api/shovels", `"refused":6`)
	a.AwaitText("/api/attention", `"link-refused"`)
	a.AwaitText("/api/routing/%2F", `"holes":["link-refused"]`)
	a.AwaitText("/metrics", `name="s",upstream="",vhost="/"} 6`)
	a.Do("POST", "/api/parameters/shovel/%2F/s/pause", "")
	a.AwaitReady("q", 6)
}

func TestAMessageThatCanNeverFitBlocksNoOthers(t *testing.T) {
	t.Parallel()
	node := brokertest.New(t)
	a, b := linktest.Site{T: t, URL: node.URL}, newSite(t)
	a.Declare("q", nil)
	b.Declare("r", amqp.Table{"x-max-length-bytes": 1000, "x-overflow": "reject-publish"})
	b.Set("vhost-limits", "limits", `{"max-bytes": 100000}`)
	shovel(a, here, b.URL)
	a.Publish("", "q", numbered(100, 1, 2000)...)
	a.AwaitText("/api/shovels", "larger than the max-length-bytes of queue 'r'")
	a.Publish("", "q", numbered(100, 1, 200_000)...)
	a.AwaitText("/api/shovels", "larger than the max-bytes of vhost '/'")
	check(t, node.Client().Send(t.Context(), client.ToQueue("q"), report{client.Text(strings.Repeat("x", 200_000))}))
	a.Publish("", "q", numbered(0, 5, 20)...)
	b.ExpectNumbered("r", 5)
	a.AwaitText("/api/shovels", `"forwarded":5,"failures":0,"refused":3`)
}

func TestAFullVirtualHostHoldsAShovelBackAndSaysWhy(t *testing.T) {
	t.Parallel()
	a, b := newSite(t), newSite(t)
	a.Declare("q", nil)
	a.Publish("", "q", append(numbered(0, 5, 3000), numbered(5, 25, 10)...)...) // the small ones would fit, and must not overtake
	b.Set("vhost-limits", "limits", `{"max-bytes": 10000}`)
	shovel(a, here, b.URL)
	for _, path := range []string{"/api/attention", "/api/links", "/api/shovels", "/api/routing/%2F"} {
		a.AwaitText(path, "max-bytes is reached")
	}
	b.Do("DELETE", "/api/parameters/vhost-limits/%2F/limits", "")
	b.ExpectNumbered("r", 30)
}

func TestAMessageThatKeepsItsRouteWaitsForItsQueue(t *testing.T) {
	t.Parallel()
	a, b := newSite(t), newSite(t)
	a.Declare("q", nil)
	a.Publish("", "q", numbered(0, 3, 5)...)
	a.Set("shovel", "s", `{"src-uri": "amqp://", "src-queue": "q", "dest-uri": %q}`, b.URL)
	a.AwaitText("/api/shovels", "NO_ROUTE")
	b.Declare("q", nil)
	b.ExpectNumbered("q", 3)
}

func TestAShovelIntoItsOwnSourceFails(t *testing.T) {
	t.Parallel()
	a := newSite(t)
	for name, ends := range map[string]string{
		"queue": `"src-queue": "q", "dest-queue": "q"`, "route": `"src-queue": "q"`, "key": `"src-queue": "q", "dest-exchange": "", "dest-exchange-key": "q"`,
		"exchange": `"src-exchange": "amq.topic", "src-exchange-key": "#", "dest-exchange": "amq.topic"`,
	} {
		a.Set("shovel", name, `{"src-uri": "amqp://", "dest-uri": %q, %s}`, a.URL, ends)
	}
	for _, l := range a.AwaitLinks(4, view.LinkFailed) {
		if !strings.Contains(l.Reason, "would go round for ever") {
			t.Errorf("got %+v", l)
		}
	}
}

func TestEachShovelFromAStreamStoresEachMessageOnce(t *testing.T) {
	t.Parallel()
	a, b := newSite(t), newSite(t)
	cable := linktest.NewCable(t, b.Address())
	a.Declare("q", amqp.Table{"x-queue-type": "stream"})
	for _, name := range []string{"one", "two"} {
		a.Set("shovel", name, `{"src-uri": "amqp://", "src-queue": "q", "dest-uri": %q, "dest-queue": %q}`, b.At(cable.Address()).URL, name)
	}
	a.AwaitLinks(2, view.LinkRunning)
	a.Publish("", "q", numbered(0, 10, 20)...) // which open the links' windows
	linktest.Eventually(t, func() string {
		if shown := a.Do("GET", "/api/shovels", ""); strings.Count(shown, `"forwarded":10,`) != 2 {
			return shown
		}
		return ""
	})
	cable.Drop(true, false)
	a.Publish("", "q", numbered(10, 10, 20)...)
	b.AwaitReady("one", 20)
	b.AwaitReady("two", 20)
	cable.Unplug()
	a.Publish("", "q", numbered(20, 10, 20)...)
	cable.Mend()
	b.ExpectNumbered("one", 30)
	b.ExpectNumbered("two", 30)
}

type report struct{ File client.Data }

func TestAttachmentsTravelAndStillOpen(t *testing.T) {
	t.Parallel()
	first, second := brokertest.New(t), brokertest.New(t)
	a, b := linktest.Site{T: t, URL: first.URL}, linktest.Site{T: t, URL: second.URL}
	a.Declare("q", nil)
	a.Do("PUT", "/api/vhosts/other", "")
	a.Do("PUT", "/api/permissions/other/guest", `{"configure": ".*", "write": ".*", "read": ".*"}`)
	content := bytes.Repeat([]byte("attached "), 100_000)
	file, err := first.Client().Put(t.Context(), bytes.NewReader(content), time.Hour) // so it is still in "/" when it comes back to the cluster
	check(t, err)
	for range 2 {
		check(t, first.Client().Send(t.Context(), client.ToQueue("q"), report{file}))
	}
	shovel(a, here, b.URL)
	a.Set("shovel", "back", `{"src-uri": %q, "src-queue": "r", "dest-uri": "amqp:///other", "dest-queue": "end"}`, b.URL)
	a.AwaitText("/api/queues/other?columns=messages", `"messages":2`)

	c, err := client.Dial(t.Context(), first.URL+"other")
	check(t, err)
	defer c.Close()
	for range 2 {
		check(t, c.Receive(t.Context(), "end", func(m *client.Message) error {
			var got report
			check(t, m.Decode(t.Context(), &got))
			opened, err := got.File.Bytes(t.Context())
			if !bytes.Equal(opened, content) {
				t.Errorf("the attachment has %d bytes", len(opened))
			}
			return err
		}))
	}
	b.AwaitDrained("r")
	second.Advance(10 * time.Minute) // past the time that a blob outlives its message, and short of that of an unused upload
	b.AwaitText("/api/blobs", `"blobs":0`)
}

func TestAShovelFromAnExchangeMissesNothingWhileItIsPaused(t *testing.T) {
	t.Parallel()
	a, b := newSite(t), newSite(t)
	b.Declare("r", nil, "new.#")
	const value = `{"src-uri": %q, "src-exchange": "amq.topic", "src-exchange-key": %q, "dest-uri": "amqp://", "dest-exchange": "amq.topic",
		"dest-exchange-key": "new.key", "dest-add-forward-headers": true, "dest-publish-properties": {"app_id": "moved"}}`
	b.Set("shovel", "s", value, a.URL, "one")
	b.AwaitLinks(1, view.LinkRunning)
	b.Set("shovel", "s", value, a.URL, "two")
	waitsIn := b.AwaitLinks(1, view.LinkRunning)[0].From.WaitsIn
	b.Do("POST", "/api/parameters/shovel/%2F/s/pause", "")
	a.AwaitText("/api/queues?columns=consumers", `[{"consumers":0}]`)
	a.Publish("amq.topic", "one", numbered(100, 1, 5)...)
	a.Publish("amq.topic", "two", numbered(0, 1, 5)...)
	a.AwaitReady(waitsIn, 1)
	b.Do("POST", "/api/parameters/shovel/%2F/s/resume", "")
	d := b.Take("r", 1)[0]
	if note := fmt.Sprint(d.Headers["x-shovelled"]); d.MessageId != "0" || d.AppId != "moved" || !strings.Contains(note, "shovel-name:s") || strings.Contains(note, "guest") {
		t.Errorf("got %+v", d)
	}
	b.Do("DELETE", "/api/shovels/vhost/%2F/s", "")
	a.AwaitText("/api/queues", "[]")
	if exchanges := a.Do("GET", "/api/exchanges", ""); strings.Contains(exchanges, "shovel") {
		t.Errorf("the shovel has left an exchange: %s", exchanges)
	}
}

func TestAShovelDeletesItselfAfterItsCount(t *testing.T) {
	t.Parallel()
	a := newSite(t)
	a.Declare("q", nil)
	a.Publish("", "q", numbered(0, 10, 5)...)
	for _, after := range []string{"3", `"queue-length"`} {
		shovel(a, here, here, `, "src-delete-after": `, after)
		a.AwaitText("/api/parameters", "[]")
		if after == "3" {
			a.AwaitReady("q", 7)
		}
	}
	a.ExpectNumbered("r", 10)
}

func TestAShovelTriesEachURIAndChecksCertificates(t *testing.T) {
	t.Parallel()
	lender := httptest.NewTLSServer(http.NotFoundHandler()) // for its certificate, which is of 127.0.0.1
	lender.Close()
	trusted := filepath.Join(t.TempDir(), "ca.pem")
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw})
	check(t, os.WriteFile(trusted, append([]byte("\uFEFF"), text...), 0o600)) // as Notepad saves it
	secure := brokertest.New(t, brokertest.WithConfig(func(c *broker.Config) { c.TLS = &tls.Config{Certificates: lender.TLS.Certificates} }))
	a := newSite(t)
	dead := linktest.NewCable(t, a.Address())
	dead.Unplug()
	a.Declare("q", nil)
	a.Publish("", "q", numbered(0, 1, 5)...)
	shovel(a, here, secure.URL)
	a.AwaitText("/api/shovels", "unknown authority")
	a.Set("shovel", "s", `{"src-uri": "amqp://", "src-queue": "q", "dest-uri": [%q, %q], "dest-queue": "r"}`,
		a.At(dead.Address()).URL, secure.URL+"?cacertfile="+url.QueryEscape(trusted))
	a.AwaitDrained("q")
	secure.Receive("r")
}

//go:build browser

package browser

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
	"github.com/cloakroom-mq/cloakroom/internal/auth"
)

// markup would show as an element, and throw, if a page took it for HTML.
const markup = `<img src=x onerror="throw 1"> & 'é/%2F#?`

type arguments = map[string]any

// A scene is a broker with a client, and a tab in which guest has logged in.
type scene struct {
	*tab
	broker *brokertest.Broker
	client *client.Client
}

func newScene(t testing.TB, topology ...client.Declaration) *scene {
	t.Helper()
	b := brokertest.New(t)
	s := &scene{asGuest(t, b.HTTP), b, b.Client()}
	s.check(s.client.Declare(t.Context(), topology...))
	return s
}

func (s *scene) send(queue string, body any, options ...client.SendOption) {
	s.t.Helper()
	s.check(s.client.Send(s.t.Context(), client.ToQueue(queue), body, options...))
}

// flood sends many messages of 100 bytes, and returns once they are stored.
func (s *scene) flood(queue string, count int, options ...client.SendOption) {
	s.t.Helper()
	body := []byte(`{"text":"` + strings.Repeat("x", 89) + `"}`)
	for range count - 1 {
		_, err := s.client.SendAsync(s.t.Context(), client.ToQueue(queue), body, options...)
		s.check(err)
	}
	s.send(queue, body, options...)
}

// stockChannel connects with RabbitMQ's own Go client, which adds no header to a message.
func (s *scene) stockChannel(vhost, name string) *amqp.Channel {
	s.t.Helper()
	conn, err := amqp.DialConfig(s.broker.URL, amqp.Config{Vhost: vhost, Properties: amqp.Table{"connection_name": name}})
	s.check(err)
	s.t.Cleanup(func() { _ = conn.Close() })
	ch, err := conn.Channel()
	s.check(err)
	s.check(ch.Confirm(false))
	return ch
}

// publishStock returns once the message is confirmed.
func (s *scene) publishStock(ch *amqp.Channel, queue string, message amqp.Publishing) {
	s.t.Helper()
	confirm, err := ch.PublishWithDeferredConfirm("", queue, false, false, message)
	s.check(err)
	equal(s.t, "the confirm", confirm.Wait(), true)
}

// password is that of the users whom addUser makes.
const password = "secret"

// addUser makes one with a quick hash, and the pattern for each access in "/".
func (s *scene) addUser(name, tags, pattern string) {
	s.t.Helper()
	s.api("PUT", "users/"+name, fmt.Sprintf(`{"password_hash":%q,"tags":%q}`, auth.Hash(auth.RabbitSHA256, password), tags))
	s.api("PUT", "permissions/%2F/"+name, fmt.Sprintf(`{"configure":%[1]q,"write":%[1]q,"read":%[1]q}`, pattern))
}

// logInAs adds a user, and returns a browser in which they have logged in.
func (s *scene) logInAs(name, tags, pattern string) *tab {
	s.t.Helper()
	s.addUser(name, tags, pattern)
	p := newTab(s.t, s.base)
	p.logIn(name, password)
	p.has("nav")
	return p
}

func ignore(context.Context, *client.Message) error { return nil }

// api calls the broker as guest from outside the browser, and returns the answer's body.
func (p *tab) api(method, path, body string) string {
	p.t.Helper()
	request, err := http.NewRequestWithContext(p.t.Context(), method, p.base+"/api/"+path, strings.NewReader(body))
	p.check(err)
	request.SetBasicAuth("guest", "guest")
	response, err := http.DefaultClient.Do(request)
	p.check(err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	p.check(err)
	if response.StatusCode >= 300 {
		p.t.Fatalf("%s %s: %s %s", method, path, response.Status, answer)
	}
	return strings.TrimSpace(string(answer))
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %.300s, want %.300s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

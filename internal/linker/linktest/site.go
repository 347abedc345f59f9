// Package linktest has what the tests of links share: a broker as its users see it, and a network that can fail.
package linktest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// Patience is how long a test waits for what should happen at once. Only one that fails waits it out.
const Patience = 60 * time.Second

// A Site is a broker at an AMQP URL. Only a Cloakroom answers HTTP there.
type Site struct {
	T   testing.TB
	URL string
}

// Check ends the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits until look returns "", and otherwise fails with what it returned last.
func Eventually(t testing.TB, look func() string) {
	t.Helper()
	for deadline := time.Now().Add(Patience); ; time.Sleep(10 * time.Millisecond) {
		wrong := look()
		if wrong == "" {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(wrong)
		}
	}
}

func (s Site) parsed() *url.URL {
	u, err := url.Parse(s.URL)
	Check(s.T, err)
	return u
}

// Address returns the host and the port.
func (s Site) Address() string { return s.parsed().Host }

// At returns the site at another address.
func (s Site) At(address string) Site {
	u := s.parsed()
	u.Host = address
	return Site{s.T, u.String()}
}

// As returns the site under another login.
func (s Site) As(user, password string) Site {
	u := s.parsed()
	u.User = url.UserPassword(user, password)
	return Site{s.T, u.String()}
}

// Call makes a request, and returns the status and the body of its answer.
func (s Site) Call(method, path, body string) (int, string) {
	s.T.Helper()
	u := s.parsed()
	request, err := http.NewRequest(method, "http://"+u.Host+path, strings.NewReader(body))
	Check(s.T, err)
	password, _ := u.User.Password()
	request.SetBasicAuth(u.User.Username(), password)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	Check(s.T, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	Check(s.T, err)
	return response.StatusCode, string(answer)
}

// Do is Call for a request that must succeed. It waits out an election.
func (s Site) Do(method, path, body string) (answer string) {
	s.T.Helper()
	Eventually(s.T, func() string {
		s.T.Helper()
		var status int
		status, answer = s.Call(method, path, body)
		if status == http.StatusServiceUnavailable {
			return answer
		}
		if status >= http.StatusMultipleChoices {
			s.T.Fatalf("%s %s: %d %s", method, path, status, answer)
		}
		return ""
	})
	return answer
}

// Set sets a parameter of the virtual host "/".
func (s Site) Set(component, name, format string, args ...any) {
	s.T.Helper()
	s.Do(http.MethodPut, "/api/parameters/"+component+"/%2F/"+name, `{"value": `+fmt.Sprintf(format, args...)+`}`)
}

// Federate sets a policy that has the objects whose names match draw from every upstream.
func (s Site) Federate(applyTo, pattern string) {
	s.T.Helper()
	s.Do(http.MethodPut, "/api/policies/%2F/federate", fmt.Sprintf(`{"pattern": %q, "apply-to": %q, "definition": {"federation-upstream-set": "all"}}`, pattern, applyTo))
}

// Links returns those of all virtual hosts.
func (s Site) Links() (links []view.Link) {
	s.T.Helper()
	Check(s.T, json.Unmarshal([]byte(s.Do(http.MethodGet, "/api/links", "")), &links))
	return links
}

// AwaitLinks waits until there are so many links, and all are in a state.
func (s Site) AwaitLinks(count int, state string) (links []view.Link) {
	s.T.Helper()
	Eventually(s.T, func() string {
		links = s.Links()
		if len(links) == count && !slices.ContainsFunc(links, func(l view.Link) bool { return l.State != state }) {
			return ""
		}
		return fmt.Sprintf("want %d links that are %s, and have %+v", count, state, links)
	})
	return links
}

// AwaitText waits until the answer at a path has a text, and returns the answer.
func (s Site) AwaitText(path, want string) (answer string) {
	s.T.Helper()
	Eventually(s.T, func() string {
		answer = s.Do(http.MethodGet, path, "")
		if strings.Contains(answer, want) {
			return ""
		}
		return fmt.Sprintf("%s lacks %q: %.3000s", path, want, answer)
	})
	return answer
}

// With gives use a channel of an independent client, on a connection of its own.
func (s Site) With(use func(*amqp.Channel) error) {
	s.T.Helper()
	conn, err := amqp.Dial(s.URL)
	Check(s.T, err)
	defer conn.Close()
	channel, err := conn.Channel()
	Check(s.T, err)
	Check(s.T, use(channel))
}

// Declare makes a durable queue, and binds it to amq.topic with each key.
func (s Site) Declare(queue string, arguments amqp.Table, keys ...string) {
	s.T.Helper()
	s.With(func(c *amqp.Channel) error {
		_, err := c.QueueDeclare(queue, true, false, false, false, arguments)
		for _, key := range keys {
			Check(s.T, c.QueueBind(queue, key, "amq.topic", false, nil))
		}
		return err
	})
}

// Publish returns once each message is confirmed.
func (s Site) Publish(exchange, key string, messages ...amqp.Publishing) {
	s.T.Helper()
	s.With(func(c *amqp.Channel) error {
		Check(s.T, c.Confirm(false))
		confirms := make([]*amqp.DeferredConfirmation, len(messages))
		for i, m := range messages {
			var err error
			confirms[i], err = c.PublishWithDeferredConfirm(exchange, key, false, false, m)
			Check(s.T, err)
		}
		if slices.ContainsFunc(confirms, func(c *amqp.DeferredConfirmation) bool { return !c.Wait() }) {
			return fmt.Errorf("a message to %q was not confirmed", key)
		}
		return nil
	})
}

// Ready returns how many messages are ready in a queue.
func (s Site) Ready(queue string) (count int) {
	s.T.Helper()
	s.With(func(c *amqp.Channel) error {
		q, err := c.QueueDeclarePassive(queue, true, false, false, false, nil)
		count = q.Messages
		return err
	})
	return count
}

// AwaitReady waits until so many are.
func (s Site) AwaitReady(queue string, want int) {
	s.T.Helper()
	Eventually(s.T, func() string {
		if got := s.Ready(queue); got != want {
			return fmt.Sprintf("queue %q has %d messages, want %d", queue, got, want)
		}
		return ""
	})
}

// AwaitDrained waits until a queue of a Cloakroom has no message, not even one that is unacknowledged.
func (s Site) AwaitDrained(queue string) {
	s.T.Helper()
	s.AwaitText("/api/queues/%2F/"+url.PathEscape(queue)+"?columns=messages", `{"messages":0}`)
}

// Take consumes so many messages.
func (s Site) Take(queue string, count int) (taken []amqp.Delivery) {
	s.T.Helper()
	s.With(func(c *amqp.Channel) error {
		Check(s.T, c.Qos(min(count, 500), 0, false))
		deliveries, err := c.Consume(queue, "taker", false, false, false, false, nil)
		for err == nil && len(taken) < count {
			select {
			case d := <-deliveries:
				taken, err = append(taken, d), d.Ack(false)
			case <-time.After(Patience):
				return fmt.Errorf("queue %q gave %d messages, want %d", queue, len(taken), count)
			}
		}
		if err == nil { // or RabbitMQ would drop the acks that a quorum queue has yet to take
			err = c.Cancel("taker", false)
		}
		return err
	})
	return taken
}

// Numbered returns messages whose ids count up from first, and whose bodies have about so many bytes.
func Numbered(first, count, size int) []amqp.Publishing {
	messages := make([]amqp.Publishing, count)
	for i := range messages {
		id := strconv.Itoa(first + i)
		messages[i] = amqp.Publishing{MessageId: id, DeliveryMode: amqp.Persistent, Body: bytes.Repeat([]byte(id), size/len(id))}
	}
	return messages
}

// ExpectNumbered takes the messages from 0 to count, which must come once each and in order, and be all that there are.
func (s Site) ExpectNumbered(queue string, count int) {
	s.T.Helper()
	for i, d := range s.Take(queue, count) {
		if d.MessageId != strconv.Itoa(i) || len(bytes.ReplaceAll(d.Body, []byte(d.MessageId), nil)) > 0 {
			s.T.Fatalf("message %d of queue %q has the id %q and the body %.20q", i, queue, d.MessageId, d.Body)
		}
	}
	s.AwaitReady(queue, 0)
}

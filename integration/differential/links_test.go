//go:build rabbitmq && unix

package differential

import (
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
	"github.com/cloakroom-mq/cloakroom/internal/linker/linktest"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

const rabbitLimit = 2 << 20

var quorum = amqp.Table{"x-queue-type": "quorum"}

// A linkScene is a Cloakroom of its own beside the RabbitMQ that all share. name is for what it declares there.
type linkScene struct {
	node         *brokertest.Broker
	here, rabbit linktest.Site
	name         string
}

func (s linkScene) shovel(from, to, more string) {
	s.here.Set("shovel", "s", `{"src-uri": %q, "src-queue": %[3]q, "dest-uri": %[2]q, "dest-queue": %[3]q, "reconnect-delay": 1 %[4]s}`, from, to, s.name, more)
}

func TestLinksWithRabbitMQ(t *testing.T) {
	t.Parallel()
	address := startRabbitMQWith(t, "", fmt.Sprintf("max_message_size = %d\n", rabbitLimit))
	for name, test := range map[string]func(*testing.T, linkScene){
		"from": shovelFromRabbitMQ, "to": shovelToRabbitMQ, "refusals": shovelPastRefusals, "full": shovelIntoAFullQueue,
		"cut": shovelThroughACut, "exchange": federateAnExchange, "queue": federateAQueue,
		"limit": shovelPastADeliveryLimit, "worn": shovelWhatIsWornOut, "stream": shovelFromAStream,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			node := brokertest.New(t)
			test(t, linkScene{node, linktest.Site{T: t, URL: node.URL}, linktest.Site{T: t, URL: "amqp://guest:guest@" + address + "/"}, name})
		})
	}
}

func shovelFromRabbitMQ(_ *testing.T, s linkScene) {
	s.rabbit.Declare(s.name, quorum)
	s.here.Declare(s.name, nil)
	s.rabbit.Publish("", s.name, append(linktest.Numbered(0, 2000, 100), linktest.Numbered(2000, 3, 1<<20)...)...)
	s.shovel(s.rabbit.URL, "amqp://", `, "src-delete-after": "queue-length"`)
	s.here.AwaitText("/api/parameters", "[]")
	s.here.ExpectNumbered(s.name, 2003)
	s.rabbit.AwaitReady(s.name, 0)
}

func shovelToRabbitMQ(t *testing.T, s linkScene) {
	s.here.Declare(s.name, nil)
	s.here.Do("PUT", "/api/users/guest", `{"password": "guest", "tags": "administrator,impersonator"}`)
	s.here.Publish("", s.name, amqp.Publishing{UserId: "ann", Type: "T", Headers: amqp.Table{"n": int16(3)}})
	s.here.Publish("", s.name, linktest.Numbered(0, 2000, 100)...)
	s.shovel("amqp://", s.rabbit.URL, `, "dest-queue-args": {"x-queue-type": "quorum"}`)
	s.here.AwaitDrained(s.name)
	s.rabbit.Declare(s.name, quorum) // which fails if the shovel has made another kind
	s.rabbit.AwaitReady(s.name, 2001)
	s.rabbit.With(func(c *amqp.Channel) error {
		d, _, err := c.Get(s.name, true)
		if d.Type != "T" || d.Headers["n"] != int16(3) || d.Headers["x-moved-user-id"] != "ann" {
			t.Errorf("got %+v", d)
		}
		return err
	})
	s.rabbit.ExpectNumbered(s.name, 2000)
}

func shovelPastRefusals(t *testing.T, s linkScene) {
	s.here.Declare(s.name, nil)
	s.here.Publish("", s.name, linktest.Numbered(0, 50, 100)...)
	s.here.Publish("", s.name, linktest.Numbered(1000, 2, rabbitLimit+100)...)
	s.here.Publish("", s.name, linktest.Numbered(50, 50, 100)...)
	s.shovel("amqp://", s.rabbit.URL, "")
	s.here.AwaitText("/api/shovels", `"forwarded":100,"failures":0,"refused":2`)
	s.here.AwaitText("/api/attention", "is larger than configured max size")
	check(t, s.node.Client().Send(t.Context(), client.ToQueue(s.name), []client.Data{client.Text(strings.Repeat("x", 50_000))}))
	s.here.Publish("", s.name, linktest.Numbered(100, 1, 100)...)
	s.rabbit.ExpectNumbered(s.name, 101)
	s.here.AwaitText("/api/attention", "it has attachments")
	s.here.Do("DELETE", "/api/parameters/shovel/%2F/s", "")
	s.here.AwaitReady(s.name, 3)
}

// A quorum queue would drop a message that is handed back at each attempt.
func shovelIntoAFullQueue(_ *testing.T, s linkScene) {
	s.rabbit.Declare(s.name, amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 1})
	s.rabbit.Publish("", s.name, linktest.Numbered(0, 100, 100)...)
	s.here.Declare(s.name, amqp.Table{"x-max-length": 20, "x-overflow": "reject-publish"})
	s.shovel(s.rabbit.URL, "amqp://", "")
	linktest.Eventually(s.here.T, func() string {
		if l := s.here.Links()[0]; l.Failures < 4 {
			return fmt.Sprintf("the shovel has not tried again: %+v", l)
		}
		return ""
	})
	s.here.ExpectNumbered(s.name, 100)
}

func (s linkScene) restart() {
	s.here.Do("POST", "/api/links/%2F/s/restart", "")
	s.here.AwaitLinks(1, view.LinkRunning)
}

func shovelPastADeliveryLimit(t *testing.T, s linkScene) {
	s.rabbit.Declare(s.name, amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 1}, "limit.#")
	s.here.Declare(s.name, amqp.Table{"x-max-length-bytes": 1000, "x-overflow": "reject-publish"}, "limit.#")
	s.rabbit.Publish("amq.topic", "limit.large", linktest.Numbered(0, 3, 2000)...)
	s.here.Set("shovel", "s", `{"src-uri": %q, "src-queue": %q, "dest-uri": "amqp://"}`, s.rabbit.URL, s.name)
	for range 4 {
		s.here.AwaitText("/api/shovels", `"forwarded":0,"failures":0,"refused":3`)
		s.restart()
	}
	s.here.AwaitText("/api/shovels", `"refused":3`)
	s.here.Do("DELETE", "/api/queues/%2F/"+s.name, "")
	s.here.Declare(s.name, nil, "limit.#")
	s.restart()
	ids := map[string]bool{}
	for _, d := range s.here.Take(s.name, 3) {
		if _, marked := d.Headers["x-moved-route"]; marked || d.Exchange != "amq.topic" || d.RoutingKey != "limit.large" || len(d.Body) != 2000 {
			t.Errorf("message %s came to %q with the key %q and the headers %v", d.MessageId, d.Exchange, d.RoutingKey, d.Headers)
		}
		ids[d.MessageId] = true
	}
	if len(ids) != 3 || s.here.Ready(s.name) != 0 {
		t.Errorf("the messages that came are %v, and %d more", ids, s.here.Ready(s.name))
	}
}

// A message that waits for room is handed back at each restart too, and here more often than the default limit allows.
func shovelWhatIsWornOut(_ *testing.T, s linkScene) {
	s.rabbit.Declare(s.name, quorum)
	s.rabbit.Publish("", s.name, linktest.Numbered(0, 1, 100)...)
	s.here.Declare(s.name, amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish"})
	s.shovel(s.rabbit.URL, "amqp://", "")
	for range 23 {
		s.here.AwaitText("/api/shovels", "is full")
		s.here.Do("POST", "/api/links/%2F/s/restart", "")
	}
	s.here.AwaitText("/api/shovels", "is full")
	s.here.Do("DELETE", "/api/queues/%2F/"+s.name, "")
	s.here.Declare(s.name, nil)
	s.here.ExpectNumbered(s.name, 1)
}

func shovelFromAStream(_ *testing.T, s linkScene) {
	s.rabbit.Declare(s.name, amqp.Table{"x-queue-type": "stream"})
	s.shovel(s.rabbit.URL, "amqp://", "")
	for round := range 3 { // the first pause comes before any message
		s.here.AwaitLinks(1, view.LinkRunning)
		s.here.Do("POST", "/api/parameters/shovel/%2F/s/pause", "")
		s.here.AwaitText("/api/connections?columns=name", "[]")
		s.rabbit.Publish("", s.name, linktest.Numbered(10*round, 10, 10)...)
		s.here.Do("POST", "/api/parameters/shovel/%2F/s/resume", "")
		s.here.AwaitText("/api/shovels", `"forwarded":10,`)
	}
	s.here.ExpectNumbered(s.name, 30)
}

func shovelThroughACut(t *testing.T, s linkScene) {
	cable := linktest.NewCable(t, s.rabbit.Address())
	s.shovel("amqp://", s.rabbit.At(cable.Address()).URL, "")
	s.here.AwaitLinks(1, view.LinkRunning)
	cable.Drop(false, true)
	s.here.Publish("", s.name, linktest.Numbered(0, 100, 100)...)
	s.here.AwaitReady(s.name, 0)
	cable.Unplug()
	s.here.AwaitLinks(1, view.LinkFailed)
	cable.Mend()
	s.rabbit.ExpectNumbered(s.name, 100)
}

func federateAnExchange(t *testing.T, s linkScene) {
	cable := linktest.NewCable(t, s.rabbit.Address())
	s.here.Declare(s.name, nil, "eu.#")
	s.here.Set("federation-upstream", "old", `{"uri": %q, "reconnect-delay": 1, "expires": 3600000}`, s.rabbit.At(cable.Address()).URL)
	s.here.Federate("exchanges", `^amq\.topic$`)
	waitsIn := s.here.AwaitLinks(1, view.LinkRunning)[0].From.WaitsIn
	cable.Unplug()
	s.here.AwaitLinks(1, view.LinkFailed)
	s.rabbit.Publish("amq.topic", "us.order", linktest.Numbered(100, 5, 10)...)
	s.rabbit.Publish("amq.topic", "eu.order", linktest.Numbered(0, 10, 10)...)
	s.rabbit.AwaitReady(waitsIn, 10)
	cable.Mend()
	s.here.ExpectNumbered(s.name, 10)

	s.here.Declare(s.name, nil, "us.#")
	linktest.Eventually(t, func() string {
		s.rabbit.Publish("amq.topic", "us.order", amqp.Publishing{})
		if s.here.Ready(s.name) == 0 {
			return "the new binding has not reached the upstream"
		}
		return ""
	})
	if d := s.here.Take(s.name, 1)[0]; d.RoutingKey != "us.order" || !strings.Contains(fmt.Sprint(d.Headers["x-received-from"]), "exchange:amq.topic") {
		t.Errorf("got %+v", d)
	}
}

func federateAQueue(_ *testing.T, s linkScene) {
	s.rabbit.Declare(s.name, quorum)
	s.rabbit.Publish("", s.name, linktest.Numbered(0, 50, 10)...)
	s.here.Declare(s.name, nil)
	s.here.Set("federation-upstream", "old", `{"uri": %q}`, s.rabbit.URL)
	s.here.Federate("queues", "")
	s.here.AwaitLinks(1, view.LinkRunning)
	s.rabbit.AwaitReady(s.name, 50)
	s.here.ExpectNumbered(s.name, 50)
}

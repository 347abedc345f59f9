package broker_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/broker"
	"github.com/cloakroom-mq/cloakroom/client"
)

func orExit(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// The Go client, with its uploads and downloads, on a broker that binds no port.
func ExampleBroker_DialContext() {
	b, err := broker.Open(broker.Config{NoPort: true, InMemory: true})
	orExit(err)
	defer b.Close()

	ctx := context.Background()
	c, err := client.Dialer{NetDial: b.DialContext}.Dial(ctx, b.URL())
	orExit(err)
	defer c.Close()
	orExit(c.Declare(ctx, client.Queue{Name: "scans"}))
	orExit(c.Send(ctx, client.ToQueue("scans"), strings.NewReader(strings.Repeat("ink ", 1<<20))))
	orExit(c.Receive(ctx, "scans", func(m *client.Message) error {
		scan, err := m.Body.Bytes(ctx)
		fmt.Println(len(scan), "bytes, from the blob store:", m.Body.Claim() != "")
		return err
	}))
	// Output: 4194304 bytes, from the blob store: true
}

func ExampleBroker_DialContext_http() {
	b, err := broker.Open(broker.Config{NoPort: true, InMemory: true})
	orExit(err)
	defer b.Close()

	web := http.Client{Transport: &http.Transport{DialContext: b.DialContext}}
	response, err := web.Get("http://guest:guest@localhost/api/vhosts")
	orExit(err)
	defer response.Body.Close()
	vhosts, err := io.ReadAll(response.Body)
	orExit(err)
	fmt.Println(response.Status, strings.Contains(string(vhosts), `"name":"/"`))
	// Output: 200 OK true
}

// RabbitMQ's Go client, on a broker that binds no port.
func ExampleBroker_Dial() {
	b, err := broker.Open(broker.Config{NoPort: true, InMemory: true})
	orExit(err)
	defer b.Close()

	conn, err := amqp.DialConfig(b.URL(), amqp.Config{Dial: b.Dial})
	orExit(err)
	defer conn.Close()
	ch, err := conn.Channel()
	orExit(err)
	_, err = ch.QueueDeclare("orders", true, false, false, false, nil)
	orExit(err)
	orExit(ch.Publish("", "orders", false, false, amqp.Publishing{Body: []byte("one coat")}))
	delivery, _, err := ch.Get("orders", true)
	orExit(err)
	fmt.Println(string(delivery.Body))
	// Output: one coat
}

func ExampleBroker_Shutdown() {
	b, err := broker.Open(broker.Config{NoPort: true, InMemory: true})
	orExit(err)

	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	fmt.Println(b.Shutdown(ctx))
	// Output: <nil>
}

func ExampleConfig_registerer() {
	registry := prometheus.NewRegistry() // or prometheus.DefaultRegisterer
	b, err := broker.Open(broker.Config{NoPort: true, InMemory: true, Registerer: registry})
	orExit(err)
	defer b.Close()

	families, err := registry.Gather()
	orExit(err)
	for _, family := range families {
		if family.GetName() == "cloakroom_leader" {
			fmt.Println(family.GetName(), family.GetMetric()[0].GetGauge().GetValue())
		}
	}
	// Output: cloakroom_leader 1
}

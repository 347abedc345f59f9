package scale

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/integration/internal/daemon"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// BenchmarkBystander has loads whose commands cause far more than their own size.
func BenchmarkBystander(b *testing.B) {
	binary, err := daemon.Build(b.TempDir())
	check(b, err)
	for _, load := range []struct {
		name string
		run  func(site)
	}{
		{"transaction-to-100-queues", func(s site) { s.transactions(100, 1000, 4000, *times, true) }},
		{"transaction-to-1000-queues", func(s site) { s.transactions(1000, 250**times, 4000, 1, false) }},
		{"transaction-of-blobs", func(s site) { s.transactions(1, 32_000, 4200, min(*times, 2), false) }},
		{"largest-transaction-of-blobs", func(s site) { s.transactions(1, 17_000, 4200, 1, true) }},
		{"fanout-to-10000-queues", wideFanout},
		{"purge-beside-held-messages", purgeBesideHeld},
		{"ack-of-all-into-a-journal", ackAllIntoJournal},
		{"close-with-held-messages", closeWithHeld},
		{"expiry-into-dead-letters", expireIntoDeadLetters},
		{"delete-a-virtual-host", deleteVHost},
		{"import-and-delete-bindings", importBindings},
		{"policy-on-many-queues", policyOnManyQueues},
		{"delete-remembered-ids", deleteRememberedIDs},
		{"ticks-that-full-queues-refuse", refusedTicks},
		{"shovels-into-a-full-queue", refusedShovels},
		{"export-of-large-schedules", exportLargeSchedules},
	} {
		b.Run(load.name, func(b *testing.B) { load.run(startSite(b, binary)) })
	}
}

// fanout defines queues behind amq.fanout, and returns the memory that they may take.
func (s site) fanout(queues int, arguments string) (ownMiB float64) {
	var definitions, bindings []string
	for i := range queues {
		definitions = append(definitions, fmt.Sprintf(`{"name":"q%d","durable":true,"arguments":{%s}}`, i, arguments))
		bindings = append(bindings, fmt.Sprintf(`{"source":"amq.fanout","destination":"q%d","destination_type":"queue","routing_key":""}`, i))
	}
	s.request("POST", "/api/definitions/load", `{"queues":[`+strings.Join(definitions, ",")+`],"bindings":[`+strings.Join(bindings, ",")+`]}`)
	return float64(queues) * 4 / 1024
}

// publish sends messages to amq.fanout, and returns once all are confirmed.
func (s site) publish(count int, message func(i int) amqp.Publishing) {
	ch, window := s.channel("load"), make([]*amqp.DeferredConfirmation, 2000)
	check(s.b, ch.Confirm(false))
	for i := range count + len(window) {
		slot := &window[i%len(window)]
		if *slot != nil && !(*slot).Wait() {
			s.b.Fatal("a publish was refused")
		}
		if i < count {
			var err error
			*slot, err = ch.PublishWithDeferredConfirm("amq.fanout", "", false, false, message(i))
			check(s.b, err)
		}
	}
}

func sized(size int) func(int) amqp.Publishing {
	body := make([]byte, size)
	return func(int) amqp.Publishing { return amqp.Publishing{Body: body} }
}

func (s site) queue(name string) (q view.Queue) {
	check(s.b, json.Unmarshal(s.request("GET", "/api/queues/load/"+name, ""), &q))
	return q
}

// transactions has several connections commit one each, at the same moment. If they are refused, it must be for a limit.
func (s site) transactions(queues, messages, size, connections int, mustWork bool) {
	s.watch(s.fanout(queues, "")+float64(connections*messages*min(size, 4096)>>20), func() {
		var committing sync.WaitGroup
		for range connections {
			ch, message := s.channel("load"), sized(size)(0)
			committing.Go(func() {
				err := ch.Tx()
				for i := 0; i < messages && err == nil; i++ {
					err = ch.Publish("amq.fanout", "", false, false, message)
				}
				if err == nil {
					err = ch.TxCommit()
				}
				if err != nil && (mustWork || !strings.Contains(err.Error(), "limit")) {
					s.b.Error(err)
				}
			})
		}
		committing.Wait()
	})
	if held := s.queue("q0").Messages; held%int64(messages) != 0 || mustWork && held != int64(connections*messages) {
		s.b.Errorf("a queue has %d messages, of transactions of %d", held, messages)
	}
}

func wideFanout(s site) {
	const queues, size = 10_000, 4000
	messages, ownMiB := 20**times, s.fanout(queues, "")
	before := s.diskBytes()
	s.watch(ownMiB, func() { s.publish(messages, sized(size)) })
	s.under(float64(s.diskBytes()-before-int64(messages*size))/float64(messages*queues), 100, "B/copy")
}

// hold has a consumer take the first messages of q0, and returns the last of them.
func (s site) hold(count int) (last amqp.Delivery) {
	ch := s.channel("load")
	for held := 0; held < count; held += 40_000 { // as a prefetch has 16 bits
		check(s.b, ch.Qos(40_000, 0, false))
		deliveries, err := ch.Consume("q0", fmt.Sprint(held), false, false, false, false, nil)
		check(s.b, err)
		for range 40_000 {
			last = <-deliveries
		}
		check(s.b, ch.Cancel(fmt.Sprint(held), false))
	}
	return last
}

// mostHeld keeps within what one connection may hold.
func mostHeld() int { return 80_000 * min(*times, 3) }

func purgeBesideHeld(s site) {
	s.fanout(1, "")
	s.publish(mostHeld()+20_000**times, sized(4000))
	s.hold(mostHeld())
	s.watch(0, func() {
		purged, err := s.channel("load").QueuePurge("q0", false)
		check(s.b, err)
		if purged != 20_000**times {
			s.b.Errorf("%d messages were purged", purged)
		}
	})
}

func ackAllIntoJournal(s site) {
	s.fanout(1, `"x-journal":true`)
	s.publish(mostHeld(), sized(4000))
	last := s.hold(mostHeld())
	s.watch(0, func() {
		check(s.b, last.Ack(true))
		s.await(func() bool { return s.queue("q0").Messages == 0 })
	})
}

func closeWithHeld(s site) {
	s.fanout(1, "")
	s.publish(mostHeld(), sized(256))
	last := s.hold(mostHeld())
	s.watch(0, func() {
		check(s.b, last.Acknowledger.(*amqp.Channel).Close())
		if ready := s.queue("q0").MessagesReady; ready != int64(mostHeld()) {
			s.b.Errorf("%d messages are ready again", ready)
		}
	})
}

func expireIntoDeadLetters(s site) {
	messages := 300_000 * *times
	s.fanout(1, `"x-dead-letter-exchange":"","x-dead-letter-routing-key":"dead"`)
	s.request("PUT", "/api/queues/load/dead", `{"durable":true}`)
	s.publish(messages, sized(256))
	s.watch(0, func() {
		s.request("PUT", "/api/policies/load/ttl", `{"pattern":"^q0$","definition":{"message-ttl":1}}`)
		s.await(func() bool { return s.queue("dead").Messages == int64(messages) })
	})
}

func deleteVHost(s site) {
	ownMiB := s.fanout(10, "")
	s.publish(100_000**times, sized(256))
	s.watch(ownMiB, func() {
		before := s.diskBytes()
		s.request("DELETE", "/api/vhosts/load", "")
		s.await(func() bool { return s.diskBytes() < min(before/2, 64<<20) })
	})
}

func importBindings(s site) {
	const perFile = 100_000
	s.fanout(100, "")
	s.request("PUT", "/api/exchanges/load/x", `{"type":"direct"}`)
	s.watch(float64(perFile**times)*1.5/1024, func() {
		for file := range *times {
			var bindings []string
			for i := range perFile {
				bindings = append(bindings, fmt.Sprintf(`{"source":"x","destination":"q%d","destination_type":"queue","routing_key":"%d.%d"}`, i%100, file, i))
			}
			s.request("POST", "/api/definitions/load", `{"bindings":[`+strings.Join(bindings, ",")+`]}`)
		}
		s.request("DELETE", "/api/exchanges/load/x", "")
	})
}

func policyOnManyQueues(s site) {
	s.watch(s.fanout(10_000**times, ""), func() {
		s.request("PUT", "/api/policies/load/p", `{"pattern":"^q\\d+$","definition":{"max-length":10}}`)
		for _, list := range []string{"definitions", "bindings/load", "routing/load", "attention", "queues/load?page=1", "vhosts"} {
			s.request("GET", "/api/"+list, "")
		}
		s.request("DELETE", "/api/vhosts/load", "")
	})
}

func deleteRememberedIDs(s site) {
	s.fanout(1, `"x-dedup-window":86400000`)
	s.watch(0, func() {
		s.publish(200_000**times, func(i int) amqp.Publishing { return amqp.Publishing{MessageId: fmt.Sprint(i)} })
		s.request("DELETE", "/api/queues/load/q0", "")
		s.await(func() bool { return s.diskBytes() < 8<<20 })
	})
}

// refusedTicks has schedules whose every tick causes 300 dead letters of 120 KB.
func refusedTicks(s site) {
	ownMiB := s.fanout(300, `"x-max-length":0,"x-overflow":"reject-publish-dlx","x-dead-letter-exchange":"","x-dead-letter-routing-key":"dead"`)
	s.request("PUT", "/api/queues/load/dead", `{"durable":true,"arguments":{"x-max-length":1}}`)
	schedule := `{"cron":"@every 1s","exchange":"amq.fanout","properties":{"headers":{"a":"` + strings.Repeat("a", 120_000) + `"}}}`
	s.watch(ownMiB, func() {
		for i := range 50 {
			s.request("PUT", fmt.Sprint("/api/schedules/load/", i), schedule)
		}
		time.Sleep(20 * time.Second)
	})
}

func exportLargeSchedules(s site) {
	const schedules, payloadBytes = 32, 4 << 20
	for i := range schedules {
		s.request("PUT", fmt.Sprint("/api/schedules/load/", i), `{"cron":"@yearly","payload":"`+strings.Repeat("x", payloadBytes)+`"}`)
	}
	s.watch(0, func() {
		if got := len(s.request("GET", "/api/definitions", "")); got < schedules*payloadBytes {
			s.b.Errorf("the export has %d bytes", got)
		}
	})
}

func refusedShovels(s site) {
	const count = 200
	s.fanout(count, "")
	s.publish(600, sized(4000))
	s.request("PUT", "/api/queues/load/full", `{"durable":true,"arguments":{"x-max-length":0,"x-overflow":"reject-publish"}}`)
	var shovels []string
	for i := range count {
		shovels = append(shovels, fmt.Sprintf(
			`{"component":"shovel","name":"s%d","value":{"src-uri":"amqp:///load","dest-uri":"amqp:///load","src-queue":"q%[1]d","dest-queue":"full"}}`, i))
	}
	s.watch(count*3, func() { // each has the buffers of two connections, at both their ends
		s.request("POST", "/api/definitions/load", `{"parameters":[`+strings.Join(shovels, ",")+`]}`)
		time.Sleep(10 * time.Second) // each tries again and again
	})
}

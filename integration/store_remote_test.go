//go:build stores

package integration

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/blobstore/blobhome"
	"github.com/cloakroom-mq/cloakroom/blobstore/storetest"
)

func TestRemoteStores(t *testing.T) {
	setStoreCredentials(t)
	for _, kind := range storeServers {
		t.Run(kind.name, func(t *testing.T) {
			t.Parallel()
			server := kind.start(t)
			// The first waits out the broker's patience, and the others run meanwhile.
			for _, c := range []struct {
				name string
				run  func(*testing.T, storeServer)
			}{
				{"AHungStoreNacksLargeBodiesOnly", hungStoreNacksLargeBodiesOnly},
				{"Conforms", conforms},
				{"SurvivesACrashAndEndsEmpty", func(t *testing.T, s storeServer) { crashAndConsume(t, s.store(t, s.address)) }},
				{"EncryptedSurvivesACrashAndEndsEmpty", func(t *testing.T, s storeServer) {
					crashAndConsume(t, s.store(t, s.address), "--blob-key-file", newKeyFile(t))
				}},
				{"TwoBrokersShareIt", func(t *testing.T, s storeServer) { shareWithAStranger(t, s.store(t, s.address)) }},
				{"OnlyTheLastCopyGoesOn", func(t *testing.T, s storeServer) { onlyTheLastCopyGoesOn(t, s.store(t, s.address)) }},
				{"AWriteWhoseAnswerIsLostKnowsItsOwnObject", lostAnswerIsNoConflict},
				{"DeliveriesOutwaitAnOutage", deliveriesOutwaitAnOutage},
				{"AKilledMoveResumes", killedMoveResumes},
				{"AWrongPlaceIsNoMissingObject", wrongPlaceIsNoMissingObject},
			} {
				t.Run(c.name, func(t *testing.T) {
					t.Parallel()
					c.run(t, server)
				})
			}
		})
	}
}

// store returns an empty store. Brokers reach it at the given address, and the test directly.
func (s storeServer) store(t *testing.T, address string) sharedStore {
	folder := rand.Text()
	store, err := s.open(s.url(s.address, folder))
	check(t, err)
	t.Cleanup(func() { _ = store.Close() })
	return sharedStore{store, t, s.url(address, folder)}
}

func conforms(t *testing.T, server storeServer) {
	storetest.Run(t, func(t *testing.T) blobstore.Store {
		store, err := server.open(server.url(server.address, rand.Text()))
		check(t, err)
		return store
	})
}

// The libraries send such a request again, and its condition then fails because of the first.
func lostAnswerIsNoConflict(t *testing.T, server storeServer) {
	if strings.HasPrefix(server.wrongURL, "mongodb:") {
		t.Skip("a MongoDB server knows a write that is sent again")
	}
	var requests atomic.Int64
	relay := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: server.address})
	relay.ErrorLog = log.New(io.Discard, "", 0)
	relay.ModifyResponse = func(answer *http.Response) error {
		if answer.Request.Header.Get("If-None-Match") != "" && requests.Add(1) == 1 {
			return errors.New("the answer is lost")
		}
		return nil
	}
	front := httptest.NewServer(relay)
	defer front.Close()
	store, err := server.open(server.url(front.Listener.Addr().String(), rand.Text()))
	check(t, err)
	defer store.Close()
	for _, size := range []int{100, 9 << 20} {
		requests.Store(0)
		w, err := blobstore.CreateNew(t.Context(), store, strconv.Itoa(size), -1)
		check(t, err)
		_, err = w.Write(noise(size))
		check(t, errors.Join(err, w.Commit()))
		w.Abort()
		stored, err := store.Size(t.Context(), strconv.Itoa(size))
		check(t, err)
		equal(t, "the stored size", stored, int64(size))
		equal(t, "conditional requests", requests.Load(), 2)
	}
}

func hungStoreNacksLargeBodiesOnly(t *testing.T, server storeServer) {
	wire := newStoreWire(t, server.address)
	store := server.store(t, wire.address)
	d := binary(t).Start(t, "--blob-store", store.url)
	c := dial(t, d.URL())
	queue, small := c.queue("q", nil), c.queue("small", nil)
	before, after := string(noise(50_000)), string(noise(60_000))
	c.send(queue, before)

	wire.stallAfter(9 << 20)
	// The first body is more than all the buffers on its way hold, so its publisher is held in mid-write.
	// amqp091-go then stops renewing its read deadline, so that must be longer than the broker's patience.
	type publish struct {
		publisher *amqpClient
		confirm   *amqp.DeferredConfirmation
		err       error
	}
	sizes := []int{96 << 20, 70_000}
	written := make(chan publish, len(sizes))
	for _, size := range sizes {
		publisher := dial(t, d.URL()+"?heartbeat=60")
		go func() {
			confirm, err := publisher.PublishWithDeferredConfirm("", queue, false, false, amqp.Publishing{Body: noise(size)})
			written <- publish{publisher, confirm, err}
		}()
		eventually(t, "the store to hang", wire.stalled)
	}
	deliveries := dial(t, d.URL()).consume(queue, nil)
	c.send(small, "inline")
	c.expect(small, "inline")
	for range sizes {
		p := await(t, "a publish to be written", written)
		check(t, p.err)
		await(t, "the broker to give up", signalled(p.confirm.Done()))
		equal(t, "confirmed", p.confirm.Acked(), false)
		equal(t, "the channel is closed", p.publisher.IsClosed(), false)
	}

	wire.mend()
	c.send(queue, after)
	check(t, receive(t, deliveries, before, after).Ack(true))
	store.awaitEmpty()
}

func deliveriesOutwaitAnOutage(t *testing.T, server storeServer) {
	wire := newStoreWire(t, server.address)
	store := server.store(t, wire.address)
	d := binary(t).Start(t, "--blob-store", store.url)
	c := dial(t, d.URL())
	queue, small := c.queue("q", nil), c.queue("small", nil)
	bodies := []string{string(noise(12 << 20)), "inline", string(noise(5000))}
	c.send(queue, bodies...)

	wire.stallAfter(5 << 20)
	deliveries := dial(t, d.URL()).consume(queue, nil)
	eventually(t, "the delivery to be under way", wire.stalled)
	wire.sever()
	equal(t, "a large publish is confirmed", c.offer("", queue, text(bodies[2])), false)
	c.send(small, "inline")
	c.expect(small, "inline")
	_, err := d.WaitLog("a pack cannot be read for now")
	check(t, err)

	wire.mend()
	last := receive(t, deliveries, bodies...)
	equal(t, "redelivered", last.Redelivered, false)
	check(t, last.Ack(true))
	store.awaitEmpty()
	equal(t, "the secret is in the log", strings.Contains(d.Logs(), storeSecret), false)
}

func killedMoveResumes(t *testing.T, server storeServer) {
	wire := newStoreWire(t, server.address)
	store := server.store(t, wire.address)
	d := binary(t).Start(t)
	c := dial(t, d.URL())
	queue := c.queue("q", nil)
	var bodies []string
	for i := range 24 {
		bodies = append(bodies, string(noise(200_000+i)))
	}
	c.send(queue, bodies...)
	check(t, d.Stop())

	args := []string{"blobs", "move", "--data", d.Data, "--to", store.url, "--json", "--quiet"}
	wire.stallAfter(3 << 20)
	killed := binary(t).Command(t.Context(), args...)
	check(t, killed.Start())
	eventually(t, "the move to be under way", wire.stalled)
	check(t, killed.Process.Kill())
	_ = killed.Wait() // it reports the kill
	wire.sever()
	wire.mend()
	requireFailure(t, serveArgs(d.Data, "--blob-store", store.url), "cloakroom blobs move")

	var moved blobhome.Moved
	check(t, json.Unmarshal([]byte(requireSuccess(t, args...)), &moved))
	if moved.Skipped == 0 || moved.Copied == 0 || moved.Copied+moved.Skipped != len(bodies) {
		t.Errorf("the second run reports %+v", moved)
	}
	equal(t, "bytes left in the old store", blobUse(t, d), 0)

	keys := newKeyFile(t)
	requireSuccess(t, "blobs", "move", "--data", d.Data, "--from", store.url, "--to", "local", "--blob-key-file", keys)
	equal(t, "packs left in the store", len(store.packs()), 0)
	d.Flags = []string{"--blob-key-file", keys}
	d.Restart(t)
	dial(t, d.URL()).expect(queue, bodies...)
}

// A broker that took an outage for a missing object would give up on bodies that still exist.
func wrongPlaceIsNoMissingObject(t *testing.T, server storeServer) {
	wrong, err := server.open(server.wrongURL)
	check(t, err)
	defer wrong.Close()
	_, sizeErr := wrong.Size(t.Context(), "pack")
	_, readErr := wrong.Read(t.Context(), "pack", 0, -1)
	for _, err := range []error{sizeErr, readErr} {
		if err == nil || errors.Is(err, blobstore.ErrNotFound) {
			t.Errorf("got error %v", err)
		}
	}
	output := requireFailure(t, serveArgs(t.TempDir(), "--blob-store", server.wrongURL), "the blob store cannot be used")
	equal(t, "the secret is shown", strings.Contains(output, strings.TrimRight(storeSecret, "=")), false)
}

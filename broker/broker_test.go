package broker_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"go.uber.org/goleak"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/broker"
)

const anyPort = "127.0.0.1:0"

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, config broker.Config) *broker.Broker {
	t.Helper()
	config.Listen, config.InMemory = anyPort, config.DataDir == ""
	b, err := broker.Open(config)
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	return b
}

func channel(t testing.TB, url string) *amqp.Channel {
	t.Helper()
	conn, err := amqp.Dial(url)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	ch, err := conn.Channel()
	must(t, err)
	must(t, ch.Confirm(false))
	return ch
}

func publish(t testing.TB, ch *amqp.Channel, queue string, body []byte) {
	t.Helper()
	_, err := ch.QueueDeclare(queue, true, false, false, false, nil)
	must(t, err)
	confirm, err := ch.PublishWithDeferredConfirm("", queue, true, false, amqp.Publishing{Body: body})
	must(t, err)
	if !confirm.Wait() {
		t.Fatal("the publish was not confirmed")
	}
}

func expect(t testing.TB, ch *amqp.Channel, queue string, want []byte) {
	t.Helper()
	got, found, err := ch.Get(queue, true)
	if err != nil || !found || !bytes.Equal(got.Body, want) {
		t.Fatalf("got %d bytes (found %v, error %v), want %d", len(got.Body), found, err, len(want))
	}
}

func wantRefusal(t *testing.T, config broker.Config, want string) {
	t.Helper()
	b, err := broker.Open(config)
	if err == nil {
		must(t, b.Close())
	}
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want one with %q", err, want)
	}
}

func TestCloseSaysGoodbyeAndKeepsTheMessages(t *testing.T) {
	t.Parallel()
	config, large := broker.Config{DataDir: filepath.Join(t.TempDir(), "new", "data")}, bytes.Repeat([]byte("coat"), 1<<20)
	b := open(t, config)
	ch := channel(t, b.URL())
	publish(t, ch, "q", []byte("small"))
	publish(t, ch, "q", large)
	closed := ch.NotifyClose(make(chan *amqp.Error, 1))
	must(t, b.Close())
	if goodbye := <-closed; goodbye == nil || goodbye.Code != amqp.ConnectionForced {
		t.Errorf("the client was told %v", goodbye)
	}
	<-b.Done()
	if b.Err() != nil || b.WaitReady(t.Context()) == nil {
		t.Errorf("a closed broker has the error %v, or is still ready", b.Err())
	}
	ch = channel(t, open(t, config).URL())
	expect(t, ch, "q", []byte("small"))
	expect(t, ch, "q", large)
}

func TestOpenRefusesWhatCannotWork(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	running := open(t, broker.Config{DataDir: dir})
	wantRefusal(t, broker.Config{Listen: anyPort, DataDir: dir}, "in use by another process")
	wantRefusal(t, broker.Config{Listen: running.Addr().String(), InMemory: true}, "stop the program that has the port")
	for want, config := range map[string]broker.Config{
		"only one of":         {DataDir: dir},
		"inline threshold":    {InlineThreshold: 1 << 30},
		"verifies client":     {TLSClientName: "dns"},
		"message size":        {MaxMessageSize: -1},
		"blob TTL":            {BlobTTL: -time.Second},
		"name and a password": {AdminUser: "ann"},
		"the definitions":     {Definitions: []byte(`{"queues": [`)},
		"nowhere":             {Definitions: []byte(`{"queues": [{"vhost": "nowhere", "name": "q", "durable": true}]}`)},
		"cluster secret":      {Join: running.Addr().String()},
	} {
		listener, err := net.Listen("tcp", anyPort)
		must(t, err)
		config.Listener, config.InMemory = listener, true
		wantRefusal(t, config, want)
		if err := listener.Close(); !errors.Is(err, net.ErrClosed) {
			t.Errorf("the listener was left open after the refusal of %q", want)
		}
	}
	publish(t, channel(t, running.URL()), "q", nil)
}

func TestFirstAdministratorTakesGuestsPlaceOnce(t *testing.T) {
	t.Parallel()
	config := broker.Config{DataDir: t.TempDir(), AdminUser: "ann", AdminPassword: "p@ss:/word"}
	b := open(t, config)
	publish(t, channel(t, b.URL()), "q", nil)
	if _, err := amqp.Dial("amqp://guest:guest@" + b.Addr().String()); err == nil {
		t.Error("guest can log in")
	}
	must(t, b.Close())
	config.AdminUser = "bob"
	if _, err := amqp.Dial(open(t, config).URL()); err == nil {
		t.Error("a second first administrator was made")
	}
}

func TestWithKeysNoBodyIsOnDiskInTheClear(t *testing.T) {
	t.Parallel()
	text, err := blobstore.GenerateKey()
	must(t, err)
	keys, err := blobstore.ParseKeys(text)
	must(t, err)
	config, secret := broker.Config{DataDir: t.TempDir(), BlobKeys: keys}, []byte("a short secret")
	b := open(t, config)
	publish(t, channel(t, b.URL()), "q", secret)
	must(t, b.Close())
	must(t, filepath.WalkDir(config.DataDir, func(path string, entry fs.DirEntry, err error) error {
		if data, _ := os.ReadFile(path); bytes.Contains(data, secret) {
			t.Errorf("%s holds the body", entry.Name())
		}
		return err
	}))
	wantRefusal(t, broker.Config{Listen: anyPort, DataDir: config.DataDir}, "the blobs are encrypted")
	expect(t, channel(t, open(t, config).URL()), "q", secret)
}

// A heldPort stays bound until the test ends, since peers go on dialling a node that has stopped.
type heldPort struct{ *net.TCPListener }

func holdPort(t *testing.T) heldPort {
	listener, err := net.Listen("tcp", anyPort)
	must(t, err)
	t.Cleanup(func() { must(t, listener.Close()) })
	return heldPort{listener.(*net.TCPListener)}
}

func (p heldPort) Close() error { return p.SetDeadline(time.Now()) }

func TestNodeThatStopsByItselfSaysWhy(t *testing.T) {
	t.Parallel()
	secret := []byte("the secret of this test")
	misfits := map[string]broker.Config{
		"different cluster secrets": {Listener: holdPort(t), ClusterSecret: []byte("the secret of another test")},
		"blob store is local":       {Listener: holdPort(t), ClusterSecret: secret, BlobStore: blobstore.NewMemory()},
	}
	first := open(t, broker.Config{ClusterSecret: secret, Peers: []string{anyPort}})
	for want, config := range misfits {
		config.Join = first.Addr().String()
		b := open(t, config)
		<-b.Done()
		if err := b.Err(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want one with %q", err, want)
		}
	}
	publish(t, channel(t, first.URL()), "q", make([]byte, 1<<20))
}

func TestNodeWhosePeersAreAwayOpensRefusesClientsAndCloses(t *testing.T) {
	t.Parallel()
	b := open(t, broker.Config{Join: holdPort(t).Addr().String(), ClusterSecret: []byte("the secret of this test")})
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if err := b.WaitReady(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("waiting gave %v", err)
	}
	if _, err := amqp.Dial(b.URL()); err == nil || !strings.Contains(err.Error(), "leader") {
		t.Errorf("connecting gave %v", err)
	}
}

func TestDefinitionsAreCreatedAtStartOnLeaderAndFollower(t *testing.T) {
	t.Parallel()
	queueIn := func(vhost, name string) []byte {
		return fmt.Appendf(nil, `{"queues": [{"vhost": %q, "name": %q, "durable": true}]}`, vhost, name)
	}
	secret, ports := []byte("the secret of this test"), []heldPort{holdPort(t), holdPort(t), holdPort(t)}
	leader := open(t, broker.Config{Listener: ports[0], ClusterSecret: secret, Peers: []string{ports[0].Addr().String()}, Definitions: queueIn("/", "first")})
	exists := func(queue string) bool {
		_, err := channel(t, leader.URL()).QueueDeclarePassive(queue, true, false, false, false, nil)
		return err == nil
	}
	if !exists("first") {
		t.Error("the broker served before its definitions were made")
	}
	join := func(port heldPort, definitions []byte) *broker.Broker {
		return open(t, broker.Config{Listener: port, ClusterSecret: secret, Join: leader.Addr().String(), Definitions: definitions})
	}
	must(t, join(ports[1], queueIn("/", "second")).WaitReady(t.Context()))
	if !exists("second") {
		t.Error("the follower was ready before its definitions were made")
	}
	refused := join(ports[2], queueIn("nowhere", "third"))
	<-refused.Done()
	if err := refused.Err(); err == nil || !strings.Contains(err.Error(), "nowhere") {
		t.Errorf("the node with bad definitions stopped with %v", err)
	}
}

func BenchmarkOpenInMemory(b *testing.B) {
	for b.Loop() {
		started, err := broker.Open(broker.Config{Listen: anyPort, InMemory: true})
		must(b, err)
		b.StopTimer()
		must(b, started.Close())
		b.StartTimer()
	}
}

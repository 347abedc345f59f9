package serve

import (
	"bufio"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"math/big"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/alecthomas/kong"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/cluster"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/drain"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
)

// start runs the daemon on a port of the system's choice, and returns the address from its JSON log.
func start(t *testing.T, args ...string) string {
	t.Helper()
	var g grammar
	if _, err := kong.Must(&g).Parse(append([]string{"serve", "--listen=127.0.0.1:0", "--data", t.TempDir(), "--log-format=json"}, args...)); err != nil {
		t.Fatal(err)
	}
	logs, stderr := io.Pipe()
	ready := make(chan string, 1)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		defer stderr.Close()
		local := func(context.Context, string) (blobstore.Store, error) { return nil, nil }
		if err := g.Serve.Command.Run(t.Context(), &cli.Env{Stderr: stderr}, local); err != nil {
			t.Error(err)
		}
	})
	running.Go(func() {
		defer close(ready)
		for lines := bufio.NewScanner(logs); lines.Scan(); {
			var line struct{ Msg, Address string }
			if err := json.Unmarshal(lines.Bytes(), &line); err != nil {
				t.Errorf("a log line is not JSON: %s", lines.Text())
			} else if line.Msg == "ready" {
				ready <- line.Address
			}
		}
	})
	address, ok := <-ready
	if !ok {
		t.FailNow()
	}
	return address
}

// whoami returns the status of a request that follows a preamble on its connection, or 0 if none came.
func whoami(t *testing.T, address, preamble, user, password string) int {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	login := base64.StdEncoding.EncodeToString([]byte(user + ":" + password))
	fmt.Fprintf(conn, "%sGET /api/whoami HTTP/1.1\r\nHost: %s\r\nAuthorization: Basic %s\r\n\r\n", preamble, address, login)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

func TestTheFirstAdministratorComesFromTheEnvironment(t *testing.T) {
	t.Setenv("CLOAKROOM_ADMIN_USER", "ann")
	t.Setenv("CLOAKROOM_ADMIN_PASSWORD", "secret")
	address := start(t)
	if ann, guest := whoami(t, address, "", "ann", "secret"), whoami(t, address, "", "guest", "guest"); ann != http.StatusOK || guest != http.StatusUnauthorized {
		t.Errorf("ann gets %d and guest %d", ann, guest)
	}
}

func TestDefinitionsAreCreatedAtStart(t *testing.T) {
	path := filepath.Join(t.TempDir(), "definitions.json")
	text := "\uFEFF" + `{"users": [{"name": "ann", "password": "secret", "tags": ["management"]}]}` + "\r\n"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	if status := whoami(t, start(t, "--definitions", path), "", "ann", "secret"); status != http.StatusOK {
		t.Errorf("ann gets %d", status)
	}
}

func TestOnlyAListedProxyIsBelieved(t *testing.T) {
	from := func(ip string) string { return "PROXY TCP4 " + ip + " 127.0.0.1 4000 5672\r\n" }
	trusting := start(t, "--trusted-proxies=127.0.0.1")
	if near, far := whoami(t, trusting, from("127.0.0.1"), "guest", "guest"), whoami(t, trusting, from("192.0.2.1"), "guest", "guest"); near != http.StatusOK || far != http.StatusUnauthorized {
		t.Errorf("guest gets %d from loopback and %d from afar", near, far)
	}
	if status := whoami(t, start(t), from("127.0.0.1"), "guest", "guest"); status == http.StatusOK {
		t.Error("a header was accepted from an address that is not listed")
	}
}

// newPair returns a self-signed certificate for loopback, and its key.
func newPair(t *testing.T, serial int64) (certPEM, keyPEM []byte) {
	t.Helper()
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{SerialNumber: big.NewInt(serial), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	cert, certErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	if err := errors.Join(certErr, keyErr); err != nil {
		t.Fatal(err)
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
}

func TestARenewedCertificateIsUsedWithoutARestart(t *testing.T) {
	dir := t.TempDir()
	write := func(name string, text []byte) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, text, 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	oldCert, oldKey := newPair(t, 1)
	newCert, newKey := newPair(t, 2)
	address := start(t, "--tls-cert", write("cert", oldCert), "--tls-key", write("key", oldKey))
	serves := func(when string, cert []byte) *drain.Conn {
		t.Helper()
		flags := remote.Flags{URL: "amqps://" + address, CA: write("ca", cert), Timeout: cli.Duration(time.Minute)}
		b, err := flags.ProvideBroker(&cli.Env{Stderr: t.Output()})
		if err != nil {
			t.Fatal(err)
		}
		conn, err := drain.Dial(t.Context(), b)
		if err = errors.Join(err, b.Get(t.Context(), "/readyz", nil)); err != nil {
			t.Fatalf("%s: %v", when, err)
		}
		return conn
	}
	early := serves("at the start", oldCert)
	write("cert", newCert)
	halfway := serves("with only one file replaced", oldCert)
	write("key", newKey)
	late := serves("with both replaced", newCert)
	if err := errors.Join(early.Close(), halfway.Close(), late.Close()); err != nil {
		t.Errorf("a connection did not outlast the renewal: %v", err)
	}
}

func TestAnEmptyNodeWithASecretStartsOnlyWithPeersOrJoin(t *testing.T) {
	secret := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(secret, []byte("the secret of this test"), 0o600); err != nil {
		t.Fatal(err)
	}
	var g grammar
	if _, err := kong.Must(&g).Parse([]string{"serve", "--listen=127.0.0.1:0", "--data", t.TempDir(), "--cluster-secret-file", secret}); err != nil {
		t.Fatal(err)
	}
	local := func(context.Context, string) (blobstore.Store, error) { return nil, nil }
	if err := g.Serve.Command.Run(t.Context(), &cli.Env{Stderr: io.Discard}, local); !errors.Is(err, cluster.ErrNoContacts) {
		t.Errorf("with neither flag: %v", err)
	}
	if status := whoami(t, start(t, "--cluster-secret-file", secret, "--peers=127.0.0.1:0"), "", "guest", "guest"); status != http.StatusOK {
		t.Errorf("as its own only peer it answers %d", status)
	}
}

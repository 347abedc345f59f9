//go:build kubernetes

package kubernetes

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/integration/internal/daemon"
)

const (
	namespace = "mq"
	core      = "/api/v1/namespaces/" + namespace
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(3 * daemon.Patience); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}

// A controlPlane runs until its test ends.
type controlPlane struct {
	t               *testing.T
	dir, url, token string
	client          *http.Client
}

func startControlPlane(t *testing.T) *controlPlane {
	c := &controlPlane{t: t, dir: t.TempDir(), token: rand.Text()}
	// These programs cannot take port 0, so the system lends them ports. If one is gone by then, the test stops.
	etcd, etcdPeer, port := "http://127.0.0.1:"+c.lendPort(), "http://127.0.0.1:"+c.lendPort(), c.lendPort()
	c.run("serving insecure client requests|serving client traffic", "etcd", "--data-dir=etcd", "--unsafe-no-fsync",
		"--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		"--listen-peer-urls="+etcdPeer, "--initial-advertise-peer-urls="+etcdPeer, "--initial-cluster=default="+etcdPeer)
	c.write("tokens", c.token+",test,test,system:masters\n")
	c.write("accounts.key", newKey(t))
	c.run("Serving securely", "kube-apiserver", "--etcd-servers="+etcd, "--cert-dir=.", "--token-auth-file=tokens",
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port="+port, "--endpoint-reconciler-type=none",
		"--service-cluster-ip-range=10.0.0.0/24", "--service-account-issuer=https://127.0.0.1",
		"--service-account-key-file=accounts.key", "--service-account-signing-key-file=accounts.key",
		"--disable-admission-plugins=StorageObjectInUseProtection")

	c.url = "https://127.0.0.1:" + port
	authority, roots := filepath.Join(c.dir, "apiserver.crt"), x509.NewCertPool()
	certificates, err := os.ReadFile(authority)
	check(t, err)
	roots.AppendCertsFromPEM(certificates)
	c.client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	c.write("kubeconfig", fmt.Sprintf(`{"apiVersion": "v1", "kind": "Config", "current-context": "test",
		"clusters": [{"name": "test", "cluster": {"server": %q, "certificate-authority": %q}}],
		"users": [{"name": "test", "user": {"token": %q}}],
		"contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}]}`, c.url, authority, c.token))
	eventually(t, "the API server", func() bool {
		status, _ := c.call(http.MethodGet, "/readyz", "")
		return status == http.StatusOK
	})
	c.must(http.MethodPost, "/api/v1/namespaces",
		`{"metadata": {"name": "`+namespace+`", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}`)
	c.run("Starting stateful set controller", "kube-controller-manager", "--kubeconfig=kubeconfig", "--secure-port=0",
		"--leader-elect=false", "--controllers=statefulset,disruption")
	return c
}

func (c *controlPlane) lendPort() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(c.t, err)
	defer listener.Close()
	return strings.TrimPrefix(listener.Addr().String(), "127.0.0.1:")
}

func newKey(t *testing.T) string {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	der, err := x509.MarshalECPrivateKey(key)
	check(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}))
}

func (c *controlPlane) write(name, content string) {
	check(c.t, os.WriteFile(filepath.Join(c.dir, name), []byte(content), 0o600))
}

// command gives a program no variable by which it could find another cluster.
func (c *controlPlane) command(program string, args ...string) *exec.Cmd {
	cmd := daemon.Binary(program).Command(c.t.Context(), args...)
	cmd.Env = []string{"HOME=" + c.dir, "KUBECONFIG=" + filepath.Join(c.dir, "kubeconfig")}
	return cmd
}

// run starts a server, and waits until its output has a match for ready.
func (c *controlPlane) run(ready, program string, args ...string) {
	output, err := os.Create(filepath.Join(c.dir, program+".log"))
	check(c.t, err)
	defer output.Close()
	cmd := c.command(program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = c.dir, output, output
	if err := cmd.Start(); err != nil {
		c.t.Fatalf("%v: `.ci/run kubernetes` installs it", err)
	}
	exited := make(chan struct{})
	go func() { _ = cmd.Wait(); close(exited) }()
	c.t.Cleanup(func() { <-exited })
	eventually(c.t, program, func() bool {
		text, _ := os.ReadFile(output.Name())
		select {
		case <-exited:
			c.t.Fatalf("%s stopped:\n%s", program, text)
		default:
		}
		return regexp.MustCompile(ready).Match(text)
	})
}

func (c *controlPlane) call(method, path, body string) (status int, answer []byte) {
	request, err := http.NewRequestWithContext(c.t.Context(), method, c.url+path, strings.NewReader(body))
	check(c.t, err)
	request.Header.Set("Authorization", "Bearer "+c.token)
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := c.client.Do(request)
	check(c.t, err)
	defer response.Body.Close()
	answer, err = io.ReadAll(response.Body)
	check(c.t, err)
	return response.StatusCode, answer
}

func (c *controlPlane) must(method, path, body string) []byte {
	c.t.Helper()
	status, answer := c.call(method, path, body)
	if status >= http.StatusMultipleChoices {
		c.t.Fatalf("%s %s: %s", method, path, answer)
	}
	return answer
}

func get[T any](c *controlPlane, path string) (object T) {
	c.t.Helper()
	check(c.t, json.Unmarshal(c.must(http.MethodGet, path, ""), &object))
	return object
}

// helm installs or upgrades a release of the chart.
func (c *controlPlane) helm(release string, flags ...string) error {
	args := append([]string{"upgrade", "--install", "--namespace", namespace, release, "../../deploy/helm/cloakroom"}, flags...)
	if out, err := c.command("helm", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("helm: %w: %s", err, out)
	}
	return nil
}

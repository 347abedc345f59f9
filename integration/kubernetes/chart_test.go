//go:build kubernetes

package kubernetes

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/cloakroom-mq/cloakroom/client"
)

const (
	release = "cloakroom"
	set     = "/apis/apps/v1/namespaces/" + namespace + "/statefulsets/" + release
)

func podName(ordinal int) string { return fmt.Sprint(release, "-", ordinal) }

func (k *kubelet) brokerURL() string {
	password := get[secret](k.controlPlane, core+"/secrets/"+release).Data["admin-password"]
	return fmt.Sprintf("amqp://admin:%s@%s/", password, k.processes[podName(0)].Address)
}

func (k *kubelet) use(work func(*client.Client)) {
	c, err := client.Dialer{Logger: slog.New(slog.DiscardHandler)}.Dial(k.t.Context(), k.brokerURL())
	check(k.t, err)
	defer c.Close()
	work(c)
}

// awaitRollout returns once the given number of pods are ready, and all are of the latest revision.
func (k *kubelet) awaitRollout(what string, replicas int) {
	k.t.Helper()
	eventually(k.t, what, func() bool {
		s := get[struct {
			Metadata struct{ Generation int }
			Status   struct{ ObservedGeneration, Replicas, UpdatedReplicas, ReadyReplicas int }
		}](k.controlPlane, set)
		return k.sync() == replicas && s.Status.ObservedGeneration == s.Metadata.Generation &&
			s.Status.Replicas == replicas && s.Status.UpdatedReplicas == replicas && s.Status.ReadyReplicas == replicas
	})
	k.t.Log("done:", what)
}

func (k *kubelet) evict(ordinal int) (status int) {
	status, _ = k.call(http.MethodPost, core+"/pods/"+podName(ordinal)+"/eviction",
		`{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "`+podName(ordinal)+`"}}`)
	return status
}

func TestTheChartKeepsEveryMessageThroughAClustersLife(t *testing.T) {
	k := newKubelet(t)
	bodyOf := func(n int) []byte { return bytes.Repeat([]byte{byte(n)}, 1+n%2*100_000) }
	sent := 0
	send := func() {
		k.use(func(c *client.Client) {
			check(t, c.Declare(t.Context(), client.Queue{Name: "q"}))
			for range 10 {
				check(t, c.Send(t.Context(), client.ToQueue("q"), bodyOf(sent)))
				sent++
			}
		})
	}

	check(t, k.helm(release))
	k.awaitRollout("the first start", 3)
	send()

	check(t, k.helm(release, "--set=extraArgs={--keep-unroutable}"))
	k.awaitRollout("a rolling restart", 3)
	send()

	k.loseVolume(0)
	k.awaitRollout("a wiped volume", 3)
	send()

	k.shrink()
	k.awaitRollout("scaling to one", 1)
	send()

	for _, ordinal := range []int{1, 2} {
		k.must(http.MethodDelete, core+"/persistentvolumeclaims/data-"+podName(ordinal), "")
	}
	check(t, k.helm(release, "--set=replicas=3"))
	k.awaitRollout("scaling to three", 3)

	k.use(func(c *client.Client) {
		for n := range sent {
			check(t, c.Receive(t.Context(), "q", func(m *client.Message) error {
				body, err := m.Body.Bytes(t.Context())
				if !bytes.Equal(body, bodyOf(n)) {
					t.Errorf("message %d has %d bytes that are not its own", n, len(body))
				}
				return err
			}))
		}
	})

	// The API server is the judge of the other values. Its pod is never started.
	check(t, k.helm("other", "--values=testdata/everything.yaml"))
	eventually(t, "a pod with every value set to be admitted", func() bool {
		status, _ := k.call(http.MethodGet, core+"/pods/other-cloakroom-0", "")
		return status == http.StatusOK
	})
}

// loseVolume drains a pod, whose volume is gone when it comes back. Meanwhile no other may be drained.
func (k *kubelet) loseVolume(ordinal int) {
	k.must(http.MethodDelete, core+"/persistentvolumeclaims/data-"+podName(ordinal), "")
	eventually(k.t, "the budget to allow one eviction", func() bool { return k.evict(ordinal) == http.StatusCreated })
	if status := k.evict(ordinal + 1); status != http.StatusTooManyRequests {
		k.t.Errorf("a second eviction got status %d", status)
	}
}

// shrink follows the manual, once the chart has refused to go without it.
func (k *kubelet) shrink() {
	if err := k.helm(release, "--set=replicas=1"); !strings.Contains(fmt.Sprint(err), "cloakroom cluster remove") {
		k.t.Fatalf("scaling down gave error %v", err)
	}
	for _, ordinal := range []int{2, 1} {
		leaver := k.processes[podName(ordinal)]
		eventually(k.t, "a member's removal", func() bool {
			err := k.binary.Command(k.t.Context(), "cluster", "remove", leaver.door.address, "--url", k.brokerURL()).Run()
			return err == nil || strings.Contains(leaver.Logs(), "was removed from its cluster")
		})
		_ = leaver.Wait() // it exits by itself, and says why
		leaver.door.behind.Store(nil)
	}
	check(k.t, k.helm(release, "--set=replicas=1,membersRemoved=true"))
}

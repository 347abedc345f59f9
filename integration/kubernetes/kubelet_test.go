//go:build kubernetes

package kubernetes

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cloakroom-mq/cloakroom/integration/internal/daemon"
)

// A pod is the part of the API's object that the kubelet reads.
type pod struct {
	Metadata struct{ Name, UID string }
	Spec     struct {
		Hostname, Subdomain string
		Containers          []struct {
			Args           []string
			VolumeMounts   []struct{ Name, MountPath string }
			ReadinessProbe struct{ HTTPGet struct{ Path string } }
		}
		Volumes []struct {
			Name                  string
			Secret                struct{ SecretName string }
			PersistentVolumeClaim struct{ ClaimName string }
		}
	}
}

type secret struct{ Data map[string][]byte }

// A process is a running pod.
type process struct {
	*daemon.Daemon
	pod
	door  *door
	ready bool
}

// A kubelet runs each pod as a process with the pod's arguments. It changes only what one machine
// needs changed: the paths of volumes, the port to listen on, and pods' DNS names, which become doors.
// It acts only within sync.
type kubelet struct {
	*controlPlane
	binary    daemon.Binary
	volumes   string
	doors     map[string]*door // by DNS name and port
	processes map[string]*process
}

func newKubelet(t *testing.T) *kubelet {
	binary, err := daemon.Build(t.TempDir())
	check(t, err)
	return &kubelet{startControlPlane(t), binary, t.TempDir(), map[string]*door{}, map[string]*process{}}
}

// sync brings the processes into line with the pods, probes each, and returns how many are ready.
func (k *kubelet) sync() (ready int) {
	pods := get[struct{ Items []pod }](k.controlPlane, core+"/pods").Items
	for name, p := range k.processes {
		if !slices.ContainsFunc(pods, func(wanted pod) bool { return wanted.Metadata == p.Metadata }) {
			k.stop(p)
			delete(k.processes, name)
		}
	}
	for _, wanted := range pods {
		if k.processes[wanted.Metadata.Name] == nil {
			k.processes[wanted.Metadata.Name] = k.start(wanted)
		}
		if k.probe(k.processes[wanted.Metadata.Name]) {
			ready++
		}
	}
	return ready
}

func (k *kubelet) stop(p *process) {
	if err := p.Stop(); err != nil && !strings.Contains(p.Logs(), "was removed from its cluster") {
		k.t.Errorf("%s did not stop cleanly: %v", p.Metadata.Name, err)
	}
	p.door.behind.Store(nil)
}

var podAddress = regexp.MustCompile(`[a-z0-9.-]+\.svc:5672`)

func (k *kubelet) start(wanted pod) *process {
	container, mounts := wanted.Spec.Containers[0], k.mount(wanted)
	if container.Args[0] != "serve" {
		k.t.Fatalf("the arguments are %q", container.Args)
	}
	d := k.binary.Prepare(k.t)
	for _, arg := range container.Args[1:] {
		arg = strings.NewReplacer("$(POD_NAME)", wanted.Metadata.Name, "--listen=:5672", "--listen=127.0.0.1:0").Replace(arg)
		arg = podAddress.ReplaceAllStringFunc(mounts.Replace(arg), func(name string) string { return k.door(name).address })
		d.Flags = append(d.Flags, arg)
	}
	check(k.t, d.Launch())
	listening, err := d.WaitLog(`listening for peers".*?"port":"(.*?)"`)
	check(k.t, err)
	d.Address = listening[1]
	p := &process{Daemon: d, pod: wanted, door: k.door(k.dnsName(wanted))}
	p.door.behind.Store(&d.Address)
	k.report(p)
	return p
}

// dnsName returns the name that the cluster's DNS would give a pod from its start.
func (k *kubelet) dnsName(p pod) string {
	service := get[struct {
		Spec struct {
			ClusterIP                string
			PublishNotReadyAddresses bool
		}
	}](k.controlPlane, core+"/services/"+p.Spec.Subdomain).Spec
	if service.ClusterIP != "None" || !service.PublishNotReadyAddresses {
		k.t.Fatalf("a pod that is not ready gets no name from the service %+v", service)
	}
	return fmt.Sprintf("%s.%s.%s.svc:5672", p.Spec.Hostname, p.Spec.Subdomain, namespace)
}

// mount makes a directory for each volume, and returns what turns the container's paths into theirs.
func (k *kubelet) mount(p pod) *strings.Replacer {
	dirs := map[string]string{}
	for _, volume := range p.Spec.Volumes {
		dir := k.t.TempDir()
		if claim := volume.PersistentVolumeClaim.ClaimName; claim != "" {
			bound := get[struct{ Metadata struct{ UID string } }](k.controlPlane, core+"/persistentvolumeclaims/"+claim)
			dir = filepath.Join(k.volumes, bound.Metadata.UID)
			check(k.t, os.MkdirAll(filepath.Join(dir, "lost+found"), 0o700))
		} else {
			for key, value := range get[secret](k.controlPlane, core+"/secrets/"+volume.Secret.SecretName).Data {
				check(k.t, os.WriteFile(filepath.Join(dir, key), value, 0o644))
			}
		}
		dirs[volume.Name] = dir
	}
	var pairs []string
	for _, mount := range p.Spec.Containers[0].VolumeMounts {
		pairs = append(pairs, "="+mount.MountPath, "="+dirs[mount.Name])
	}
	return strings.NewReplacer(pairs...)
}

// probe takes one failure for a pod that is not ready, as a kubelet takes three.
func (k *kubelet) probe(p *process) bool {
	ready := false
	if p.door.behind.Load() != nil {
		if answer, err := http.Get("http://" + p.Address + p.Spec.Containers[0].ReadinessProbe.HTTPGet.Path); err == nil {
			ready = answer.Body.Close() == nil && answer.StatusCode == http.StatusOK
		}
	}
	if ready != p.ready {
		p.ready = ready
		k.report(p)
	}
	return ready
}

// report is refused if the pod has just been deleted, which the next sync sees.
func (k *kubelet) report(p *process) {
	k.call(http.MethodPatch, core+"/pods/"+p.Metadata.Name+"/status", fmt.Sprintf(
		`{"metadata": {"uid": %q}, "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": %q}]}}`,
		p.Metadata.UID, map[bool]string{true: "True", false: "False"}[p.ready]))
}

// A door is a pod's stable address. It passes connections on to the pod's process, if there is one.
type door struct {
	address string
	behind  atomic.Pointer[string]
}

func (k *kubelet) door(name string) *door {
	if d := k.doors[name]; d != nil {
		return d
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(k.t, err)
	k.t.Cleanup(func() { _ = listener.Close() })
	d := &door{address: listener.Addr().String()}
	k.doors[name] = d
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go d.pass(conn)
		}
	}()
	return d
}

// pass ends when either side does, and so at the latest with the process.
func (d *door) pass(from net.Conn) {
	defer from.Close()
	address := d.behind.Load()
	if address == nil {
		return
	}
	to, err := net.Dial("tcp", *address)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}()
	_, _ = io.Copy(from, to)
}

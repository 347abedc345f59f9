package faults

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/integration/internal/daemon"
)

var sharedBuild daemon.Shared

func TestMain(m *testing.M) {
	defer sharedBuild.Remove()
	m.Run()
}

func binary(t testing.TB) daemon.Binary { return sharedBuild.Binary(t) }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually polls for a state of which the broker gives no signal.
func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(daemon.Patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}

func await[T any](t testing.TB, what string, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(daemon.Patience):
		t.Fatalf("waited in vain for %s", what)
	}
	return value
}

func contains(t testing.TB, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Fatalf("%q is not in: %.2000s", word, text)
		}
	}
}

// run requires the command line to end with a status, and returns all that it printed.
func run(t testing.TB, status int, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), daemon.Patience)
	defer cancel()
	cmd := binary(t).Command(ctx, args...)
	out, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited || cmd.ProcessState.ExitCode() != status {
		t.Fatalf("%v: %v, want status %d:\n%s", args, err, status, out)
	}
	return string(out)
}

// startOn starts a broker on a given data directory.
func startOn(t testing.TB, data string, flags ...string) *daemon.Daemon {
	t.Helper()
	d := binary(t).Prepare(t, flags...)
	d.Data = data
	d.Restart(t)
	return d
}

// call makes a request as guest. Its status is 0 if there was no answer.
func call(d *daemon.Daemon, method, path string, body io.Reader) (status int, answer []byte) {
	request, err := http.NewRequest(method, "http://guest:guest@"+d.Address+path, body)
	if err != nil {
		return 0, []byte(err.Error())
	}
	request.Close = true
	response, err := (&http.Client{Timeout: daemon.Patience}).Do(request)
	if err == nil {
		defer response.Body.Close()
		answer, err = io.ReadAll(response.Body)
	}
	if err != nil {
		return 0, []byte(err.Error())
	}
	return response.StatusCode, answer
}

// expectHTTP requires a status, and returns the answer.
func expectHTTP(t testing.TB, d *daemon.Daemon, want int, method, path, body string) string {
	t.Helper()
	status, answer := call(d, method, path, strings.NewReader(body))
	if status != want {
		t.Fatalf("%s %.200s: %d %.300s, want %d", method, path, status, answer, want)
	}
	return string(answer)
}

func secretFlag(t testing.TB) string {
	path := filepath.Join(t.TempDir(), "secret")
	check(t, os.WriteFile(path, []byte("the secret of this test's cluster"), 0o600))
	return "--cluster-secret-file=" + path
}

// A group is a cluster whose nodes joined the first.
type group []*daemon.Daemon

func startGroup(t testing.TB, dirs ...string) group {
	t.Helper()
	secret := secretFlag(t)
	g := group{startOn(t, dirs[0], secret, daemon.Founder)}
	for _, dir := range dirs[1:] {
		g = append(g, startOn(t, dir, secret, "--join", g[0].Address))
	}
	g.awaitHealth(t)
	return g
}

func (g group) without(d *daemon.Daemon) group {
	return slices.DeleteFunc(slices.Clone(g), func(other *daemon.Daemon) bool { return other == d })
}

type clusterStatus struct {
	Leader  string
	Members []memberStatus
}

type memberStatus struct {
	Voter, Running bool
	Lag            int
	MissingPacks   int `json:"missing_packs"`
}

func statusOf(d *daemon.Daemon) (s clusterStatus) {
	_, answer := call(d, http.MethodGet, "/api/cluster", nil)
	_ = json.Unmarshal(answer, &s) // a node that cannot say has no leader
	return s
}

// leader waits until one of the nodes says that it leads.
func (g group) leader(t testing.TB) (leader *daemon.Daemon) {
	t.Helper()
	eventually(t, "a leader", func() bool {
		return slices.ContainsFunc(g, func(d *daemon.Daemon) bool { leader = d; return statusOf(d).Leader == d.Address })
	})
	return leader
}

// awaitHealth waits until the nodes are the cluster's voters, and have all its data.
func (g group) awaitHealth(t testing.TB) {
	t.Helper()
	eventually(t, "a healthy cluster", func() bool {
		s := statusOf(g.leader(t))
		return len(s.Members) == len(g) && !slices.ContainsFunc(s.Members, func(m memberStatus) bool {
			return m != memberStatus{Voter: true, Running: true}
		})
	})
}

// files returns the contents of each file under dir.
func files(t testing.TB, dir string) map[string][]byte {
	t.Helper()
	all := map[string][]byte{}
	check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			all[path], err = os.ReadFile(path)
		}
		return err
	}))
	return all
}

// flipIn flips a bit in each place where a file has the given bytes.
func flipIn(t testing.TB, path string, mark []byte) (places int) {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	check(t, err)
	defer file.Close()
	for at := bytes.Index(data, mark); at >= 0; at = bytes.Index(data, mark) {
		data[at] ^= 4
		_, err = file.WriteAt(data[at:at+1], int64(at))
		check(t, err)
		places++
	}
	return places
}

func packsOf(t testing.TB, d *daemon.Daemon) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(d.Data, "blobs", "pack.*"))
	check(t, err)
	return paths
}

package main

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloakroom-mq/cloakroom/broker"
	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
)

func restoreAnn(dir, input string) error {
	c := restoreAdminCommand{Data: dir}
	c.User = "ann"
	return c.Run(&cli.Env{Stdin: strings.NewReader(input), Stdout: io.Discard, Stderr: io.Discard})
}

func expectStatus(t *testing.T, want int, method, url, user, password string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	if err != nil {
		t.Fatal(err)
	}
	request.SetBasicAuth(user, password)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != want {
		t.Fatalf("%s %s as %s: got %s, want %d", method, url, user, response.Status, want)
	}
}

func requestsIn(dir string) []string {
	paths, _ := filepath.Glob(filepath.Join(dir, "restore-admin-*")) // the pattern is well formed
	return paths
}

func TestAnAdministratorIsRestoredOnceInAStoppedNode(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	if err := restoreAnn(dir, "secret\n"); cli.CodeOf(err) != cli.Usage {
		t.Fatalf("in an empty directory: got %v", err)
	}
	b := brokertest.New(t, brokertest.OnDisk(), brokertest.WithConfig(func(c *broker.Config) { c.DataDir, c.InMemory = dir, false }))
	if err := restoreAnn(dir, "secret\n"); cli.CodeOf(err) != cli.Rejected {
		t.Fatalf("while it runs: got %v", err)
	}
	b.Stop()
	if err := restoreAnn(dir, "\n"); cli.CodeOf(err) != cli.Usage || len(requestsIn(dir)) > 0 {
		t.Fatalf("with no password: got %v", err)
	}
	if err := restoreAnn(dir, "secret\n"); err != nil {
		t.Fatal(err)
	}
	path := requestsIn(dir)[0]
	request, err := os.ReadFile(path)
	if err != nil || strings.Contains(string(request), "secret") {
		t.Fatalf("the request is %s, %v", request, err)
	}
	b.Restart()
	expectStatus(t, http.StatusNoContent, http.MethodDelete, b.HTTP+"/api/users/ann", "ann", "secret")

	// As after a crash between the commit and the deletion of the file.
	if err := os.WriteFile(path, request, 0o600); err != nil {
		t.Fatal(err)
	}
	b.Restart()
	expectStatus(t, http.StatusNotFound, http.MethodGet, b.HTTP+"/api/users/ann", "guest", "guest")
	if left := requestsIn(dir); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}

func TestAFollowerHasItsLeaderRestoreAnAdministrator(t *testing.T) {
	t.Parallel()
	// The kit makes each member's directory with t.TempDir, beside this one.
	parent := filepath.Dir(t.TempDir())
	c := brokertest.NewCluster(t, 3)
	follower := (c.Leader() + 1) % 3
	c.Stop(follower)
	dirs, err := filepath.Glob(filepath.Join(parent, "*"))
	if err != nil {
		t.Fatal(err)
	}
	var restored []string
	for _, dir := range dirs {
		if restoreAnn(dir, "secret") == nil {
			restored = append(restored, dir)
		}
	}
	if len(restored) != 1 {
		t.Fatalf("one node is stopped, and the command worked in %v", restored)
	}
	c.Restart(follower)
	c.WaitReady()
	for _, base := range c.HTTP {
		expectStatus(t, http.StatusOK, http.MethodGet, base+"/api/users", "ann", "secret")
	}
	if left := requestsIn(restored[0]); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}

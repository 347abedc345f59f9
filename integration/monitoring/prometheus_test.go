//go:build prometheus

package monitoring

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const patience = time.Minute

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A prometheus is the base URL of a server.
type prometheus string

// startPrometheus scrapes each of the pages on every node, with a job for each.
func startPrometheus(t *testing.T, nodes []string, pages map[string]string) prometheus {
	targets := must(json.Marshal(nodes))(t)
	config := fmt.Sprintf("global: {scrape_interval: 1s, evaluation_interval: 1s}\nrule_files: [%q]\nscrape_configs:\n", must(filepath.Abs(alertsFile))(t))
	for job, page := range pages {
		u := must(url.Parse(page))(t)
		config += fmt.Sprintf("- {job_name: %s, metrics_path: %s, params: %s, basic_auth: {username: guest, password: guest}, static_configs: [{targets: %s}]}\n",
			job, u.Path, must(json.Marshal(u.Query()))(t), strings.ReplaceAll(string(targets), "http://", ""))
	}
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(config), 0o600))

	// This version does not say which port it was given, so the test takes one for it.
	port := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	check(t, port.Close())
	log := must(os.Create(filepath.Join(dir, "log")))(t)
	cmd := exec.CommandContext(t.Context(), "prometheus", "--web.listen-address", port.Addr().String())
	cmd.Dir, cmd.Stderr = dir, log
	check(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // it has been killed
		_ = log.Close()
	})
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		text := string(must(os.ReadFile(log.Name()))(t))
		switch {
		case strings.Contains(text, "level=error") || time.Now().After(deadline):
			t.Fatalf("Prometheus did not start:\n%s", text)
		case strings.Contains(text, "Server is ready") && strings.Contains(text, "TLS is disabled"): // the latter follows the bind
			return prometheus("http://" + port.Addr().String())
		}
	}
}

func ask[T any](t *testing.T, p prometheus, path string) T {
	t.Helper()
	response := must(http.DefaultClient.Do(must(http.NewRequestWithContext(t.Context(), http.MethodGet, string(p)+"/api/v1/"+path, nil))(t)))(t)
	defer response.Body.Close()
	var answer struct {
		Data  T
		Error string
	}
	check(t, json.NewDecoder(response.Body).Decode(&answer))
	if answer.Error != "" {
		t.Fatalf("%s: %s", path, answer.Error)
	}
	return answer.Data
}

// await waits until the query has a result. Prometheus gives no signal.
func (p prometheus) await(t *testing.T, query string) {
	t.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		if len(ask[struct{ Result []struct{} }](t, p, "query?query="+url.QueryEscape(query)).Result) > 0 {
			return
		}
	}
	t.Fatalf("no result for %s", query)
}

package integration

import (
	"strings"
	"testing"
)

func TestAnOperatorWorksOnANodeThatStartsLowOnMemory(t *testing.T) {
	t.Parallel()
	d := binary(t).Start(t)
	c := dial(t, d.URL())
	c.send(c.queue("q", nil), "one", "two")
	d.Env = []string{"GOMEMLIMIT=4MiB"}
	d.Restart(t)
	for _, step := range []struct{ command, want string }{
		{"check", "consumers are refused: low on memory"},
		{"status", "of 4.0 MiB, and has raised the alarm"},
		{"queues declare new", "new declarations are refused"},
		{"queues purge q", "Purged 2 messages"},
		{"queues delete q", "Deleted"},
	} {
		out, err := binary(t).Command(t.Context(), append(strings.Fields(step.command), "--url", d.URL())...).CombinedOutput()
		if !strings.Contains(string(out), step.want) {
			t.Errorf("%s: got %q, %v; want %q", step.command, out, err, step.want)
		}
	}
}

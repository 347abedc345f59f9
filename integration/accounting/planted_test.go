//go:build planted

package accounting

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/cloakroom-mq/cloakroom/integration/internal/daemon"
)

// withBugs builds this package's tests once, on a broker that has whichever bug the variable PLANTED names.
func withBugs(t *testing.T) string {
	const apply, removals = "internal/state/messages.go", "internal/leader/removals.go"
	has := func(bug string) string { return fmt.Sprintf("(planted == %q)", bug) }
	edits := []daemon.Edit{
		{File: removals, Old: "if v.removals == 0 {", New: "if v.removals == 0 || " + has("publish") + " {"},
		{
			File: apply, Old: "m.Level() >= Level2 && !slices.ContainsFunc(",
			New: "(c.Whole || !" + has("publish") + ") && !(c.Whole && " + has("dead letter") + ") && !slices.ContainsFunc(",
		},
		{File: apply, Old: "case among(earlier.Stored, q.ID):", New: "case among(earlier.Stored, q.ID) && !" + has("resend") + ":"},
		{File: apply, Old: "m.refer(id, 1, nil)", New: "if " + has("edit") + " { m.refer(id, 0, nil) } else { m.refer(id, 1, nil) }"},
		{
			File: apply, Old: "m.refer(id, envelopes,",
			New: "envelopes := envelopes; if " + has("references") + " { envelopes += copies - 1 }; m.refer(id, envelopes,",
		},
		{
			File: apply, Old: "position := m.Messages.AddInPlaceOf(&q.Messages, msg, t.Replaces)",
			New: "place := t.Replaces; if " + has("retry") + " { place = 0 }; position := m.Messages.AddInPlaceOf(&q.Messages, msg, place)",
		},
		{File: apply, Old: "err == nil && c.Metered", New: "err == nil && c.Metered && !(c.Whole && " + has("quota") + ")"},
		{File: apply, Old: "len(p.Targets) > 1 &&", New: "len(p.Targets) > 1 && !" + has("copies") + " &&"},
	}
	for _, file := range []string{apply, removals} {
		edits = append(edits,
			daemon.Edit{File: file, Old: "import (", New: `import (planting "os"; `},
			daemon.Edit{File: file, Old: "\"\n)\n", New: "\"\n)\nvar planted = planting.Getenv(\"PLANTED\")\n"},
		)
	}
	return daemon.PatchTests(t, "./integration/accounting", edits...)
}

func TestTheLedgerCatchesPlantedBugs(t *testing.T) {
	program := withBugs(t)
	run := func(bug, seeds string) (string, error) {
		cmd := exec.Command(program, "-seeds", seeds)
		cmd.Env = append(os.Environ(), "PLANTED="+bug)
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	if out, err := run("", "2"); err != nil {
		t.Fatalf("with no bug: %v\n%s", err, out)
	}
	for _, bug := range []struct{ title, name, want string }{
		{"a publish to a deleted queue is passed over", "publish", "is confirmed and lost"},
		{"a dead letter to a deleted queue is passed over", "dead letter", "is lost: it has left queue"},
		{"a resend enters the queues that have it", "resend", "is stored twice"},
		{"an edited copy takes no reference", "edit", "names a blob that is gone"},
		{"a fan-out takes references too many", "references", "blobs are alive"},
		{"a retry loses its place in its group", "retry", "before it in its group"},
		{"a transaction is not held to max-bytes", "quota", "past max-bytes"},
		{"a fan-out is not stored once", "copies", "cost more than was stated"},
	} {
		t.Run(bug.title, func(t *testing.T) {
			t.Parallel()
			out, err := run(bug.name, "500")
			if err == nil || !strings.Contains(out, bug.want) {
				t.Fatalf("want a failure with %q, got %v:\n%s", bug.want, err, out)
			}
			t.Log(strings.SplitN(out, "\n", 3)[1])
		})
	}
}

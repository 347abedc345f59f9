//go:build planted

package accounting

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/cloakroom-mq/cloakroom/integration/internal/daemon"
)

func TestTheLedgerCatchesPlantedBugs(t *testing.T) {
	const apply, check = "internal/state/messages.go", "m.Level() >= Level2 && !slices.ContainsFunc("
	for name, bug := range map[string]struct {
		edits []daemon.Edit
		want  string
	}{
		"a publish to a deleted queue is passed over": {[]daemon.Edit{
			{File: "internal/leader/removals.go", Old: "if v.removals == 0 {", New: "if v.removals >= 0 {"},
			{File: apply, Old: check, New: "c.Whole && !slices.ContainsFunc("},
		}, "is confirmed and lost"},
		"a dead letter to a deleted queue is passed over": {
			[]daemon.Edit{{File: apply, Old: check, New: "!c.Whole && !slices.ContainsFunc("}}, "is lost: it has left queue",
		},
		"a resend enters the queues that have it": {
			[]daemon.Edit{{File: apply, Old: "case among(earlier.Stored, q.ID):", New: "case false:"}}, "is stored twice",
		},
		"an edited copy takes no reference": {
			[]daemon.Edit{{File: apply, Old: "m.refer(id, 1, nil)", New: "m.refer(id, 0, nil)"}}, "names a blob that is gone",
		},
		"a fan-out takes references too many": {
			[]daemon.Edit{{File: apply, Old: "m.refer(id, envelopes,", New: "m.refer(id, envelopes+copies-1,"}}, "blobs are alive",
		},
		"a retry loses its place in its group": {
			[]daemon.Edit{{File: apply, Old: "msg, t.Replaces)", New: "msg, 0)"}}, "before it in its group",
		},
		"a transaction is not held to max-bytes": {
			[]daemon.Edit{{File: apply, Old: "err == nil && c.Metered", New: "err == nil && c.Metered && !c.Whole"}}, "past max-bytes",
		},
		"a fan-out is not stored once": {
			[]daemon.Edit{{File: apply, Old: "len(p.Targets) > 1 &&", New: "len(p.Targets) > 1000 &&"}}, "cost more than was stated",
		},
	} {
		t.Run(name, func(t *testing.T) {
			out, err := exec.Command(daemon.PatchTests(t, "./integration/accounting", bug.edits...), "-seeds", "500").CombinedOutput()
			if err == nil || !strings.Contains(string(out), bug.want) {
				t.Fatalf("want a failure with %q, got %v:\n%s", bug.want, err, out)
			}
			t.Log(strings.SplitN(string(out), "\n", 3)[1])
		})
	}
}

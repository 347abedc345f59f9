//go:build linux && disks

package faults

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/cloakroom-mq/cloakroom/integration/internal/daemon"
)

// without is the setting under which the planted build leaves one step out. One build serves for all of them.
func without(step string) string { return "PLANTED_WITHOUT=" + step }

func lacks(step string) string { return fmt.Sprintf(`(os.Getenv("PLANTED_WITHOUT") == %q)`, step) }

// skipped is an edit that makes a call, which returns an error, depend on a condition.
func skipped(file, call, condition string) daemon.Edit {
	return daemon.Edit{File: file, Old: call, New: fmt.Sprintf("func() error { if %s { return nil }; return %s }()", condition, call)}
}

func plantedBuild(t *testing.T) daemon.Binary {
	const raftlog, send = "cluster/internal/raftlog/", "cluster/internal/transport/send.go"
	return daemon.Patch(t,
		daemon.Edit{File: raftlog + "file.go", Old: "Path: path, ", New: "Path: path, NoSync: " + lacks("log") + ", "},
		// The first commit's sync stays, since it is also that of the whole file.
		skipped(raftlog+"tail.go", "durable.SyncData(t.file)", lacks("commit")+" && t.lapEnd > 0 || "+lacks("tail")),
		skipped(raftlog+"tail_read.go", "durable.SyncData(file)", lacks("start")),
		skipped("blobstore/file_writer.go", "w.file.Sync()", lacks("pack")),
		daemon.Edit{File: "internal/state/kv/file.go", Old: "f.bolt.AllocSize = 4 << 20", New: "f.bolt.AllocSize, f.bolt.NoSync = 4<<20, " + lacks("state")},
		skipped(send, "t.local.AwaitDurable(t.ctx, last)", lacks("wait")),
		daemon.Edit{File: send, Old: `"math"`, New: `"math"; "os"`},
	)
}

// catch requires one of 20 attempts to lose messages.
func catch(t *testing.T, attempt func() error) {
	t.Helper()
	for range 20 {
		if err := attempt(); errors.Is(err, errLost) {
			t.Logf("caught: %v", err)
			return
		} else if err != nil {
			t.Fatal(err)
		}
	}
	t.Error("20 cuts did not show the bug")
}

// cutAfterACrashAndAnOpening leaves commits that were written and not synced, as a kill between the
// two does. Then a process opens the log, and so vouches for them, and the power is cut.
func (r *rig) cutAfterACrashAndAnOpening(b daemon.Binary, env string) error {
	r.Env = []string{without("commit")}
	r.Restart(r.t)
	_, ch := dial(r.t, r.Daemon, "kept")
	r.ledger.fill(r.t, ch, 10, all("kept", 100))
	r.Kill()
	opening := b.Command(r.t.Context(), "cluster", "recover", "--yes", "--data", r.Data)
	opening.Env = append(opening.Env, env)
	check(r.t, opening.Run())
	r.cut(1)
	r.Env = nil
	return r.recover()
}

func TestThePowerCutsCatchAMissingSync(t *testing.T) {
	t.Parallel()
	planted := plantedBuild(t)
	for name, bug := range map[string]struct {
		step, moment string
		mayRefuse    bool // to start, where it would otherwise lose messages
	}{
		"of the log":                   {"log", "any moment", true},
		"of a new tail file":           {"tail", "draining the tail file", true},
		"of a commit to the tail file": {"commit", "draining the tail file", true},
		"of a pack":                    {"pack", "any moment", false},
		"of a pack in a reused file":   {"pack", "reusing a pack's file", false},
		"of the state":                 {"state", "trimming", true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, planted)
			// A sound build makes the directory, so that the bug shows in the messages and not in the first start.
			check(t, startOn(t, r.Data).Stop())
			r.disk.remount()
			r.Env = []string{without(bug.step)}
			r.Restart(t)
			catch(t, func() error {
				moments[bug.moment](r)
				err := r.recover()
				if err != nil && bug.mayRefuse && strings.Contains(r.Logs(), "is damaged") {
					return fmt.Errorf("%w, and the broker found its files damaged", errLost)
				}
				return err
			})
		})
	}
	t.Run("of the tail file at a start", func(t *testing.T) {
		t.Parallel()
		r := newRig(t, planted)
		check(t, r.cutAfterACrashAndAnOpening(planted, without("nothing")))
		catch(t, func() error { return r.cutAfterACrashAndAnOpening(planted, without("start")) })
	})
	t.Run("of a follower's commit", func(t *testing.T) {
		t.Parallel()
		catch(t, func() error { return cutTheLeaderOfAPair(startPair(t, planted, without("commit"))) })
	})
	t.Run("of the leader, for which no answer waits", func(t *testing.T) {
		t.Parallel()
		catch(t, func() error { return cutTheLeaderOfAPair(startPair(t, planted, without("wait"))) })
	})
}

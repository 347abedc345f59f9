package accounting

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/blobstore/packs"
	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seeds     = flag.Uint64("seeds", 40, "how many seeds to run")
	duration  = flag.Duration("for", 0, "run further seeds until this much time has passed")
)

const (
	steps        = 1200
	shownHistory = 40
)

func TestEveryMessageIsAccountedFor(t *testing.T) {
	began, total := time.Now(), tally{}
	seed := *firstSeed
	for ; !t.Failed() && (seed < *firstSeed+*seeds || time.Since(began) < *duration); seed++ {
		synctest.Test(t, func(t *testing.T) { simulate(t, seed, total) })
	}
	t.Logf("%d seeds: %v", seed-*firstSeed, total)
	if *seeds < 20 || t.Failed() {
		return
	}
	// A simulation that no longer takes some path would pass whatever that path did.
	for _, path := range []string{
		"confirmed", "returned", "refused", "resent", "committed", "finished", "consumed", "retried or promoted", "dead-lettered", "parked",
		"redriven", "replayed", "expired", "over-limit", "rejected", "duplicate", "purged", "unroutable", "large body", "attachment",
		"first of its group", "streamed", "scheduled", "over quota", "carried", "carried again",
	} {
		if total[path] == 0 {
			t.Errorf("no message was %s", path)
		}
	}
}

// A tally counts the paths that messages have taken.
type tally map[string]int

// A run is one seed's history. It belongs to the test's goroutine: a request runs on a goroutine of
// its own, and hands back a function for this one to call.
type run struct {
	t          *testing.T
	seed       uint64
	random     *rand.Rand
	history    []string
	ledger     *ledger
	complaints lockedText

	// What the seed has chosen for the whole run.
	dir            string
	keepUnroutable bool
	blobExtraTTL   time.Duration

	clock            clock
	store            blobstore.Store
	entries          []entry
	files            int
	leader, follower *leader.Replica
	terms            uint64
	term             *term
	packs            *packs.Manager
	admin            *admin.Admin

	clients     []*client
	connections []*connection // that have a request under way, or are open
}

func simulate(t *testing.T, seed uint64, total tally) {
	r := &run{t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 0)), store: blobstore.NewMemory()}
	r.keepUnroutable, r.blobExtraTTL = r.chance(4), pick(r, 0, time.Minute)
	if r.chance(10) {
		r.dir = t.TempDir()
	}
	r.ledger, r.leader, r.follower = newLedger(r, total), r.openReplica(), r.openReplica()
	defer r.close()
	r.lead()
	r.await("the first definitions", func() error {
		return r.admin.Leader.Define(func(*state.Machine) (*state.Define, error) { return r.firstDefinitions(), nil })
	})
	for _, role := range roles {
		r.clients = append(r.clients, &client{role: role, name: fmt.Sprint(role.name, len(r.clients))})
	}
	commitOdds := pick(r, 3, 5, 12)
	for range steps {
		r.step(commitOdds)
		r.observe()
	}
	r.closeTheBooks()
}

func (r *run) step(commitOdds int) {
	switch {
	case r.chance(commitOdds):
		r.commit()
	case r.chance(15):
		r.sleep(pick(r, time.Millisecond, 6*time.Millisecond, 250*time.Millisecond))
	case r.chance(60):
		r.jump(pick(r, -3*time.Second, 2*time.Second, 10*time.Second, 90*time.Second))
	case r.chance(250):
		r.elect()
	case r.chance(400):
		r.restart()
	default:
		r.act(pick(r, r.clients...))
	}
}

// sleep lets time pass. A timer that fires is not ordered after what the simulation has done, so it
// first passes through the lock that the leader's timers take.
func (r *run) sleep(d time.Duration) {
	r.leader.Lock()
	r.leader.Unlock() //nolint:staticcheck // the empty section is the point
	time.Sleep(d)
	synctest.Wait()
}

func (r *run) jump(by time.Duration) {
	r.note("the clock jumps by %v", by)
	r.clock.jumped.Add(int64(by))
}

// closeTheBooks lets all that is under way end, and then requires that nothing is held, owed or leaked.
func (r *run) closeTheBooks() {
	r.until("some request", func() bool { return !slices.ContainsFunc(r.connections, (*connection).busy) })
	for _, c := range r.clients {
		r.hangUp(c, false)
	}
	r.until("some goodbye", func() bool { return len(r.connections) == 0 })
	r.await("the schedule's end", r.endSchedule)
	r.letTimePass()
	r.ledger.requireUnroutableCounted()
	for _, q := range r.ledger.books.Queues {
		if depth := r.admin.Leader.Depth(q.VHost, q.Name); depth.Held > 0 {
			r.fail("queue %s has %d messages that are held by no one", q.Name, depth.Held)
		}
	}
	r.ledger.requireNoOtherBlobs()
	r.ledger.requireBlobsCounted()
	r.await("the last deletion", func() error { _ = r.operator().DeleteVHost(vhost); return nil }) // which may be gone already
	r.jump(366 * 24 * time.Hour)                                                                   // for the receipts of links
	r.letTimePass()
	r.ledger.requireNoOtherBlobs()
	r.ledger.requireNoRecords()
	r.catchUp(r.follower)
	r.compareReplicas()
}

// letTimePass outlasts every lease. What expires in one round may begin another.
func (r *run) letTimePass() {
	for range 5 {
		r.jump(time.Hour)
		r.sleep(time.Second)
		r.await("what is due", r.admin.Leader.CatchUp)
	}
}

func (r *run) close() {
	r.shutDown()
	synctest.Wait()
	for _, m := range []*state.Machine{r.leader.Machine, r.follower.Machine, r.ledger.books} {
		if err := m.Close(); err != nil && !r.t.Failed() {
			r.t.Error(err)
		}
	}
}

func pick[T any](r *run, choices ...T) T { return choices[r.random.IntN(len(choices))] }

// chance is true once in n times.
func (r *run) chance(n int) bool { return r.random.IntN(n) == 0 }

func (r *run) note(format string, args ...any) {
	r.history = append(r.history, fmt.Sprintf(format, args...))
}

func (r *run) check(err error) {
	if err != nil {
		r.fail("%v", err)
	}
}

// fail shows the last steps, and before them the earlier ones that name the message at fault, if there is one.
func (r *run) fail(format string, args ...any) {
	recent := max(0, len(r.history)-shownHistory)
	var shown []string
	for i, line := range r.history {
		if i >= recent || slices.ContainsFunc(args, func(arg any) bool { m, ok := arg.(*sent); return ok && strings.Contains(line, m.name) }) {
			shown = append(shown, fmt.Sprintf("%6d  %s", i, line))
		}
	}
	r.t.Fatalf("seed %d: %s\n%s\nagain: go test ./integration/accounting -seed %[1]d -seeds 1", r.seed, fmt.Sprintf(format, args...), strings.Join(shown, "\n"))
}

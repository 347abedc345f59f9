package modeltest

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
	"github.com/cloakroom-mq/cloakroom/journal"
	"github.com/cloakroom-mq/cloakroom/queue"
)

var seeds = flag.Uint64("seeds", 24, "how many random histories to check")

// Each step moves the clock by a second, and every wait is a whole number of epochs, which are
// longer than a history. So what different steps set off never falls due at one instant, where
// either order would be right.
const (
	second = 1000
	epoch  = 1000 * second
	steps  = 150
)

func TestQueuesAndJournalsMatchTheModel(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			r := newRun(t, seed)
			for range steps {
				r.step++
				r.advance(second)
				pick(r, actions...)(r)
				r.settle()
				r.compare()
			}
		})
	}
}

// A run does the same to a node and to the model. Messages are published to the queue "work".
type run struct {
	t      *testing.T
	random *rand.Rand
	node   *node
	client *client
	model  *model
	work   *line
	step   int
	held   []heldNote // in order of delivery
	tags   []uint32   // that the spy wants
}

type heldNote struct {
	*note
	tag uint64
}

func pick[T any](r *run, choices ...T) T { return choices[r.random.IntN(len(choices))] }

func newRun(t *testing.T, seed uint64) *run {
	r := &run{t: t, random: rand.New(rand.NewPCG(seed, 0)), node: startNode(t)}
	r.client = r.node.connect()
	r.model = &model{now: r.node.now.Load(), lines: map[string]*line{}}
	r.tags = pick(r, nil, []uint32{0}, []uint32{1, 2})
	r.declare("dead", rules{
		ttl: pick[int64](r, 0, 7*epoch), deadLetterTo: pick(r, "", "work"), maxLength: pick(r, 0, 4), overflow: "drop-head",
	})
	r.declare("work", rules{
		ttl: pick[int64](r, 0, 0, 6*epoch), dedup: pick[int64](r, 0, 3*epoch), maxPriority: pick[uint8](r, 0, 2),
		maxLength: pick(r, 0, 3, 8), overflow: pick(r, "drop-head", "drop-head", "reject-publish", "reject-publish-dlx"),
		deadLetterTo: pick(r, "", "nowhere", "dead", "dead", "dead"),
		delays:       pick(r, nil, nil, []int64{epoch}, []int64{epoch, 3 * epoch}), limit: pick[int64](r, 0, 1, 2),
		journal: pick(r, true, true, false), journalAge: pick[int64](r, 0, 9*epoch), journalBlobBytes: pick[int64](r, 0, 400),
	})
	r.work = r.model.lines["work"]
	return r
}

func (r *run) declare(name string, with rules) {
	r.t.Logf("declare %s %+v", name, with)
	arguments := field.Table(nil).Append("x-overflow", field.String(with.overflow)).Append("x-journal", field.Bool(with.journal))
	for name, n := range map[string]int64{
		"x-message-ttl": with.ttl, "x-dedup-window": with.dedup, "x-max-length": int64(with.maxLength),
		"x-max-priority": int64(with.maxPriority), "x-delivery-limit": with.limit,
		"x-journal-max-age": with.journalAge, "x-journal-max-blob-bytes": with.journalBlobBytes,
	} {
		if n != 0 {
			arguments = arguments.Append(name, field.Int64(n))
		}
	}
	if with.deadLetterTo != "" {
		arguments = arguments.Append("x-dead-letter-exchange", field.String("")).Append("x-dead-letter-routing-key", field.String(with.deadLetterTo))
	}
	var delays []string
	for _, d := range with.delays {
		delays = append(delays, fmt.Sprint(d, "ms"))
	}
	if delays != nil {
		arguments = arguments.Append("x-retry-delays", field.String(strings.Join(delays, ",")))
	}
	r.client.declare(name, arguments)
	r.model.declare(name, with)
}

func (r *run) settle() {
	r.client.settle()
	r.model.settle()
}

func (r *run) setClock(to int64) {
	r.model.now = to
	r.node.now.Store(to)
}

// mayLeap is false if two queues feed "work", as a leap would leave their order open.
func (r *run) mayLeap() bool { return r.model.lines["dead"].deadLetterTo == "" }

func (r *run) advance(by int64) {
	for end := r.model.now + by; r.model.now < end; r.settle() {
		if r.mayLeap() {
			r.setClock(end)
		} else {
			r.setClock(r.model.nextEvent(end))
		}
	}
}

func same[T comparable](t *testing.T, what string, got, want []T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func each[T, U any](items []T, f func(T) U) (mapped []U) {
	for _, item := range items {
		mapped = append(mapped, f(item))
	}
	return mapped
}

// standing is what browsing shows of a message.
type standing struct {
	name                     string
	due, expiresAt, attempts int64
	failures                 int
}

type shownEntry struct {
	name     string
	lookupID uint64
	at       int64
	stripped bool
}

func nameOf(body string) string { return strings.TrimRight(body, ".") }

func (r *run) compare() {
	r.t.Helper()
	for name, l := range r.model.lines {
		for in, want := range map[queue.State][]*note{queue.Ready: l.ready(), queue.Deferred: l.deferred(), queue.Unacked: l.unacked()} {
			same(r.t, fmt.Sprint(in, " in ", name), each(r.client.browse(name, in), func(m admin.QueuedMessage) standing {
				list, _ := header(m.Envelope.Properties, message.HeaderFailures)
				failures, _ := list.Array()
				return standing{string(m.Envelope.Parsed().Type), m.DueAt, m.ExpiresAt, m.Attempts, len(failures)}
			}), each(want, func(n *note) standing {
				return standing{nameOf(n.body), n.due, n.expiresAt, n.attempts, n.failures}
			}))
		}
		same(r.t, "journal of "+name, each(r.client.peek(name), func(e admin.JournalEntry) shownEntry {
			return shownEntry{string(e.Envelope.Parsed().Type), e.LookupID, e.ConsumedAt, e.BodyDropped}
		}), each(l.entries, func(e copyOfNote) shownEntry {
			return shownEntry{nameOf(e.body), e.lookupID, e.at, e.stripped}
		}))
		queue, err := r.client.session.FindQueue(name)
		check(r.t, err)
		journal, err := r.client.session.FindQueue(name + journal.Suffix)
		check(r.t, err)
		same(r.t, "counts of "+name, []int64{queue.Ready, journal.Ready}, []int64{int64(len(l.ready())), int64(len(l.entries))})
	}
	cursors, err := r.client.session.Cursors("work")
	check(r.t, err)
	var missed []int64
	if r.work.cursor != nil {
		missed = []int64{r.work.missed}
	}
	same(r.t, "entries that the cursor missed", each(cursors, func(c view.Cursor) int64 { return c.Missed }), missed)
	same(r.t, "live blobs", []int64{r.node.liveBlobs()}, []int64{r.model.liveBlobs()})
}

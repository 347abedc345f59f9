package accounting

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore/packs"
	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

const inlineThreshold = 100

// A term is the log of one leadership. The leader's lock guards it while any goroutine runs.
type term struct {
	number   uint64
	appended [][]byte // and not yet applied
	wanted   int      // how many of those the leader has asked to have committed
	done     chan struct{}
}

func (t *term) Term() uint64          { return t.number }
func (t *term) Append(command []byte) { t.appended = append(t.appended, bytes.Clone(command)) }
func (t *term) Commit()               { t.wanted = len(t.appended) }
func (t *term) Done() <-chan struct{} { return t.done }

type entry struct {
	term     uint64
	commands [][]byte
}

// A clock is the simulation's time, with the jumps added.
type clock struct{ jumped atomic.Int64 }

func (c *clock) Now() time.Time { return time.Now().Add(time.Duration(c.jumped.Load())) }

// A lockedText is a log that any goroutine may write.
type lockedText struct {
	mu   sync.Mutex
	text []byte
}

func (l *lockedText) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text = append(l.text, p...)
	return len(p), nil
}

func (l *lockedText) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return string(l.text)
}

// openReplica makes a state, which is in a file in some runs.
func (r *run) openReplica() *leader.Replica {
	var path string
	if r.dir != "" {
		r.files++
		path = filepath.Join(r.dir, fmt.Sprint(r.files, ".db"))
	}
	m, err := state.Open(path)
	r.check(err)
	return leader.NewReplica(m)
}

func (r *run) catchUp(m *leader.Replica) {
	for i := m.Applied(); i < uint64(len(r.entries)); i++ {
		r.check(m.Apply(i+1, r.entries[i].term, r.entries[i].commands))
	}
}

// logCommands makes an entry of the oldest commands of the term, and shows them to the ledger.
func (r *run) logCommands(count int) {
	t := r.term
	commands := t.appended[:count:count]
	t.appended, t.wanted = t.appended[count:], max(0, t.wanted-count)
	r.entries = append(r.entries, entry{t.number, commands})
	for _, command := range commands {
		r.ledger.apply(t.number, command)
	}
}

// commit applies one entry, with some or all of what is waiting, and reports whether there was any.
func (r *run) commit() bool {
	count := r.term.wanted
	if count == 0 {
		return false
	}
	if r.chance(2) {
		count = 1 + r.random.IntN(count)
	}
	r.note("commit %d of %d commands", count, len(r.term.appended))
	r.logCommands(count)
	r.catchUp(r.leader)
	// The leader compares what each command has written with the cost that it stated, and logs any excess as an error.
	if text := r.complaints.String(); text != "" {
		r.fail("%s", text)
	}
	return true
}

// await runs f beside the simulation, and commits or lets time pass until it has returned.
func (r *run) await(what string, f func() error) {
	var err error
	var returned atomic.Bool
	go func() {
		err = f()
		returned.Store(true)
	}()
	r.until(what, returned.Load)
	r.check(err)
}

func (r *run) until(what string, done func() bool) {
	for steps := 0; ; steps++ {
		r.observe()
		switch {
		case done():
			return
		case steps == 5000:
			r.fail("%s never ends", what)
		case !r.commit():
			r.sleep(time.Millisecond)
		}
	}
}

func (r *run) lead() {
	r.terms++
	r.term = &term{number: r.terms, done: make(chan struct{})}
	logger := slog.New(slog.NewTextHandler(&r.complaints, &slog.HandlerOptions{Level: slog.LevelError}))
	var err error
	r.packs, err = packs.New(packs.Config{Store: r.store, ClusterID: "accounting", Catalog: r.leader, Logger: logger})
	r.check(err)
	r.await("the takeover", func() error {
		l, err := leader.Start(leader.Config{
			Replica: r.leader, Packs: r.packs, Clock: &r.clock, Logger: logger, KeepUnroutable: r.keepUnroutable,
			InlineThreshold: inlineThreshold, MaxMessageSize: 1 << 20, BlobTTL: 10 * time.Minute, BlobExtraTTL: r.blobExtraTTL,
		}, r.term)
		if err == nil {
			r.admin = admin.New(l)
		}
		return err
	})
}

// depose ends the term. Some of what its leader had appended may still commit, unknown to it.
func (r *run) depose(clean bool) {
	if clean {
		r.await("the clean stop", func() error { r.admin.Leader.Close(); return nil })
		r.ledger.requireUnroutableCounted()
	}
	r.shutDown()
	r.observe()
	if count := r.random.IntN(len(r.term.appended) + 1); count > 0 {
		r.note("%d commands of the old leader commit", count)
		r.logCommands(count)
	}
	for _, c := range r.clients {
		r.hangUp(c, true)
	}
	r.ledger.endTerm()
}

// shutDown stops the leader at once, and may be called again.
func (r *run) shutDown() {
	if r.term == nil || r.packs == nil {
		return
	}
	close(r.term.done)
	synctest.Wait()
	if r.admin != nil {
		r.admin.Leader.Close()
	}
	r.packs.Close()
	r.admin, r.packs = nil, nil
}

// elect makes the follower the leader, and checks that the two replicas agree.
func (r *run) elect() {
	clean := r.chance(3)
	r.note("election, clean: %v", clean)
	r.depose(clean)
	r.leader, r.follower = r.follower, r.leader
	r.catchUp(r.leader)
	r.catchUp(r.follower)
	r.compareReplicas()
	r.lead()
}

// restart keeps only the leader's last checkpoint, and the log.
func (r *run) restart() {
	clean := r.chance(3)
	r.note("restart, clean: %v", clean)
	r.depose(clean)
	_, _, stream, err := r.leader.Snapshot()
	r.check(err)
	checkpoint, err := io.ReadAll(stream)
	r.check(err)
	r.check(stream.Close())
	r.check(r.leader.Close())
	r.leader = r.openReplica()
	r.check(r.leader.Restore(bytes.NewReader(checkpoint)))
	r.catchUp(r.leader)
	r.lead()
}

func (r *run) compareReplicas() {
	index, want, err := r.leader.Digest()
	r.check(err)
	_, got, err := r.follower.Digest()
	r.check(err)
	if got != want {
		r.fail("the replicas differ after entry %d", index)
	}
}

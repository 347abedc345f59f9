package kv

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

type contents map[string]string

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, path string) *DB {
	t.Helper()
	db, err := Open(path)
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	if db.file != nil {
		db.file.maxScattered = 2 // so that most checkpoints take several transactions
	}
	return db
}

func checkpoint(t testing.TB, db *DB) {
	t.Helper()
	db.Release()
	must(t, db.Freeze())
	must(t, db.Write())
	db.Thaw()
}

func anyRecord(_, _ []byte) error { return nil }

func replace(t testing.TB, db *DB, r *Replacement) {
	t.Helper()
	closeOld, err := db.Replace(r)
	must(t, err)
	closeOld()
}

func read(s *Snapshot) (contents, error) {
	all := contents{}
	return all, s.Each(func(key, value []byte) error {
		all[string(key)] = string(value)
		return nil
	})
}

// A model is a DB beside the maps that it must equal.
type model struct {
	t      *testing.T
	random *rand.Rand
	path   string
	db     *DB

	now, durable contents
	frozen       contents // if a checkpoint is under way
	written      bool
	snapshot     *Snapshot
	pinned       contents
}

func (m *model) key() string { return fmt.Sprintf("%c%03d", 'a'+m.random.IntN(3), m.random.IntN(150)) }

func (m *model) change() {
	key := m.key()
	if m.random.IntN(5) < 2 {
		m.db.Delete([]byte(key))
		delete(m.now, key)
		return
	}
	size := [...]int{0, 1, 20, 20, 300, 300, 300, 1200}[m.random.IntN(8)]
	if m.random.IntN(50) == 0 {
		size = 2 * pageSize
	}
	value := strings.Repeat(string(rune('A'+m.random.IntN(26))), size)
	if _, present := m.now[key]; !present && m.random.IntN(2) == 0 {
		m.db.Add([]byte(key), []byte(value))
	} else {
		m.db.Put([]byte(key), []byte(value))
	}
	m.now[key] = value
}

func (m *model) drain() {
	prefix := m.key()[:m.random.IntN(3)]
	for key := range m.now {
		if strings.HasPrefix(key, prefix) {
			m.db.Delete([]byte(key))
			delete(m.now, key)
		}
	}
}

func (m *model) look() {
	key := m.key()
	expect := func(what string, got []byte, in contents) {
		if want, present := in[key]; present != (got != nil) || string(got) != want {
			m.t.Fatalf("%s(%s) = %.20q, want %.20q, present %t", what, key, got, want, present)
		}
	}
	expect("Get", m.db.Get([]byte(key)), m.now)
	if m.path != "" && m.frozen == nil {
		expect("GetDurable", m.db.GetDurable([]byte(key)), m.durable)
	}
	prefix, limit := m.random.IntN(4), 1+m.random.IntN(200)
	var got, want []string
	m.db.Scan([]byte(key), prefix, func(k, value []byte) bool {
		if got = append(got, string(k)); string(value) != m.now[string(k)] {
			m.t.Fatalf("Scan has a wrong value under %s", k)
		}
		return len(got) < limit
	})
	for _, k := range slices.Sorted(maps.Keys(m.now)) {
		if k >= key && k[:prefix] == key[:prefix] && len(want) < limit {
			want = append(want, k)
		}
	}
	if !slices.Equal(got, want) {
		m.t.Fatalf("Scan(%s, %d) = %v, want %v", key, prefix, got, want)
	}
	must(m.t, m.db.Err())
}

// advance takes the next step of a checkpoint, so that changes and reads come between all of them.
func (m *model) advance() {
	switch {
	case m.frozen == nil:
		must(m.t, m.db.Freeze())
		m.frozen = maps.Clone(m.now)
	case m.written:
		m.db.Thaw()
		m.durable, m.frozen, m.written = m.frozen, nil, false
	case m.path != "" && m.random.IntN(5) == 0:
		m.db.Unfreeze()
		m.frozen = nil
	default:
		must(m.t, m.db.Write())
		m.written = true
	}
}

func (m *model) pin() {
	var err error
	m.snapshot, err = m.db.Snapshot()
	must(m.t, err)
	if m.pinned = m.durable; m.path == "" {
		m.pinned = maps.Clone(m.now)
	}
}

func (m *model) unpin(restore bool) {
	got, err := read(m.snapshot)
	must(m.t, err)
	if !maps.Equal(got, m.pinned) {
		m.t.Fatalf("the snapshot's %d records are not the %d of its checkpoint", len(got), len(m.pinned))
	}
	var stream bytes.Buffer
	must(m.t, m.snapshot.Stream(&stream))
	if size, err := m.snapshot.StreamSize(); err != nil || size != int64(stream.Len()) {
		m.t.Fatalf("StreamSize = %d, %v; the stream has %d bytes", size, err, stream.Len())
	}
	m.snapshot.Close()
	if m.snapshot = nil; restore {
		r, err := m.db.Receive(&stream, anyRecord)
		must(m.t, err)
		replace(m.t, m.db, r)
		m.now, m.durable = got, maps.Clone(got)
	}
}

func (m *model) maintain() {
	switch n := m.random.IntN(6); {
	case n < 2 && m.snapshot == nil:
		m.pin()
	case n < 3 && m.snapshot != nil:
		m.unpin(n == 0)
	case m.path == "":
	case n == 3:
		r, idle, err := m.db.Compact()
		must(m.t, err)
		if idle != (m.snapshot != nil) || idle != (r == nil) {
			m.t.Fatalf("Compact = %v, idle %t, with snapshot %v", r, idle, m.snapshot)
		}
		if r != nil {
			replace(m.t, m.db, r)
		}
	case n == 4:
		_ = m.db.PunchHoles() // not every file system can; what matters is that no record goes
	case m.snapshot == nil:
		must(m.t, m.db.Close())
		m.db, m.now = open(m.t, m.path), maps.Clone(m.durable)
	}
}

func TestTheDBEqualsAMap(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			m := &model{t: t, random: rand.New(rand.NewPCG(seed, 0)), now: contents{}, durable: contents{}}
			if seed > 0 {
				m.path = filepath.Join(t.TempDir(), "state.db")
			}
			m.db = open(t, m.path)
			for range 6000 {
				switch n := m.random.IntN(1000); {
				case n < 1:
					m.drain()
				case n < 40:
					m.advance()
				case n < 70 && m.frozen == nil:
					m.maintain()
				case n < 130:
					m.look()
				case n < 160:
					m.db.Release()
				default:
					m.change()
				}
			}
			dirty := 0
			m.db.active.Scan(func(key string, c change) bool {
				dirty += len(key) + len(c.value) + changeOverhead
				return true
			})
			if m.path != "" && m.db.dirty != dirty {
				t.Errorf("%d bytes are counted, but %d wait", m.db.dirty, dirty)
			}
		})
	}
}

package state

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/state/kv"
	"github.com/cloakroom-mq/cloakroom/journal"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// meta is the one record that describes the others.
type meta struct {
	Format       Level              `cbor:"1,keyasint"`
	Applied      uint64             `cbor:"2,keyasint"`
	Term         uint64             `cbor:"3,keyasint"`
	LastID       uint64             `cbor:"4,keyasint"` // of virtual hosts, queues and key prefixes
	PendingPacks claim.PendingPacks `cbor:"5,keyasint"`
	// LookupFloor is the highest lookup id of any journal that is gone. New journals start above it.
	LookupFloor uint64 `cbor:"6,keyasint"`
	// NextTidy is no later than the first timer or leftover, and 0 if there is none.
	NextTidy int64 `cbor:"7,keyasint"`
	// Deletions counts those that have been remembered.
	Deletions uint64 `cbor:"8,keyasint,omitempty"`
	LastLease uint64 `cbor:"15,keyasint,omitempty"`
	// LastArrival is the highest that a message has been given.
	LastArrival uint64 `cbor:"9,keyasint,omitempty"`
}

var metaKey = []byte{tableMeta}

// A Machine is the state. Its exported fields, and each method that does not say otherwise, need
// the lock. Only Apply changes them.
type Machine struct {
	VHosts   map[string]*VHost
	Users    map[string]*User
	Settings map[string]string
	Queues   map[uint64]*Queue
	Leases   map[uint64]Lease
	// UserLimits has no entry for a user who has none.
	UserLimits map[string]Limits
	// Messages and Entries read what is in queues and journals.
	Messages *queue.Store
	Entries  *journal.Store

	mu   sync.Mutex
	db   *kv.DB
	meta meta

	discards  discardTotals
	condemned map[condemned]bool
	imports   map[uint64]importing

	blobBytes, producerBytes hostSums

	events    Events // of the entry being applied
	redefined chan struct{}

	// What the next checkpoint must write, beside what is in db.
	changedQueues   []*Queue
	changedJournals []*Journal
	changedLogs     []*DiscardLog
	summaryBytes    int // about how much those three come to
	producers       map[string]*producer

	// Of the command being applied.
	now           int64
	change        Change
	result        Result
	writtenBefore Spent

	checkpoints checkpoints
	digests     digests
	level       atomic.Int64 // meta.Format, for readers without the lock
	used        atomic.Bool  // meta.LastID is not 0
}

// FileName is the state's name in a data directory.
const FileName = "state.db"

// Open reads the state in the file at path, which it creates if need be. An empty path keeps the
// state in memory. The caller must Close the machine.
func Open(path string) (*Machine, error) {
	db, err := kv.Open(path)
	if err != nil {
		return nil, err
	}
	m, err := newMachine(db, path)
	if err == nil {
		m.startCheckpoints()
	}
	return m, err
}

// Inspect verifies the whole file at path, and reads the state in it without changing anything.
// The machine applies no entry. The caller must Close it.
func Inspect(path string) (*Machine, error) {
	db, err := kv.Inspect(path)
	if err != nil {
		return nil, err
	}
	return newMachine(db, path)
}

func newMachine(db *kv.DB, path string) (*Machine, error) {
	m := &Machine{db: db, Messages: queue.NewStore(db), Entries: journal.NewStore(db), redefined: make(chan struct{}, 1)}
	c := &m.checkpoints
	c.room, c.path, c.stop = sync.NewCond(m), path, func() {}
	c.relieved = make(chan struct{}, 1)
	c.wanted, c.written, c.failed = make(chan struct{}, 1), make(chan struct{}, 1), make(chan struct{})
	if err := m.load(); err != nil {
		_ = db.Close() // err is the one to report
		return nil, err
	}
	return m, nil
}

// CheckFormat refuses a file that a later release wrote. Any other fault is left for Open to report.
func CheckFormat(path string) error {
	record, err := kv.Peek(path, metaKey)
	if errors.Is(err, kv.ErrLaterFormat) {
		return err
	}
	return checkFormat(path, record)
}

// checkFormat refuses a meta record from a later release. It reads only the one field that never changes.
func checkFormat(where string, record []byte) error {
	var head struct {
		Format Level `cbor:"1,keyasint"`
	}
	if decoding.Unmarshal(record, &head) == nil && head.Format > BuildLevel {
		return fmt.Errorf("%s has format %d, and this build reads up to %d: %w", where, head.Format, BuildLevel, kv.ErrLaterFormat)
	}
	return nil
}

func (m *Machine) load() error {
	defer m.db.Release()
	m.VHosts, m.Users, m.Settings = map[string]*VHost{}, map[string]*User{}, map[string]string{}
	m.Queues, m.producers = map[uint64]*Queue{}, map[string]*producer{}
	m.changedQueues, m.changedJournals, m.changedLogs, m.summaryBytes = nil, nil, nil, 0
	m.meta = meta{Format: level1}
	if err := checkFormat(m.checkpoints.path, m.db.Get(metaKey)); err != nil {
		return err
	}
	loadTable(m, tableMeta, func(stored meta) { m.meta = stored })
	m.checkpoints.durable = m.meta
	m.publishLevel()
	m.used.Store(m.meta.LastID > 0)
	loadTable(m, tableSetting, func(s Setting) { m.Settings[s.Name] = s.Value })
	loadTable(m, tableUser, func(u *User) { m.Users[u.Name] = u })
	loadTable(m, tableVHost, m.addVHost)
	loadTable(m, tablePermission, func(p *Permission) { m.VHosts[p.VHost].Permissions[p.User] = p })
	loadTable(m, tableTopicPermission, m.addTopicPermission)
	loadTable(m, tablePolicy, func(p *Policy) { m.VHosts[p.VHost].Policies[p.Name] = p })
	loadTable(m, tableExchange, m.addExchange)
	loadTable(m, tableQueue, m.addQueue)
	loadTable(m, tableBinding, func(b *Binding) { m.VHosts[b.VHost].Graph.Bind(b.Edge()) })
	loadTable(m, tableJournal, func(j *Journal) { m.VHosts[j.VHost].Journals[j.Queue] = j })
	m.loadSchedules()
	m.loadLimits()
	m.loadUsage()
	m.loadParameters()
	m.loadDiscards()
	m.Leases = map[uint64]Lease{}
	loadTable(m, tableLease, func(l Lease) { m.Leases[l.ID] = l })
	m.condemned, m.imports = map[condemned]bool{}, map[uint64]importing{}
	loadTable(m, tableImport, func(progress importing) { m.imports[progress.ID] = progress })
	loadTable(m, tableCondemned, func(c condemned) { m.condemned[c] = true })
	return m.db.Err()
}

func (m *Machine) addVHost(v *VHost) {
	v.Permissions, v.Policies = map[string]*Permission{}, map[string]*Policy{}
	v.Exchanges, v.Queues, v.Journals = map[string]*Exchange{}, map[string]*Queue{}, map[string]*Journal{}
	v.Schedules, v.Graph = map[string]*Schedule{}, exchange.NewGraph()
	v.Topics = TopicPermissions{}
	v.OperatorPolicies, v.Limits = map[string]*Policy{}, Limits{}
	v.Parameters = map[ParameterName]*Parameter{}
	m.VHosts[v.Name] = v
	for _, x := range builtinExchanges(v.Name) {
		m.addExchange(&x)
	}
}

func (m *Machine) addExchange(x *Exchange) {
	v := m.VHosts[x.VHost]
	v.Exchanges[x.Name] = x
	v.usage.Definitions += x.Weight()
	v.Graph.Declare(x.Name, x.Kind())
	v.Graph.SetHashBy(x.Name, x.hashBy())
}

func (m *Machine) addQueue(q *Queue) {
	q.host = m.VHosts[q.VHost]
	q.host.Queues[q.Name], m.Queues[q.ID] = q, q
	q.countAs(q.bytes())
	q.host.usage.Definitions += q.Weight()
	q.host.usage.MessageIDs += q.MessageIDs * MessageIDBytes
}

func (m *Machine) newID() uint64 {
	m.meta.LastID++
	m.used.Store(true)
	return m.meta.LastID
}

// Lock takes the lock.
func (m *Machine) Lock() { m.mu.Lock() }

// Unlock lets it go. Envelopes that were read under it must not be used afterwards.
func (m *Machine) Unlock() {
	m.db.Release()
	if err := m.db.Err(); err != nil {
		m.fail(err)
	}
	m.mu.Unlock()
}

// Pace is for a long loop that only reads, and is called with the count of its steps so far. Now and
// then it lets the lock go for a moment, after which the state may be different.
func (m *Machine) Pace(steps int) {
	const stepsPerHold = 4096
	if steps%stepsPerHold == stepsPerHold-1 {
		m.Unlock()
		runtime.Gosched()
		m.Lock()
	}
}

// Err returns the failure of the file, if there has been one. What was read since is incomplete.
func (m *Machine) Err() error { return cmp.Or(m.checkpoints.err, m.db.Err()) }

// IsNew reports whether nothing has ever been defined. It needs no lock.
func (m *Machine) IsNew() bool { return !m.used.Load() }

// Term returns that of the last entry applied.
func (m *Machine) Term() uint64 { return m.meta.Term }

// User returns the named user, or nil. A User is replaced, never changed. It takes the lock.
func (m *Machine) User(name string) *User {
	m.Lock()
	defer m.Unlock()
	return m.Users[name]
}

// Setting returns the value of one, or "". It takes the lock.
func (m *Machine) Setting(name string) string {
	m.Lock()
	defer m.Unlock()
	return m.Settings[name]
}

// Applied returns the index of the last entry applied. It takes the lock.
func (m *Machine) Applied() uint64 {
	m.Lock()
	defer m.Unlock()
	return m.meta.Applied
}

// AppliedTerm returns the term of the last entry applied. It takes the lock.
func (m *Machine) AppliedTerm() uint64 {
	m.Lock()
	defer m.Unlock()
	return m.meta.Term
}

// keptPuts is how many the reused Change keeps room for. A large transaction's would stay in memory for good.
const keptPuts = 64

// Apply carries out one entry of the log, and returns what has happened, which is valid until the next.
// If too much is unwritten it first waits, and lets the lock go meanwhile.
func (m *Machine) Apply(index, term uint64, commands [][]byte) (*Events, error) {
	m.awaitRoom()
	m.events.reset()
	for _, command := range commands {
		if err := m.Err(); err != nil {
			return nil, err
		}
		if err := m.applyCommand(command); err != nil {
			m.fail(fmt.Errorf("entry %d of the log: %w", index, err))
		}
		m.events.Results = append(m.events.Results, m.result)
		m.checkpoints.logBytes += len(command)
	}
	if err := m.Err(); err != nil {
		return nil, err
	}
	m.meta.Applied, m.meta.Term = index, term
	m.change.Reset() // it points into the entry
	if cap(m.change.Puts) > keptPuts {
		m.change = Change{}
	}
	m.cutIfAsked()
	m.scheduleCheckpoint()
	return &m.events, nil
}

func (m *Machine) rewriteQueue(q *Queue) {
	q.countAs(q.bytes())
	if !q.changed {
		q.changed, m.changedQueues = true, append(m.changedQueues, q)
		m.summaryBytes += int(q.SummaryCost().Size())
	}
}

package kv

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/cloakroom-mq/cloakroom/internal/system/remedy"
)

// ErrDamaged means that stored state fails its checksum, or is not a database at all.
var ErrDamaged = errors.New("damaged")

// ErrLaterFormat means that a later release wrote the state.
var ErrLaterFormat = errors.New("run the release that wrote it, or a later one")

const (
	// pageSize holds a few of the largest inline messages. bbolt makes a system call for each page.
	pageSize = 16 << 10
	// bucketName carries the version of this package's format: one bucket of checksummed values,
	// whose sequence number is their tally.
	bucketName   = bucketFamily + "1"
	bucketFamily = "records.v"
	// verifyAtOpenBytes is the largest file that is verified whole before it is used.
	verifyAtOpenBytes = 256 << 20
)

type file struct {
	path     string
	bolt     *bbolt.DB
	raw      *os.File     // bbolt's own
	verified bool         // whole, when it was opened
	mapping  mapping      // zero if it is open only for reading
	step     atomic.Int64 // that of its mapping, as last measured

	// These belong to whoever runs the checkpoints. remainder is its weight in the tally, and 0 if there is none.
	remainder    uint64
	maxScattered int

	mu   sync.Mutex
	pins map[*bbolt.Tx]bool // the transactions of open snapshots
}

func options() *bbolt.Options {
	return &bbolt.Options{Timeout: 100 * time.Millisecond, FreelistType: bbolt.FreelistMapType, PageSize: pageSize}
}

// openFile opens the file at path as it is.
func openFile(path string, readOnly bool) (*file, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	f := &file{maxScattered: scatteredPages, path: path, pins: map[*bbolt.Tx]bool{}}
	if info.Size() < 4*pageSize { // bbolt would take an empty one for a new database
		return nil, f.damage(nil, fmt.Errorf("the file has only %d bytes", info.Size()))
	}
	if readOnly {
		err = f.open(true, 0)
	} else {
		err = f.openForWriting(info.Size())
	}
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, fmt.Errorf("%s is in use by another process: stop it, or choose another data directory", path)
	case errors.Is(err, bolterrors.ErrInvalid), errors.Is(err, bolterrors.ErrChecksum), errors.Is(err, bolterrors.ErrVersionMismatch):
		return nil, f.damage(nil, err)
	case err != nil:
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	f.bolt.AllocSize = 4 << 20
	return f, nil
}

func (f *file) openForWriting(length int64) error {
	var used int64
	f.mapping, used = prepare(f.path, length)
	err := f.open(false, f.mapping.reserve(used))
	// Windows may find no room or memory for so long a map. bbolt has by then lengthened the file.
	if f.mapping.lengthens && err != nil && !errors.Is(err, bolterrors.ErrTimeout) {
		if err = os.Truncate(f.path, length); err == nil {
			err = f.open(false, 0)
		}
	}
	if err == nil {
		f.measureStep()
	}
	return err
}

func (f *file) open(readOnly bool, mapBytes int) error {
	o := options()
	o.ReadOnly, o.InitialMmapSize = readOnly, mapBytes
	o.OpenFile = func(name string, flag int, mode fs.FileMode) (_ *os.File, err error) {
		f.raw, err = os.OpenFile(name, flag, mode)
		return f.raw, err
	}
	return f.guard(func() (err error) {
		f.bolt, err = bbolt.Open(f.path, 0o600, o)
		return err
	})
}

// inspect opens the file at path for reading, and checks its format and, if it has at most limit
// bytes, all that is in it. Until it is opened for writing, bbolt trusts no page without a checksum.
func inspect(path string, limit int64) (*file, error) {
	f, err := openFile(path, true)
	if err != nil {
		return nil, err
	}
	s, err := f.snapshot()
	if err == nil {
		f.verified = s.tree.Size() <= limit
		if f.verified {
			err = s.Each(func(_, _ []byte) error { return nil })
		} else {
			err = s.tree.walk(nil)
		}
		s.Close()
	}
	if err != nil {
		return nil, errors.Join(err, f.close())
	}
	return f, nil
}

// pinned reports whether a snapshot is open.
func (f *file) pinned() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.pins) > 0
}

// close does not wait for snapshots, whose readers may have stalled. Their next read fails.
func (f *file) close() error {
	f.mu.Lock()
	for tx := range f.pins {
		_ = tx.Rollback() // fails only if already ended
	}
	clear(f.pins)
	f.mu.Unlock()
	var used int64
	if f.mapping.lengthens {
		_ = f.bolt.View(func(tx *bbolt.Tx) error { // fails only once closed, when the name may be another file's
			used = tx.Size()
			return nil
		})
	}
	err := f.bolt.Close()
	if err == nil && used > 0 {
		_ = os.Truncate(f.path, used) // a file that stays long is just as sound
	}
	return err
}

// guard turns the panics with which bbolt meets a damaged page into an error.
func (f *file) guard(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = f.damage(nil, fmt.Errorf("%v", cause))
		}
	}()
	return use()
}

func (f *file) damage(key []byte, cause error) error {
	where := "the state in memory"
	if f != nil {
		where = f.path
	}
	if key != nil {
		cause = fmt.Errorf("record %.40x: %w", key, cause)
	}
	return fmt.Errorf("%s is %w (%w): %s", where, ErrDamaged, cause, remedy.Damage)
}

func (f *file) verify(key, sealed []byte) ([]byte, error) {
	value, err := unseal(key, sealed)
	if err != nil {
		return nil, f.damage(key, err)
	}
	return value, nil
}

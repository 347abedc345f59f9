package rest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"
)

const (
	// What cannot seek is recorded, so that an upload can start again: this much in memory, and the
	// rest in a temporary file.
	recordInMemory = 1 << 20
	// trustLengthFrom passes over the made-up sizes of files such as those in /proc.
	trustLengthFrom = 1 << 20
)

// A replay is a stream that can be read again from its start.
type replay interface {
	io.Reader
	rewind() error
	// length returns how many bytes it will yield from its start, or -1 if that is not known.
	length() int64
	discard()
}

// A Spool says where streams that cannot seek are recorded.
type Spool struct {
	Dir string // "" for the system's
	Off bool   // only in memory
}

// replayable finds out now whether r can be recorded, and not at the first cut, which may be months away.
func (s Spool) replayable(ctx context.Context, r io.Reader, logger *slog.Logger) (replay, error) {
	if seeker, start := Seekable(r); seeker != nil {
		return seeking{seeker, start}, nil
	}
	record := &recording{source: r, logger: logger}
	if s.Off {
		return record, nil
	}
	noFile := record.openTail(s.Dir)
	if noFile == nil {
		return record, nil
	}
	var err error
	if stuck := Await(ctx, r, func() { _, err = io.CopyN(io.Discard, record, recordInMemory+1) }); stuck != nil {
		return nil, stuck
	}
	switch {
	case err == nil:
		return nil, fmt.Errorf("a stream that cannot seek needs a temporary copy to outlast a failover, and none can be made (%w): "+
			"send a file, point TMPDIR at a folder that can be written, or in Go set Data.TempDir or Data.NoTempFile", noFile)
	case !record.ended:
		return nil, fmt.Errorf("read the stream: %w", err)
	}
	return record, nil // it is all in memory
}

type seeking struct {
	io.ReadSeeker
	start int64
}

func (s seeking) rewind() error {
	_, err := s.Seek(s.start, io.SeekStart)
	return err
}

func (s seeking) length() int64 {
	end, err := s.Seek(0, io.SeekEnd)
	if err != nil || end-s.start < trustLengthFrom {
		return -1
	}
	return end - s.start
}

func (seeking) discard() {}

// A recording keeps what it has read from its source. Its lock lets discard run beside a Read that
// is stuck in the source.
type recording struct {
	source io.Reader
	logger *slog.Logger
	ended  bool // a terminal would wait for more if it were read again

	mu           sync.Mutex
	head         []byte
	tail         *os.File // what follows head
	size, offset int64
	lost         error // why the record is incomplete
}

func (r *recording) Read(p []byte) (int, error) {
	if n, err := r.replay(p); n > 0 || err != nil {
		return n, err
	}
	if r.ended {
		return 0, io.EOF
	}
	n, err := r.source.Read(p)
	r.ended = err == io.EOF
	r.record(p[:n])
	return n, err
}

func (r *recording) replay(p []byte) (n int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if inHead := int64(len(r.head)); r.offset < inHead {
		n = copy(p, r.head[r.offset:])
	} else if r.offset < r.size {
		n, err = r.tail.ReadAt(p[:min(int64(len(p)), r.size-r.offset)], r.offset-inHead)
	}
	r.offset += int64(n)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF // someone shortened the file, and that must not pass for the stream's end
	}
	return n, err
}

func (r *recording) record(p []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.size += int64(len(p))
	r.offset = r.size
	switch {
	case r.lost != nil:
	case r.size <= recordInMemory:
		r.head = append(r.head, p...)
	case r.tail == nil:
		r.giveUp(errors.New("with Data.NoTempFile, only the first 1 MiB of a stream that cannot seek is kept"))
	default:
		// The upload may still succeed, and what was read from the stream cannot be put back.
		if _, err := r.tail.WriteAt(p, r.size-int64(len(p)+len(r.head))); err != nil {
			r.logger.Warn("cloakroom: an upload goes on without its temporary copy, and fails if it is cut", "error", err)
			r.giveUp(fmt.Errorf("keep a copy of the stream: %w", err))
		}
	}
}

func (r *recording) openTail(dir string) error {
	tail, err := os.CreateTemp(dir, "cloakroom-upload-")
	if err != nil {
		return err
	}
	_ = os.Remove(tail.Name()) // so that a crash leaves nothing, where the system allows it
	r.tail = tail
	if _, err = tail.WriteAt([]byte{0}, 0); err != nil { // a full disk still has room for an empty file
		r.giveUp(nil)
	}
	return err
}

func (r *recording) giveUp(reason error) {
	if r.tail != nil {
		_ = r.tail.Close()
		_ = os.Remove(r.tail.Name())
	}
	r.head, r.tail, r.lost = nil, nil, reason
}

func (r *recording) rewind() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.offset = 0
	return r.lost
}

func (*recording) length() int64 { return -1 }

func (r *recording) discard() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.giveUp(os.ErrClosed)
}

func (r *recording) Close() error {
	r.discard()
	return nil
}

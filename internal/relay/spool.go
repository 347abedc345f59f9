package relay

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"errors"
	"io"
	"math"
	"os"
	"sync"
	"sync/atomic"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
)

const (
	// A body of up to smallBytes is kept in one piece. A larger one takes chunks of that size while the node has
	// fewer than maxChunks in use, and from there on goes to a file.
	smallBytes = 64 << 10
	maxChunks  = 1024
)

type chunk = [smallBytes]byte

// A spool is the room in which a node keeps the bodies that await their confirms. It is safe for concurrent use.
type spool struct {
	dir    string
	chunks sync.Pool
	inUse  atomic.Int64
}

func (s *spool) takeChunk() *chunk {
	if s.inUse.Add(1) > maxChunks {
		s.inUse.Add(-1)
		return nil
	}
	if c, ok := s.chunks.Get().(*chunk); ok {
		return c
	}
	return new(chunk)
}

// kept is a body, or as much of it as has come.
type kept struct {
	small []byte

	spool  *spool // nil for a small one
	chunks []*chunk
	filled int // bytes of the chunks
	tail   *spoolFile
	err    error // why the rest could not be kept
}

// begin returns a copy of the properties, with which a small body shares its memory.
func (k *kept) begin(s *spool, size uint64, properties []byte) []byte {
	if size > smallBytes {
		k.spool = s
		return bytes.Clone(properties)
	}
	both := append(make([]byte, 0, len(properties)+int(size)), properties...)
	k.small = both[len(both):]
	return both[:len(both):len(both)]
}

func (k *kept) isSmall() bool { return k.spool == nil }

// write never fails the publish. What cannot be kept matters only if the leader changes before the confirm.
func (k *kept) write(part []byte) {
	if k.isSmall() {
		k.small = append(k.small, part...)
		return
	}
	for len(part) > 0 && k.tail == nil && k.err == nil {
		if k.filled == len(k.chunks)*smallBytes {
			c := k.spool.takeChunk()
			if c == nil {
				k.tail, k.err = newSpoolFile(k.spool.dir)
				break
			}
			k.chunks = append(k.chunks, c)
		}
		n := copy(k.chunks[len(k.chunks)-1][k.filled%smallBytes:], part)
		k.filled, part = k.filled+n, part[n:]
	}
	if len(part) > 0 && k.err == nil {
		_, k.err = k.tail.Write(part)
	}
}

func (k *kept) replay(write func(part []byte) error) error {
	if k.err != nil {
		return refusal.Errorf(refusal.Unavailable, "the leader has changed, and the body of a publish could not be kept for the next: %v", k.err)
	}
	if len(k.small) > 0 {
		return write(k.small)
	}
	for i, c := range k.chunks {
		if err := write(c[:min(smallBytes, k.filled-i*smallBytes)]); err != nil {
			return err
		}
	}
	if k.tail == nil {
		return nil
	}
	return k.tail.replay(write)
}

// free may be called with the leader's lock held.
func (k *kept) free() {
	if k.isSmall() {
		return
	}
	for _, c := range k.chunks {
		k.spool.chunks.Put(c)
	}
	k.spool.inUse.Add(-int64(len(k.chunks)))
	if k.tail != nil {
		go k.tail.close() // freeing a large file takes time, and nothing waits for it
	}
	k.chunks, k.tail = nil, nil
}

// A spoolFile has no name where the system allows that, and a key that only this process has. So nothing
// readable is left on the disk, whether or not blobs are encrypted.
type spoolFile struct {
	cipher.StreamWriter
	file  *os.File
	block cipher.Block
	named bool
}

func newSpoolFile(dir string) (*spoolFile, error) {
	file, err := os.CreateTemp(dir, "spool-*")
	if err != nil {
		return nil, err
	}
	key := make([]byte, 32)
	_, _ = rand.Read(key)          // it cannot fail
	block, _ := aes.NewCipher(key) // nor can this, for a key of that size
	f := &spoolFile{file: file, block: block, named: os.Remove(file.Name()) != nil}
	f.StreamWriter = cipher.StreamWriter{S: f.stream(), W: file}
	return f, nil
}

// stream needs no fresh IV, since each file has its own key.
func (f *spoolFile) stream() cipher.Stream {
	return cipher.NewCTR(f.block, make([]byte, aes.BlockSize))
}

func (f *spoolFile) replay(write func(part []byte) error) error {
	plain, buffer := cipher.StreamReader{S: f.stream(), R: io.NewSectionReader(f.file, 0, math.MaxInt64)}, make([]byte, smallBytes)
	for {
		n, err := plain.Read(buffer)
		if n > 0 {
			if err := write(buffer[:n]); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return refusal.Errorf(refusal.Unavailable, "the leader has changed, and the body of a publish could not be read again: %v", err)
		}
	}
}

func (f *spoolFile) close() {
	_ = f.file.Close() // nothing in it is needed
	if f.named {
		_ = os.Remove(f.file.Name())
	}
}

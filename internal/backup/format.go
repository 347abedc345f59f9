package backup

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"time"
)

// A backup is magic, a version byte and frames. A frame is its kind, a 32-bit length, that many
// bytes and the CRC-32C of all frames so far, checksums left out. Numbers are big-endian.
const (
	magic         = "CLKBACK"
	formatVersion = 1
	headSize      = 1 + 4
	sumSize       = 4
	maxPayload    = 1 << 20
)

// The frames come in this order: manifest, the state, each pack, summary. The state is data and a
// commit. A pack is a pack frame, data, and a commit or an abort.
const (
	frameManifest = 'M'
	framePack     = 'P' // its term and its number, of 64 bits each
	frameData     = 'D'
	frameCommit   = 'C'
	frameAbort    = 'A' // this copy of the pack was bad; another may follow
	frameSummary  = 'S'
	frameFailure  = 'F' // in any place: the text of why the broker gave up
)

// ErrBad means that a stream is no whole backup.
var ErrBad = errors.New("the backup cannot be used")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A Manifest describes a backup.
type Manifest struct {
	Cluster string    `json:"cluster"`
	TakenAt time.Time `json:"taken_at"`
	// Release is the version of the broker that wrote it.
	Release string `json:"release"`
	// Index and Term are those of the last entry that it includes.
	Index uint64 `json:"index"`
	Term  uint64 `json:"term"`
	Packs int    `json:"packs"`
	// Bytes is about its size.
	Bytes int64 `json:"estimated_bytes"`
	// Keys are the ids of those that encrypt its packs.
	Keys []string `json:"keys,omitempty"`
}

// A Summary counts the packs of which the broker had no sound copy.
type Summary struct {
	// Damaged packs are in the backup as they were. Missing ones are not.
	Damaged int `json:"damaged_packs"`
	Missing int `json:"missing_packs"`
}

// A Report is what a whole backup says of itself.
type Report struct {
	Manifest
	Summary
}

// A frameWriter keeps its first error, and writes nothing after it.
type frameWriter struct {
	out *bufio.Writer
	sum uint32
}

func newFrameWriter(w io.Writer) *frameWriter {
	out := bufio.NewWriterSize(w, 64<<10)
	_, _ = out.Write(append([]byte(magic), formatVersion)) // bufio keeps the error
	return &frameWriter{out: out}
}

func (w *frameWriter) frame(kind byte, payload []byte) error {
	head := binary.BigEndian.AppendUint32([]byte{kind}, uint32(len(payload)))
	w.sum = crc32.Update(crc32.Update(w.sum, castagnoli, head), castagnoli, payload)
	_, _ = w.out.Write(head) // bufio keeps the error
	_, _ = w.out.Write(payload)
	_, err := w.out.Write(binary.BigEndian.AppendUint32(head[:0], w.sum))
	return err
}

func writeJSON[T Manifest | Summary](w *frameWriter, kind byte, value T) error {
	text, err := json.Marshal(value)
	if err == nil {
		err = w.frame(kind, text)
	}
	if err != nil {
		return err
	}
	return w.out.Flush()
}

// Write writes data frames.
func (w *frameWriter) Write(p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		part := p[n:min(len(p), n+maxPayload)]
		if err = w.frame(frameData, part); err == nil {
			n += len(part)
		}
	}
	return n, err
}

type frameReader struct {
	in     *bufio.Reader
	sum    uint32
	offset int64
	buffer []byte
}

func bad(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrBad, fmt.Sprintf(format, args...))
}

func newFrameReader(r io.Reader) (*frameReader, error) {
	f := &frameReader{in: bufio.NewReaderSize(r, 64<<10)}
	start, err := f.take(len(magic) + 1)
	switch {
	case err != nil:
		return nil, err
	case start[0] == 0x1f && start[1] == 0x8b:
		return nil, bad("it is compressed with gzip: unpack it first")
	case string(start[:len(magic)]) != magic:
		return nil, bad("it was not made by 'cloakroom backup'")
	case start[len(magic)] != formatVersion:
		return nil, bad("it has format %d, and this build reads only %d: use a later release", start[len(magic)], formatVersion)
	}
	return f, nil
}

// take returns the next bytes, which are valid until it is called again.
func (f *frameReader) take(n int) ([]byte, error) {
	if cap(f.buffer) < n {
		f.buffer = make([]byte, n)
	}
	got, err := io.ReadFull(f.in, f.buffer[:n])
	f.offset += int64(got)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = bad("it is truncated at byte %d", f.offset)
	}
	return f.buffer[:n], err
}

// next returns a verified frame, whose payload is valid until the next call.
func (f *frameReader) next() (kind byte, payload []byte, err error) {
	at := f.offset
	head, err := f.take(headSize)
	if err != nil {
		return 0, nil, err
	}
	kind, size := head[0], binary.BigEndian.Uint32(head[1:])
	if size > maxPayload {
		return 0, nil, bad("it is damaged at byte %d", at)
	}
	f.sum = crc32.Update(f.sum, castagnoli, head)
	rest, err := f.take(int(size) + sumSize)
	if err != nil {
		return 0, nil, err
	}
	payload = rest[:size]
	f.sum = crc32.Update(f.sum, castagnoli, payload)
	if f.sum != binary.BigEndian.Uint32(rest[size:]) {
		return 0, nil, bad("it is damaged between bytes %d and %d", at, f.offset)
	}
	if kind == frameFailure {
		return 0, nil, bad("the broker could not finish it: %s", payload)
	}
	return kind, payload, nil
}

func (f *frameReader) misplaced() error {
	return bad("a frame is out of place before byte %d", f.offset)
}

package backup

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
)

// errAborted ends data that the broker has withdrawn, which only a copy of a pack may be.
var errAborted = bad("its state was withdrawn")

// A Reader reads a backup once, verifying as it goes.
type Reader struct {
	Manifest

	frames *frameReader
}

// NewReader reads as far as the manifest.
func NewReader(r io.Reader) (*Reader, error) {
	frames, err := newFrameReader(r)
	if err != nil {
		return nil, err
	}
	reader := &Reader{frames: frames}
	kind, payload, err := frames.next()
	if err == nil && (kind != frameManifest || json.Unmarshal(payload, &reader.Manifest) != nil) {
		err = frames.misplaced()
	}
	return reader, err
}

// Verify reads the rest, and returns no error only if the backup is whole.
func (r *Reader) Verify() (Report, error) {
	if err := r.section(func(io.Reader) error { return nil }); err != nil {
		return Report{}, err
	}
	return r.packs(func(claim.PackID, io.Reader) error { return nil })
}

// section gives use the data up to the next commit, at which it meets io.EOF.
func (r *Reader) section(use func(io.Reader) error) error {
	data := &section{frames: r.frames}
	err := use(data)
	if err == nil {
		_, err = io.Copy(io.Discard, data)
	}
	if data.err != nil && !errors.Is(data.err, io.EOF) {
		return data.err // the cause of whatever use made of it
	}
	return err
}

// packs reads all that follows the state.
func (r *Reader) packs(use func(id claim.PackID, data io.Reader) error) (Report, error) {
	for {
		kind, payload, err := r.frames.next()
		switch {
		case err != nil:
			return Report{}, err
		case kind == frameSummary:
			return r.end(payload)
		case kind != framePack || len(payload) != 16:
			return Report{}, r.frames.misplaced()
		}
		id := claim.PackID{Term: binary.BigEndian.Uint64(payload), Seq: binary.BigEndian.Uint64(payload[8:])}
		if err := r.section(func(data io.Reader) error { return use(id, data) }); err != nil && !errors.Is(err, errAborted) {
			return Report{}, err
		}
	}
}

func (r *Reader) end(summary []byte) (Report, error) {
	report := Report{Manifest: r.Manifest}
	if json.Unmarshal(summary, &report.Summary) != nil {
		return Report{}, r.frames.misplaced()
	}
	switch _, err := r.frames.in.ReadByte(); {
	case err == nil:
		return Report{}, bad("something else follows its end, at byte %d", r.frames.offset)
	case !errors.Is(err, io.EOF):
		return Report{}, err
	}
	return report, nil
}

type section struct {
	frames *frameReader
	rest   []byte
	err    error
}

func (s *section) Read(p []byte) (int, error) {
	for len(s.rest) == 0 {
		if s.err != nil {
			return 0, s.err
		}
		kind, payload, err := s.frames.next()
		switch {
		case err != nil:
			s.err = err
		case kind == frameData:
			s.rest = payload
		case kind == frameCommit:
			s.err = io.EOF
		case kind == frameAbort:
			s.err = errAborted
		default:
			s.err = s.frames.misplaced()
		}
	}
	n := copy(p, s.rest)
	s.rest = s.rest[n:]
	return n, nil
}

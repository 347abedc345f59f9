package packs

import (
	"bytes"
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
)

// FuzzVerify gives each input a header with a right checksum, which no fuzzer would find.
func FuzzVerify(f *testing.F) {
	id := claim.PackID{Term: 1, Seq: firstTaggedSeq}
	f.Add([]byte{3}, append(appendSum([]byte("abc"), id, headerSize(1)), encodeTrailer(id, headerSize(1)+3+sumSize, 3)...))
	f.Add([]byte{}, append(appendSum([]byte("abc"), id, headerSize(0)), encodeTrailer(id, headerSize(0)+3+sumSize, 3)...))
	f.Fuzz(func(t *testing.T, lengths, rest []byte) {
		var blobs []entry
		for _, length := range lengths {
			blobs = append(blobs, entry{size: int64(length&0x1f) << (length >> 5 * 4)})
		}
		if len(blobs) == 0 {
			blobs = []entry{{}}
		}
		_ = Verify(bytes.NewReader(rest), id)
		pack := append(encodeHeader(id, len(lengths), blobs...), rest...)
		if err := Verify(bytes.NewReader(pack), id); err != nil {
			wantErr(t, err, ErrDamaged)
			return
		}
		wantErr(t, Verify(bytes.NewReader(pack[:len(pack)-1]), id), ErrDamaged)
		wantErr(t, Verify(bytes.NewReader(append(pack, 0)), id), ErrDamaged)
	})
}

// A recording is a peer that has sent some bytes and hung up.
type recording struct {
	net.Conn
	sent io.Reader
}

func (r recording) Read(p []byte) (int, error)    { return r.sent.Read(p) }
func (recording) SetReadDeadline(time.Time) error { return nil }

func FuzzPeerMessage(f *testing.F) {
	f.Add(append(append([]byte{0, 0, 0, requestSize}, request{op: opGet, length: -1}.encode()...), 0, 0, 0, 0, statusOK, 0))
	f.Add([]byte{0, 0, 0, 0, statusDamaged, 2, 'n', 'o'})
	f.Fuzz(func(t *testing.T, sent []byte) {
		data, err := io.ReadAll(newPeerConn(recording{sent: bytes.NewReader(sent)}, time.Second))
		if _, reported := errors.AsType[*peerError](err); err == nil && !bytes.Contains(sent, []byte{0, 0, 0, 0, statusOK}) ||
			err != nil && !reported && !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Fatalf("%q ended with %v", sent, err)
		}
		if r, err := readRequest(bytes.NewReader(data)); err == nil && !bytes.HasPrefix(data, r.encode()) {
			t.Errorf("%q was read as %+v", data, r)
		}
	})
}

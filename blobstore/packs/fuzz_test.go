package packs

import (
	"bytes"
	"testing"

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

package packs

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
)

// Verify reads a whole pack from src. It returns ErrDamaged if any byte is wrong, lacking or extra,
// or if the pack does not hold the given blobs, which the state says are live in it.
func Verify(src io.Reader, id claim.PackID, live ...claim.Blob) error {
	v := verifier{src: bufio.NewReaderSize(plainEOF{src}, blockStride+trailerSize), id: id}
	err := v.pack(live)
	if errors.Is(err, blobstore.ErrDamaged) {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return err
}

// Put copies a whole pack from src into a store, and commits it only if Verify passes it. It replaces
// what is there, and so is only for a copy that is missing or damaged, or is to be encrypted anew.
func Put(ctx context.Context, store blobstore.Store, clusterID string, id claim.PackID, src io.Reader, sizeHint int64, live ...claim.Blob) error {
	dst, err := store.Create(ctx, Name(clusterID, id), sizeHint)
	if err != nil {
		return err
	}
	defer dst.Abort()
	if err := Verify(io.TeeReader(src, dst), id, live...); err != nil {
		return err
	}
	return dst.Commit()
}

type verifier struct {
	src             *bufio.Reader
	id              claim.PackID
	offset, payload int64
}

func (v *verifier) pack(live []claim.Blob) error {
	blobs, streamed, err := v.header()
	if err != nil {
		return err
	}
	if err := v.compare(blobs, streamed, live); err != nil {
		return err
	}
	for _, blob := range blobs {
		if streamed {
			err = v.streamedBlob(blob.tag)
		} else {
			err = v.blob(blob)
		}
		if err != nil {
			return err
		}
	}
	trailer, err := v.take(trailerSize, noTag)
	if err != nil {
		return err
	}
	total := int64(binary.BigEndian.Uint64(trailer))
	if _, err := v.src.Peek(1); err != nil && !errors.Is(err, io.EOF) {
		return err
	} else if err == nil || total != v.payload {
		return fmt.Errorf("%w: it does not end where its trailer says", ErrDamaged)
	}
	return nil
}

// header returns the pack's blobs. A streamed pack has one, of unknown size.
func (v *verifier) header() (blobs []entry, streamed bool, err error) {
	fixed, err := v.peek(headerFixedSize)
	if err != nil {
		return nil, false, err
	}
	count := binary.BigEndian.Uint32(fixed[headerFixedSize-4:])
	if string(fixed[:len(Magic)]) != Magic || count > maxPackBlobs {
		return nil, false, fmt.Errorf("%w: it has no pack's header", ErrDamaged)
	}
	tagged, size := versionOf(v.id) > 1, headerFixedSize+4*int(count)+sumSize
	if tagged {
		size = int(headerSize(int(count)))
	}
	header, err := v.take(size, noTag)
	if err != nil {
		return nil, false, err
	}
	if version := binary.BigEndian.Uint32(header[len(Magic):]); version != versionOf(v.id) {
		return nil, false, fmt.Errorf("the pack has format %d, and this build reads only up to %d: use a newer Cloakroom", version, formatVersion)
	}
	blobs = make([]entry, max(count, 1))
	for i, rest := 0, header[headerFixedSize:]; len(rest) > 0; i++ {
		blobs[i].size, rest = int64(binary.BigEndian.Uint32(rest)), rest[4:]
		if tagged {
			blobs[i].tag, rest = tag(binary.BigEndian.Uint32(rest)), rest[4:]
		}
	}
	return blobs, count == 0, nil
}

// compare fails unless each live blob is in the pack, at its place and under its own claim.
func (v *verifier) compare(blobs []entry, streamed bool, live []claim.Blob) error {
	at, offset := make(map[int64][]entry, len(blobs)), v.offset // an empty blob shares its offset with the next
	for _, blob := range blobs {
		at[offset] = append(at[offset], blob)
		offset += framedSize(blob.size)
	}
	for _, blob := range live {
		var want entry
		if !streamed {
			want.size = blob.Place.Size
		}
		if versionOf(v.id) > 1 {
			want.tag = tagOf(blob.ID)
		}
		if !slices.Contains(at[blob.Place.Offset], want) {
			return fmt.Errorf("%w: it holds another body than the one that belongs at byte %d", ErrDamaged, blob.Place.Offset)
		}
	}
	return nil
}

func (v *verifier) blob(blob entry) error {
	for left := blob.size; left > 0; left -= blockSize {
		if err := v.block(int(min(left, blockSize)), blob.tag); err != nil {
			return err
		}
	}
	return nil
}

func (v *verifier) streamedBlob(owner tag) error {
	for {
		ahead, err := v.src.Peek(blockStride + trailerSize)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		size := len(ahead) - trailerSize - sumSize
		if size <= 0 {
			return nil
		}
		if err := v.block(size, owner); err != nil {
			return err
		}
	}
}

func (v *verifier) block(size int, owner tag) error {
	v.payload += int64(size)
	_, err := v.take(size+sumSize, owner)
	return err
}

func (v *verifier) peek(n int) ([]byte, error) {
	ahead, err := v.src.Peek(n)
	if errors.Is(err, io.EOF) {
		return nil, cutShort(v.offset + int64(len(ahead)))
	}
	return ahead, err
}

// take consumes n bytes that end in their checksum.
func (v *verifier) take(n int, owner tag) ([]byte, error) {
	framed, err := v.peek(n)
	if err != nil {
		return nil, err
	}
	data, err := checked(framed, v.id, v.offset, owner)
	v.offset += int64(n)
	_, _ = v.src.Discard(n) // they are buffered
	return data, err
}

func cutShort(offset int64) error { return fmt.Errorf("%w: cut short at byte %d", ErrDamaged, offset) }

// plainEOF passes on io.EOF only where it is the end of the object.
type plainEOF struct{ src io.Reader }

func (r plainEOF) Read(p []byte) (int, error) {
	n, err := r.src.Read(p)
	return n, notWrappedEOF(err)
}

package packs

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
)

// A pack is a header, its blobs and a trailer. Numbers are big-endian.
//
//	header   "CLKP", version u32, term u64, seq u64, count u32, count × (size u32, tag u32), checksum
//	blob     blocks of blockSize bytes, the last one shorter, each followed by its checksum
//	trailer  the blobs' total size u64, checksum
//
// A count of 0 marks a streamed pack, whose one blob runs to the trailer, and has the size 0 in the
// header. Blocks start afresh with each blob, so a read touches no neighbour and damage stays with
// one blob. A checksum is the CRC-32C of the bytes, continued over the pack's id, their offset in it
// and, for a block, the tag of its blob's claim: good bytes in the wrong place do not pass, nor do
// another message's bytes in the right one.
//
// Version 1 has no tags. A pack's number tells its version, so that a reader takes that from the
// state, and not from the bytes that it is about to judge.
const (
	Magic           = "CLKP"
	formatVersion   = 2
	blockSize       = 256 << 10
	sumSize         = 4
	blockStride     = blockSize + sumSize
	headerFixedSize = len(Magic) + 4 + 8 + 8 + 4
	trailerSize     = 8 + sumSize
	maxPackBlobs    = 8192
	// firstTaggedSeq is the lowest number of a pack of version 2. Those of version 1 count from 1.
	firstTaggedSeq = 1 << 48
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func versionOf(id claim.PackID) uint32 {
	if id.Seq < firstTaggedSeq {
		return 1
	}
	return formatVersion
}

// firstPack starts a term's numbers at random. Two copies of a data directory lead the same terms,
// and this keeps their packs' names apart, whatever the store can promise.
func firstPack(term uint64) claim.PackID {
	return claim.PackID{Term: term, Seq: firstTaggedSeq + rand.Uint64N(firstTaggedSeq)}
}

// A tag stands for a claim in a pack. The claim itself is not stored, since knowing it is a permission.
type tag uint32

// noTag is for the bytes that belong to no blob.
const noTag tag = 0

func tagOf(id claim.ID) tag { return tag(crc32.Checksum(id[:], castagnoli)) }

// An entry is what a header says of a blob.
type entry struct {
	size int64
	tag  tag
}

// bind finishes the checksum of bytes whose plain CRC is crc.
func bind(crc uint32, id claim.PackID, offset int64, owner tag) uint32 {
	where := binary.BigEndian.AppendUint64(appendID(make([]byte, 0, 28), id), uint64(offset))
	if versionOf(id) > 1 {
		where = binary.BigEndian.AppendUint32(where, uint32(owner))
	}
	return crc32.Update(crc, castagnoli, where)
}

func appendSum(data []byte, id claim.PackID, offset int64) []byte {
	return binary.BigEndian.AppendUint32(data, bind(crc32.Checksum(data, castagnoli), id, offset, noTag))
}

// checked returns the bytes before the checksum that ends framed, if they match it.
func checked(framed []byte, id claim.PackID, offset int64, owner tag) ([]byte, error) {
	n := len(framed) - sumSize
	if n < 0 || bind(crc32.Checksum(framed[:n], castagnoli), id, offset, owner) != binary.BigEndian.Uint32(framed[n:]) {
		return nil, fmt.Errorf("%w: bad checksum at byte %d", ErrDamaged, offset)
	}
	return framed[:n], nil
}

func appendID(b []byte, id claim.PackID) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(b, id.Term), id.Seq)
}

func decodeID(b []byte) claim.PackID {
	return claim.PackID{Term: binary.BigEndian.Uint64(b), Seq: binary.BigEndian.Uint64(b[8:])}
}

func headerSize(count int) int64 { return int64(headerFixedSize + 8*max(count, 1) + sumSize) }

func encodeHeader(id claim.PackID, count int, blobs ...entry) []byte {
	b := append(make([]byte, 0, headerSize(count)), Magic...)
	b = appendID(binary.BigEndian.AppendUint32(b, formatVersion), id)
	b = binary.BigEndian.AppendUint32(b, uint32(count))
	for _, blob := range blobs {
		b = binary.BigEndian.AppendUint32(b, uint32(blob.size))
		b = binary.BigEndian.AppendUint32(b, uint32(blob.tag))
	}
	return appendSum(b, id, 0)
}

func encodeTrailer(id claim.PackID, offset, payload int64) []byte {
	return appendSum(binary.BigEndian.AppendUint64(make([]byte, 0, trailerSize), uint64(payload)), id, offset)
}

// framedSize is the room that a blob takes in a pack.
func framedSize(size int64) int64 { return size + (size+blockSize-1)/blockSize*sumSize }

// streamedSize is the size of the pack that a blob has to itself, or -1 if the blob's is unknown or absurd.
func streamedSize(size int64) int64 {
	if size < 0 || size > math.MaxInt64/2 {
		return -1
	}
	return headerSize(0) + framedSize(size) + trailerSize
}

// Prefix starts the object name of each of a cluster's packs.
func Prefix(clusterID string) string { return "pack." + clusterID + "." }

// Name is a pack's name in the store.
func Name(clusterID string, id claim.PackID) string {
	return Prefix(clusterID) + strconv.FormatUint(id.Term, 10) + "." + strconv.FormatUint(id.Seq, 10)
}

// ParseName undoes Name. It reports false for any object that is not a pack of this cluster.
func ParseName(clusterID, name string) (claim.PackID, bool) {
	termText, seqText, _ := strings.Cut(strings.TrimPrefix(name, Prefix(clusterID)), ".")
	term, termErr := strconv.ParseUint(termText, 10, 64)
	seq, seqErr := strconv.ParseUint(seqText, 10, 64)
	id := claim.PackID{Term: term, Seq: seq}
	return id, termErr == nil && seqErr == nil && Name(clusterID, id) == name
}

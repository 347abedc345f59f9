package boltfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"os"
)

// The layout of the pages, which are in the machine's byte order.
const (
	headerSize       = 16 // id, kind, count of elements, count of pages that follow
	elementSize      = 16
	bucketHeaderSize = 16 // root page, sequence number

	branchPage   = 0x01
	leafPage     = 0x02
	freelistPage = 0x10
	bucketFlag   = 0x01
	longFreelist = 0xffff

	metaRootAt, metaFreelistAt, metaPagesAt, metaTxAt, metaSumAt, metaEnd = 32, 48, 56, 64, 72, 80
)

var native = binary.NativeEndian

// A Fault says what is wrong with a page.
type Fault struct {
	page uint64
	what string
}

func (f Fault) Error() string { return fmt.Sprintf("page %d %s", f.page, f.what) }

// A Tree is the pages of one transaction.
type Tree struct {
	// Pages counts them, the free ones included.
	Pages uint64

	file                 *os.File
	pageSize             int
	root, freelist, txID uint64
}

// Size returns the bytes of the file that the tree's pages take.
func (t Tree) Size() int64 { return int64(t.Pages) * int64(t.pageSize) }

// Of returns the tree of a transaction, which must be one of the last two. No other may be committing.
func Of(file *os.File, pageSize, txID int) (Tree, error) {
	t, id := Tree{file: file, pageSize: pageSize}, uint64(txID%2)
	var meta [metaEnd]byte
	if err := t.readAt(meta[:], id); err != nil {
		return t, err
	}
	sum := fnv.New64a()
	_, _ = sum.Write(meta[headerSize:metaSumAt]) // never fails
	if sum.Sum64() != native.Uint64(meta[metaSumAt:]) {
		return t, Fault{id, "fails its checksum"}
	}
	t.root, t.freelist = native.Uint64(meta[metaRootAt:]), native.Uint64(meta[metaFreelistAt:])
	t.Pages, t.txID = native.Uint64(meta[metaPagesAt:]), native.Uint64(meta[metaTxAt:])
	info, err := file.Stat()
	if err == nil && t.Pages > uint64(info.Size())/uint64(pageSize) {
		err = Fault{id, fmt.Sprintf("counts %d pages, but the file is cut short at %d bytes", t.Pages, info.Size())}
	}
	return t, err
}

// Latest returns the tree of the last transaction. It requires both meta pages to be sound. bbolt would
// take a bad one for a torn write and drop the last commit, but each lies within a sector and cannot tear.
func Latest(file *os.File, pageSize int) (Tree, error) {
	even, err := Of(file, pageSize, 0)
	if err != nil {
		return even, err
	}
	odd, err := Of(file, pageSize, 1)
	if even.txID > odd.txID {
		return even, err
	}
	return odd, err
}

func (t Tree) readAt(into []byte, page uint64) error {
	_, err := t.file.ReadAt(into, int64(page)*int64(t.pageSize))
	if errors.Is(err, io.EOF) {
		return Fault{page, "is cut off"}
	}
	return err
}

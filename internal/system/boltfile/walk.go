package boltfile

import (
	"bytes"
	"slices"
)

const maxDepth = 64

// A Walker makes one pass over a tree, in which it refuses to meet a page twice.
type Walker struct {
	tree    Tree
	seen    []bool
	buffers [maxDepth][]byte // the page being read at each depth
}

// Walker starts a pass.
func (t Tree) Walker() *Walker {
	w := &Walker{tree: t, seen: make([]bool, max(t.Pages, 2))}
	w.seen[0], w.seen[1] = true, true // the meta pages
	return w
}

// FreePages returns the pages that the transaction does not use, in order. The file must keep that list.
func (w *Walker) FreePages() ([]uint64, error) {
	page, err := w.read(w.tree.freelist, 0)
	if err != nil {
		return nil, err
	}
	count, list := pageCount(page), page[headerSize:]
	if count == longFreelist {
		count, list = native.Uint64(list), list[8:]
	}
	if pageKind(page) != freelistPage || count > uint64(len(list)/8) {
		return nil, Fault{w.tree.freelist, "is not the list of free pages"}
	}
	free := make([]uint64, count)
	for i := range free {
		free[i] = native.Uint64(list[8*i:])
		if err := w.claim(free[i]); err != nil {
			return nil, err
		}
	}
	return free, nil
}

// A Bucket is one at the top of the file.
type Bucket struct {
	Name     string
	Sequence uint64

	root   uint64
	inline []byte // a small bucket has no root, and holds its one page itself
}

// Buckets returns the buckets in the order of their names.
func (w *Walker) Buckets() (buckets []Bucket, err error) {
	err = w.descend(w.tree.root, 0, nil, func(page uint64, flags uint32, name, value []byte) error {
		if flags != bucketFlag || len(value) < bucketHeaderSize {
			return Fault{page, "has a malformed bucket"}
		}
		buckets = append(buckets, Bucket{string(name), native.Uint64(value[8:]), native.Uint64(value), bytes.Clone(value[bucketHeaderSize:])})
		return nil
	})
	return buckets, err
}

// Records visits the keys and values of a bucket that holds no other, in order. Their bytes are reused.
func (w *Walker) Records(b Bucket, visit func(key, value []byte) error) error {
	var last []byte
	record := func(page uint64, flags uint32, key, value []byte) error {
		if flags != 0 || bytes.Compare(last, key) >= 0 {
			return Fault{page, "has a key out of place"}
		}
		last = append(last[:0], key...)
		return visit(key, value)
	}
	if b.root == 0 {
		return w.elements(w.tree.root, b.inline, 0, nil, record)
	}
	return w.descend(b.root, 0, nil, record)
}

// claim records the one use that a page may have.
func (w *Walker) claim(page uint64) error {
	if page >= w.tree.Pages || w.seen[page] {
		return Fault{page, "is used twice, or does not exist"}
	}
	w.seen[page] = true
	return nil
}

// read returns a page with those that continue it.
func (w *Walker) read(id uint64, depth int) ([]byte, error) {
	if depth == maxDepth {
		return nil, Fault{id, "lies too deep"}
	}
	if err := w.claim(id); err != nil {
		return nil, err
	}
	size := w.tree.pageSize
	page := slices.Grow(w.buffers[depth][:0], size)[:size]
	if err := w.tree.readAt(page, id); err != nil {
		return nil, err
	}
	more := uint64(native.Uint32(page[12:]))
	if native.Uint64(page) != id || id+more >= w.tree.Pages {
		return nil, Fault{id, "has a wrong header"}
	}
	for i := range more {
		if err := w.claim(id + 1 + i); err != nil {
			return nil, err
		}
	}
	page = slices.Grow(page, int(more)*size)[:int(1+more)*size]
	w.buffers[depth] = page
	return page, w.tree.readAt(page[size:], id+1)
}

func pageKind(page []byte) uint16  { return native.Uint16(page[8:]) }
func pageCount(page []byte) uint64 { return uint64(native.Uint16(page[10:])) }

type visitor func(page uint64, flags uint32, key, value []byte) error

// descend visits the leaves from a page down. first is the key under which its parent has it.
func (w *Walker) descend(id uint64, depth int, first []byte, visit visitor) error {
	page, err := w.read(id, depth)
	if err != nil {
		return err
	}
	return w.elements(id, page, depth, first, visit)
}

func (w *Walker) elements(id uint64, page []byte, depth int, first []byte, visit visitor) error {
	if len(page) < headerSize || pageKind(page) != leafPage && pageKind(page) != branchPage ||
		pageCount(page)*elementSize > uint64(len(page)-headerSize) {
		return Fault{id, "has a wrong header"}
	}
	leaf := pageKind(page) == leafPage
	if pageCount(page) == 0 && (!leaf || depth > 0) {
		return Fault{id, "is empty"}
	}
	next := headerSize + pageCount(page)*elementSize // keys and values are packed after the elements
	for i := range pageCount(page) {
		at := headerSize + i*elementSize
		field := func(n uint64) uint64 { return uint64(native.Uint32(page[at+4*n:])) }
		offset, keySize, valueSize := field(0), field(1), uint64(0)
		if leaf {
			offset, keySize, valueSize = field(1), field(2), field(3)
		}
		if at+offset != next || next+keySize+valueSize > uint64(len(page)) {
			return Fault{id, "points to the wrong place"}
		}
		key, value := page[next:][:keySize], page[next+keySize:][:valueSize]
		next += keySize + valueSize
		if i == 0 && depth > 0 && !bytes.Equal(key, first) {
			return Fault{id, "does not begin where its parent says"}
		}
		var err error
		if leaf {
			err = visit(id, uint32(field(0)), key, value)
		} else {
			err = w.descend(native.Uint64(page[at+8:]), depth+1, key, visit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
